"""The operations on outputs."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

from pydantic import Field

from holon_node.core import history
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call, Exposure, procedure, query
from holon_node.core.reports import Duration, Report
from holon_node.core.steps import OWNER, Scope, Step
from holon_node.devices import dry_runs
from holon_node.devices.hubs.fields import Named, Whole
from holon_node.devices.outputs import latch, leases, limits
from holon_node.devices.outputs.guard import Guard
from holon_node.devices.outputs.safety import Safety
from holon_node.devices.outputs.usage import LEDGERS
from holon_node.devices.station import Station
from holon_node.devices.stations import STOPPING_S, Stations, find_guard, guard_for, station_of
from holon_node.devices.wording import state_in_words
from holon_node.peering.channels import check_not_held
from holon_protocol.devices import OUTPUTS, OutputStatus, State

_FIRST_ANSWER_S = 2.0

Some = Annotated[list[Named], Field(max_length=OUTPUTS)]


class Armed(Report):
    outputs: tuple[str, ...]
    warnings: tuple[str, ...]


@query("outputs.list", code=Exposure("read"))
def list_outputs(scope: Scope) -> list[OutputStatus]:
    """Each output: what was commanded, what its device confirms, the time left, and what its limits allow."""
    station = station_of(scope)
    return [limits.status_of(station, guard) for guard in station.guards.values()] if station else []


@query("outputs.status", code=Exposure("read", "outputs", by_name=True))
def status(scope: Scope, name: Named) -> OutputStatus:
    """What was commanded, what the device confirms, the time left, and what the limits allow now."""
    return limits.status_of(*find_guard(scope, name))


@procedure(
    "outputs.on",
    role="operate",
    holons="shared",
    verb="switch on",
    code=Exposure("once", "outputs", by_name=True),
)
async def on(call: Call, name: Named, seconds: Duration | None = None) -> OutputStatus:
    """Switches on for that long, and returns once the device confirms. If it is on, this renews the lease."""
    return await _switch(call, name, "on", seconds)


@procedure(
    "outputs.off",
    role="operate",
    holons="shared",
    audit="after",
    verb="switch off",
    code=Exposure("once", "outputs", by_name=True),
)
async def off(call: Call, name: Named, seconds: Duration | None = None) -> OutputStatus:
    """Switches off, or moves a vent to its safe position. With `seconds`, the owner keeps code away.

    An output that is safe when on needs `seconds`, which are then its lease.
    """
    _, guard = guard_for(call, name)
    return await _switch(call, name, guard.settings.safe_state if guard.settings.position else "off", seconds)


@procedure(
    "outputs.set",
    role="operate",
    holons="shared",
    verb="move",
    code=Exposure("once", "outputs", by_name=True),
)
async def set_position(
    call: Call, name: Named, position: Annotated[Whole, Field(ge=0, le=100)], seconds: Duration | None = None
) -> OutputStatus:
    """Moves a vent to a position from 0 to 100, for that long. It does not wait for it to arrive."""
    return await _switch(call, name, position, seconds)


async def _switch(call: Call, name: str, state: State, seconds: str | float | None) -> OutputStatus:
    station, guard = guard_for(call, name)
    if isinstance(state, int) != guard.settings.position:
        takes = "a position from 0 to 100" if guard.settings.position else "on or off, not a position"
        raise HolonError("invalid", f"{name} takes {takes}.")
    length_ms = None if seconds is None else duration_ms(seconds)
    if state == guard.settings.safe_state:
        await _make_safe(call, station, guard, length_ms)
    elif length_ms is None:
        fix = "Give --for 5m, or in code seconds=300."
        raise HolonError("invalid", f"Say for how long {name} is to be {state_in_words(state)}.", fix)
    elif dry_runs.applies(call, guard):
        dry_runs.refuse_lease(call, station, guard, state, length_ms)
    else:
        await leases.lease(call, station, guard, state, length_ms, call.source)
    return limits.status_of(station, guard)


async def _make_safe(call: Call, station: Station, guard: Guard, hold_ms: int | None) -> None:
    limits.check_override(guard, call.source)
    if dry_runs.applies(call, guard):
        dry_runs.end_lease(call, guard)
    if call.source == OWNER:
        guard.make_safe("owner", source=OWNER, person=call.person)
        if hold_ms is not None:
            guard.hold(hold_ms, person=call.person)
    elif guard.lease is None or guard.lease.by != limits.FALLBACK or not _is_blind(station, guard):
        guard.end("code", source=call.source, cause=call.cause)
    station.wake()
    await station.settle(min(guard.settings.patience_ms / 1000, 2 * STOPPING_S), only=guard)


def _is_blind(station: Station, guard: Guard) -> bool:
    """Whether code should leave the output to its fallback, because a sensor that it needs has failed."""
    return bool(limits.failed_sensors(station, guard))


@procedure("outputs.auto", role="operate", holons="shared", verb="hand back")
async def auto(call: Call, name: Named) -> OutputStatus:
    """Ends the owner's override, so that code may switch the output again. A lease runs on."""
    station, guard = guard_for(call, name)
    if guard.manual_ms:
        guard.hold(0, person=call.person)
        station.wake()
    return limits.status_of(station, guard)


