"""One sensor: its latest value, how old that is, and whether it can be believed."""

import math
from contextlib import suppress
from typing import Any

from holon_node.core.durations import duration_ms
from holon_node.core.equipment import Message
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry
from holon_node.core.tables import table_of
from holon_node.devices import payloads
from holon_node.devices.dialects import availability_topics, reading_topic
from holon_node.devices.journal import READING, Journal
from holon_node.devices.payloads import Fault
from holon_node.devices.sensor_settings import OVER_MQTT, SensorSettings
from holon_node.devices.telling import Teller
from holon_node.devices.wording import clipped, length
from holon_protocol import expiry
from holon_protocol.devices import SensorStatus
from holon_protocol.expiry import Stamp
from holon_protocol.values import Items, Value

READINGS = "readings"
STREAM = "sensors"

_LARGEST = 1e18
_GRACE_MS = 300_000
_ONE_REPORT_MS = 2000  # a device sends each value on its own, and `last_seen` may count whole seconds


class Latest(Value):
    """So that a restart neither blinds the holon nor makes an old value young."""

    value: float | None = None
    stamp: Items[Any] | None = None
    fault: Items[str] | None = None
    last_seen: str | None = None


LATEST = table_of("sensor_latest", Latest)


def reading_entry(name: str, value: float, unit: str, note: str = "") -> Entry:
    more = {key: text for key, text in (("unit", unit), ("note", note)) if text}
    return Entry(READING, {"sensor": name, "value": value, **more}, (READINGS,))


