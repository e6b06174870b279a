"""A derived sensor: it has a value only while all of its inputs have one."""

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from holon_node.core.runtime import Runtime
from holon_node.core.typed import units
from holon_node.devices.derived.formula import Context, Input
from holon_node.devices.derived.settings import DerivedSettings
from holon_node.devices.hubs.interface import Sample
from holon_node.devices.hubs.payloads import Fault
from holon_node.devices.journal import Journal
from holon_node.devices.sensors.sensor import Latest, Sensor
from holon_node.devices.statistics import meters
from holon_node.devices.wording import length
from holon_protocol.expiry import Stamp

_AGAIN_MS = 60_000  # how often a sum or a rate follows an input that reports only changes


class DerivedSensor(Sensor):
    settings: DerivedSettings

    def __init__(
        self, runtime: Runtime, holon: str, name: str, settings: DerivedSettings, latest: Latest | None
    ) -> None:
        super().__init__(runtime, holon, name, settings, latest)
        self._zone = "UTC"
        self._inputs: list[Sensor] = []
        self._behind: dict[Sensor, None] = {}  # its inputs, theirs and so on, each once
        self._seen: list[int | None] = []  # the inputs' versions at the last look
        self._is_computed = False  # from the inputs' present values
        self._again_ms = math.inf
        self._computed_unit = self._latest.unit or ""
        context = Context(zone=lambda: self._zone, add_to_meter=self._count)
        self._formula = settings.formula(context, self._latest.last_seen)

    def follow(self, sensors: Mapping[str, Sensor], zone: str) -> None:
        """Call this, and `tick`, on each sensor after its inputs."""
        self._zone, inputs = zone, [sensors[name] for name in self.settings.inputs]
        if inputs != self._inputs:
            if self._inputs:  # the readings of one of them mean something else now
                self._formula.interrupt()
            self._inputs, self._is_computed = inputs, False
            self._seen = self._versions()
        self._behind = {}
        for each in inputs:
            self._behind |= each._behind if isinstance(each, DerivedSensor) else {}  # noqa: SLF001
            self._behind[each] = None
        with suppress(Fault):
            self._find_unit([Input(each.name, each.unit) for each in inputs])

    @property
    def _measured(self) -> list[Sensor]:
        return [each for each in self._behind if not isinstance(each, DerivedSensor)]

    @property
    def unit(self) -> str:
        return self._computed_unit if self.settings.unit is None else self.settings.unit

    @property
    def is_vouched_for(self) -> bool:
        return all(each.is_vouched_for for each in self._measured)

    @property
    def age_ms(self) -> int | None:
        """That of the oldest reading behind it."""
        ages_ms = [age_ms for each in self._measured if (age_ms := each.age_ms) is not None]
        return None if self._latest.value is None else max(ages_ms, default=None)

    @property
    def value(self) -> float | None:
        is_whole = self._is_computed and all(each.value is not None for each in self._measured)
        return super().value if is_whole else None

    @property
    def trouble(self) -> str:
        if self.has_failed:
            return super().trouble
        lacking = next((each for each in self._measured if each.value is None), None)
        return f"waits for {lacking.name}, which {lacking.trouble}" if lacking else "needs another reading"

    @property
    def _is_explained(self) -> bool:
        return True

    def _keep(self, latest: Latest, at_once: bool = False) -> None:
        if self._formula.memory is not None:
            self.memory = self._formula.memory
        super()._keep(latest, at_once)

    def _versions(self) -> list[int | None]:
        """They change when an input has news for the formula."""
        return [each.times_heard if self._formula.follows_time else each.reading_id for each in self._inputs]

    def tick(self, now_ms: int) -> float:
        now = self._runtime.clock.stamp()
        # The first is the cause, since each sensor there comes after its own inputs.
        failed = next((each for each in self._behind if each.has_failed), None)
        if failed is not None:
            self._formula.interrupt()
        sample, due_ms = self._formula.tick(now)
        newest_ms = min(each.age_ms or 0 for each in self._measured)
        inputs = [
            Input(each.name, each.unit, value, newest_ms, each.settings.is_meter)
            for each in self._inputs
            if (value := each.value) is not None
        ]
        try:
            if failed is not None:
                raise Fault("input", f"is derived from {failed.name}, which {failed.trouble}")
            if len(inputs) == len(self._inputs):
                return min(due_ms, self._update(inputs, sample, now))
            self._is_computed = False
        except Fault as fault:
            self._is_computed = False
            self._formula.interrupt()
            self.fail(fault)
        if sample is not None:  # what it has counted must be stored together with where it stands
            self._keep(self._latest)
        return due_ms

    def _update(self, inputs: list[Input], timely: Sample | None, now: Stamp) -> float:
        seen, self._seen = self._seen, self._versions()
        age_ms, stale_ms = (
            max(each.age_ms or 0 for each in self._measured),
            self.settings.stale_ms or math.inf,
        )
        if age_ms >= stale_ms:
            raise Fault("stale", f"has an input whose reading is older than {length(stale_ms)}")
        holds = self._formula.follows_time and self.is_vouched_for
        is_new, sample = seen != self._seen, timely
        if is_new or not self._is_computed or (holds and now.steady_ms >= self._again_ms):
            self._find_unit(inputs)
            self.settings.check_unit(self._computed_unit)
            sample = (self._formula.compute if is_new or holds else self._formula.resume)(inputs, now)
            self._again_ms = now.steady_ms + _AGAIN_MS
        if sample is not None:
            sample = sample._replace(unit=self._computed_unit or None)
            is_news = is_new or timely or self.has_failed or self._latest.unit != sample.unit
            self._latest = self._latest.changed(unit=sample.unit)
            if is_news or self.checked(sample) != self._latest.value:
                # With its cause, a group that records an input of what wakes it meets the limit on chains.
                news = zip(self._inputs, seen, self._seen, strict=True)
                self._take(
                    sample, next((each.cause for each, old, new in news if old != new and each.cause), None)
                )
            else:
                self._keep(self._latest)
            self._is_computed = True
        elif self.has_failed and not self._is_computed:
            self.fail(Fault("input", f"needs another reading of {inputs[0].name}"))
        return min(now.steady_ms + stale_ms - age_ms, self._again_ms if holds else math.inf)

    def _find_unit(self, inputs: list[Input]) -> None:
        self._computed_unit = self._formula.unit(inputs)

    def _count(self, start_ms: int, end_ms: int, per_second: float | None) -> None:
        if end_ms <= start_ms:
            return
        if per_second is not None:  # converted and scaled as the readings are
            way = units.conversion(self._computed_unit, self.unit)
            per_second *= (way.factor if way else 1) * self.settings.slope
        count = partial(meters.count_flow, self.name, self.unit, start_ms, end_ms, per_second)
        self._runtime.part(Journal).count(self._holon, count)
