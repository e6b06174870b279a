"""Whether an output may leave its safe state now, and for how long. Only its ties add to these rules."""

from collections.abc import Iterator

from holon_node.core.steps import OWNER
from holon_node.devices.outputs.drives import agree
from holon_node.devices.outputs.guard import Guard
from holon_node.devices.outputs.refusal import Refusal
from holon_node.devices.outputs.station_view import StationView
from holon_node.devices.wording import clipped, length, state_in_words
from holon_protocol.devices import OutputStatus, State

FALLBACK = "fallback"  # stands where a lease names who asked for it


def check_override(guard: Guard, by: str) -> None:
    if by != OWNER and guard.manual_ms:
        problem = f"The owner overrides {guard.name} for another {length(guard.manual_ms)}."
        raise Refusal("override", problem, f"`holon-node output {guard.name} auto` ends that.")


def check_lease(station: StationView, guard: Guard, state: State, length_ms: int, by: str) -> None:
    name = guard.name
    if station.is_closing:
        raise Refusal("stopping", f"The node is stopping, so {name} stays safe.")
    if not guard.is_armed:
        problem = f"{name} is not armed. It would have been {state_in_words(state)} for {length(length_ms)}."
        raise Refusal("disarmed", problem, "`holon-node arm` lets it switch.")
    check_override(guard, by)
    if objection := sensors_object(station, guard, by):
        raise objection
    _check_limits(guard, length_ms)
    if obstacle := guard.drive.obstacle:
        raise Refusal("unreachable", f"{name} cannot be switched: {obstacle}.", "See `holon-node doctor`.")
    if guard.is_owed:
        raise Refusal("unconfirmed", f"{name} has not confirmed the end of its last run.", "Go and look.")
    for other in interlocked(station, guard):
        if other.lease or other.is_owed or not (other.counts_as_safe or guard.lease):
            known = "is running" if other.lease else "is not known to be safe"
            advice = "" if other.lease else other.drive.advice()
            fix = f"Run `holon-node output {other.name} off` first. {advice}".strip()
            raise Refusal("interlock", f"{name} is interlocked with {other.name}, which {known}.", fix)


def _check_limits(guard: Guard, length_ms: int) -> None:
    name, settings, asked = guard.name, guard.settings, length(length_ms)
    if rest_ms := resting_ms(guard):
        problem = f"{name} rests for {settings.rest} between runs (rest)."
        raise Refusal("rest", problem, f"Try again in {length(rest_ms + 999)}.")
    if length_ms > (left_ms := _left_of_run_ms(guard)):
        problem = f"{name} may run for {settings.max_on} at a stretch (max_on), so not for {asked} from now."
        raise Refusal("max_on", problem, f"Ask for {length(left_ms)} or less, or raise that in holon.toml.")
    if settings.day_ms and length_ms > (left_ms := guard.usage.allowance_ms(guard.now_ms, settings.day_ms)):
        used = length(guard.usage.used_ms(guard.now_ms))
        problem = f"{name} has run for {used} in 24 hours, and may for {settings.max_per_day} (max_per_day)."
        fix = f"Ask for {length(left_ms)} or less, not {asked}, or wait." if left_ms >= 1000 else "Wait."
        raise Refusal("max_per_day", problem, fix)


def sensors_object(station: StationView, guard: Guard, by: str) -> Refusal | None:
    """Why the sensors forbid a run, if they do. It is checked before a lease and throughout it."""
    for name, bounds in guard.settings.only_while.items():
        sensor = station.sensors[name]
        if (value := sensor.value) is None or not bounds.allow(value):
            wanted = " and ".join(f"{key} {bound:g}" for key, bound in bounds if bound is not None)
            found = sensor.trouble if value is None else f"reads {value:g}"
            return Refusal("only_while", f"{guard.name} runs only while {name} is {wanted}, and it {found}.")
    # A person who switches by hand can see for themselves, and the fallback is what runs blind.
    for name in () if by in (OWNER, FALLBACK) else guard.settings.needs:
        if (sensor := station.sensors[name]).value is None:
            return Refusal("sensor", f"{guard.name} needs the sensor {name}, which {sensor.trouble}.")
    return None


