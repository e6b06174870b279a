"""A whole `replay`: gathers the input, replays it once or twice, and reports."""

import time
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

from holon_node.core.errors import HolonError
from holon_node.core.reports import Report, as_time
from holon_node.devices import replayed
from holon_node.replay import engine
from holon_node.replay.engine import Changes
from holon_node.replay.own_history import read_history
from holon_node.replay.readings_file import Hints, Wanted, read_file
from holon_node.replay.recording import Recording
from holon_node.replay.report import Outcome, OutputTotal, totals
from holon_node.replay.subject import Ask, Subject

OPEN_LOOP = (
    "The readings do not respond to the outputs: a bed stays dry however it is watered, and the air stays "
    "warm with the vent open. So a rule may run more here than it would in a greenhouse."
)
_AFRESH = "The replay begins with every output at rest, and with nothing saved by code."


class Fed(Report):
    name: str
    origin: str  # a column's heading, or "history"
    readings: int
    unit: str
    low: float | None
    high: float | None


class Replayed(Outcome):
    """Its own outcome is that with every setting as it was given last."""

    readings: int
    start: datetime
    end: datetime
    timezone: str
    sensors: tuple[Fed, ...]
    baseline: Outcome | None  # what it is compared with
    actual: tuple[OutputTotal, ...] | None  # what the live holon did in that time
    notes: tuple[str, ...]


def from_history(subject: Subject, ask: Ask, span_ms: int, now_ms: int | None = None) -> Recording:
    now_ms = now_ms or time.time_ns() // 1_000_000
    sensors = replayed.sensors_in(subject.parsed.values)
    fed = [name for name, each in sensors.items() if not replayed.is_derived(each)]
    return read_history(ask, fed, now_ms - span_ms, now_ms)


def from_file(subject: Subject, name: str, lines: Iterable[str], hints: Hints) -> Recording:
    sensors = replayed.sensors_in(subject.parsed.values)
    if not sensors:
        raise HolonError(
            "invalid", "The configuration has no sensor to replay.", "Use --last, which needs none."
        )
    wanted = {
        key: Wanted(replayed.unit_of(each), each.range, replayed.is_derived(each), each.binary)
        for key, each in sensors.items()
    }
    try:
        recording = read_file(lines, wanted, ZoneInfo(subject.zone), hints)
    except HolonError as error:
        raise HolonError(error.code, f"{name}: {error.problem}", error.fix) from None
    if calibrated := [each for each in recording.series if sensors[each].is_calibrated]:
        recording.notes.append(
            f"The file's values of {', '.join(calibrated)} were taken as calibrated already."
        )
    return recording


def baseline_of(changes: Changes) -> Changes:
    """A setting that is given twice is compared with its first value, and otherwise all with the file's."""
    values: dict[str, list[str]] = {}
    for name, value in changes:
        values.setdefault(name.strip().lower().replace("-", "_"), []).append(value)
    for name in (name for name, each in values.items() if len(each) > 2):
        raise HolonError(
            "invalid", f"{name} is set more than twice.", "A replay compares two values at a time."
        )
    is_given_twice = len(values) < len(changes)
    return [(name, each[0]) for name, each in values.items()] if is_given_twice else []


def replay(
    subject: Subject,
    recording: Recording,
    changes: Changes,
    *,
    compare: bool,
    progress: Callable[[float], None],
) -> Replayed:
    variants = [baseline_of(changes), changes] if changes and compare else [changes]
    if len(variants) > 1:
        engine.check(subject, recording, changes)  # or a mistyped value would be refused only half-way

    def advance(done: int, share: float) -> None:
        progress((done + share) / len(variants))

    *before, outcome = (
        engine.replay(subject, recording, each, partial(advance, done)) for done, each in enumerate(variants)
    )
    switched, names = recording.switched, [each.name for each in outcome.outputs]
    return Replayed(
        **dict(outcome),
        readings=recording.count,
        start=as_time(recording.start_ms),
        end=as_time(recording.end_ms),
        timezone=subject.zone,
        sensors=tuple(
            Fed(
                name=name,
                origin=each.origin,
                readings=len(each.values),
                unit=each.unit,
                low=min(each.values, default=None),
                high=max(each.values, default=None),
            )
            for name, each in recording.series.items()
        ),
        baseline=before[0] if before else None,
        actual=None if switched is None else totals(names, switched, recording, {}),
        notes=(OPEN_LOOP, _AFRESH, *recording.notes),
    )


def label_of(outcome: Outcome, other: Outcome | None) -> str:
    """Like "dry_below = 35 %": the settings in which it differs from the other outcome."""
    theirs, words = other.settings if other else {}, []
    for name in {**theirs, **outcome.settings}:
        own = outcome.settings.get(name)
        value, unit = (own["new"], own["unit"]) if own else (theirs[name]["old"], theirs[name]["unit"])
        if own is None or name not in theirs or theirs[name]["new"] != value:
            shown = "its steps" if isinstance(value, list) else f"{value} {unit}".strip()
            words.append(f"{name} = {shown}")
    return ", ".join(words) or "as configured"
