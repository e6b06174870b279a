"""`template`, and what `new --from` asks and shows."""

import sys
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.console import say
from holon_node.cli.options import Json, examples
from holon_node.core import template_files
from holon_node.core.config_text import config_file
from holon_node.core.errors import HolonError, quoted
from holon_node.core.home import Home

if TYPE_CHECKING:
    from holon_node.api.offline import TemplateForm

app = Commands(
    help="List, read and share templates, and upgrade a holon that was made from one.", no_args_is_help=True
)

Answers = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Answer one of the template's questions."),
]
From = Annotated[str | None, typer.Option("--from", metavar="TEMPLATE|DIR", help="Its template.")]


def _source(typed: str) -> dict[str, Any]:
    """A shipped name wins over a folder, which `./NAME` still reaches."""
    if typed in template_files.shipped() or not (path := Path(typed).expanduser()).exists():
        return {"template": typed, "files": None}
    return {"template": str(config_file(path).parent), "files": template_files.read_folder(path)}


def template_of(typed: str | None, pairs: Sequence[str] | None) -> dict[str, Any]:
    """As `child.spawn` and `team.new` take it."""
    source = _source(typed) if typed else {}
    return {
        "template": source.get("template"),
        "sources": source.get("files"),
        "answers": _answers(pairs or ()) or None,
    }


@app.command("list", epilog=examples("template list"))
def list_templates(as_json: Json = False) -> None:
    """List the templates that come with holon-node."""
    from holon_node.api.offline import shipped_templates

    found = shipped_templates()
    rows = ((each["name"], each["summary"]) for each in found)
    console.show(found, as_json, lambda _: console.table(("TEMPLATE", "FOR"), rows, "There are none."))


@app.command(epilog=examples("template show irrigation", "template show ./my-template"))
def show(template: Annotated[str, typer.Argument(metavar="TEMPLATE|DIR")], as_json: Json = False) -> None:
    """Show a template's questions and their defaults."""
    from holon_node.api.offline import TemplateForm

    console.show(TemplateForm(**_source(template)).described, as_json, _say_questions)


def _say_questions(described: Any) -> None:
    say(described["summary"])
    rows = (
        (key, _default(each) or ("" if each["optional"] or each["when"] else "(needed)"), _prompt(each))
        for key, each in described["questions"].items()
    )
    console.table(("KEY", "DEFAULT", "QUESTION"), rows, "It asks nothing.")


def _default(question: Any) -> str:
    if isinstance(default := question["default"], bool):
        return "yes" if default else "no"
    return "" if default is None else console.as_text(default)


def _prompt(question: Any) -> str:
    choices = "" if question["type"] == "keys" else console.listed(question["choices"], "")
    like = f"like {question['example']}" if question["example"] else choices
    return f"{question['ask']} ({like})" if like else str(question["ask"])


@app.command(epilog=examples("template export ./my-bed --as bed"))
def export(
    client: Client, folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")]
) -> None:
    """Write a holon's configuration and plugins as a template, without anything private."""
    exported = client.call("template.export")
    template_files.write_folder(folder, exported["files"])
    done = {"folder": str(folder), "files": sorted(exported["files"]), "withheld": exported["withheld"]}
    client.show(done, lambda _: console.fields([(key, _joined(done[key])) for key in done], ""))
    console.hint("Comments, host names and code are as you wrote them, so read it before you share it.")


@app.command(
    epilog=examples(
        "template upgrade --as bed1",
        "template upgrade --from ./my-bed --yes",
        "template upgrade --keep groups.water.rest --take pour.py",
    )
)
def upgrade(
    client: Client,
    source: From = None,
    answers: Answers = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="KEY|all", help="In this conflict, keep your edit.")
    ] = None,
    take: Annotated[
        list[str] | None, typer.Option(metavar="KEY|all", help="In this conflict, take the template's.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the difference.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before upgrading.")] = False,
) -> None:
    """Bring a holon to its template's newest version, with your answers and edits."""
    from holon_node.cli import upgrades

    given = {"answers": _answers(answers or ()), "keep": keep or [], "take": take or []}
    upgrades.upgrade(client, given | (_source(source) if source else {}), dry_run=dry_run, yes=yes)


