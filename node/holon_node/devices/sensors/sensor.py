"""One sensor: its latest value, how old that is, and whether it can be believed."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import trio

from holon_node.core.durations import duration_ms
from holon_node.core.equipment import MqttMessage, matches
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Cause, Entry
from holon_node.core.tables import table_of
from holon_node.core.typed import units
from holon_node.devices.events import READING
from holon_node.devices.hubs import payloads
from holon_node.devices.hubs.connection import HubConnection
from holon_node.devices.hubs.interface import LocalReader, Reader, Sample
from holon_node.devices.hubs.payloads import Absent, Fault
from holon_node.devices.hubs.switchboard import Switchboard
from holon_node.devices.journal import Journal, Recorder
from holon_node.devices.sensors import calibration
from holon_node.devices.sensors.settings import SensorSettings
from holon_node.devices.statistics import meters
from holon_node.devices.wording import clipped, length
from holon_protocol import expiry
from holon_protocol.devices import SensorStatus
from holon_protocol.expiry import Stamp
from holon_protocol.values import Items, Value

READINGS = "readings"
STREAM = "sensors"

_GRACE_MS = 300_000
_ASK_AGAIN_MS = 30_000  # a device that reports only changes, until it has answered


class Latest(Value):
    """The stored last reading, so that after a restart the holon still has the value, with its true age."""

    value: float | None = None
    stamp: Items[Any] | None = None
    fault: Items[str] | None = None
    last_seen: str | None = None  # the reader's `memory`, under the name that stores have it by
    unit: str | None = None  # the first that its device named, which later ones are converted to
    mark: float | None = None  # how far a meter's count is in the statistics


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
        self._recorder = Recorder(runtime, holon, STREAM, {"sensor": name})
        self.name = name
        self.settings = settings
        self.connection: HubConnection | None = None
        self.times_heard = 0  # counts its readings, and each proof that the latest still holds
        self.cause: Cause | None = None  # of what is derived from its latest reading, if code recorded that
        self._reader = Reader()
        now = runtime.clock.stamp()
        self._latest = latest = latest or Latest()
        age_ms = None if latest.stamp is None else expiry.age_ms(Stamp(*latest.stamp), now)
        self._read_ms = None if age_ms is None else now.steady_ms - age_ms
        # It changes with each reading, so that a peer can tell a new one from one that it has had.
        self.reading_id = None if latest.stamp is None else max(0, Stamp(*latest.stamp).time_ms)
        self._started_ms = self._changed_ms = now.steady_ms
        self._ask_ms = math.inf
        self._raw: float | None = None
        self._absent: Absent | None = None  # messages have come since its reading, without its value
        self._online: dict[str, bool] = {}  # by availability topic
        self._retained: Sample | None = None  # it counts once the device is known to be online
        self._is_current = False  # no change can have been missed since its reading
        self._is_vouched_for = False  # so its reading holds now, however long ago that came

    def wire(self, settings: SensorSettings, board: Switchboard) -> None:
        """Applies a changed table whose readings mean the same. The caller then updates the switchboard."""
        hub = settings.hub(board.site.tables)
        connection = board.connection(hub) if hub else None
        if settings != self.settings or connection is not self.connection or type(self._reader) is Reader:
            self.settings, self.connection, self._reader = settings, connection, settings.reader(board.site)
            self._reader.memory = self._latest.last_seen
            self.connection_changed()

    @property
    def topics(self) -> Sequence[str]:
        return [*self._reader.topics, *self._reader.optional_topics, *self._reader.availability]

    @property
    def memory(self) -> str | None:
        """Its reader's, which is stored with its latest reading."""
        return self._reader.memory

    @memory.setter
    def memory(self, memory: str) -> None:
        self._reader.memory = memory

    @property
    def spare_topics(self) -> set[str]:
        return self._reader.spare_topics

    @property
    def unit(self) -> str:
        settings = self.settings
        if settings.unit is not None:
            return settings.unit
        return (
            settings.device_unit
            or settings.usual_unit
            or (self._latest.unit if settings.slope == 1 else "")
            or ""
        )

    @property
    def is_vouched_for(self) -> bool:
        """Its last reading is known to hold now, because its device is online and reports every change."""
        return self._is_vouched_for

    @property
    def age_ms(self) -> int | None:
        if self._read_ms is None:
            return None
        return 0 if self._is_vouched_for else self._runtime.clock.steady_ms() - self._read_ms

    @property
    def value(self) -> float | None:
        """None unless it is good and fresh at this very moment, whether or not a fault is recorded yet."""
        if self._latest.fault or (age_ms := self.age_ms) is None:
            return None
        return self._latest.value if age_ms < (self.settings.stale_ms or math.inf) else None

    @property
    def last_value(self) -> float | None:
        """The last good one, however old it is and whatever has failed since."""
        return self._latest.value

    @property
    def has_failed(self) -> bool:
        return self._latest.fault is not None

    @property
    def has_failed_input(self) -> bool:
        """That input raises the alert, so that one dead probe rings a phone once."""
        return self._latest.fault is not None and self._latest.fault[0] == "input"

    @property
    def trouble(self) -> str:
        """Why it has no value, as words that follow its name."""
        if self._latest.fault:
            return self._latest.fault[1]
        if self._absent is not None:
            return self._absent.text
        if self._retained is not None:
            return "has only a retained value, and its device is not known to be online"
        return "has sent no reading yet" if self.age_ms is None else f"is silent for {length(self.age_ms)}"

    @property
    def _is_explained(self) -> bool:
        """`trouble` has more to say than that it is waiting."""
        return bool(self._latest.fault or self._absent or self._retained)

    def status(self) -> SensorStatus:
        value, age_ms, fault = self.value, self.age_ms, self._latest.fault
        state = "waiting" if fault is None else "stale" if fault[0] == "stale" else "fault"
        is_explained = value is None and self._is_explained
        return SensorStatus(
            name=self.name,
            state="ok" if value is not None else state,
            value=value,
            unit=self.unit,
            age_s=None if age_ms is None else age_ms / 1000,
            fault=clipped(f"{self.name} {self.trouble}" if is_explained else None),
        )

    def tick(self, now_ms: int) -> float:
        """Returns when it next needs calling."""
        refused = self.connection.refused_subscriptions if self.connection else {}
        if why := next((refused[each] for each in self._reader.topics if each in refused), None):
            self.fail(Fault("unreadable", f"cannot be heard: {why}"))
        if now_ms >= self._ask_ms:
            self._ask()
        return min(self._ask_ms, self._watch_age(now_ms))

    def _watch_age(self, now_ms: int) -> float:
        if (stale_ms := self.settings.stale_ms) is None or self.has_failed:
            return math.inf
        if self._is_vouched_for:
            if (stuck := self.settings.stuck_after) is None:
                return math.inf
            if now_ms < (due_ms := self._changed_ms + duration_ms(stuck)):
                return due_ms
            self.fail(Fault("stuck", f"has read exactly {self._latest.value:g} for {stuck}"))
            return math.inf
        due_ms = (self._started_ms if self._read_ms is None else self._read_ms) + stale_ms
        # It was we who were away, so it gets a moment to be heard before a fallback begins.
        due_ms = max(due_ms, self._started_ms + min(stale_ms, _GRACE_MS))
        if now_ms < due_ms:
            return due_ms
        self.fail(self._absent or Fault("stale", f"has sent no reading for {length(stale_ms)}"))
        return math.inf

    async def poll(self, changed: Callable[[], None]) -> None:
        """Reads a sensor of this machine, for ever."""
        while isinstance(reader := self._reader, LocalReader):
            next_at = trio.current_time() + (reader.ask_every_ms or math.inf) / 1000
            try:
                self._take(await reader.read())
            except Fault as fault:
                self.fail(fault)
            changed()
            await trio.sleep_until(next_at)

    def connection_changed(self) -> None:
        self._online.clear()
        self._is_current, self._retained, self._ask_ms = False, None, math.inf
        self._reader.reset()
        self._review()
        self._greet()

    def _greet(self) -> None:
        if self.connection is not None and self.connection.is_up:
            for greeting in self._reader.greetings():
                self._publish(greeting)
            self._ask_ms = 0

    def _ask(self) -> None:
        reader, self._ask_ms = self._reader, math.inf
        if (query := reader.query()) is not None:
            self._publish(query)
            is_awaited = reader.reports_only_changes and not self._is_current
            every_ms = reader.ask_every_ms or (_ASK_AGAIN_MS if is_awaited else math.inf)
            self._ask_ms = self._runtime.clock.steady_ms() + every_ms

    def _publish(self, message: MqttMessage) -> None:
        if self.connection is not None and self.connection.is_up:
            self.connection.publish(message)
            self._reader.sent(message)

    def hear(self, message: MqttMessage) -> None:
        reader = self._reader
        if any(matches(each, message.topic) for each in reader.availability):
            self._hear_availability(message)
            return
        try:
            sample = reader.hear(message)
            if sample is not None and not message.retained:
                self._take(sample)
            elif sample is not None and reader.reports_only_changes and not self._is_current:
                self._retained = sample
        except Absent as absent:
            self._absent = absent
        except Fault as fault:
            if not message.retained:
                self.fail(fault)
        if reader.wants_greeting():
            self._online.clear()
            self._greet()
        self._review()

    def _hear_availability(self, message: MqttMessage) -> None:
        online, fault = self._reader.is_online(message), self._latest.fault
        if online is None:
            return
        self._online[message.topic] = online
        if not online and fault is None:
            self.fail(Fault("offline", f"is offline, says {message.topic}"))
        # A bridge that restarts must not blind the holon until each battery sensor speaks again.
        elif online and fault and fault[0] == "offline" and all(self._online.values()):
            self._keep(self._latest.changed(fault=None))
            if self.value is not None:
                self._tell_recovered()
        if online and not message.retained:
            self._greet()
        self._review()

    def _review(self) -> None:
        """A sensor that reports only changes is believed while its device is known to be online."""
        reader = self._reader
        said = self._online.values()
        is_online = reader.reports_only_changes and 0 < len(reader.availability) <= len(said) and all(said)
        if is_online and (retained := self._retained) is not None:
            self.receive(retained)
        was_vouched_for, self._is_vouched_for = self._is_vouched_for, is_online and self._is_current
        if was_vouched_for and not self._is_vouched_for:  # its age starts here
            now = self._runtime.clock.stamp()
            self._read_ms = now.steady_ms
            self._keep(self._latest.changed(stamp=tuple(now)))
        elif self._is_vouched_for and (self._latest.fault or [""])[0] == "stale":
            self._keep(self._latest.changed(fault=None))
            self._tell_recovered()

    def _tell_recovered(self) -> None:
        self._recorder.note(
            self._recorder.entry("sensor.recovered"), at_once=self._recorder.is_due("ok", 60_000)
        )

    def receive(self, sample: Sample) -> None:
        """Records a value that came by no hub, or the fault in it. The caller then wakes the station."""
        try:
            self._take(sample)
        except Fault as fault:
            self.fail(fault)

    def recall(self, sample: Sample, age_ms: int) -> None:
        """Takes a reading from before a replay began, and records no event. Raises Fault."""
        self.adopt(self.checked(sample), age_ms=age_ms)
        self._is_current = True

    def _take(self, sample: Sample, cause: Cause | None = None) -> None:
        """Converts and records a sample. Raises Fault."""
        value = self.checked(sample)
        # Whoever has just set a sensor up is looking at the history.
        is_first, self._is_current = self._read_ms is None, True
        self.adopt(value, age_ms=sample.age_ms, cause=cause)
        self._recorder.note(
            reading_entry(self.name, value, self.unit, sample.note), at_once=is_first, cause=cause
        )

    def checked(self, sample: Sample) -> float:
        """The sample's value in the sensor's unit, calibrated. Raises Fault."""
        settings, now_ms = self.settings, self._runtime.clock.steady_ms()
        self._absent = self._retained = None
        raw, given = payloads.number(sample.value, binary=settings.binary), sample.unit
        if given is not None and not (isinstance(given, str) and given.isprintable()):
            raise Fault("unit", "names a unit that is not text")
        if given and self._latest.unit is None and len(given) <= units.LONGEST:
            self._latest = self._latest.changed(unit=units.usual_spelling(given))
        value = calibration.value_of(settings, raw, given, self.unit)
        if sample.age_ms >= (settings.stale_ms or math.inf):
            raise Fault("stale", "has only a value that is too old")
        if raw != self._raw:
            self._raw, self._changed_ms = raw, now_ms
        if (stuck := settings.stuck_after) and now_ms - self._changed_ms >= duration_ms(stuck):
            raise Fault("stuck", f"has read exactly {value:g} for {stuck}")
        return value

    def adopt(
        self,
        value: float,
        *,
        age_ms: int = 0,
        at_once: bool = False,
        is_new: bool = True,
        cause: Cause | None = None,
    ) -> None:
        now = self._runtime.clock.stamp()
        now = now._replace(time_ms=now.time_ms - age_ms, steady_ms=now.steady_ms - age_ms)
        if is_new:
            self.reading_id = max(now.time_ms, (self.reading_id or 0) + 1)
        if self.has_failed:
            self._tell_recovered()
        self._online = {topic: True for topic, online in self._online.items() if online}
        self._read_ms = now.steady_ms
        self.times_heard, self.cause = self.times_heard + 1, cause
        mark = self._count_rise(value) if self.settings.meter else None
        self._keep(self._latest.changed(value=value, stamp=tuple(now), fault=None, mark=mark), at_once)

    def _count_rise(self, value: float) -> float:
        """The mark is stored in the same commit, so after a crash the next reading makes up for lost ones."""
        risen = meters.rise(self._latest.mark, value)
        self._runtime.part(Journal).count(
            self._holon, partial(meters.count_rise, self.name, self.unit, risen)
        )
        return risen.mark

    def fail(self, fault: Fault) -> None:
        if (earlier := self._latest.fault) == (fault.reason, fault.text):
            return
        self._keep(self._latest.changed(fault=(fault.reason, fault.text)))
        text = f"The sensor {self.name} {fault.text}."
        if earlier is None and not self.has_failed_input:
            self._recorder.warn("sensor.fault", text, reason=fault.reason)
        else:
            self._recorder.note(
                self._recorder.entry("sensor.fault", text=text, reason=fault.reason), at_once=False
            )

    def _keep(self, latest: Latest, at_once: bool = False) -> None:
        self._latest = latest = latest.changed(last_seen=self.memory)
        self._runtime.part(Journal).keep(
            self._holon, LATEST, self.name.encode(), lambda: latest, at_once=at_once
        )
