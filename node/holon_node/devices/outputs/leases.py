"""The only way out of the safe state: check, charge, commit, and only then switch."""

import math
from dataclasses import replace

import trio

from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.core.steps import OWNER, Step
from holon_node.devices.journal import ALERT_EVERY_MS
from holon_node.devices.outputs import limits
from holon_node.devices.outputs.guard import PAUSE_MS, Guard, Lease
from holon_node.devices.outputs.refusal import Refusal
from holon_node.devices.outputs.station_view import StationView
from holon_node.devices.outputs.usage import LEDGERS
from holon_node.devices.wording import state_in_words
from holon_node.peering.channels import check_not_held
from holon_protocol.devices import State

_SETTLE_S = 3.0  # for an "off" that is about to be confirmed
_OUTAGE_S = 10.0
_REFUSAL_EVERY_MS = 600_000  # code that asks at every reading is not recorded every time
_ALARMING = ("max_per_day", "storage", "unreachable")


async def lease(
    call: Call, station: StationView, guard: Guard, state: State, length_ms: int, by: str
) -> None:
    """Starts a run, and waits for the best evidence that the device can give, but not for a vent's travel."""
    try:
        commanded = guard.safe_commands
        if by != OWNER:
            await _wait_for_device(station, guard)
        if guard.is_armed:
            await station.wait_until_described()
        await _let_settle(station, guard)
        with station.ties.requesting(guard):
            if station.ties.objection(guard):
                limits.check_lease(station, guard, state, length_ms, by)  # before a peer is troubled
                await _wait_for_ties(station, guard)
            if (pause_ms := guard.released_ms + PAUSE_MS - guard.now_ms) > 0:
                await trio.sleep(pause_ms / 1000)
            if guard.safe_commands != commanded:
                problem = f"{guard.name} was made safe while that was waiting."
                raise Refusal("overtaken", problem, "Ask again.")
            begun = await _commit(call, station, guard, state, length_ms, by)
            if begun is None and (objection := station.ties.objection(guard)):
                raise objection
    except HolonError as error:
        _record_refusal(call, guard, error)
        raise
    if begun is None:
        raise Refusal("overtaken", f"{guard.name} was made safe while that was being stored.", "Ask again.")
    endings, drive = guard.endings, guard.drive
    with trio.move_on_after(_SETTLE_S if guard.settings.position else math.inf):
        while guard.endings == endings and not (drive.evidence if guard.settings.position else drive.is_done):
            await station.change()
    if guard.endings != endings and guard.last_shortfall:
        is_unconfirmed = guard.last_ending in ("unconfirmed", "time", "device")
        why = f"it did not confirm ({guard.last_shortfall})" if is_unconfirmed else "it was stopped first"
        problem = f"{guard.name} may never have been {state_in_words(state)}: {why}. It is being made safe."
        raise HolonError("unreachable", problem, f"See `holon-node outputs`. {drive.advice()}".strip())


async def _wait_for_device(station: StationView, guard: Guard) -> None:
    """A rule may not be woken again for a long time, so a short outage must not make it fail."""
    with trio.move_on_after(_OUTAGE_S):
        while guard.is_armed and guard.drive.obstacle and not station.is_closing:
            await station.change()


async def _let_settle(station: StationView, guard: Guard) -> None:
    others = list(limits.interlocked(station, guard))
    with trio.move_on_after(_SETTLE_S):
        while station.is_starting or any(each.returning for each in (guard, *others)):
            await station.change()
    ended_ms = [each.rest_from_ms for each in others if each.rest_from_ms is not None]
    if ended_ms and (pause_ms := max(ended_ms) + PAUSE_MS - guard.now_ms) > 0:
        await trio.sleep(min(pause_ms, PAUSE_MS) / 1000)


async def _wait_for_ties(station: StationView, guard: Guard) -> None:
    station.wake()
    with trio.move_on_after(_SETTLE_S):
        while (objection := station.ties.objection(guard)) and objection.may_pass:
            await station.change()


async def _commit(
    call: Call, station: StationView, guard: Guard, state: State, length_ms: int, by: str
) -> Lease | None:
    begun: list[Lease] = []

    def decide(step: Step) -> None:
        check_not_held(step)
        # Memory lags behind whatever this very batch has decided, so such a lease waits for the next.
        if station.deciding is step.transaction:
            raise _Busy
        if station.guards.get(guard.name) is not guard:
            raise Refusal("changed", f"The configuration of {guard.name} has just changed.", "Ask again.")
        limits.check_lease(station, guard, state, length_ms, by)
        earlier, now_ms, endings = guard.lease, guard.now_ms, guard.endings
        until_ms = min(now_ms + length_ms, station.ties.lease_limit_ms(guard))
        if objection := station.ties.objection(guard):
            raise objection
        new = Lease(state, earlier.started_ms if earlier else now_ms, int(until_ms), by)
        new = replace(new, earlier_until_ms=earlier.timer_until_ms) if earlier else new
        spans = guard.usage.with_lease(new.started_ms, new.until_ms, renews=earlier is not None)
        event_type = "output.renewed" if earlier and earlier.state == state else "output.on"
        entry = guard.recorder.entry(event_type, state=state, seconds=(until_ms - now_ms) / 1000, by=by)
        new = replace(new, event=history.record(step, entry))
        step.put(LEDGERS, guard.name.encode(), guard.ledger(new, spans))
        station.deciding = step.transaction

        # Here and not in the caller, which may be cancelled by then.
        def begin() -> None:
            if objection := station.ties.objection(guard):  # a slow disk leaves time for a valve to close
                guard.end(objection.reason)
            if guard.begin(new, spans, endings):
                begun.append(new)
            station.wake()

        step.transaction.after_commit(begin, begin)

    while True:
        try:
            await call.decide(decide)
        except _Busy:
            continue
        return begun[0] if begun else None


class _Busy(Exception):
    pass


def _record_refusal(call: Call, guard: Guard, error: HolonError) -> None:
    reason = error.reason if isinstance(error, Refusal) else "storage" if error.code == "storage" else "held"
    recorder = guard.recorder
    if recorder.is_due(f"refused {reason}", _REFUSAL_EVERY_MS):
        text = f"{guard.name} was not switched. {error.problem}" if reason == "storage" else error.problem
        alert = reason in _ALARMING and recorder.is_due(f"alert {reason}", ALERT_EVERY_MS)
        entry = recorder.entry("output.refused", alert=alert, reason=reason, text=text)
        recorder.note(entry, source=call.source, cause=call.cause)
