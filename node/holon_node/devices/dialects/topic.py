"""Any MQTT device, by the topics and payloads that its table gives."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Literal

from pydantic import Field

from holon_node.core.equipment import MqttMessage
from holon_node.core.problems import Problem
from holon_node.core.strict_settings import Strict
from holon_node.devices.dialects.dialect import Dialect
from holon_node.devices.hubs.broker import MQTT
from holon_node.devices.hubs.fields import FieldPath, Topic
from holon_node.devices.hubs.finds import numbers_in
from holon_node.devices.hubs.interface import Heard, Reader, Sample, Scanner, Site, Switch
from holon_node.devices.hubs.payloads import Absent, at, decoded, message_of, state_of, text_of
from holon_node.devices.outputs.settings import OutputSettings
from holon_node.devices.sensors.settings import SensorSettings
from holon_protocol.devices import State

Payload = Annotated[str, Field(max_length=1000)]


class _Keys(Strict):
    topic: Topic
    field: FieldPath | None = None
    reports: Literal["always", "changes"] = "always"
    availability_topic: Topic | None = None
    get_topic: Topic | None = None
    payload_get: Payload = ""

    @property
    def query(self) -> MqttMessage | None:
        return message_of(self.get_topic, self.payload_get) if self.get_topic else None

    @property
    def availability(self) -> Sequence[str]:
        return [self.availability_topic] if self.availability_topic else []

    def query_problems(self, answers_on: str | None) -> Iterator[Problem]:
        if "payload_get" in self.model_fields_set and not self.get_topic:
            yield Problem(("payload_get",), "this needs a `get_topic`")
        if self.get_topic and self.get_topic == answers_on:
            yield Problem(("get_topic",), "our own question would pass for the device's answer there")


class TopicSensor(SensorSettings, _Keys):
    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from self.query_problems(self.topic)
        if self.reports == "changes" and not self.availability_topic:
            why = "silence counts only while the device is known to be online"
            yield Problem(("reports",), f"this needs an `availability_topic`, since {why}")

    def reader(self, site: Site) -> Reader:
        return _Reader(self)


class TopicOutput(OutputSettings, _Keys):
    state_topic: Topic | None = None
    payload_on: Payload = "ON"
    payload_off: Payload = "OFF"
    payload_position: Payload = "{position}"
    state_on: Payload = "ON"
    state_off: Payload = "OFF"

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from self.query_problems(self.state_topic)
        if self.position and "{position}" not in self.payload_position:
            yield Problem(("payload_position",), "put {position} where the number goes")
        if self.topic == self.state_topic:
            yield Problem(("state_topic",), "our own command would pass for the device's answer there")
        if not self.state_topic:
            for key in sorted(
                self.model_fields_set & {"field", "reports", "state_on", "state_off", "get_topic"}
            ):
                yield Problem((key,), "this needs a `state_topic`")

    @property
    def device(self) -> tuple[object, ...]:
        return self.topic, self.payload_off

    def switch(self, site: Site) -> Switch:
        return _Switch(self)


class _Reader(Reader):
    def __init__(self, sensor: TopicSensor) -> None:
        self._sensor = sensor

    @property
    def topics(self) -> Sequence[str]:
        return [self._sensor.topic]

    @property
    def availability(self) -> Sequence[str]:
        return self._sensor.availability

    @property
    def reports_only_changes(self) -> bool:
        return self._sensor.reports == "changes"

    def query(self) -> MqttMessage | None:
        return self._sensor.query

    def hear(self, message: MqttMessage) -> Sample:
        return Sample(at(decoded(message.payload), self._sensor.field))


class _Switch(Switch):
    def __init__(self, output: TopicOutput) -> None:
        self._output = output

    @property
    def topics(self) -> Sequence[str]:
        return [self._output.state_topic] if self._output.state_topic else []

    @property
    def availability(self) -> Sequence[str]:
        return self._output.availability

    @property
    def reports_only_changes(self) -> bool:
        return self._output.reports == "changes"

    @property
    def longest_timer_s(self) -> float:
        output = self._output
        leaving = output.payload_off if output.safe_state == "on" else output.payload_on
        return math.inf if "{seconds}" in (output.payload_position if output.position else leaving) else 0

    def doubts(self, name: str) -> Sequence[str]:
        if not self.can_confirm:
            return [f"{name} has no `state_topic`, so nothing confirms it. Give it one, if it reports."]
        if self.reports_only_changes and not self._output.get_topic:
            text = f"{name} reports only changes, so a command that changes nothing may never be confirmed."
            return [f"{text} Give it a `get_topic`, if it can be asked for its state."]
        return []

    def advice(self) -> str:
        if self.reports_only_changes or self._output.get_topic:
            return ""
        return 'If it reports only changes, give it `reports = "changes"`, and a `get_topic` if it has one.'

    def command(self, state: State, seconds: float | None) -> MqttMessage:
        output = self._output
        payload = {"on": output.payload_on, "off": output.payload_off}.get(
            str(state), output.payload_position
        )
        filled = payload.replace("{seconds}", str(math.ceil(seconds or 0))).replace("{position}", str(state))
        return message_of(output.topic, filled)

    def query(self) -> MqttMessage | None:
        return self._output.query

    def hear(self, message: MqttMessage) -> Heard:
        output = self._output
        try:
            said = at(decoded(message.payload), output.field) if output.field else text_of(message.payload)
            return Heard(state_of(said, position=output.position, on=output.state_on, off=output.state_off))
        except Absent:
            return Heard()


class _Scanner(Scanner):
    is_last_resort = True

    def look(self, message: MqttMessage, ask: Callable[[MqttMessage], None]) -> bool:
        topic = message.topic
        # These only describe other topics, or are a holon's own.
        if topic.startswith(("holon/", f"{self.site.tables.of(MQTT).discovery_prefix}/")):
            return False
        for path, value in numbers_in(decoded(message.payload)):
            keys = {"field": path} if path else {}
            self.finds.add(
                "sensors", f"{topic} {path}", value, not message.retained, None, topic=topic, **keys
            )
        return True


DIALECTS = (Dialect("topic", TopicSensor, TopicOutput, _Scanner),)
