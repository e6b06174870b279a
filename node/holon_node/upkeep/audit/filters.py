"""Picks out the events of one run, or of one task."""

from contextlib import suppress
from dataclasses import dataclass

from holon_node.core.errors import HolonError
from holon_node.core.events import Filter, kept_event
from holon_node.core.steps import Entry, Event, Scope
from holon_node.work.tasks import records as tasks


@dataclass(frozen=True, kw_only=True)
class RunFilter(Filter):
    """A run's own events, its agents', and those that its tracks recorded, such as by `send` or `emit`."""

    scope: Scope
    run: int

    def matches(self, event: Event | Entry) -> bool:
        if not super().matches(event):
            return False
        if not isinstance(event, Event):  # it has no cause yet
            return True
        if (run := _run_of(event)) is not None:
            return run == self.run
        cause = event.cause
        if cause is None or cause.envelope or cause.event is None or cause.event < self.run:
            return False
        return (earlier := kept_event(self.scope, cause.event)) is not None and _run_of(earlier) == self.run


def _run_of(event: Event) -> int | None:
    """Only the node records these families, so no other event can pass for a run's."""
    return event.data.get("run") if event.type.startswith(("run.", "agent.")) else None


def filter_for(
    scope: Scope, type: str | None, stream: str | None, task: str | None, run: int | None
) -> Filter:
    if task is not None:
        with suppress(HolonError):  # a follower may name a task that has yet to arrive
            task = tasks.find(scope, task).id
    if run is None:
        return Filter(type, stream, task)
    if (first := kept_event(scope, run)) is not None and first.type != "run.started":
        raise HolonError("unknown", f"{scope.holon.name} has no run {run}.", "`holon-node runs` lists them.")
    return RunFilter(type, stream, task, scope=scope, run=run)
