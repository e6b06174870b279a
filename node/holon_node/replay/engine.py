"""Runs one replay: sets a scratch holon up, starts its services on a mock clock, and feeds it."""

import heapq
import logging
import random
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any, TypeVar

import trio
import trio.testing

from holon_node.assembly.lifetime import running
from holon_node.automation.sandbox import Engine, packages
from holon_node.automation.workflows import Countdown, groups
from holon_node.core import history
from holon_node.core.config import CONFIGS, config_of
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError, unwrapped
from holon_node.core.features import features_of
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Step
from holon_node.devices import replayed, station_of
from holon_node.replay.isolation import Isolation
from holon_node.replay.recording import PastEvent, Recording
from holon_node.replay.report import Outcome, outcome_of
from holon_node.replay.scratch_ports import Nothing, ReplayClock, ScratchKeys, ScratchStore
from holon_node.replay.subject import Subject
from holon_node.upkeep.holons import creation
from holon_protocol.identity import Key

T = TypeVar("T")

Progress = Callable[[float], None]  # is told the share that is done
Changes = Sequence[tuple[str, Any]]  # settings, with their values as `set` takes them

_NAME = "replay"  # of the scratch holon
_PROGRESS_EVERY_MS = 3_600_000
# Live, a run takes a moment, so a rest of 5m after it ends just after the reading that comes 5m later.
_COMMIT_S = 0.001


def check(subject: Subject, recording: Recording, changes: Changes) -> None:
    """Raises what `replay` would for a setting or a plugin, at once."""
    with closing(ScratchStore()) as store:
        scratch = _Replay(subject, recording, store)
        _run(scratch.clock, scratch.set_up, changes)


def replay(subject: Subject, recording: Recording, changes: Changes, progress: Progress) -> Outcome:
    with closing(ScratchStore()) as store:
        scratch = _Replay(subject, recording, store)
        return _run(scratch.clock, scratch.run, changes, progress)


def _run(clock: ReplayClock, work: Callable[..., Awaitable[T]], *arguments: Any) -> T:
    with unwrapped(), _alerts_unlogged():
        return trio.run(work, *arguments, clock=clock.for_trio)


@contextmanager
def _alerts_unlogged() -> Iterator[None]:
    """In a log, a replay's alerts would pass for real ones."""
    logger = logging.getLogger("holon_node")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


class _Replay:
    def __init__(self, subject: Subject, recording: Recording, store: ScratchStore) -> None:
        self._subject = subject
        self._recording = recording
        self._store = store
        self._random = random.Random(0).randbytes  # so that two replays differ only by their input
        self._keys = ScratchKeys(Key(self._random(32)))
        self.clock = ReplayClock(recording.start_ms)
        self._isolation = Isolation(list(recording.series))

    def _runtime(self, *, is_started: bool) -> Runtime:
        nothing: Any = Nothing()
        runtime = Runtime(
            self._isolation.features,
            store=self._store,
            keys=self._keys,
            clock=self.clock,
            random=self._random,
            network=nothing if is_started else None,
            models=nothing,
            equipment=nothing,
            replay=self._isolation.mode,
        )
        runtime.part(Engine).sandbox.clock = self.clock.time_ms
        return runtime

    async def set_up(self, changes: Changes) -> dict[str, Any]:
        """On a stopped node, so that none of it wakes a group. Returns the values that were set."""
        subject, values = self._subject, {}
        async with running(self._runtime(is_started=False)) as runtime:
            call = Call(runtime)
            await creation.create(call, _NAME, "software", subject.parsed)
            for package in subject.plugins:
                tried = await packages.try_out(runtime, package)
                if package.name in subject.as_declared:
                    needs = (each.grant for each in tried.manifest.needs)
                    tried = replace(tried, package=package.granted((*package.grants, *needs)))
                await call.decide(partial(packages.install, tried=tried))
            for name, value in changes:
                arguments = {"name": name, "value": value, "always": True}
                try:
                    changed = await features_of(runtime).operations["set"].run(call, arguments)
                except HolonError as error:
                    problem = error.problem.replace(f"{_NAME} has no", "the configuration has no")
                    raise HolonError(error.code, f"--set: {problem}", error.fix) from None
                values[changed.name] = {"old": changed.old, "new": changed.new, "unit": changed.unit}
            await call.decide(self._prepare)
        return values

    def _prepare(self, step: Step) -> None:
        config = config_of(step)
        # Without [mqtt], nothing is announced to Home Assistant either.
        values = {key: value for key, value in config.values.items() if key != "mqtt"}
        step.put(CONFIGS, b"", config.changed(values=values))
        replayed.arm_all(step)
        for row in list(groups.every(step)):
            row = row.changed(cursor=history.head(step).seq, eras=(), crossed=())
            schedule = groups.definition(step, row.definition).schedule
            # A schedule like `every = "15m"` keeps the beat that it had in the live holon.
            if schedule and schedule.every and (due_ms := self._recording.first_due_ms.get(row.name)):
                left_ms = (due_ms - step.time_ms - 1) % duration_ms(schedule.every) + 1
                row = row.changed(interval=Countdown.start(step, left_ms))
            groups.save(step, row)

    async def run(self, changes: Changes, progress: Progress) -> Outcome:
        changed = await self.set_up(changes)
        self._store.commit_s = _COMMIT_S
        async with running(self._runtime(is_started=True)) as runtime, trio.open_nursery() as nursery:
            call = Call(runtime)
            nursery.start_soon(self._watch, progress)
            await self._feed(call)
            await self.clock.sleep_until(self._recording.end_ms)
            await runtime.writer.catch_up()
            nursery.cancel_scope.cancel()
            if self._store.failure is not None:
                raise self._store.failure
            return outcome_of(call.scope(), self._recording, changed, self._isolation)

    async def _watch(self, progress: Progress) -> None:
        start_ms, end_ms = self._recording.start_ms, self._recording.end_ms
        while self._store.failure is None:
            progress((self.clock.time_ms() - start_ms) / max(1, end_ms - start_ms))
            await trio.sleep(_PROGRESS_EVERY_MS / 1000)
        raise self._store.failure

    async def _feed(self, call: Call) -> None:
        recording, station = self._recording, station_of(call.scope())
        assert station is not None  # a Subject has devices
        for name, series in recording.series.items():
            if series.before is not None:
                time_ms, value = series.before
                replayed.recall(station, name, value, series.unit, recording.start_ms - time_ms)
        await trio.testing.wait_all_tasks_blocked()
        readings = (zip(each.times_ms, repeat(name), each.values) for name, each in recording.series.items())
        events = ((each.time_ms, None, each) for each in recording.events)
        merged: Iterator[tuple[int, str | None, Any]] = heapq.merge(*readings, events, key=itemgetter(0))
        for time_ms, together in groupby(merged, itemgetter(0)):
            await self.clock.sleep_until(time_ms)
            for _, sensor, what in together:
                if sensor is not None:
                    replayed.feed(station, sensor, what, recording.series[sensor].unit)
                elif what.type == "sensor.fault":
                    replayed.fail(station, what.data)
                elif what.type == "sensor.recovered":
                    replayed.recover(station, what.data["sensor"])
                else:
                    await Call(call.runtime, source=what.source).decide(partial(_record, what))


def _record(event: PastEvent, step: Step) -> None:
    history.record(step, Entry(event.type, event.data, event.streams))