class Sensor:
    def __init__(
        self, runtime: Runtime, holon: str, name: str, settings: SensorSettings, latest: Latest | None
    ) -> None:
        self._runtime = runtime
        self._holon = holon
        self._teller = Teller(runtime, holon, STREAM, {"sensor": name})
        self.name = name
        self.settings = settings
        now = runtime.clock.stamp()
        self._latest = latest = latest or Latest()
        age_ms = None if latest.stamp is None else expiry.age_ms(Stamp(*latest.stamp), now)
        self.read_ms = None if age_ms is None else now.steady_ms - age_ms
        self._started_ms = self._changed_ms = now.steady_ms
        self._raw: float | None = None
        self._news_ms = -math.inf
        self._offline: set[str] = set()

    def topics(self, base: str) -> list[str]:
        if self.settings.source not in OVER_MQTT:
            return []
        # A device that sleeps between readings is "offline" most of the time.
        liveness = [] if self.settings.sleeps else availability_topics(self.settings, base)
        return [reading_topic(self.settings, base), *liveness]

    @property
    def age_ms(self) -> int | None:
        return None if self.read_ms is None else self._runtime.clock.steady_ms() - self.read_ms

    @property
    def value(self) -> float | None:
        """None unless it is good and fresh at this very moment, whether or not a fault is recorded yet."""
        if self._latest.fault or (age_ms := self.age_ms) is None:
            return None
        return self._latest.value if age_ms < (self.settings.stale_ms or math.inf) else None

    @property
    def has_failed(self) -> bool:
        return self._latest.fault is not None

    @property
    def trouble(self) -> str:
        """Why it has no value, as words that follow its name."""
        if self._latest.fault:
            return self._latest.fault[1]
        return "has sent no reading yet" if self.age_ms is None else f"is silent for {length(self.age_ms)}"

    def status(self) -> SensorStatus:
        value, age_ms, fault = self.value, self.age_ms, self._latest.fault
        state = "waiting" if fault is None else "stale" if fault[0] == "stale" else "fault"
        return SensorStatus(
            name=self.name,
            state="ok" if value is not None else state,
            value=value,
            unit=self.settings.shown_unit,
            age_s=None if age_ms is None else age_ms / 1000,
            fault=clipped(f"{self.name} {fault[1]}" if fault else None),
        )

    def tick(self, now_ms: int) -> float:
        """Returns when it next needs calling."""
        if (stale_ms := self.settings.stale_ms) is None or self.has_failed:
            return math.inf
        due_ms = (self._started_ms if self.read_ms is None else self.read_ms) + stale_ms
        # It was we who were away, so it gets a moment to be heard before a fallback begins.
        due_ms = max(due_ms, self._started_ms + min(stale_ms, _GRACE_MS))
        if now_ms < due_ms:
            return due_ms
        self.fail(Fault("stale", f"has sent no reading for {length(stale_ms)}"))
        return math.inf

    def hear(self, message: Message, base: str) -> None:
        if message.topic != reading_topic(self.settings, base):
            self._hear_availability(message)
            return
        if message.retained:
            return
        document = payloads.decoded(message.payload)
        if self.settings.zigbee2mqtt and isinstance(document, dict) and self._is_repeated(document):
            return
        try:
            self.take(
                payloads.number(payloads.at(document, self.settings.field), binary=self.settings.binary)
            )
        except Fault as fault:
            self.fail(fault)

    def _hear_availability(self, message: Message) -> None:
        online, fault = payloads.is_online(message.payload), self._latest.fault
        if online is False:
            self._offline.add(message.topic)
            if fault is None:
                self.fail(Fault("offline", f"is offline, says {message.topic}"))
        elif online:
            self._offline.discard(message.topic)
            # A bridge that restarts must not blind the holon until each battery sensor speaks again.
            if fault and fault[0] == "offline" and not self._offline:
                self._keep(self._latest.changed(fault=None))
                if self.value is not None:
                    self._tell_recovered()

    def _tell_recovered(self) -> None:
        self._teller.tell(self._teller.entry("sensor.recovered"), at_once=self._teller.is_due("ok", 60_000))

    def _is_repeated(self, document: dict[str, Any]) -> bool:
        """Zigbee2MQTT sends its cache again, as when it starts. Only `last_seen` tells that from news."""
        if document.get("last_seen") is None:
            return False
        earlier, seen = self._latest.last_seen, str(document["last_seen"])[:40]
        self._latest = self._latest.changed(last_seen=seen)
        now = self._runtime.clock.stamp()
        if earlier is None and now.synchronised and self.settings.stale_ms:
            with suppress(ValueError, OverflowError):
                if now.time_ms - payloads.time_ms(seen) > self.settings.stale_ms:
                    return True
        if seen != earlier:
            self._news_ms = now.steady_ms
        return now.steady_ms - self._news_ms > _ONE_REPORT_MS

    def checked(self, raw: float) -> float:
        """The calibrated value. Raises Fault."""
        settings = self.settings
        if raw in settings.errors:
            raise Fault("invalid", f"sent {raw:g}, which is its code for an error")
        value = settings.calibrated(raw)
        low, high = settings.range or (-_LARGEST, _LARGEST)
        if not low <= (value := float(f"{value:.12g}")) <= high:
            raise Fault("range", f"reads {value:g}, outside its range of {low:g} to {high:g}")
        return value

    def take(self, raw: float) -> None:
        """Raises Fault."""
        value, now_ms = self.checked(raw), self._runtime.clock.steady_ms()
        if raw != self._raw:
            self._raw, self._changed_ms = raw, now_ms
        if (stuck := self.settings.stuck_after) and now_ms - self._changed_ms >= duration_ms(stuck):
            raise Fault("stuck", f"has read exactly {value:g} for {stuck}")
        # Whoever has just set a sensor up is looking at the history.
        is_first = self.read_ms is None
        self.adopt(value)
        self._teller.tell(reading_entry(self.name, value, self.settings.shown_unit), at_once=is_first)

    def adopt(self, value: float, *, at_once: bool = False) -> None:
        now = self._runtime.clock.stamp()
        if self.has_failed:
            self._tell_recovered()
        self._offline.clear()
        self.read_ms = now.steady_ms
        self._keep(self._latest.changed(value=value, stamp=tuple(now), fault=None), at_once)

    def fail(self, fault: Fault) -> None:
        if (earlier := self._latest.fault) == (fault.reason, fault.text):
            return
        self._keep(self._latest.changed(fault=(fault.reason, fault.text)))
        text = f"The sensor {self.name} {fault.text}."
        if earlier is None:
            self._teller.warn("sensor.fault", text, reason=fault.reason)
        else:
            self._teller.tell(
                self._teller.entry("sensor.fault", text=text, reason=fault.reason), at_once=False
            )

    def _keep(self, latest: Latest, at_once: bool = False) -> None:
        self._latest = latest
        self._runtime.part(Journal).keep(
            self._holon, LATEST, self.name.encode(), lambda: latest, at_once=at_once
        )
