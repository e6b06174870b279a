"""A Shelly's switches and covers."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from holon_node.core.equipment import MqttMessage
from holon_node.core.errors import quoted
from holon_node.devices.dialects.shelly.rpc import COMMAND, COMPONENT_STATUS, Channel, errors_in, frame_in
from holon_node.devices.hubs.fields import Topic, Whole
from holon_node.devices.hubs.interface import Heard, Site, Switch
from holon_node.devices.hubs.payloads import Fault, addresses_in, state_of
from holon_node.devices.outputs.settings import OutputSettings
from holon_protocol.devices import State

_UNACKNOWLEDGED_MS = 5000  # longer than the drive waits between two tries


class ShellyOutput(OutputSettings):
    shelly: Topic
    channel: Annotated[Whole, Field(ge=0, le=199)] = 0

    @property
    def device(self) -> tuple[object, ...]:
        return self.shelly, self.channel

    def switch(self, site: Site) -> Switch:
        return _Switch(self, site)


class _Switch(Switch):
    def __init__(self, output: ShellyOutput, site: Site) -> None:
        self._is_cover = output.position
        component = f"{'cover' if output.position else 'switch'}:{output.channel}"
        self._channel = Channel(output.shelly, site.client, component)
        self._clock = site.clock
        self._safe = output.safe_state
        self._timed_id = COMMAND  # each timed command has its own, by which its answer is known
        self._timed: MqttMessage | None = None
        self._unacknowledged_until_ms = -math.inf
        self._refusal: str | None = None
        self._errors: list[str] = []
        self._networks: dict[str, Any] = {}

    @property
    def topics(self) -> Sequence[str]:
        return [self._channel.answers, self._channel.notifications]

    @property
    def availability(self) -> Sequence[str]:
        return [self._channel.online_topic]

    @property
    def longest_timer_s(self) -> float:
        return 0 if self._is_cover else 86_400

    def advice(self) -> str:
        if self._errors:
            return f"The Shelly reports {quoted(', '.join(self._errors))}."
        return f"The Shelly {self._refusal}." if self._refusal else ""

    def command(self, state: State, seconds: float | None) -> MqttMessage:
        if isinstance(state, int):
            if state in (0, 100):  # these two work even if it has lost its calibration
                return self._channel.call(COMMAND, "Open" if state else "Close")
            return self._channel.call(COMMAND, "GoToPosition", pos=state)
        if seconds is None:
            return self._channel.call(COMMAND, "Set", on=state == "on")
        self._timed_id += 1
        self._timed = self._channel.call(
            self._timed_id, "Set", on=state == "on", toggle_after=math.ceil(seconds)
        )
        return self._timed

    def sent(self, message: MqttMessage) -> None:
        if message == self._timed:
            self._unacknowledged_until_ms = self._clock.steady_ms() + _UNACKNOWLEDGED_MS
        elif not self._is_cover and message == self.command(self._safe, None):
            self._unacknowledged_until_ms = -math.inf

    def query(self) -> MqttMessage:
        return self._channel.call(COMPONENT_STATUS, "GetStatus")

    def greetings(self) -> Sequence[MqttMessage]:
        return [self._channel.device_status()]  # for its addresses

    def hear(self, message: MqttMessage) -> Heard:
        if message.retained:
            return Heard()
        frame = frame_in(message, self._channel.component)
        if isinstance(frame.id, int) and frame.id >= COMMAND:
            self._refusal = frame.error
            if frame.error is None:
                if frame.id == self._timed_id:
                    self._unacknowledged_until_ms = -math.inf
                return Heard(ask=True)  # the answer says only what the state was before
        if frame.error:
            raise Fault("invalid", frame.error)
        for key, field in (("wifi", "sta_ip"), ("eth", "ip")):
            if isinstance(network := frame.components.get(key), dict) and field in network:
                self._networks[key] = network[field]
        status = frame.components.get(self._channel.component, {})
        if frame.is_whole or "errors" in status:
            self._errors = errors_in(status)
        state = self._state(status, frame.is_whole)
        # It may have been on already. Only its answer to the command shows that its timer now runs.
        if state != self._safe and self._clock.steady_ms() < self._unacknowledged_until_ms:
            state = None
        return Heard(state, address=addresses_in(self._networks, "wifi", "eth"))

    def _state(self, status: dict[str, Any], is_whole: bool) -> State | None:
        """Raises Fault."""
        field = "current_pos" if self._is_cover else "output"
        if field not in status and not is_whole:
            return None
        if self._is_cover and status.get(field) is None:
            raise Fault("missing", "does not know the cover's position; calibrate it on the Shelly's page")
        return state_of(status.get(field), position=self._is_cover, on="true", off="false")
