"""`outputs`, `output`, `usage`, `arm`, `disarm`, `stop-all` and `make-safe`."""

from typing import Annotated, Any

import typer

from holon_node.cli import console, safety, statistics
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands, NodeClient
from holon_node.cli.console import listed, span
from holon_node.cli.options import duration, examples
from holon_node.cli.sensors import OfPeer
from holon_node.core.errors import HolonError

app = Commands()

Some = Annotated[list[str] | None, typer.Argument(metavar="[OUTPUT]...", help="By default, all.")]
Timeout = Annotated[str | None, duration("How long to wait for confirmations. By default 10s.")]


def _state(state: Any) -> str:
    return f"{state} %" if isinstance(state, int) else state or "-"


def _remarks(status: Any) -> str:
    remarks = [
        "" if status["armed"] else "not armed",
        status["problem"],
        *(f"{each['name']} is {each['state']}" for each in status.get("valves") or ()),
        "cannot confirm" if status["can_confirm"] is False else "",
        "on its fallback" if status["fallback"] and status["armed"] else "",
        f"manual for {span(status['manual_s'])}" if status["manual_s"] else status["by"],
        f"rests for {span(status['rest_s'])}" if status["rest_s"] else "",
    ]
    return ", ".join(filter(None, remarks))


def _say_outputs(outputs: Any) -> None:
    console.table(
        ("OUTPUT", "COMMANDED", "DEVICE SAYS", "EVIDENCE", "LEFT", "LAST 24 H", "NOTE"),
        (
            (
                each["name"],
                _state(each["commanded"]),
                _state(each["confirmed"]),
                each["evidence"] or "-",
                span(each["left_s"]) if each["left_s"] else "-",
                span(each["used_s"]) + (f" of {span(day)}" if (day := each["max_per_day_s"]) else ""),
                _remarks(each),
            )
            for each in outputs
        ),
        "There are no outputs. `holon-node sensors --scan` finds relays too, and gives the lines to paste.",
    )


@app.command(epilog=examples("outputs", "outputs --peer irrigation"))
def outputs(client: Client, peer: OfPeer = None) -> None:
    """Show each output: what was commanded, what its device reports, how sure that is, and the time left."""
    found = client.call("observe", peer=peer)["outputs"] if peer else client.call("outputs.list")
    client.show(found, _say_outputs)


@app.command(
    "output",
    epilog=examples(
        "output valve on --for 2m",
        "output valve off",
        "output heater off --for 3h",
        "output vent 40 --for 1h",
    ),
)
def switch(
    client: Client,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    state: Annotated[str, typer.Argument(metavar="on|off|auto|POSITION", help="`auto` ends manual control.")],
    seconds: Annotated[
        str | None, duration("For how long. Until then, code cannot switch it.", "--for")
    ] = None,
) -> None:
    """Switch an output by hand, within its limits."""
    word = state.strip().lower()
    if word in ("on", "off"):
        status = client.call(f"outputs.{word}", name=name, seconds=seconds)
    elif word == "auto" and seconds is None:
        status = client.call("outputs.auto", name=name)
    elif (position := word.removesuffix("%").strip()).isdecimal():
        status = client.call("outputs.set", name=name, position=int(position[:9]), seconds=seconds)
    else:
        raise typer.BadParameter("give on, off, a position from 0 to 100, or auto with no --for")
    client.show(status, lambda _: _say_outputs([status]))
    if status["settled"] or word == "auto":
        return
    if not status["problem"] and status["evidence"] and not isinstance(status["safe"], str):
        return  # a vent is on its way
    if not status["problem"] and status["presumed"]:
        console.warn(
            f"The command was {status['evidence']}. Nothing confirms that {status['name']} obeyed it."
        )
        return
    why = status["problem"] or "its device does not answer"
    raise HolonError("unreachable", f"{status['name']} has not confirmed that: {why}.", "Go and look.")