def _joined(value: str | list[str]) -> str:
    return value if isinstance(value, str) else console.listed(value, "")


def create(home: Home, name: str, typed: str, pairs: Sequence[str], *, human: bool, yes: bool) -> Any:
    from holon_node.api.offline import TemplateForm
    from holon_node.cli.compile_progress import progress_shown

    source, answers = _source(typed), _answers(pairs)
    form = TemplateForm(**source)
    asking, client = sys.stdin.isatty() and not yes, Client(home)
    if asking:
        _check_free(home, name)
        answers = _interview(form, answers)
    plan = form.plan(answers)
    for warning in plan["warnings"]:
        console.warn(warning)
    if _say_plan(name, plan) and asking and not typer.confirm("Create it?", True, err=True):
        raise HolonError("refused", "Nothing was made.")
    with progress_shown(home):
        return client.call("template.new", name=name, answers=answers, human=human, **source)


def _check_free(home: Home, name: str) -> None:
    """Before the questions, so that nobody answers them all in vain."""
    try:
        Client(home, name).call("config")
    except HolonError:
        return
    raise HolonError(
        "refused", f"This node already has a holon called {quoted(name)}.", "Choose another name."
    )


def _interview(form: "TemplateForm", given: dict[str, Any]) -> dict[str, Any]:
    """If the answers conflict, all are asked for again, with what was typed as the defaults."""
    earlier: dict[str, Any] = {}
    while True:
        answers = dict(given)
        for key, question in form.described["questions"].items():
            while form.is_due(key, answers):
                try:
                    form.read(key, answer := _ask(question, earlier.get(key)))
                    answers[key] = answer
                except HolonError as error:
                    console.complain(error)
        try:
            form.plan(answers)
            return answers
        except HolonError as error:
            if answers == given:
                raise
            console.complain(error)
            if not typer.confirm("Go through your answers again?", True, err=True):
                raise HolonError("refused", "Nothing was made.") from None
            earlier = answers


def _answers(pairs: Sequence[str]) -> dict[str, Any]:
    if any("=" not in each for each in pairs):
        raise typer.BadParameter("write it as KEY=VALUE, in quotes if it has spaces", param_hint="--set")
    split = (each.partition("=") for each in pairs)
    return {key.strip().lower().replace("-", "_"): value for key, _, value in split}


def _ask(question: Any, earlier: Any) -> Any:
    usual = question["default"] if earlier in (None, "") else earlier
    shown = _default({"default": usual}) or ("none" if question["optional"] else "")
    if question["type"] == "secret":
        told = "as before" if usual else f"{shown}; typing is hidden".lstrip("; ")
        typed = console.ask_hidden(console.clean(f"{_prompt(question)} [{told}]: "))
    else:
        prompt = console.clean(_prompt(question) + (f" [{shown}]" if shown else ""))
        typed = typer.prompt(prompt, default="", show_default=False, err=True).strip()
    return typed or ("" if usual is None else usual)


def _say_plan(name: str, plan: Any) -> bool:
    """Whether it asks for anything."""
    rows = [
        (f"{holder.replace(':', ' ')} may", console.listed(each["grant"] for each in grants))
        for holder, grants in groupby(plan["grants"], lambda each: each["holder"])
    ]
    rows += [
        (f"a partner in {domain} may", console.listed(each["allow"]))
        for domain, each in plan["partners"].items()
        if each["allow"]
    ]
    rows += [("it sets", each) for each in plan["openings"]]
    if rows:
        say(f"In {name}:", to=sys.stderr)
    for label, text in rows:
        say(f"  {label:<{max(len(each) for each, _ in rows)}}  {text}", to=sys.stderr)
    return bool(rows)
