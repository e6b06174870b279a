"""Commands that create and configure a holon."""

import os
import sys
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

import typer

from holon_node.cli import console, templates
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands, NodeClient
from holon_node.cli.console import say
from holon_node.cli.options import As, Json, examples
from holon_node.core.config_text import FILE_NAME, config_file, read_config, read_files
from holon_node.core.errors import HolonError, quoted

app = Commands()

ConfigPath = Annotated[Path, typer.Argument(metavar="PATH", help="A holon.toml, or its folder.")]


@app.command(
    epilog=examples(
        "new tank --purpose 'Share out the rainwater' --domain water",
        "new anna --human",
        "new bed1 --from irrigation",
    )
)
def new(
    client: NodeClient,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    purpose: Annotated[str | None, typer.Option(metavar="TEXT", help="What it is for.")] = None,
    domain: Annotated[list[str] | None, typer.Option(help="A kind of work. Repeat for more.")] = None,
    human: Annotated[bool, typer.Option("--human", help="It represents a person.")] = False,
    publish: Annotated[bool, typer.Option("--publish", help="Let anyone `find` it.")] = False,
    source: Annotated[
        str | None, typer.Option("--from", metavar="TEMPLATE|DIR", help="A template. See `template list`.")
    ] = None,
    answers: templates.Answers = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Accept the template's defaults and grants.")
    ] = False,
) -> None:
    """Create a holon: a participant with its own keys, configuration and history."""
    if source is None:
        if answers:
            raise typer.BadParameter("it answers a template's question, so give --from", param_hint="--set")
        domains = [each for given in domain or () for each in given.split(",") if each.strip()]
        created = client.call(
            "new", name=name, purpose=purpose, domains=domains, human=human, publish=publish
        )
    elif purpose or domain or publish:
        raise HolonError(
            "invalid", f"The template {source} sets the charter.", "Change it with `holon-node edit`."
        )
    else:
        created = templates.create(client.home, name, source, answers or (), human=human, yes=yes)
    client.show(created, f"Created {created['name']}: {created['id']}")


@app.command(epilog=examples("check holon.toml"))
def check(path: ConfigPath, acting: As = None, as_json: Json = False) -> None:
    """Validate a configuration, and change nothing."""
    from holon_node.api.offline import parse_config

    file = config_file(path)
    text = _read_whole(file)
    parsed = parse_config(text, str(file), read_files(file.parent, text))
    answer = {"ok": True, "values": parsed.values} | (
        {"warnings": parsed.warnings} if parsed.warnings else {}
    )
    console.show(answer, as_json, f"{file} is valid{', with warnings' if parsed.warnings else ''}.")
    for warning in () if as_json else parsed.warnings:
        console.warn(warning)


@app.command(epilog=examples("apply holon.toml", "apply ./tank --as tank"))
def apply(client: Client, path: ConfigPath) -> None:
    """Validate a configuration and apply it. Peers are told if the charter changed."""
    file = config_file(path)
    text = _read_whole(file)
    applied = client.call("apply", text=text, file=str(file), files=read_files(file.parent, text))
    client.show(applied, _say_applied)


def _read_whole(file: Path) -> str:
    """A failed `config > holon.toml` leaves an empty file, which would drop every group and output."""
    if not (text := read_config(file)).strip("\ufeff \t\r\n"):
        fix = "To put every key back to its default, apply a file that holds only a comment."
        raise HolonError("invalid", f"{file} is empty.", fix)
    return text


def _say_applied(applied: Any) -> None:
    _say_changes(applied)
    for warning in applied.get("warnings", ()):
        console.warn(warning)


def _say_changes(applied: Any) -> None:
    if applied["seq"] is None:
        say("Nothing changed.")
        return
    say(f"Applied, as event {applied['seq']}.")
    for change in applied["changes"]:
        old, new = (
            "(not set)" if each is None else console.as_text(each) for each in (change["old"], change["new"])
        )
        same = next((n for n, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)
        if same > 40:  # show where a track's code differs
            old, new = (f"...{each[same - 20 :]}" for each in (old, new))
        old, new = console.brief(old), console.brief(new)
        say(f"  {change['key']}: {old} -> {new}")


@app.command(epilog=examples("config > holon.toml"))
def config(client: Client) -> None:
    """Print the holon's current configuration."""
    client.show(client.call("config"), _say_config)


def _say_config(config: Any) -> None:
    if sys.stdout.isatty():
        console.say_lines(config["text"])
    else:  # unescaped, so that the file can be applied again as it is
        sys.stdout.buffer.write(config["text"].encode())


@app.command(epilog=examples("edit", "edit --as tank"))
def edit(client: Client) -> None:
    """Change the configuration in VISUAL or EDITOR, and apply it."""
    import tempfile

    before = client.call("config")["text"]
    file = Path(tempfile.mkdtemp(prefix="holon-edit-")) / FILE_NAME
    file.write_text(before, encoding="utf-8")
    while True:
        try:
            _run_editor(file)
            applied = client.call("apply", text=_read_whole(file), file=str(file), replacing=before)
            break
        except HolonError as error:
            console.complain(error)
            if (
                error.code != "invalid"
                or not sys.stdin.isatty()
                or not typer.confirm("Edit it again?", True, err=True)
            ):
                console.hint(f"Nothing was applied. Your version is kept: holon-node apply {file}")
                raise typer.Exit(1) from None
    import shutil

    shutil.rmtree(file.parent)
    client.show(applied, _say_applied)


def _run_editor(file: Path) -> None:
    import shlex
    import shutil
    import subprocess

    editor = (
        os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("nano" if shutil.which("nano") else "vi")
    )
    try:
        subprocess.run([*shlex.split(editor), file], check=True)
    except (OSError, ValueError, subprocess.CalledProcessError):
        raise HolonError(
            "refused", f"The editor {quoted(editor)} failed.", "Set EDITOR to one that works."
        ) from None
