"""The `child` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

from holon_node.cli import console, wording
from holon_node.cli.attachments import Files, upload
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.console import brief, say
from holon_node.cli.options import Data, Text, amount, duration, examples, read_json
from holon_node.cli.tasks import send_remark
from holon_node.cli.templates import Answers, From, template_of
from holon_node.core.config_text import read_config
from holon_node.core.errors import HolonError

_MOST = 1_000_000

app = Commands(
    help="Delegate work to a child: a new, supervised holon with some of this one's grants.",
    epilog=examples(
        "child spawn 'Review src/' --from code-reviewer --mode shared_read_only",
        "child wait",
        "child output ID",
    ),
    no_args_is_help=True,
)

Id = Annotated[str, typer.Argument(metavar="CHILD", help="Its name, its id or its task.")]
Characters = Annotated[int, typer.Option(min=1, max=_MOST, metavar="N", help="Print at most this many.")]
Offset = Annotated[int, typer.Option(min=0, metavar="N", help="The character at which to start.")]


def _many(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{help} Repeat for more.")


@app.command(
    epilog=examples(
        "child spawn 'Test parse()' --from test-writer --mode worktree --owns tests"
        " --allow workspace --allow 'command:pytest ...'",
        "child spawn 'Count the words' --code count.py --file draft.md --check check.py",
        "child spawn --named --name scout --from assistant",
    )
)
def spawn(
    client: Client,
    objective: Annotated[str | None, typer.Argument(metavar="[OBJECTIVE]")] = None,
    template: From = None,
    answers: Answers = None,
    code: Annotated[Path | None, typer.Option(metavar="FILE", help="Python to run, not a template.")] = None,
    named: Annotated[bool, typer.Option("--named", help="Make it independent, not supervised.")] = False,
    name: Annotated[str | None, typer.Option(help="The child's name.")] = None,
    background: Annotated[
        str | None, typer.Option("--context", help="Background that it should know.")
    ] = None,
    files: Files = None,
    allow: Annotated[list[str] | None, _many("GRANT", "A grant, replacing the template's.")] = None,
    forbid: Annotated[list[str] | None, _many("GRANT", "A grant that it does not get.")] = None,
    result_schema: Annotated[
        str | None, typer.Option(metavar="JSON", help="A JSON Schema, or @FILE.")
    ] = None,
    evidence: Annotated[list[str] | None, _many("NAME", "A key or file required in the result.")] = None,
    stop_when: Annotated[str | None, typer.Option(metavar="TEXT", help="When to stop, in words.")] = None,
    check: Annotated[Path | None, typer.Option(metavar="FILE", help="Python that checks the result.")] = None,
    mode: Annotated[
        str | None, typer.Option(help="Workspace: inherit, shared_read_only or worktree.")
    ] = None,
    owns: Annotated[list[str] | None, _many("PATH", "A path that only this child may change.")] = None,
    turns: Annotated[int | None, typer.Option(min=1, metavar="N", help="Its budget of model turns.")] = None,
    tokens: Annotated[int | None, amount("Its budget of model tokens.", 1)] = None,
    time: Annotated[str | None, duration("Its time limit.")] = None,
    idle: Annotated[str | None, duration("Stop it when it has done nothing for this long.")] = None,
    part_of: Annotated[
        str | None,
        typer.Option(metavar="ID", help="A task of this holon's that the child's work is part of."),
    ] = None,
) -> None:
    """Create a child, and start it on an objective."""
    child = client.call(
        "child.spawn",
        objective=objective,
        preset="public_named" if named else "private_child",
        **template_of(template, answers),
        code=_python(code),
        name=name,
        context=background,
        files=upload(client, files),
        allowed=allow,
        forbidden=forbid,
        result_schema=read_json(result_schema, "--result-schema"),
        evidence=evidence,
        stop_when=stop_when,
        check=_python(check),
        mode=mode,
        owns=owns,
        turns=turns,
        tokens=tokens,
        time=time,
        idle=idle,
        part_of=part_of,
    )
    client.show(child, _say_child)


def _python(file: Path | None) -> str | None:
    try:
        return None if file is None else read_config(file.expanduser())
    except HolonError as error:
        raise HolonError(error.code, error.problem, "Name a Python file, in UTF-8.") from None


def _changed(child: Any) -> str:
    return f"{child['changed']:,} {'file' if child['changed'] == 1 else 'files'}"


def _say_state(child: Any) -> None:
    say(f"{child['name']} {_state(child)}", console.BOLD)


def _state(child: Any) -> str:
    words = {"completed": "has completed", "failed": "has failed", "timed_out": "has timed out"}
    words |= {"no_evidence": "gave no evidence", "stopped": "was stopped", "independent": "is independent"}
    said = f": {child['text'].rstrip('.')}." if child["text"] else "."
    return words.get(child["state"], f"is {child['state']}") + said


def _say_child(child: Any) -> None:
    _say_state(child)
    changed = f"{_changed(child)}{', applied' if child['applied'] else ''}"
    console.fields(
        [
            ("id", child["id"]),
            ("task", child["task"]),
            ("objective", child["objective"]),
            ("it asks", child["question"]),
            ("grants", console.listed(child["grants"], "none beyond itself")),
            ("mode", child["task"] and child["mode"]),
            ("owns", console.listed(child["owns"], "")),
            ("changed", changed if child["changed"] else None),
            ("spent", f"{child['turns']:,} turns, {child['tokens']:,} tokens" if child["turns"] else None),
        ]
    )


@app.command(epilog=examples("child status reviewer"))
def status(client: Client, child: Id) -> None:
    """Show a child's state, grants and spending."""
    client.show(client.call("child.status", id=child), _say_child)


