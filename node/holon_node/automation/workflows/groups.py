"""What a holon keeps about each group, and how `apply` changes that."""

import json
from copy import deepcopy
from typing import Any

from holon_node.automation.sandbox import saved
from holon_node.automation.workflows import dispatcher, present_readings, records
from holon_node.automation.workflows.countdowns import Countdown, clock_is_set
from holon_node.automation.workflows.settings import Group
from holon_node.automation.workflows.track_kinds import NAME, section_in
from holon_node.core import history
from holon_node.core.config import CONFIGS, Config, config_of
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError, quoted
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.strict_settings import suggest
from holon_node.core.tables import bytes_table, number_key, often_read, table_of
from holon_node.core.timers import move_timer
from holon_node.core.times_of_day import Place
from holon_node.work.tasks import skills
from holon_protocol.encoding import digest
from holon_protocol.skills import Skill
from holon_protocol.values import Items, Value

TIMER = "group"
ERAS = 32

_PARSED = 1024
_SWEEP_EVERY_MS = 6 * 3_600_000


class Era(Value):
    """An earlier subscription. An unhandled event up to `until` must match it, and the present one too."""

    until: int
    definition: bytes


class TriggerRest(Value):
    index: int  # in the group's `on`
    countdown: Countdown


class GroupRow(Value):
    """A group's stored state. `definition` is the digest of its table in holon.toml."""

    name: str
    definition: bytes
    since: int  # the event from which its subscription has held
    cursor: int  # every event up to this one has been run or skipped
    eras: Items[Era] = ()
    paused: bool = False
    rest: Countdown | None = None
    minute: Countdown | None = None
    minute_runs: int = 0
    quiet: Countdown | None = None  # no further alert of a runaway chain until this is over
    failing: Countdown | None = None  # the same for failed runs
    skip_to: int = 0  # the owner had it skip what waited up to this event
    zone: str = "UTC"
    interval: Countdown | None = None
    calendar_ms: int | None = None  # every scheduled time up to this one has been dealt with
    tick: int = 0  # its latest schedule.due event
    timer_ms: int | None = None
    skipped: int = 0
    stretch: int | None = None  # the first event of those that it has skipped since its last run
    location: Items[float] = ()
    # If it refers to settings, the digest of its table without their values. That tells a changed setting
    # from a changed group.
    shape: bytes | None = None
    crossed: Items[str] = ()  # the sensors whose present values meet its trigger since a setting changed
    trigger_rests: Items[TriggerRest] = ()

    @property
    def place(self) -> Place:
        return Place(self.zone, *self.location)


class Stretch(Value):
    """Events that a group skipped one after another, for one reason."""

    last: int
    count: int
    reason: str


class Failures(Value):
    """The runs of one definition of a group that have failed in a row, and the latest of them."""

    definition: bytes
    count: int
    since_ms: int
    run: int
    track: str | None = None
    message: str = ""


FAILURES = table_of("group_failures", Failures)
ROWS = often_read(table_of("groups", GroupRow))
DEFINITIONS = bytes_table("group_definitions")
STRETCHES = table_of("group_skips", Stretch)


def _parsed(runtime: Runtime) -> dict[bytes, Group]:
    return {}


def definition(scope: Scope, key: bytes) -> Group:
    parsed = scope.runtime.part(_parsed)
    if key not in parsed:
        if len(parsed) >= _PARSED:
            del parsed[next(iter(parsed))]
        parsed[key] = section_in(scope).group.model_validate(json.loads(scope.get(DEFINITIONS, key) or b""))
    return parsed[key]


def get(scope: Scope, name: str) -> GroupRow | None:
    return scope.get(ROWS, name.encode())


def every(scope: Scope) -> list[GroupRow]:
    return [each for _, each in scope.scan(ROWS)]


def find(scope: Scope, name: str) -> GroupRow:
    if (row := get(scope, name)) is None:
        hint = suggest(name, [each.name for each in every(scope)], "groups")
        fix = hint if hint.endswith("?") else f"{hint}."
        raise HolonError("unknown", f"{scope.holon.name} has no group {quoted(name)}.", fix)
    return row


def save(step: Step, row: GroupRow) -> None:
    if (old := get(step, row.name)) != row:
        move_timer(step, TIMER, row.name, old.timer_ms if old else None, row.timer_ms)
        step.put(ROWS, row.name.encode(), row)


def on_timer(step: Step, name: str) -> None:
    if (row := get(step, name)) is not None:
        save(step, row.changed(timer_ms=None))
        dispatcher.reevaluate(step, name)


def reconfigure(step: Step, entry: Entry) -> None:
    """In the transaction that records the change, so that a new group begins exactly there."""
    config = config_of(step)
    assert step.cause is not None and step.cause.event is not None
    written = config.values.get(NAME, {})
    for row in every(step):
        if row.name not in written:
            _remove(step, row)
    for name in written:
        _define(step, config, name, step.cause.event)
    _drop_unused_definitions(step)
    defined = (definition(step, row.definition) for row in every(step))
    supplied = [Skill(domain=domain, **dict(g.skill)) for g in defined if g.skill for domain in g.serves]
    skills.publish_for_groups(step, list({each.domain: each for each in supplied}.values()))


