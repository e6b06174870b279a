"""Limits on chains of runs, which stop a loop. A chain is all that one run led to, here and at peers."""

from itertools import islice
from typing import Any

from holon_node.automation.workflows.countdowns import Countdown, is_running
from holon_node.automation.workflows.groups import GroupRow
from holon_node.automation.workflows.records import STREAM
from holon_node.automation.workflows.settings import SETTINGS
from holon_node.automation.workflows.subscriptions import RawEvent, raw_event_at
from holon_node.core import history
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import bytes_table, number_key, number_table, table_of
from holon_protocol.values import Value

CHAINS = 4096  # whose runs a holon counts

_HOUR_MS = 3_600_000
_LOOKED_BACK = 8


class _Spent(Value):
    hour: Countdown
    runs: int


SPENT = table_of("chains", _Spent)
ORDER = bytes_table("chain_order")
COUNTS = number_table("chain_counts")


def chain_of(scope: Scope, event: RawEvent) -> tuple[str | None, int]:
    """The event's chain and depth. If a peer's answer names none, its causes here and its task may."""
    related = [event]
    while len(related) < _LOOKED_BACK and "chain" not in related[-1].cause and "event" in related[-1].cause:
        if (earlier := raw_event_at(scope, related[-1].cause["event"])) is None:
            break
        related.append(earlier)
    if event.task is not None:
        first = islice(scope.scan(history.INDEX, history.by_task(event.task)), 1)
        related += filter(None, [raw_event_at(scope, int.from_bytes(key)) for key, _ in first])
    # The alert begins a chain of its own, or no group could pass it on to a person.
    deepest = {} if event.type == "run.runaway" else max((e.cause for e in related), key=_depth)
    return deepest.get("chain"), _depth(deepest)


def _depth(cause: dict[str, Any]) -> int:
    return int(cause.get("depth", 0))


def charge(step: Step, chain: str | None, depth: int) -> str | None:
    """Counts one more run in a chain, or says why there may be none."""
    if chain is None and not depth:
        return None
    caps = SETTINGS.of(step)
    if depth >= caps.chain_depth:
        return f"its chain of causes is already {caps.chain_depth:,} runs deep (chain_depth)"
    key = (chain or "-").encode()
    if (spent := step.get(SPENT, key)) is None:
        _make_room(step, key)
    if spent is None or not is_running(step, spent.hour):
        spent = _Spent(hour=Countdown.start(step, _HOUR_MS), runs=0)
    if spent.runs >= caps.chain_runs_per_hour:
        return f"its chain of causes has had {spent.runs:,} runs within an hour (chain_runs_per_hour)"
    step.put(SPENT, key, spent.changed(runs=spent.runs + 1))
    return None


def _make_room(step: Step, key: bytes) -> None:
    count = step.get(COUNTS) or 0
    if (oldest := step.get(ORDER, slot := number_key(count % CHAINS))) is not None:
        step.put(SPENT, oldest, None)
    step.put(ORDER, slot, key)
    step.put(COUNTS, b"", count + 1)


def tell_owner(step: Step, row: GroupRow, seq: int, text: str) -> GroupRow:
    """At most once an hour for a group, so that the alerts cannot run away themselves."""
    if is_running(step, row.quiet):
        return row
    data = {"group": row.name, "text": text}
    history.record(step, Entry("run.runaway", data, (STREAM, history.ALERTS), follows=seq))
    return row.changed(quiet=Countdown.start(step, _HOUR_MS))