@app.command("list", epilog=examples("child list --open"))
def list_children(
    client: Client,
    only_open: Annotated[bool, typer.Option("--open", help="Only those that have not ended.")] = False,
) -> None:
    """List the children, oldest first."""

    def in_words(children: Any) -> None:
        rows = (
            (each["name"], each["state"], brief(each["objective"], 40), brief(each["text"]))
            for each in children
        )
        console.table(("NAME", "STATE", "OBJECTIVE", "NOTE"), rows, "No children.")

    client.show(client.call("child.list", open=only_open), in_words)


def _say_result(child: Any) -> None:
    _say_state(child)
    result = child["result"]
    if child["truncated"]:
        result = child.get("excerpt", f"It is long: holon-node child output {child['name']}")
    remarks = [("said", each) for each in child.get("remarks", ())]
    changed = f"{_changed(child)}: holon-node child changes {child['name']}" if child["changed"] else ""
    console.fields(
        [*remarks, ("result", result), ("files", wording.files(child["files"])), ("changed", changed)]
    )


@app.command("output", epilog=examples("child output reviewer --characters 20000"))
def show_output(
    client: Client,
    child: Id,
    characters: Characters = 4000,
    offset: Offset = 0,
    after: Annotated[int, typer.Option(min=0, metavar="SEQ", help="Only output after this event.")] = 0,
) -> None:
    """Print what a child has said, and its result."""
    found = client.call("child.output", id=child, characters=characters, offset=offset, after=after)
    client.show(found, _say_result)
    _hint_rest(client, offset + characters, found["length"])


def _hint_rest(client: Client, end: int, length: int) -> None:
    if end < length and not client.as_json:
        console.hint(f"There are {length - end:,} more characters: add --offset {end}.")


@app.command("input", epilog=examples("child input reviewer 'Leave out the tests'"))
def send_input(client: Client, child: Id, text: Text = None, data: Data = None, files: Files = None) -> None:
    """Send a child more information, or answer its question."""
    told = send_remark(client, "child.input", child, text, data, files)
    client.show(told, f"Stored for {told['name']}.")


@app.command(epilog=examples("child stop reviewer 'No longer needed'"))
def stop(client: Client, child: Id, text: Text = None) -> None:
    """Stop a child, and its children."""
    stopped = client.call("child.stop", id=child, text=text)["id"]
    client.call("child.wait", ids=[stopped], timeout="15s")
    client.show(client.call("child.status", id=stopped), _say_state)


@app.command(epilog=examples("child wait", "child wait reviewer tester --any --timeout 10m"))
def wait(
    client: Client,
    children: Annotated[list[str] | None, typer.Argument(metavar="[CHILD]...")] = None,
    first: Annotated[bool, typer.Option("--any", help="Return when one has ended.")] = False,
    timeout: Annotated[str | None, duration("Give up after this long.")] = None,
) -> None:
    """Wait for children, by default all that are working. Exits 0 only if each that ended has completed."""

    def in_words(found: Any) -> None:
        for each in found["ended"]:
            _say_result(each)
        for each in found["open"]:
            _say_state(each)
            console.fields([("it asks", each["question"])])
        if not found["ended"] and not found["open"]:
            say("No child is at work. `holon-node child list` has those that have ended.")

    until = "any" if first else "all"
    found = client.call("child.wait", ids=children or None, until=until, timeout=timeout, questions=True)
    client.show(found, in_words)
    raise typer.Exit(
        0 if found["done"] and all(each["state"] == "completed" for each in found["ended"]) else 1
    )


@app.command(epilog=examples("child changes tester"))
def changes(client: Client, child: Id, characters: Characters = 100_000, offset: Offset = 0) -> None:
    """Print what a child changed in its worktree."""

    def in_words(found: Any) -> None:
        columns: console.Columns = {
            "PATH": "path",
            "LINES": lambda e: "binary" if e["added"] is None else f"+{e['added']} -{e['removed']}",
            "CANNOT BE APPLIED": lambda e: e["objection"] or "",
        }
        console.table_of(found["files"], columns, "It changed nothing.")
        for line in ("", *found["diff"].removesuffix("\n").split("\n")) if found["diff"] else ():
            say(line.expandtabs(4), {"+": console.GREEN, "-": console.RED}.get(line[:1]))

    found = client.call("child.changes", id=child, characters=characters, offset=offset)
    client.show(found, in_words)
    _hint_rest(client, offset + characters, found["length"])


@app.command(epilog=examples("child apply tester", "child apply tester --skip uv.lock"))
def apply(
    client: Client,
    child: Id,
    skip: Annotated[list[str] | None, _many("PATH", "A path to leave out.")] = None,
    unfinished: Annotated[bool, typer.Option("--unfinished", help="Even if it did not complete.")] = False,
) -> None:
    """Apply a child's changes to the workspace, all or none. Nothing is committed."""
    paths = client.call("child.apply", id=child, skip=skip, unfinished=unfinished)
    client.show(paths, f"Changed {console.listed(paths)}.")
