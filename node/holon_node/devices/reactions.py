"""What a change of configuration, a hold and a move mean for devices. All of it runs in their transaction."""

from collections.abc import Callable, Iterator
from functools import partial

from holon_node.automation.sandbox import check_grants
from holon_node.core import history
from holon_node.core.config import CONFIGS
from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS, all_holons
from holon_node.core.steps import OWNER, Entry, Scope, Step
from holon_node.devices.hubs.interface import Tables
from holon_node.devices.journal import Journal
from holon_node.devices.outputs import latch
from holon_node.devices.outputs.guard import STREAM
from holon_node.devices.outputs.settings import OutputSettings
from holon_node.devices.outputs.usage import LEDGERS
from holon_node.devices.sections import OUTPUTS, SECTIONS, SENSORS, Sensors, tables_of
from holon_node.devices.sensors.sensor import LATEST, Sensor, reading_entry
from holon_node.devices.stations import Stations, station_of
from holon_node.devices.statistics import intake

_TABLES = [each.name for each in SECTIONS]


def reconfigure(step: Step, entry: Entry) -> None:
    config = step.get(CONFIGS)
    for group in config.values.get("groups", {}).values() if config else ():
        check_grants(step, group.get("may", ()))
    if station_of(step) and any(each["key"] == "timezone" for each in entry.data["changes"]):
        _then(step, Stations.configure)  # for a daily integral's midnight
    if not (
        keys := [each["key"] for each in entry.data["changes"] if each["key"].partition(".")[0] in _TABLES]
    ):
        return
    if entry.data["author"] != OWNER:
        problem = (
            f"Only the owner may change {keys[0]}, since devices and their limits are the owner's alone."
        )
        raise HolonError("refused", problem, f"Leave [{'], ['.join(_TABLES)}] as they are.")
    _check_unshared(step)
    before = _committed(step)
    _carry_ledgers(step, before)
    _forget_readings(step, SENSORS.of(before) if before else Sensors())
    if station := station_of(step):
        station.deciding = step.transaction
    _then(step, Stations.configure)


def _committed(step: Step) -> Scope | None:
    """The holon as it was before this batch."""
    view = step.runtime.view
    return Scope(step.runtime, view, step.id) if view.get(HOLONS, step.id.encode()) else None


def _then(step: Step, act: Callable[[Stations, str], None]) -> None:
    step.transaction.after_commit((act, step.id), partial(act, step.runtime.part(Stations), step.id))


def _place(output: OutputSettings, tables: Tables) -> tuple[object, ...]:
    hub = output.hub(tables)
    return type(output), output.device, hub and hub.identity


def _check_unshared(step: Step) -> None:
    tables = tables_of(step)
    ours = {_place(output, tables): name for name, output in OUTPUTS.of(step).named.items()}
    for holon in all_holons(step.view) if ours else ():
        other = Scope(step.runtime, step.view, holon.id)
        for name, output in OUTPUTS.of(other).named.items() if holon.id != step.id else ():
            if same := ours.get(_place(output, tables_of(other))):
                problem = f"outputs.{same} is the device that {holon.name} already guards as {name}."
                raise HolonError("refused", problem, "Keep one, so that it has one set of limits.")


def _carry_ledgers(step: Step, before: Scope | None) -> None:
    """An output that is rewired starts disarmed, and keeps its usage."""
    if before is None:
        return
    tables, was, now = OUTPUTS.of(step).named, tables_of(before), tables_of(step)
    for name, old in OUTPUTS.of(before).named.items():
        is_rewired = name not in tables or old.wiring != tables[name].wiring
        ledger = step.get(LEDGERS, name.encode())
        if ledger is None or not (is_rewired or old.hub(was) != tables[name].hub(now)):
            continue
        if ledger.is_running:
            fix = (
                f"Run `holon-node output {name} off` first, or with the node stopped `holon-node make-safe`."
            )
            raise HolonError("refused", f"{name} is running, and this would cut the way to its device.", fix)
        if not is_rewired:
            continue
        if ledger.is_owed:
            text = f"What was {name} never confirmed its safe state, and is now unguarded. Go and look."
            history.record(
                step, Entry("output.abandoned", {"output": name, "text": text}, (STREAM, history.ALERTS))
            )
        fresh = ledger.changed(
            armed_at=None,
            was_armed_at=None,
            is_owed=False,
            address=None,
            confirms_timer=False,
            has_shown_life=False,
            manual_until_ms=None,
        )
        step.put(LEDGERS, name.encode(), fresh if name in tables else None)


def _forget_readings(step: Step, before: Sensors) -> None:
    tables = SENSORS.of(step).named
    for name, old in before.named.items():
        if name not in tables or old.meaning != tables[name].meaning:
            step.put(LATEST, key := name.encode(), None)
            drop = partial(step.runtime.part(Journal).drop, step.id, LATEST, key)
            step.transaction.after_commit((LATEST, step.id, name), drop)


def let_go(step: Step, entry: Entry) -> None:
    """Disarms every output: another copy of the holon may have run them, or may be running them now."""
    armed = []
    for key, ledger in list(step.scan(LEDGERS)):
        armed += [key.decode()] if ledger.armed_at else []
        was_at = ledger.armed_at or ledger.was_armed_at
        step.put(LEDGERS, key, ledger.changed(armed_at=None, was_armed_at=was_at, usage_is_unknown=True))
    if armed:
        text = f"Until `holon-node arm`, nothing will switch: {', '.join(armed)}."
        history.record(
            step, Entry("output.stopped", {"outputs": armed, "text": text}, (STREAM, history.ALERTS))
        )
    if station := station_of(step):
        station.deciding = step.transaction
        step.transaction.after_commit((station, "release"), station.release)
    else:
        step.transaction.after_commit(Stations, step.runtime.part(Stations).describe_stored)


def change_secret(step: Step, entry: Entry) -> None:
    if station := station_of(step):
        step.transaction.after_commit((station, "secrets"), station.forget_secrets)


def leave(step: Step, entry: Entry) -> None:
    _then(step, Stations.dismiss)
    step.transaction.after_commit((latch, step.id), partial(latch.clear, step.runtime, step.id))


def settle(step: Step, entry: Entry) -> None:
    if intake.is_pending(step):
        intake.begin(step)
    _then(step, Stations.configure)


def present_readings(scope: Scope) -> Iterator[Entry]:
    """On a node that is stopped or is just starting, a stored reading counts for as long as it is fresh."""
    live = station.sensors if (station := station_of(scope)) else {}
    for name, settings in SENSORS.of(scope).named.items():
        sensor = live.get(name) or Sensor(
            scope.runtime, scope.id, name, settings, scope.get(LATEST, name.encode())
        )
        if sensor.settings.meaning == settings.meaning and (value := sensor.value) is not None:
            yield reading_entry(name, value, sensor.unit)


def unconfirmed(scope: Scope) -> str | None:
    """Names the outputs whose runs are not known to be over, which a move has to wait for."""
    station = station_of(scope)
    names = (
        [name for name, guard in station.guards.items() if guard.lease or guard.is_owed] if station else []
    )
    return f"{', '.join(names)} has not confirmed its safe state" if names else None
