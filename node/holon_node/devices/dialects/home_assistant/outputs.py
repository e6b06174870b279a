"""A switch, a valve, a cover or the like as an output.

Home Assistant answers a call with success even if the entity is missing or unavailable, so that is only
"sent". The entity's state counts as the device's own word unless it is known to be an echo. Nothing rules out
an echo that Home Assistant itself does not know of, so the safe command is repeated even when confirmed.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

import msgspec

from holon_node.core.durations import duration_ms
from holon_node.core.equipment import MqttMessage
from holon_node.core.problems import Problem
from holon_node.devices.dialects.home_assistant.entities import UNKNOWN, Entity, EntityId, domain_of
from holon_node.devices.dialects.home_assistant.hub import InHomeAssistant
from holon_node.devices.dialects.home_assistant.session import Call, Source, Status
from holon_node.devices.hubs.interface import Heard, Site, Switch
from holon_node.devices.hubs.payloads import Fault, state_of
from holon_node.devices.outputs.drives import agree
from holon_node.devices.outputs.settings import OutputSettings
from holon_protocol.devices import State

TRAVELLING_DOMAINS = ("valve", "cover")
DOMAINS = ("switch", *TRAVELLING_DOMAINS, "light", "fan", "siren", "humidifier", "input_boolean")

_SETS_POSITION = 4  # a bit of `supported_features`, for valves and covers alike
_ENDS: dict[str, State] = {"opening": "on", "closing": "off"}
_ZIGBEE2MQTT_ID = re.compile(r"0x[0-9a-f]{16}_.*|.*_zigbee2mqtt.*")  # its address, and its usual base topic


def takes_position(entity: Entity) -> bool | None:
    features = entity.attributes.get("supported_features")
    return bool(features & _SETS_POSITION) if isinstance(features, int) else None


class HomeAssistantOutput(InHomeAssistant, OutputSettings):
    home_assistant: EntityId
    echoes: bool = False

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if (domain := domain_of(self.home_assistant)) not in DOMAINS:
            yield Problem(("home_assistant",), f"an output's id starts with one of {', '.join(DOMAINS)}")
        elif self.position and domain not in TRAVELLING_DOMAINS:
            yield Problem(("position",), "only a valve or a cover has one")

    @cached_property
    def patience_ms(self) -> int:
        travels = domain_of(self.home_assistant) in TRAVELLING_DOMAINS
        return duration_ms(self.confirm_within or ("2m" if travels else "10s"))

    @property
    def device(self) -> tuple[object, ...]:
        return (self.home_assistant,)

    def switch(self, site: Site) -> Switch:
        return _EntitySwitch(self)


class _EntitySwitch(Switch):
    reports_only_changes = True
    repeats_when_confirmed = True

    def __init__(self, output: HomeAssistantOutput) -> None:
        self._output = output
        self._id, self._domain = output.home_assistant, domain_of(output.home_assistant)
        self._entity: Entity | None = None  # as this session shows it
        self._is_leased = False  # by its latest command
        # These outlast an outage. An entity that is unavailable shows few of its attributes.
        self._why_echo = self._find_echo(Entity(), Source())
        self._takes_position: bool | None = None

    @property
    def topics(self) -> Sequence[str]:
        return [f"{self._id}/state"]

    @property
    def availability(self) -> Sequence[str]:
        return [f"{self._id}/availability"]

    @property
    def can_confirm(self) -> bool:
        return self._why_echo is None

    @property
    def obstacle(self) -> str | None:
        if self._entity is None:
            return f"Home Assistant has yet to tell of {self._id}"
        if self._entity.state is None:
            return f"Home Assistant has no entity {self._id}"
        if not self._entity.is_available:
            return f"{self._id} is unavailable in Home Assistant"
        if self._output.position and self._takes_position is False:
            return f"{self._id} takes no position, so leave out `position = true`"
        return None

    def objection(self, goal: State) -> str | None:
        if self._entity is None or not self._entity.is_available:
            return self.obstacle
        if self._entity.state in _ENDS:
            return f"Home Assistant shows it as still {self._entity.state}"
        try:
            state = self._state_of(self._entity)
        except Fault as fault:
            return fault.text
        if state is None or agree(state, goal):
            return None
        return f"Home Assistant shows it as {f'at {state} %' if self._output.position else state}"

    def doubts(self, name: str) -> Sequence[str]:
        if self._why_echo is None:
            doubt = (
                f"{name} counts as confirmed when Home Assistant shows the new state, which some "
                "integrations do without having heard from the device. Cut the device's power and switch it "
                "there: if the state follows, set `echoes = true`."
            )
        else:
            doubt = (
                f"{name} can never be confirmed, so its safe command is repeated for good: {self._why_echo}."
            )
        return [
            doubt,
            f"Home Assistant has no timer for {name}, so it stays as it is if this node or Home Assistant "
            "dies during a run. Set a time limit in the device itself, or add an automation there that ends "
            f"a run after {self._output.max_on}.",
        ]

    def reset(self) -> None:
        self._entity = None

    def sent(self, message: MqttMessage) -> None:
        self._is_leased = message != self.command(self._output.safe_state, None)

    def command(self, state: State, seconds: float | None) -> MqttMessage:
        if self._domain not in TRAVELLING_DOMAINS:
            call = Call(f"turn_{state}")
        elif isinstance(state, int) and (self._takes_position is not False or state not in (0, 100)):
            call = Call(f"set_{self._domain}_position", {"position": state})
        else:
            call = Call(f"{'close' if state in ('off', 0) else 'open'}_{self._domain}")
        return MqttMessage(f"{self._id}/call", msgspec.json.encode(call))

    def hear(self, message: MqttMessage) -> Heard:
        status = msgspec.json.decode(message.payload, type=Status)
        before, self._entity = self._entity, status.entity
        if status.source is None or not status.entity.is_available:
            return Heard()
        self._why_echo = self._find_echo(status.entity, status.source)
        self._takes_position = takes_position(status.entity)
        # A change of some other attribute brings the old state along, which is no news of the device.
        if not message.retained and before is not None and _said(before) == _said(status.entity):
            return Heard()
        if status.entity.state in _ENDS:
            return self._hear_travel(status.entity) if self.can_confirm else Heard()
        try:
            state = self._state_of(status.entity)
        except Fault as fault:
            return Heard(fault=fault.text) if self.can_confirm else Heard()
        if not self.can_confirm:
            return Heard(echo=state)
        return Heard(fault="its state is unknown to Home Assistant") if state is None else Heard(state)

    def _hear_travel(self, entity: Entity) -> Heard:
        """Travel confirms nothing, since some show their target as their position all the way."""
        word, position = _said(entity)
        state: State | None = _ENDS[word or ""]
        if self._output.position:
            state = round(position) if isinstance(position, int | float) and 0 <= position <= 100 else None
        safe = self._output.safe_state
        # But one that moves when no lease has told it to is no longer safe.
        may_be_unsafe = state is not None and not self._is_leased and not agree(state, safe)
        return Heard(state) if may_be_unsafe else Heard(is_moving=True)

    def _state_of(self, entity: Entity) -> State | None:
        """None if Home Assistant does not know it. Raises Fault, with a whole clause."""
        word, position = _said(entity)
        try:
            if self._output.position and position is not None:
                return state_of(position, position=True)
            if word == UNKNOWN:
                return None
            on, off = ("open", "closed") if self._domain in TRAVELLING_DOMAINS else ("on", "off")
            state = state_of(word, position=False, on=on, off=off)
        except Fault as fault:
            raise Fault(fault.reason, f"Home Assistant {fault.text}") from None
        if self._output.position and state == "on":
            raise Fault("missing", "Home Assistant shows it as open, with no position")
        return 0 if self._output.position else state

    def _find_echo(self, entity: Entity, source: Source) -> str | None:
        """Why its state is no word of the device's, and what would be better."""
        if self._output.echoes:
            return "its table says that its state only echoes the commands"
        if self._domain == "input_boolean":
            return "a helper has no device behind it. Name the entity that it stands for"
        if entity.is_assumed or source.is_assumed:
            return "Home Assistant only assumes its state. Only a device that reports its state can do better"
        if source.platform == "mqtt" and _ZIGBEE2MQTT_ID.fullmatch(str(source.unique_id)):
            return (
                "its state comes from Zigbee2MQTT, which echoes commands that the device may never have had. "
                'With zigbee2mqtt = "NAME" the node asks the device itself'
            )
        if source.platform == "group" or isinstance(entity.attributes.get("entity_id"), list):
            return "a group's state leaves out the members that are unavailable. Give each its own output"
        return None


def _said(entity: Entity) -> tuple[str | None, object]:
    return entity.state, entity.attributes.get("current_position")