def _chosen(scope: Scope, names: list[str] | None) -> tuple[Station, list[Guard]]:
    guards = [find_guard(scope, name)[1] for name in dict.fromkeys(names or ())]
    if (station := station_of(scope)) is None or not station.guards:
        fix = "Add an [outputs.NAME] table to its holon.toml, and apply that."
        raise HolonError("unknown", f"{scope.holon.name} has no outputs.", fix)
    return station, guards or list(station.guards.values())


@procedure("arm", verb="arm outputs")
async def arm(call: Call, outputs: Some | None = None) -> Armed:
    """Lets outputs switch, all of them by default, from now on and through any restart. Each is made safe."""
    station, guards = _chosen(call.scope(), outputs)
    unknown = [guard.name for guard in guards if guard.usage_is_unknown]
    await call.decide(partial(_store_armed, station, guards))
    await station.settle(_FIRST_ANSWER_S, even_out_of_reach=station.is_starting)
    warnings = [text for guard in guards for text in (*_doubts(guard), *station.ties.doubts(guard))]
    await latch.written(call.runtime, station.holon, flushed=True)
    try:
        await station.wait_until_described()
    except HolonError as error:
        warnings.append(f"Nothing will switch until this is mended: {error.problem}")
    if unknown:
        text = "another copy of this holon may have run them, and its time is not counted against max_per_day"
        warnings.append(f"Today's usage of {', '.join(unknown)} is unknown: {text}.")
    return Armed(outputs=tuple(guard.name for guard in guards), warnings=tuple(warnings))


def _store_armed(station: Station, guards: list[Guard], step: Step) -> None:
    check_not_held(step)
    if station.deciding is step.transaction or any(station.guards.get(g.name) is not g for g in guards):
        raise HolonError("refused", "Its outputs were being changed just then.", "Run it again.")
    station.deciding = step.transaction
    for guard in guards:
        if not guard.is_armed:
            history.record(step, guard.recorder.entry("output.armed"))
            ledger = guard.ledger().changed(armed_at=step.runtime.node, usage_is_unknown=False)
            step.put(LEDGERS, guard.name.encode(), ledger)
    step.transaction.after_commit((station, "arm"), partial(station.arm, guards, station.stops))


def _doubts(guard: Guard) -> Iterator[str]:
    drive = guard.drive
    if drive.obstacle:
        yield f"{guard.name} cannot be switched: {drive.obstacle}."
    elif guard.returning and drive.can_confirm:
        yield f"{guard.name} has not answered yet. See `holon-node outputs`."
    yield from drive.doubts(guard.name)


@procedure("disarm", audit="after")
async def disarm(call: Call, outputs: Some | None = None) -> list[OutputStatus]:
    """Ends their runs, and has outputs only watch again. `stop_all` is the one for an emergency."""
    station, guards = _chosen(call.scope(), outputs)
    for guard in guards:
        guard.disarm("owner", source=OWNER, person=call.person)
        guard.stand_back()
    station.stops += 1
    station.wake()
    await call.decide(lambda _: None)  # fails if that could not be stored
    await station.settle(STOPPING_S)
    return [limits.status_of(station, guard) for guard in guards]


def safety_of(station: Station, guards: list[Guard]) -> Safety:
    doubts = tuple(guard.drive.doubt(guard.name) for guard in guards if not guard.is_confirmed_safe)
    return Safety(
        holon=station.name,
        safe=tuple(guard.name for guard in guards if guard.is_confirmed_safe),
        unconfirmed=tuple(each.name for each in doubts),
        doubts=doubts,
    )


@procedure("make_safe", on_node=True, offline=True, audit="after")
async def make_safe(call: Call, *, timeout: Duration = 10) -> list[Safety]:
    """Ends every run on this node and commands each armed output's safe state. They stay armed."""
    stations = call.runtime.part(Stations)
    async with stations.at_work():
        ours = {station: station.guarded for station in stations.of.values()}
        for station in ours:
            station.make_safe("make-safe")
        from_file = await stations.settle(duration_ms(timeout) / 1000, stops=False)
        return [
            *(safety_of(station, guards) for station, guards in ours.items() if guards),
            *from_file.values(),
        ]
