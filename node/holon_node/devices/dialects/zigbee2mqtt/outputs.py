"""A valve, plug or cover: its keys in holon.toml, its commands, and what `arm` says of it."""

import math
from collections import deque
from collections.abc import Iterator, Sequence

from holon_node.core.equipment import MqttMessage
from holon_node.core.errors import quoted
from holon_node.devices.dialects.zigbee2mqtt.abilities import Abilities, abilities_of, outputs_of
from holon_node.devices.dialects.zigbee2mqtt.bridge import Bridge
from holon_node.devices.dialects.zigbee2mqtt.evidence import Traits, Witness
from holon_node.devices.hubs.fields import FieldPath, Topic
from holon_node.devices.hubs.interface import Heard, Site, Switch
from holon_node.devices.hubs.payloads import Absent, Fault, at, decoded, message_of, state_of
from holon_node.devices.outputs.settings import OutputSettings
from holon_protocol.devices import State

_LONGEST_TIMER_S = 6553  # Zigbee counts tenths in 16 bits


class ZigbeeOutput(OutputSettings):
    zigbee2mqtt: Topic
    field: FieldPath | None = None
    timer: bool = True

    @property
    def device(self) -> tuple[object, ...]:
        return self.zigbee2mqtt, self.field or "state"

    def switch(self, site: Site) -> Switch:
        return _Switch(self, site)