@app.command(epilog=examples("arm", "arm valve", "arm --all"))
def arm(
    client: Client,
    names: Some = None,
    every: Annotated[bool, typer.Option("--all", help="Arm the outputs of every holon.")] = False,
) -> None:
    """Allow outputs to be switched, which they cannot be until then. This lasts through restarts."""
    if every and (names or client.acting):
        raise typer.BadParameter("--all takes neither outputs nor --as")
    holons = {"": client.acting}  # by name, where there can be several
    if every:
        hosted = {holon["name"]: holon["id"] for holon in client.call("status")["holons"]}
        holons = {
            name: each for name, each in hosted.items() if Client(client.home, each).call("outputs.list")
        }
    armed: dict[str, list[str]] = {"outputs": [], "warnings": []}
    outputs, warnings = [], []
    for name, holon in holons.items():
        answer = Client(client.home, holon).call("arm", outputs=names or None)
        for key, so_far in armed.items():
            so_far.extend(answer[key])
        outputs += [f"{name}.{each}" if name else each for each in answer["outputs"]]
        warnings += [f"{name}: {each}" if name else each for each in answer["warnings"]]
    client.show(armed, f"Armed: {listed(outputs)}.")
    for warning in warnings:
        console.warn(warning)


@app.command(epilog=examples("disarm", "disarm heater"))
def disarm(client: Client, names: Some = None) -> None:
    """Put outputs in their safe state, and let nothing switch them until they are armed again."""
    client.show(client.call("disarm", outputs=names or None), _say_outputs)


@app.command("stop-all", epilog=examples("stop-all"))
def stop_all(client: Client, timeout: Timeout = None) -> None:
    """Emergency stop: make every output safe and disarm it, here and at each peer that allows `stop`.

    It applies to the whole node, whatever --as says, and exits 1 unless all have confirmed.
    """
    stopped = safety.stop_all(client.home, timeout)
    client.show(stopped, _say_stops)
    for warning in stopped.get("warnings", ()):
        console.warn(warning)
    if missing := [each["name"] for each in stopped["holons"] if each["outcome"] in _MISSING]:
        raise HolonError(
            "unreachable", f"Not confirmed: {listed(missing)}.", "Go and look, or cut the power."
        )


_MISSING = ("unconfirmed", "no-answer")


def _doubts(outcome: Any) -> str:
    """A peer of an earlier version gives no reasons."""
    reasons = {each["name"]: f" ({each['problem']})" for each in outcome.get("doubts", ())}
    return listed([name + reasons.get(name, "") for name in outcome["unconfirmed"]], "-")


def _say_stops(stopped: Any) -> None:
    def in_words(stop: Any) -> str:
        return {
            "safe": f"safe and disarmed: {listed(stop['safe'])}" if stop["safe"] else "has no outputs",
            "unconfirmed": f"disarmed, but NOT CONFIRMED: {_doubts(stop)}",
            "no-answer": "NO ANSWER: it may still be running",
        }.get(stop["outcome"], "not stopped: it does not allow `stop`")

    rows = ((each["name"], console.short(each["node"] or ""), in_words(each)) for each in stopped["holons"])
    console.table(("HOLON", "NODE", "OUTCOME"), rows, "There are no outputs here, and no peers.")


@app.command("make-safe", epilog=examples("make-safe"))
def make_safe(client: NodeClient, timeout: Timeout = None) -> None:
    """Put every armed output in its safe state, and leave it armed. It needs no running node."""
    safeties = safety.make_safe(client.home, timeout)
    rows = ((each["holon"], listed(each["safe"], "-"), _doubts(each)) for each in safeties)
    client.show(
        safeties, lambda _: console.table(("HOLON", "SAFE", "UNCONFIRMED"), rows, "Nothing is armed.")
    )
    if missing := [name for each in safeties for name in each["unconfirmed"]]:
        raise HolonError("unreachable", f"Not confirmed: {listed(missing)}.", "Go and look.")


app.command(epilog=examples("usage", "usage valve water --last 12w --by week --csv"))(statistics.usage)
