"""Notes the readings that a run's code reads, and records them as `run.read` once the run acts.

Most runs of a rule only look. Those cost no further event, and `why` can still name what the others acted on.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice, takewhile
from typing import Any

from holon_node.automation.workflows import records
from holon_node.automation.workflows.events import READ
from holon_node.automation.workflows.records import Run, Seen
from holon_node.core import history
from holon_node.core.events import Filter, older
from holon_node.core.operations import Call
from holon_node.core.reports import Report, as_rfc3339
from holon_node.core.steps import Entry, Event, Scope, Step

_SEARCHED = 2000


class ReadingUsed(Report):
    sensor: str
    value: float | None  # None if the sensor had none
    unit: str
    time: datetime | None  # of the reading
    seq: int | None  # its `sensor.reading`, if that is still kept


class ReadingsUsed:
    """For one execution of a track."""

    def __init__(self, call: Call) -> None:
        self._clock = call.runtime.clock
        self._new: dict[str, Seen] = {}
        self._recorded: dict[str, Seen] = {}

    def note(self, function: str, result: Any) -> None:
        """Is told the result of each operation that the code calls."""
        if function not in ("sensors.read", "sensors.status", "sensors.list"):
            return
        for each in result if function == "sensors.list" else [result]:
            name, age_s = each.get("sensor") or each["name"], each.get("age_s")
            time_ms = None if age_s is None else self._clock.time_ms() - round(age_s * 1000)
            seen = Seen(sensor=name, value=each.get("value"), unit=each.get("unit", ""), time_ms=time_ms)
            if name in self._recorded and self._recorded[name].value == seen.value:
                self._new.pop(name, None)
            else:
                self._new[name] = seen

    def _with_earlier(self, run: Run) -> dict[str, Seen]:
        return {each.sensor: each for each in run.seen} | self._new

    def record(self, step: Step, run: Run) -> Run:
        """Before the run acts, in the same transaction."""
        if not (seen := self._with_earlier(run)):
            return run
        readings = [
            {"sensor": each.sensor, "value": each.value, "unit": each.unit, "time": as_rfc3339(each.time_ms)}
            for each in seen.values()
        ]
        data = {"group": run.group, "run": run.id, "readings": readings}
        acting = Step(step.runtime, step.transaction, step.id, run.source, run.cause())
        history.record(acting, Entry(READ, data, (records.STREAM,)))

        def recorded() -> None:
            self._recorded, self._new = self._recorded | seen, {}

        step.transaction.after_commit(self, recorded)
        records.save(step, run := run.changed(seen=()))
        return run

    def hand_on(self, step: Step, run: Run) -> Run:
        """When the track ends. A later track may act on what it read, and a task's result is an act too."""
        if run.task is not None:
            return self.record(step, run)
        return run.changed(seen=tuple(self._with_earlier(run).values())) if self._new else run


def readings_behind(scope: Scope, causes: Iterable[Event]) -> list[ReadingUsed]:
    """The latest of each sensor that the runs in a chain of causes had read. The event itself comes first."""
    chain = list(causes)
    runs = {each.seq for each in chain if each.type == "run.started"}
    found: dict[str, ReadingUsed] = {}
    for event in _reads_since(scope, min(runs), chain[0].seq) if runs else ():
        for each in event.data["readings"] if event.data["run"] in runs else ():
            if each["sensor"] not in found:
                found[each["sensor"]] = ReadingUsed(**each, seq=_seq_of(scope, each, event.seq))
    return list(found.values())


def _reads_since(scope: Scope, first: int, last: int) -> Iterator[Event]:
    return takewhile(lambda each: each.seq > first, islice(older(scope, Filter(READ), last + 1), _SEARCHED))


def _seq_of(scope: Scope, reading: dict[str, Any], before: int) -> int | None:
    earlier = islice(
        older(scope, Filter("sensor.reading"), before), _SEARCHED * (reading["value"] is not None)
    )
    wanted = reading["sensor"], reading["value"]
    return next((each.seq for each in earlier if (each.data["sensor"], each.data["value"]) == wanted), None)
