"""What the node learns of one Tasmota: in which order its topics are, and its words for on and off."""

from collections.abc import Sequence
from typing import Any

from holon_node.core.equipment import MqttMessage, matches
from holon_node.core.errors import quoted
from holon_node.devices.dialects.tasmota.topics import (
    ANNOUNCEMENTS,
    PREFIXES,
    SWAPPED,
    USUAL,
    Layout,
    Stems,
    announced,
)
from holon_node.devices.hubs.interface import Site
from holon_node.devices.hubs.payloads import Fault, is_online, message_of, state_of
from holon_protocol.devices import State

_USUAL_WORDS = {"StateText1": "OFF", "StateText2": "ON"}


class Device:
    """Without `full_topic` it is sought under the usual one, and under the same two levels swapped.

    It publishes its LWT at every connection, so the way to "off" is found again after any restart. Other
    layouts are only pointed out. Extra levels are how owners tell apart devices with one `Topic`, and a
    discovery message is gone once a broker has lost what it retained.

    The swapped order is taken up only if nothing is known under the usual one. Retained messages come in
    any order, so a swapped LWT is not enough: the device there is asked, and its answer comes after them all.
    """

    def __init__(self, topic: str, full_topic: str | None, prefixes: str | None, site: Site) -> None:
        self._first = Layout(topic, full_topic or USUAL, prefixes or PREFIXES).stems
        self._swapped = None if full_topic else Layout(topic, SWAPPED, prefixes or PREFIXES)
        self._topic = topic
        self._site = site
        self.stems = self._first
        self._is_settled = False  # something is known to live under the first stems
        self._has_spoken = self._is_swapped_online = self._wants_greeting = False
        self._elsewhere: Layout | None = None
        self._words = _USUAL_WORDS
        self._signs: dict[str, Stems] = {}  # the topics that tell the two orders apart
        if self._swapped:
            _, status, telemetry = swapped = self._swapped.stems
            self._signs = dict.fromkeys(
                (f"{telemetry}LWT", f"{telemetry}SENSOR", f"{status}STATUS5"), swapped
            )
            self._signs[self.will_topic] = self._first

    @property
    def will_topic(self) -> str:
        return f"{self.stems.telemetry}LWT"

    @property
    def clues(self) -> Sequence[str]:
        return [*self._signs, ANNOUNCEMENTS] if self._signs else []

    @property
    def misplacement(self) -> str | None:
        other = self._swapped if self._is_settled and self._is_swapped_online else self._elsewhere
        if self._has_spoken or other is None or other.stems == self.stems:
            return None
        return f"a Tasmota of that name uses other topics; if it is this one, add {other.more_keys}"

    def order(self, command: str, payload: object = "") -> MqttMessage:
        return message_of(f"{self.stems.command}{command}", payload)

    def probes(self) -> Sequence[MqttMessage]:
        """The question for a device that may be this one in the swapped order. It changes nothing."""
        if self._is_settled or self.stems != self._first or not self._is_swapped_online:
            return []
        return [message_of(f"{self._swapped.stems.command}STATUS", 5)] if self._swapped else []

    def is_own(self, message: MqttMessage) -> bool:
        """Every message comes here first, for what it shows of where the device is."""
        if matches(ANNOUNCEMENTS, message.topic):
            layout = announced(message)
            if layout and layout.topic == self._topic and layout != self._swapped:
                self._elsewhere = layout
            return False
        stems, is_will = self._signs.get(message.topic, self.stems), message.topic.endswith("/LWT")
        online = is_online(message.payload) if is_will else None if message.retained else True
        if online is None:
            return stems == self.stems
        if stems == self._first:
            self._is_settled = True
            self._move(stems)
        elif is_will and stems != self.stems:
            self._is_swapped_online = online
            self._wants_greeting = bool(self.probes())
        elif not self._is_settled:
            self._move(stems)
        self._has_spoken = self._has_spoken or (online and stems == self.stems)
        return stems == self.stems

    def _move(self, stems: Stems) -> None:
        if stems != self.stems:
            self.stems, self._words, self._has_spoken, self._wants_greeting = stems, _USUAL_WORDS, False, True
            self._site.topics_changed()

    def wants_greeting(self) -> bool:
        wants, self._wants_greeting = self._wants_greeting, False
        return wants

    @property
    def words_topics(self) -> Sequence[str]:
        # With SetOption4 an answer comes under its command's name.
        return [f"{self.stems.status}RESULT", f"{self.stems.status}STATETEXT"]

    def learn_words(self, said: Any) -> bool:
        """True if it has just named other words."""
        named = {key: said[key] for key in self._words if isinstance(said, dict) and key in said}
        earlier, self._words = self._words, self._words | {key: str(word) for key, word in named.items()}
        return self._words != earlier

    def state(self, word: Any) -> State:
        """Raises Fault."""
        off, on = self._words.values()
        if off.lower() == on.lower():
            raise Fault("invalid", f"says {quoted(on)} for both on and off; change its StateText1")
        return state_of(word, position=False, on=on, off=off)