class _Switch(Switch):
    recheck_after_ms = (3000, 9000)
    repeats_when_confirmed = True

    def __init__(self, output: ZigbeeOutput, site: Site) -> None:
        self._output = output
        self._clock = site.clock
        self._bridge = Bridge.of(site)
        self._name = output.zigbee2mqtt
        self._topic = f"{self._bridge.base}/{self._name}"
        self._field = output.field or ("position" if output.position else "state")
        self._witness = Witness(self._field, output.safe_state)
        self._ours: deque[MqttMessage] = deque(maxlen=50)  # the broker hands these back to us
        self._abilities = Abilities()
        self._timer_was_refused = False
        self._fault: str | None = None
        self._mismatch: str | None = None  # why its description is of no use, though it is understood
        self._learn()

    def _learn(self) -> None:
        """Where the description fails, what an earlier one taught stands, so that it can still be closed."""
        self._fault = self._mismatch = None
        try:
            description = self._bridge.description(self._name)
            found = description and abilities_of(description, self._field, position=self._output.position)
        except Fault as fault:
            self._fault = f"its device {fault.text}"
            return
        if found:
            self._abilities = found
        elif description:
            fields = ", ".join(quoted(each) for each in list(outputs_of(description))[:8]) or "none"
            self._mismatch = f"Its device has no field {quoted(self._field)}. For `field` it offers {fields}."
        elif self._bridge.has_list:
            self._mismatch = f"The bridge describes no device called {quoted(self._name)}. Check the name."

    @property
    def _traits(self) -> Traits:
        return Traits(self._bridge.is_optimistic(self._name), self._abilities.answers_get)

    @property
    def _answers_get(self) -> bool:
        known = self._abilities.answers_get
        return self._witness.has_answered_gets if known is None else known

    @property
    def topics(self) -> Sequence[str]:
        return [self._topic]

    @property
    def optional_topics(self) -> Sequence[str]:
        log = [self._bridge.log_topic] if self._wants_timer else []
        return [*self._bridge.topics, *self._bridge.command_topics(self._name), f"{self._topic}/get", *log]

    @property
    def availability(self) -> Sequence[str]:
        return self._bridge.availability(self._name)

    @property
    def can_confirm(self) -> bool:
        # A cover that cannot be asked names its target by itself, whatever the bridge does.
        return self._answers_get or not (self._traits.is_optimistic or self._output.position)

    @property
    def shows_life(self) -> bool:
        # A name that the bridge does not list may be a group's, which only ever echoes.
        return self._mismatch is None

    @property
    def _wants_timer(self) -> bool:
        return self._output.timer and self._output.safe_state == "off"

    @property
    def longest_timer_s(self) -> float:
        has_timer = self._abilities.timer_key and not self._timer_was_refused
        return _LONGEST_TIMER_S if self._wants_timer and has_timer else 0

    @property
    def obstacle(self) -> str | None:
        return self._fault

    def doubts(self, name: str) -> Sequence[str]:
        return [] if self._fault else list(self._doubts(name))

    def _doubts(self, name: str) -> Iterator[str]:
        output = self._output
        if self._mismatch:
            yield f"Nothing is known of what {name} can do. {self._mismatch}"
        elif self._abilities.answers_get is None:
            yield (
                f"Nothing is known of what {name} can do, because {self._bridge.topics[0]} has not been "
                "heard. Check that Zigbee2MQTT runs, and that the broker lets this node read that topic."
            )
        elif not self.can_confirm and output.position:
            yield (
                f"{name} cannot be asked for its position, so it is confirmed only if it reports its way "
                "there. A jam can go unnoticed. For certainty, use a cover that answers a `get`."
            )
        elif not self.can_confirm:
            yield (
                f"{name} cannot confirm a command: its device cannot be asked, and the bridge echoes each "
                f'command even if it is lost. So "{output.safe_state}" is repeated. {self._against_echoes}'
            )
        if self._wants_timer and not self.longest_timer_s:
            yield (
                f"{name} has no timer that the node can set, so it stays on if the bridge or the radio fails "
                "during a run. If the device has a limit of its own, set that in Zigbee2MQTT."
            )

    @property
    def _against_echoes(self) -> str:
        return f"To have it confirm, set `optimistic: false` for {quoted(self._name)} in Zigbee2MQTT."

    def advice(self) -> str:
        if self._mismatch:
            return self._mismatch
        if self.longest_timer_s:
            return 'Some firmware ignores an "on" that has a time: then give the output `timer = false`.'
        return "" if self.can_confirm or self._output.position else self._against_echoes

    def command(self, state: State, seconds: float | None) -> MqttMessage:
        abilities = self._abilities
        payload = {self._field: {"on": abilities.on, "off": abilities.off}.get(str(state), state)}
        if seconds is not None and abilities.timer_key:
            payload[abilities.timer_key] = math.ceil(seconds)
        return message_of(f"{self._topic}/set", payload)

    def query(self) -> MqttMessage | None:
        if self._abilities.answers_get is False:
            return None
        return message_of(f"{self._topic}/get", {self._field: ""})

    def sent(self, message: MqttMessage) -> None:
        self._ours.append(message)
        if message.topic == f"{self._topic}/get":
            self._witness.asked(self._clock.steady_ms())
        else:
            order = decoded(message.payload)
            self._witness.commanded(self._state(order[self._field]), self._clock.steady_ms(), self._traits)
            # An echo is the moment to ask. A timed command has none, and nothing else is sure to come.
            is_echoed = self._traits.is_optimistic and self._abilities.timer_key not in order
            self.ask_after_ms = Switch.ask_after_ms if is_echoed else 0

    def reset(self) -> None:
        self._ours.clear()
        self._witness.forget()

    def is_online(self, message: MqttMessage) -> bool | None:
        online = super().is_online(message)
        if online and message.topic == self._bridge.state_topic and not message.retained:
            self._witness.bridge_started(self._clock.steady_ms())
        return online

    def hear(self, message: MqttMessage) -> Heard:
        if self._bridge.hear(message):
            earlier = self._abilities
            self._learn()
            return Heard(ask=self._abilities != earlier)
        if message.retained:
            return Heard()
        if message.topic == self._topic:
            return self._hear_state(message)
        if message.topic == self._bridge.log_topic:
            refusal = f"No converter available for 'on_time' on '{self._name}'"
            self._timer_was_refused = self._timer_was_refused or refusal.encode() in message.payload
        elif message in self._ours:
            self._ours.remove(message)
        elif message.topic == f"{self._topic}/get":
            self._witness.another_asked(self._clock.steady_ms())
        else:
            self._witness.another_commanded(self._clock.steady_ms())
        return Heard()

    def _hear_state(self, message: MqttMessage) -> Heard:
        document, state = decoded(message.payload), None
        try:
            if not isinstance(document, dict):
                raise Fault("invalid", f"sent {quoted(str(document))}, which is not a JSON object")
            # The bridge gives null for a value that it has not heard yet.
            if (value := at(document, self._field)) is not None:
                state = self._state(value)
        except Absent:
            pass
        except Fault as fault:
            self._witness.forget()
            return Heard(fault=f"its device {fault.text}")
        heard = self._witness.hear(document, state, self._clock.steady_ms(), self._traits)
        if self._abilities.speaks_for_itself and heard.echo not in (None, self._output.safe_state):
            return heard._replace(is_alive=True)
        return heard

    def _state(self, value: object) -> State:
        on, off = str(self._abilities.on), str(self._abilities.off)
        return state_of(value, position=self._output.position, on=on, off=off)
