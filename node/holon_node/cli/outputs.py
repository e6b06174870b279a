"""`outputs`, `output`, `arm`, `disarm`, `stop-all` and `make-safe`."""

from typing import Annotated, Any

import typer

from holon_node.cli import console, safety
from holon_node.cli.client import Client
from holon_node.cli.console import listed, span
from holon_node.cli.options import As, Json, duration, examples
from holon_node.cli.sensors import OfPeer
from holon_node.core.errors import HolonError

app = typer.Typer()

Some = Annotated[list[str] | None, typer.Argument(metavar="[OUTPUT]...", help="By default, all.")]
Timeout = Annotated[str | None, duration("How long to wait for confirmations. By default 10s.")]


def _state(state: Any) -> str:
    return f"{state} %" if isinstance(state, int) else state or "-"


def _remarks(status: Any) -> str:
    remarks = [
        "" if status["armed"] else "not armed",
        status["problem"],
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
def outputs(context: typer.Context, peer: OfPeer = None, acting: As = None, as_json: Json = False) -> None:
    """Show each output: what was commanded, what its device reports, how sure that is, and the time left."""
    client = Client(context, acting)
    found = client.call("observe", peer=peer)["outputs"] if peer else client.call("outputs.list")
    console.show(found, as_json, _say_outputs)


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
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    state: Annotated[str, typer.Argument(metavar="on|off|auto|POSITION", help="`auto` ends manual control.")],
    seconds: Annotated[
        str | None, duration("For how long. Until then, code cannot switch it.", "--for")
    ] = None,
    acting: As = None,
    as_json: Json = False,
) -> None:
    """Switch an output by hand, within its limits."""
    client, word = Client(context, acting), state.strip().lower()
    if word in ("on", "off"):
        status = client.call(f"outputs.{word}", name=name, seconds=seconds)
    elif word == "auto" and seconds is None:
        status = client.call("outputs.auto", name=name)
    elif (position := word.removesuffix("%").strip()).isdecimal():
        status = client.call("outputs.set", name=name, position=int(position[:9]), seconds=seconds)
    else:
        raise typer.BadParameter("give on, off, a position from 0 to 100, or auto with no --for")
    console.show(status, as_json, lambda _: _say_outputs([status]))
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
    context: typer.Context,
    names: Some = None,
    every: Annotated[bool, typer.Option("--all", help="Arm the outputs of every holon.")] = False,
    acting: As = None,
    as_json: Json = False,
) -> None:
    """Allow outputs to be switched, which they cannot be until then. This lasts through restarts."""
    if every and (names or acting):
        raise typer.BadParameter("--all takes neither outputs nor --as")
    holons = [acting]
    if every:
        ids = [holon["id"] for holon in Client(context).call("status")["holons"]]
        holons = [each for each in ids if Client(context, each).call("outputs.list")]
    answers = [Client(context, holon).call("arm", outputs=names or None) for holon in holons]
    armed = {key: [each for answer in answers for each in answer[key]] for key in ("outputs", "warnings")}
    console.show(armed, as_json, f"Armed: {listed(armed['outputs'])}.")
    for warning in armed["warnings"]:
        console.warn(warning)


@app.command(epilog=examples("disarm", "disarm heater"))
def disarm(context: typer.Context, names: Some = None, acting: As = None, as_json: Json = False) -> None:
    """Put outputs in their safe state, and let nothing switch them until they are armed again."""
    console.show(Client(context, acting).call("disarm", outputs=names or None), as_json, _say_outputs)


@app.command("stop-all", epilog=examples("stop-all"))
def stop_all(
    context: typer.Context, timeout: Timeout = None, acting: As = None, as_json: Json = False
) -> None:
    """Emergency stop: make every output safe and disarm it, here and at each peer that allows `stop`.

    It applies to the whole node, whatever --as says, and exits 1 unless all have confirmed.
    """
    stopped = safety.stop_all(context, timeout)
    console.show(stopped, as_json, _say_stops)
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
def make_safe(context: typer.Context, timeout: Timeout = None, as_json: Json = False) -> None:
    """Put every armed output in its safe state, and leave it armed. It needs no running node."""
    safeties = safety.make_safe(context, timeout)
    rows = ((each["holon"], listed(each["safe"], "-"), _doubts(each)) for each in safeties)
    console.show(
        safeties,
        as_json,
        lambda _: console.table(("HOLON", "SAFE", "UNCONFIRMED"), rows, "Nothing is armed."),
    )
    if missing := [name for each in safeties for name in each["unconfirmed"]]:
        raise HolonError("unreachable", f"Not confirmed: {listed(missing)}.", "Go and look.")
