"""The `conform` command."""

import json
import sys
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.console import say
from holon_node.cli.options import Json, duration, examples
from holon_node.core.durations import duration_ms

app = typer.Typer()

_STYLES = {"pass": console.GREEN, "fail": console.RED, "not tested": console.DIM}


@app.command(
    epilog=examples("conform TICKET", "conform TICKET --cues", "conform TICKET --only CHAN-FIT --json")
)
def conform(
    ticket: Annotated[
        list[str], typer.Argument(metavar="TICKET", help="An unused ticket that allows message,task.")
    ],
    cues: Annotated[
        bool, typer.Option("--cues", help="Also test the target's own moves. You are prompted for each.")
    ] = False,
    only: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="A rule such as CHAN-FIT, or a family: CHAN.")
    ] = None,
    timeout: Annotated[str, duration("How long to wait for each answer.")] = "5s",
    as_json: Json = False,
) -> None:
    """Test any implementation against the protocol's rules, with no node or home. Exits 1 if one fails.

    It uses up the ticket, and leaves a disconnected peer and some ended tasks on the target.
    """
    from holon_node.assembly.conformance import run_conformance

    if not 100 <= (patience_ms := duration_ms(timeout)) <= 600_000:
        raise typer.BadParameter("give between 0.1s and 10m", param_hint="--timeout")
    tell = (_print_cue if as_json else _say_cue) if cues else None
    report = run_conformance(" ".join(ticket), only or (), tell, patience_ms / 1000)
    console.show(report, as_json, _say_report)
    if report["failed"] or not report["finished"]:
        raise typer.Exit(1)


def _print_cue(cue: dict[str, Any]) -> None:
    print(json.dumps(cue), file=sys.stderr, flush=True)


def _say_cue(cue: dict[str, Any]) -> None:
    say(f"On the target: {cue['text']}", console.BOLD, to=sys.stderr)


def _say_report(report: Any) -> None:
    width = max(len(each["rule"]) for each in report["rules"])
    for each in report["rules"]:
        say(
            f"{each['rule']:<{width}}  {each['outcome']:<10}  {_remark(each)}".rstrip(),
            _STYLES[each["outcome"]],
        )
    for each in report["rules"]:
        for found in (found for found in each["checks"] if found["outcome"] == "fail"):
            say()
            say(f"{each['rule']} failed", console.RED)
            rows = {"sent": found["sent"], "the rule": found["demand"], "came back": found["came"]}
            console.fields((label, console.clean(text)) for label, text in rows.items())
    say()
    counts = f"{report['passed']} passed, {report['failed']} failed, {report['not_tested']} not tested."
    say(f"Rules: {counts}" + ("" if report["finished"] else " The run was cut short."), console.BOLD)
    say("Left on the target:")
    for left in report["left"]:
        say(f"  {left}")


def _remark(ruling: Any) -> str:
    total = len(ruling["checks"])
    passed = sum(each["outcome"] == "pass" for each in ruling["checks"])
    if ruling["outcome"] == "pass":
        return f"{total} check{'s' * (total > 1)}"
    counted = f"{passed} of {total} checks passed." if passed else ""
    return f"{counted} {ruling['reason'] or ''}".strip()
