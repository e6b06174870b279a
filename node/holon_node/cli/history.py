"""Commands about a holon's history."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from holon_node.cli import console, wording
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.console import say
from holon_node.cli.options import Cause, Key, examples, read_json
from holon_node.cli.repair import say_damage
from holon_node.core.errors import HolonError

app = Commands()


@app.command(
    epilog=examples(
        "events", "events --type 'task.*' --follow", "events --run 57", "events --after 120 --json"
    )
)
def events(
    client: Client,
    event_type: Annotated[str | None, typer.Option("--type", help="A type, or a prefix and *.")] = None,
    stream: Annotated[str | None, typer.Option(help="Only those in this stream.")] = None,
    run: Annotated[
        int | None, typer.Option("--run", min=1, metavar="RUN", help="Only those of this run.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(metavar="ID", help="Only those of this task. The end of its id will do.")
    ] = None,
    after: Annotated[int, typer.Option(min=0, metavar="SEQ", help="Only those after this event.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new events.")] = False,
) -> None:
    """Print the matching history, oldest first. With --json, one event a line."""
    if follow and client.acting is None:  # "the only holon" must stay this one when the node gets a second
        try:
            client.acting = client.call("token.self")["holon_id"]
        except HolonError as error:
            if error.code != "unknown":  # a node from before tokens cannot say
                raise
    printed, told = False, False
    while True:
        try:
            page = client.call(
                "events",
                type=event_type,
                stream=stream,
                run=run,
                task=task,
                after=after,
                wait="1h" if follow else None,
            )
        except HolonError as error:
            if error.code != "interrupted":
                raise
            raise HolonError(
                "stopped", "The node stopped.", f"Start it, and go on with --after {after}."
            ) from None
        if page["pruned"] and not told:
            told = True
            console.hint("Some events in this range were pruned.")
        for event in page["events"]:
            client.show(event, wording.say_event)
        sys.stdout.flush()
        after = page["cursor"]
        printed = printed or bool(page["events"])
        if not follow and not page["more"]:
            if event_type and not printed and not client.as_json:
                console.hint("No event matches. A type is exact, unless it ends in *, as in 'task.*'.")
            elif task and not printed and not client.as_json:
                console.hint("No event matches. `holon-node task list` gives each task's id.")
            return


@app.command(epilog=examples("""emit bed.weeded '{"bed": 1}' --stream garden"""))
def emit(
    client: Client,
    event_type: Annotated[str, typer.Argument(metavar="TYPE")],
    data: Annotated[str | None, typer.Argument(metavar="[JSON]", help="An object, or @FILE.")] = None,
    stream: Annotated[list[str] | None, typer.Option(help="A stream to put it in. Repeat for more.")] = None,
    cause: Cause = None,
    key: Key = None,
) -> None:
    """Add an event of your own to the history. Groups can react to it."""
    given = read_json(data, "JSON")
    emitted = client.call("emit", type=event_type, data=given, streams=stream, cause=cause, key=key)
    client.show(emitted, f"Recorded as event {emitted['seq']}.")


@app.command(epilog=examples("why 42"))
def why(client: Client, seq: Annotated[int, typer.Argument(min=1, metavar="SEQ")]) -> None:
    """Print what led to an event, what it led to, and why each group did or did not run for it."""
    client.show(client.call("story", seq=seq), lambda story: _say_story(client, story))


def _say_story(client: Client, story: Any) -> None:
    _say_chain(client, story["causes"])
    if readings := story.get("readings"):  # an older node sends none
        say(f"{'':>5}  the run had read:", console.DIM)
        for each in readings:
            _say_reading(each)
    if story["consequences"]:
        say(f"{'':>5}  it led to:", console.DIM)
    for event in story["consequences"]:
        wording.say_event(event)
    if story["searched_to"]:
        say(f"More may have followed after event {story['searched_to']}.", console.DIM)
    if story["groups"]:
        say()
        rows = (
            (each["group"], each["outcome"], each["reason"] or f"holon-node runs show {each['run']}")
            for each in story["groups"]
        )
        console.table(("GROUP", "OUTCOME", "DETAIL"), rows, "")


def _say_reading(reading: Any) -> None:
    value = "no value" if reading["value"] is None else f"{reading['value']:g} {reading['unit']}".strip()
    when = console.local_time(reading["time"]) or ""
    say(f"{reading['seq'] or '':>5}  {when:<19}  {'sensor.reading':<22}  {reading['sensor']}: {value}")


def _say_chain(client: Client, chain: Any) -> None:
    if earlier := (chain[0]["cause"] or {}).get("event"):
        if client.call("events", after=earlier - 1, limit=1)["pruned"]:
            say(f"The chain goes back to event {earlier}, which was pruned.", console.DIM)
        else:
            say(f"The chain goes further back: holon-node why {earlier}", console.DIM)
    for event in chain:
        cause = event["cause"] or {}
        if cause.get("envelope"):
            there = f", event {cause['their_event']} there" if cause["their_event"] else ""
            say(f"{'':>5}  envelope {cause['envelope'][:12]} from {cause['holon']}{there}:", console.DIM)
        elif not cause:
            say(f"{'':>5}  the {event['source'].replace(':', ' ')} began it:", console.DIM)
        wording.say_event(event)


@app.command(epilog=examples("transcript tank.transcript", "verify tank.transcript"))
def transcript(client: Client, file: Annotated[Path, typer.Argument(metavar="FILE")]) -> None:
    """Write the whole signed history to a file that anybody can verify."""
    client.show(client.call("transcript", file=str(file.expanduser().absolute())), _say_transcript)


def _say_transcript(written: Any) -> None:
    say(f"Wrote {written['events']:,} events ({console.size(written['size_bytes'])}) to {written['file']}.")
    console.hint("It is not encrypted: whoever gets it can read every message and task.")


@app.command(epilog=examples("verify", "verify tank.transcript"))
def verify(
    client: Client,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A transcript. Checking one needs no home.")
    ] = None,
) -> None:
    """Check the whole store and each history's signatures, or a transcript. Exits 1 at any damage."""
    if file is None:
        verification = client.call("verify")
    elif client.acting is not None:
        raise typer.BadParameter("a transcript says whose it is, so leave out --as.")
    else:
        from holon_node.api.offline import check_transcript

        verification = check_transcript(file.expanduser())
    client.show(verification, lambda _: _say_verification(verification, file))
    raise typer.Exit(0 if verification["ok"] else 1)


def _say_verification(verification: Any, file: Path | None) -> None:
    for each in verification["holons"]:
        if each["problem"] is None:
            say(f"{each['name']}: {each['events']:,} events and {each['signatures']:,} signatures verify.")
            if each["pruned"]:
                say(f"  Its signed checkpoint accounts for {each['pruned']:,} more that were pruned.")
            if each["lost"]:
                say(f"  {each['lost']:,} more were lost to damage, as `repair` recorded.", console.YELLOW)
            if file is not None:
                say(f"  It is the history of {each['id']}, signed at epoch {each['epoch']}.")
        else:
            say(f"{each['name']}: broken at event {each['broken_at']}: {each['problem']}.", console.RED)
    if verification["ok"]:
        return
    if file is None:
        say_damage(verification["damage"], sys.stderr)
        say("The store was damaged or changed by hand. Stop the node, and run `holon-node repair`.")
    else:
        say("The file was damaged or changed. Rely on none of it, and ask for it again.")
