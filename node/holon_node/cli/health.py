"""`health` and `acknowledge`."""

from datetime import datetime
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.commands import Commands, NodeClient
from holon_node.cli.console import say
from holon_node.cli.options import examples

app = Commands()

_VERDICTS = {
    "fine": ("All fine", console.GREEN),
    "attention": ("Needs attention", console.RED),
    "unknown": ("Not known to be fine", console.YELLOW),
}
_STYLES = {"problem": console.RED, "notice": console.DIM}
_INDENT = " " * 9


@app.command(epilog=examples("health", "health --json"))
def health(client: NodeClient) -> None:
    """Show what is wrong with the holons here and the parts that they observe. Exits 1 unless all is fine."""
    report = client.call("health")
    client.show(report, _say_health)
    raise typer.Exit(0 if report["state"] == "fine" else 1)


def _say_health(report: Any) -> None:
    def ago(time: str) -> str:
        passed = datetime.fromisoformat(report["as_of"]) - datetime.fromisoformat(time)
        return console.span(max(0, passed.total_seconds()))

    verdict, style = _VERDICTS[report["state"]]
    elsewhere = sum(not each["is_here"] for each in report["holons"])
    counted = f"Holons here: {len(report['holons']) - elsewhere}. Parts elsewhere: {elsewhere}."
    say(f"{verdict}, as of {console.local_time(report['as_of'])}. {counted}", style)
    if not report["holons"]:
        say("There is no holon yet. Create one with `holon-node new NAME`.")
    last_heard = {each["id"]: each for each in report["holons"] if each["last_state"]}
    for each in (*report["concerns"], *report["notices"]):
        level, told = each["level"], f" (says {each['told_by']})" if each["told_by"] else ""
        text = f"{each['holon']}{told}: {each['text']} {each['detail']}".rstrip()
        say(f"{level:<8} {text}", _STYLES.get(level, console.YELLOW))
        notes = [] if level == "notice" else [f"[{each['id']}] For {ago(each['since'])}."]
        if each["acknowledged"]:
            notes.append("Acknowledged.")
        if each["stale"]:
            notes.append("That is the last that was heard.")
        elif each["last_heard"]:
            was = last_heard.get(each["holon_id"], {}).get("last_state")
            then = ", and was fine then" if was == "fine" else ""
            notes.append(f"It was last heard {ago(each['last_heard'])} ago{then}.")
        if line := " ".join([*notes, each["fix"]]).strip():
            say(_INDENT + line)


@app.command(epilog=examples("acknowledge 3fa2c1"))
def acknowledge(
    client: NodeClient, id: Annotated[str, typer.Argument(metavar="ID", help="As `health` shows it.")]
) -> None:
    """Mark a concern as seen. It stays listed, after the others, until it is over or gets worse."""
    concern = client.call("concerns.acknowledge", id=id)
    client.show(concern, f"Acknowledged. {concern['holon']}: {concern['text']}")
