"""Keeps each holon's verdicts up to date in memory, and counts the time that each is kept or broken.

Readings can come many times a second, so nothing is written for each. The counted seconds ride on a commit
that happens anyway, after each quarter of an hour, and cause one of their own about once an hour.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import trio

from holon_node.accountabilities import verdicts
from holon_node.accountabilities.settings import SECTION, Accountability
from holon_node.accountabilities.tables import MEMORIES, Memory, series_of
from holon_node.accountabilities.verdicts import Verdict
from holon_node.core.concerns import look_again
from holon_node.core.damage import Damaged
from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS, all_holons
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope, Step
from holon_node.core.transaction import Transaction
from holon_node.devices import station_of
from holon_node.upkeep.statistics import Tally, series

_QUARTER_MS = 900_000  # in every time zone, a quarter of an hour lies within one local hour
_QUARTERS_WAITING = 4  # then they are worth a commit of their own
_QUARTERS_KEPT = 200  # while the store cannot be written
_LONGEST_SLEEP_MS = 60_000  # the wall clock may be set meanwhile
_REREAD_S = 1.0  # busy groups and tasks are looked at no more often


@dataclass
class Standing:
    check: Accountability
    verdict: Verdict
    since_ms: int
    outside_s: float
    # By the start of a quarter of an hour: the seconds kept and broken that are not stored yet.
    unstored: dict[int, tuple[float, float]] = field(default_factory=dict)

    def count(self, quarter_ms: int, kept_s: float, broken_s: float) -> None:
        kept, broken = self.unstored.get(quarter_ms, (0, 0))
        self.unstored[quarter_ms] = kept, broken = kept + kept_s, broken + broken_s
        if kept <= 0 and broken <= 0:
            del self.unstored[quarter_ms]
        elif len(self.unstored) > _QUARTERS_KEPT:
            del self.unstored[next(iter(self.unstored))]


class Monitor:
    def __init__(self, runtime: Runtime, holon: str) -> None:
        self._runtime = runtime
        self._holon = holon
        self.standings: dict[str, Standing] = {}
        # Lengths are by trio's clock, which no one sets, and which stands still while the machine sleeps.
        self._looked_at = trio.current_time()
        self._reread_at = -math.inf  # when the groups and tasks are next looked at
        self._quarter_ms = runtime.clock.time_ms() // _QUARTER_MS * _QUARTER_MS

    def nudge(self) -> None:
        if (due_at := trio.current_time() + _REREAD_S) < self._reread_at:
            self._reread_at = due_at
            self._runtime.signals.fire(self)

    def look(self, *, reread: bool = True) -> None:
        """Counts the time since the last look, by the verdicts that held then, and evaluates again."""
        scope, now = Scope(self._runtime, self._runtime.view, self._holon), trio.current_time()
        self._count(now - self._looked_at, scope.time_ms)
        self._looked_at, reread = now, reread or now >= self._reread_at
        declared, before = SECTION.of(scope).named, self._states()
        standings = {}
        for name, check in declared.items():
            old = self.standings.get(name)
            is_left = old is not None and old.check == check and not (reread or check.sensor)
            standings[name] = old if old and is_left else self._evaluated(scope, name, check, old)
        self.standings = standings
        if reread:
            stands_ms = (each.verdict.stands_ms for each in standings.values() if not each.check.sensor)
            wait_ms = min([self._runtime.longest_sleep(_LONGEST_SLEEP_MS), *stands_ms])
            self._reread_at = now + max(wait_ms / 1000, _REREAD_S)
        if self._states() != before:
            self._runtime.part(Monitors).unstored.add(self)  # so that a grace that is used up stays so
            look_again(self._runtime, self._holon)

    def _states(self) -> dict[str, str]:
        return {name: each.verdict.state for name, each in self.standings.items()}

    def _count(self, elapsed_s: float, time_ms: int) -> None:
        for each in self.standings.values():
            state = each.verdict.state
            each.count(self._quarter_ms, elapsed_s * (state == "kept"), elapsed_s * (state == "broken"))
            each.outside_s += elapsed_s if each.verdict.is_outside else 0
        if (quarter_ms := time_ms // _QUARTER_MS * _QUARTER_MS) != self._quarter_ms:
            self._quarter_ms = quarter_ms
            self._runtime.part(Monitors).unstored.add(self)

    def _evaluated(self, scope: Scope, name: str, check: Accountability, old: Standing | None) -> Standing:
        outside_s = old.outside_s if old and old.check.subject == check.subject else None
        try:
            memory = scope.get(MEMORIES, name.encode())
            if outside_s is None:
                outside_s = memory.outside_s if memory else 0
            verdict = _verdict(scope, check, memory, outside_s)
        except Damaged:
            verdict = Verdict("unknown", "the store is damaged")
        return Standing(
            check,
            verdict,
            old.since_ms if old and old.verdict.state == verdict.state else scope.time_ms,
            0 if verdict.is_outside is False else outside_s or 0,
            old.unstored if old else {},
        )

    async def run(self) -> None:
        runtime = self._runtime
        while runtime.part(Monitors).of.get(self._holon) is self:
            try:
                self.look(reread=False)
                scope = Scope(runtime, runtime.view, self._holon)
                station, sleep_s = station_of(scope), self._sleep_s(scope)
            except Damaged:  # its configuration cannot be read, so nothing is known
                self.standings, station, sleep_s = {}, None, _LONGEST_SLEEP_MS / 1000
            with trio.move_on_after(sleep_s):
                await runtime.signals.wait(self, *([station.ticked] if station else []))

    def _sleep_s(self, scope: Scope) -> float:
        waits_ms = [
            (self._reread_at - trio.current_time()) * 1000,
            self._quarter_ms + _QUARTER_MS - scope.time_ms,
            (SECTION.next_change_ms(scope) or math.inf) - scope.time_ms,
            *(each.verdict.stands_ms for each in self.standings.values() if each.check.sensor),
        ]
        return max(min(waits_ms), 1) / 1000

    def store(self, step: Step) -> None:
        for name, each in self.standings.items():
            memory = step.get(MEMORIES, name.encode())
            if memory and memory.subject == each.check.subject and memory.outside_s != each.outside_s:
                step.put(MEMORIES, name.encode(), memory.changed(outside_s=each.outside_s))
            for quarter_ms, (kept_s, broken_s) in each.unstored.items():
                series.add(step, series_of(name), quarter_ms, Tally([kept_s, broken_s]))
                forget = partial(each.count, quarter_ms, -kept_s, -broken_s)
                step.transaction.after_commit((self, name, quarter_ms), forget)


def _verdict(scope: Scope, check: Accountability, memory: Memory | None, outside_s: float) -> Verdict:
    if scope.holon.hold is not None:
        return Verdict("unknown", "the holon is held")
    if check.sensor:
        return verdicts.of_sensor(scope, check, outside_s)
    if memory is None:
        return Verdict("unknown", "its record is missing; apply holon.toml again")
    return (verdicts.of_group if check.group else verdicts.of_tasks)(scope, check, memory)


class Monitors:
    """The monitors of a running node. It is also a buffer of the writer, for what they have counted."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.of: dict[str, Monitor] = {}
        self.unstored: set[Monitor] = set()
        self._unstarted: list[Monitor] = []
        runtime.writer.buffers.append(self)

    def find(self, holon: str) -> Monitor | None:
        """With fresh verdicts. None on a stopped node, and for a holon with no accountabilities."""
        runtime = self._runtime
        if (
            runtime.network is None
            or runtime.view.get(HOLONS, holon.encode()) is None
            or not SECTION.of(Scope(runtime, runtime.view, holon)).named
        ):
            self.drop(holon)
        else:
            if holon not in self.of:
                self.of[holon] = Monitor(runtime, holon)
                self._unstarted.append(self.of[holon])
                runtime.signals.fire(self)
            self.of[holon].look()
            runtime.signals.fire(self.of[holon])
        return self.of.get(holon)

    def drop(self, holon: str) -> None:
        if monitor := self.of.pop(holon, None):
            self._runtime.signals.fire(monitor)

    @property
    def is_waiting(self) -> bool:
        return bool(self.unstored)

    def flush_into(self, transaction: Transaction) -> None:
        for holon, monitor in self.of.items():
            if monitor in self.unstored and transaction.get(HOLONS, holon.encode()) is not None:
                with suppress(HolonError):  # the holon is sealed for a move, or its rows are damaged
                    transaction.attempt(monitor.store, Step(self._runtime, transaction, holon, NODE))
        transaction.after_commit(self, partial(self.unstored.difference_update, set(self.unstored)))

    def _waiting(self) -> Iterator[int]:
        return (len(each.unstored) for monitor in self.of.values() for each in monitor.standings.values())

    async def run(self) -> None:
        for holon in all_holons(self._runtime.view):
            with suppress(Damaged):
                self.find(holon.id)
        self._unstarted = list(self.of.values())
        async with trio.open_nursery() as nursery:
            while True:
                if max(self._waiting(), default=0) > _QUARTERS_WAITING:
                    await self._runtime.writer.catch_up()
                while self._unstarted:
                    nursery.start_soon(self._unstarted.pop().run)
                with trio.move_on_after(_QUARTER_MS / 1000 if self.of else math.inf):
                    await self._runtime.signals.wait(self)


async def run_monitors(runtime: Runtime) -> None:
    await runtime.part(Monitors).run()


async def store_counted_time(runtime: Runtime) -> None:
    monitors = runtime.part(Monitors)
    for monitor in monitors.of.values():
        with suppress(Damaged):
            monitor.look()
        monitors.unstored.add(monitor)
    if monitors.is_waiting:
        with trio.move_on_after(5):
            await runtime.writer.catch_up()


def restart(step: Step, entry: Entry) -> None:
    step.transaction.after_commit((Monitors, step.id), partial(step.runtime.part(Monitors).find, step.id))


def leave(step: Step, entry: Entry) -> None:
    step.transaction.after_commit((leave, step.id), partial(step.runtime.part(Monitors).drop, step.id))


def nudge(step: Step) -> None:
    if monitor := step.runtime.part(Monitors).of.get(step.id):
        step.transaction.after_commit(monitor, monitor.nudge)