def interlocked(station: StationView, guard: Guard) -> Iterator[Guard]:
    """The outputs that may not run together with this one, whichever of the two tables says so."""
    for other in station.guards.values():
        if other.name in guard.settings.interlock or guard.name in other.settings.interlock:
            yield other


def failed_sensors(station: StationView, guard: Guard) -> list[str]:
    return [name for name in guard.settings.needs if station.sensors[name].has_failed]


def resting_ms(guard: Guard) -> int:
    if guard.lease or guard.rest_from_ms is None:
        return 0
    return max(0, guard.rest_from_ms + guard.settings.rest_ms - guard.now_ms)


def _left_of_run_ms(guard: Guard) -> int:
    return max(0, guard.settings.max_on_ms - (guard.now_ms - guard.lease.started_ms if guard.lease else 0))


def available_ms(guard: Guard) -> int:
    day_ms, left_ms = guard.settings.day_ms, 0 if resting_ms(guard) else _left_of_run_ms(guard)
    return left_ms if day_ms is None else min(left_ms, guard.usage.allowance_ms(guard.now_ms, day_ms))


def _last_run_s(guard: Guard) -> float | None:
    if not guard.usage.spans:
        return None
    start_ms, end_ms = guard.usage.spans[-1]
    return max(0, (guard.now_ms if guard.lease or guard.is_owed else end_ms) - start_ms) / 1000


def _idle_s(guard: Guard) -> float | None:
    if guard.lease or guard.is_owed:
        return 0
    return None if guard.rest_from_ms is None else max(0, guard.now_ms - guard.rest_from_ms) / 1000


def status_of(station: StationView, guard: Guard) -> OutputStatus:
    lease, drive, settings, now_ms = guard.lease, guard.drive, guard.settings, guard.now_ms
    is_overdue = guard.returning is not None and guard.returning.is_overdue
    is_commanded = guard.is_armed or guard.returning is not None
    # It said so before a command that it may have obeyed unheard.
    is_outdated = drive.in_doubt and agree(drive.state, settings.safe_state)
    return OutputStatus(
        name=guard.name,
        armed=guard.is_armed,
        safe=settings.safe_state,
        commanded=lease.state if lease else settings.safe_state if is_commanded else None,
        confirmed="unknown" if drive.state is None or is_outdated else drive.state,
        settled=drive.reached,
        left_s=max(0, lease.until_ms - now_ms) / 1000 if lease else 0,
        running_s=(now_ms - lease.started_ms) / 1000 if lease else 0,
        used_s=guard.usage.used_ms(now_ms) / 1000,
        # In whole seconds and with one to spare, so that asking for just that is still allowed on arrival.
        available_s=max(0, available_ms(guard) // 1000 - (1 if lease else 0)),
        rest_s=resting_ms(guard) / 1000,
        manual_s=guard.manual_ms / 1000,
        max_on_s=settings.max_on_ms / 1000,
        max_per_day_s=settings.day_ms and settings.day_ms / 1000,
        by=clipped(lease.by if lease else None),
        timer=lease is not None and drive.timer_is_set,
        fallback=bool(failed_sensors(station, guard)),
        problem=clipped(
            drive.obstacle
            or drive.fault
            or (f"it has not confirmed its safe state: {drive.shortfall}" if is_overdue else None)
            or (f"it {trouble.text}" if (trouble := station.ties.trouble(guard)) else None)
        ),
        evidence=drive.evidence,
        can_confirm=drive.can_confirm,
        presumed=drive.is_presumed and not drive.reached,
        last_run_s=_last_run_s(guard),
        idle_s=_idle_s(guard),
        valves=station.ties.valves(guard),
    )