def next_change_ms(scope: Scope, name: str) -> int | None:
    """When a setting that the group refers to may next change with the day or the season."""
    config = scope.get(CONFIGS)
    return None if config is None else config.next_change_ms(scope.time_ms, NAME, name)


def is_outdated(scope: Scope, row: GroupRow) -> bool:
    """Whether such a setting has changed since the group was defined."""
    config = scope.get(CONFIGS)
    if config is None or next_change_ms(scope, row.name) is None:
        return False
    return digest(_encoded(config.table_at(scope.time_ms, NAME, row.name))) != row.definition


def follow_settings(step: Step, name: str) -> None:
    """Defines the group again with the present values, just as `set` would."""
    config = config_of(step)
    _define(step, config, name, history.head(step).seq)
    # That reads every run that is kept, and a ramp comes here each minute.
    swept, now_ms = step.runtime.part(_swept_ms), step.stamp.steady_ms
    if now_ms >= swept.get(step.id, -_SWEEP_EVERY_MS) + _SWEEP_EVERY_MS:
        swept[step.id] = now_ms
        _drop_unused_definitions(step)


def _swept_ms(runtime: Runtime) -> dict[str, int]:
    return {}


def _encoded(table: dict[str, Any]) -> bytes:
    return json.dumps(table, sort_keys=True).encode()


def _shape(config: Config, name: str) -> bytes | None:
    if not (references := [each for each in config.references if tuple(each.path[:2]) == (NAME, name)]):
        return None
    table = deepcopy(config.values[NAME][name])
    for each in references:
        each.put(table, {"setting": each.setting}, skip=2)
    return digest(_encoded(table))


def _define(step: Step, config: Config, name: str, seq: int) -> None:
    encoded = _encoded(config.table_at(step.time_ms, NAME, name))
    if step.get(DEFINITIONS, key := digest(encoded)) is None:
        step.put(DEFINITIONS, key, encoded)
    old, place = get(step, name), config.settings.place
    location = () if place.latitude is None else (place.latitude, place.longitude)
    fields = {"definition": key, "zone": place.zone, "location": location, "shape": _shape(config, name)}
    new = GroupRow(name=name, since=seq, cursor=seq, definition=key).changed(**fields)
    if old is not None:
        before, after = definition(step, old.definition), definition(step, key)
        new = old.changed(**fields)
        if before.subscriptions(name) != after.subscriptions(name):
            new = new.changed(since=seq, eras=(*old.eras, Era(until=seq, definition=old.definition)))
            if new.shape is not None:
                new = new.changed(crossed=present_readings.crossed(step, name, before, after, old.crossed))
        if new.shape is not None and new.shape == old.shape:
            new = _with_new_values(step, old, new)
        elif before.schedule != after.schedule:
            new = new.changed(interval=None, calendar_ms=None)
        if new.place != old.place:
            new = new.changed(calendar_ms=None)
    if new.calendar_ms is None and definition(step, key).schedule and clock_is_set(step):
        new = new.changed(calendar_ms=step.time_ms)  # a time between now and the node's start is missed
    if len(new.eras) > ERAS:
        problem = f"What wakes {name} has changed {ERAS} times since it last caught up."
        raise HolonError("refused", problem, "Start the node and resume the group, or rename it.")
    if new != old:
        save(step, new)
        dispatcher.reevaluate(step, name, anew=True)


def _with_new_values(step: Step, old: GroupRow, new: GroupRow) -> GroupRow:
    """Only settings have changed, so whatever is under way goes on, with the new values."""
    before, after = definition(step, old.definition), definition(step, new.definition)
    if new.rest is not None and after.rest is not None and before.rest != after.rest:
        new = new.changed(rest=new.rest.changed(length_ms=duration_ms(after.rest)))
    if before.schedule and after.schedule and before.schedule != after.schedule:
        if new.interval and before.schedule.every and after.schedule.every:
            longer_ms = duration_ms(after.schedule.every) - duration_ms(before.schedule.every)
            new = new.changed(interval=new.interval.changed(length_ms=new.interval.length_ms + longer_ms))
        new = new.changed(calendar_ms=None)
    if len(new.eras) > ERAS:  # a ramp would use them up while the group is paused
        new = new.changed(eras=(*old.eras[:-1], old.eras[-1].changed(until=new.since)))
    for run_id in records.open_ids(step) if before.tracks != after.tracks else ():
        run = records.find(step, run_id)
        if (run.group, run.definition) == (new.name, old.definition):
            step.put(records.RUNS, number_key(run_id), run.changed(definition=new.definition))
    return new


def _remove(step: Step, row: GroupRow) -> None:
    """Its runs go on, under the definition that they began with."""
    move_timer(step, TIMER, row.name, row.timer_ms, None)
    step.put(ROWS, row.name.encode(), None)
    step.put(FAILURES, row.name.encode(), None)
    step.clear(STRETCHES, f"{row.name} ".encode())
    if not records.open_count(step, row.name):
        saved.forget(step, f"group:{row.name}")
    dispatcher.reevaluate(step, row.name, anew=True)


def _drop_unused_definitions(step: Step) -> None:
    rows = every(step)
    unused = {key for key, _ in step.scan(DEFINITIONS)}
    unused -= {each.definition for each in rows}
    unused -= {era.definition for each in rows for era in each.eras}
    if unused:
        for key in unused - {run.definition for _, run in step.scan(records.RUNS)}:
            step.put(DEFINITIONS, key, None)
