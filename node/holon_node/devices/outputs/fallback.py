"""What an output does while a sensor that it needs has failed. It stays within every limit."""

import math
from contextlib import suppress

from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.core.steps import NODE
from holon_node.devices.outputs import leases, limits
from holon_node.devices.outputs.guard import Guard
from holon_node.devices.outputs.settings import Cycle
from holon_node.devices.outputs.station_view import StationView
from holon_node.devices.wording import state_in_words
from holon_protocol.devices import State

_LEASE_MS = 600_000  # of a fallback that stays on. It is renewed halfway
_MARGIN_MS = 1000
_WORTHWHILE_MS = 10_000
_AGAIN_MS = 30_000  # after a refusal


class Fallback:
    def __init__(self, station: StationView, guard: Guard) -> None:
        self._station = station
        self._guard = guard
        self._is_in_force = False
        self._next_ms: float = -math.inf

    def tick(self) -> float:
        """Returns when it next needs calling."""
        guard, now_ms = self._guard, self._guard.now_ms
        failed = limits.failed_sensors(self._station, guard) if guard.is_armed else []
        if bool(failed) != self._is_in_force:
            self._is_in_force = bool(failed)
            self._announce(failed)
        if not failed or self._station.is_closing or (state := self._state) is None:
            return math.inf
        if now_ms < (due_ms := max(self._next_ms, self._due_ms())):
            return due_ms
        self._next_ms = math.inf
        self._station.start_soon(self._lease, state)
        return math.inf

    @property
    def _state(self) -> State | None:
        settings = self._guard.settings
        if isinstance(settings.fallback, Cycle):
            return "on" if settings.safe_state == "off" else "off"
        return None if settings.fallback in ("safe", settings.safe_state) else settings.fallback

    def _due_ms(self) -> float:
        guard, cycle = self._guard, self._guard.settings.fallback
        if guard.manual_ms:
            return guard.now_ms + guard.manual_ms
        if guard.lease is not None:
            return math.inf if isinstance(cycle, Cycle) else guard.lease.until_ms - _LEASE_MS / 2
        if guard.is_owed:
            return math.inf
        # Counted from the last run, which is stored, so a restart does not start the cycle afresh.
        pause_ms = duration_ms(cycle.every) - duration_ms(cycle.on) if isinstance(cycle, Cycle) else 0
        if guard.rest_from_ms is None:
            return -math.inf
        return guard.rest_from_ms + max(pause_ms, guard.settings.rest_ms)

    async def _lease(self, state: State) -> None:
        station, guard, cycle = self._station, self._guard, self._guard.settings.fallback
        wanted_ms = duration_ms(cycle.on) if isinstance(cycle, Cycle) else _LEASE_MS
        allowed_ms = limits.available_ms(guard) - (_MARGIN_MS if guard.lease else 0)
        # With nothing left it asks all the same, so that the refusal is recorded.
        length_ms = min(wanted_ms, allowed_ms) if allowed_ms >= _WORTHWHILE_MS else wanted_ms
        with suppress(HolonError):
            call = Call(station.runtime, station.holon, NODE)
            await leases.lease(call, station, guard, state, length_ms, limits.FALLBACK)
        is_whole = guard.lease is not None and length_ms == wanted_ms
        is_whole = is_whole and not guard.settings.while_open  # its valves may have cut the lease short
        self._next_ms = guard.now_ms + (_MARGIN_MS if is_whole else _AGAIN_MS)
        station.wake()

    def _announce(self, failed: list[str]) -> None:
        guard, cycle, state = self._guard, self._guard.settings.fallback, self._state
        if not failed:
            if guard.is_armed:
                guard.recorder.note(guard.recorder.entry("output.resumed"), at_once=False)
            return
        doing = f"stays {state_in_words(guard.settings.safe_state if state is None else state)}"
        if isinstance(cycle, Cycle):
            doing = f"runs for {cycle.on} in every {cycle.every}"
        text = f"The sensor {failed[0]} has failed, so {guard.name} {doing} until it is back."
        guard.recorder.warn("output.fallback", text, sensor=failed[0])
