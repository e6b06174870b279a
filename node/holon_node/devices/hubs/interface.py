"""What a dialect provides, and what it is given.

The node reaches most devices through a *hub*: an MQTT broker, Home Assistant or a Modbus line. Every hub
looks like MQTT from here, as a `Session` of messages with a topic and a payload. A dialect therefore only
translates. Its `Switch` makes an output's commands and its `Reader` finds a sensor's value, and neither does
any I/O. Reconnecting, repeating, evidence, staleness and units are the same for all, and live elsewhere.

A dialect's keys in holon.toml are a subclass of `SensorSettings` or `OutputSettings`, which makes the rest.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, ClassVar, NamedTuple, TypeVar

from holon_node.core.config import Section, Settings
from holon_node.core.equipment import Equipment, MqttMessage, MqttSession
from holon_node.core.hooks import Reserved
from holon_node.core.ports import Clock
from holon_node.core.setting_types import Secret
from holon_node.devices.hubs.finds import Finds
from holon_node.devices.hubs.payloads import is_online
from holon_protocol.devices import State

S = TypeVar("S", bound=Settings)
T = TypeVar("T")


class Tables:
    """The tables of one holon's holon.toml."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values
        self._validated: dict[str, Any] = {}

    def of(self, section: Section[S]) -> S:
        if section.name not in self._validated:
            self._validated[section.name] = section.model.model_validate(self.values.get(section.name, {}))
        settings: S = self._validated[section.name]
        return settings


class Site:
    """What one holon's devices have to work with. All of it is in memory, so it needs no store."""

    def __init__(
        self, tables: Tables, equipment: Equipment, clock: Clock, reveal: Callable[[Secret], str], client: str
    ) -> None:
        self.tables = tables
        self.equipment = equipment
        self.clock = clock
        self.reveal = reveal  # raises HolonError
        self.client = client  # a name that no other process has, not even a clone
        self.topics_changed: Callable[[], None] = lambda: None  # for a device that has learned new ones
        self._shared: dict[Callable[[Site], Any], Any] = {}

    def shared(self, kind: Callable[[Site], T]) -> T:
        """State that a dialect's devices share, such as a bridge's device list. It is made at first use."""
        if kind not in self._shared:
            self._shared[kind] = kind(self)
        found: T = self._shared[kind]
        return found


class Hub(ABC):
    """A frozen dataclass of all that decides whether a command arrives. Equal hubs share a session."""

    name: ClassVar[str]  # in a sentence, like "the broker"
    fix: ClassVar[str]  # what to do when it is out of reach
    has_wills: ClassVar[bool] = False  # it can send a last message for a node that has died

    @property
    @abstractmethod
    def place(self) -> str:
        """Where it is, for people."""

    @property
    def identity(self) -> object:
        """Equal for two hubs that lead to the same devices, whoever logs in."""
        return self.place

    @abstractmethod
    def connect(
        self, site: Site, will: MqttMessage | None = None
    ) -> AbstractAsyncContextManager[MqttSession]:
        """Raises Unreachable, or HolonError for a missing secret. It is called again until it works."""

    @abstractmethod
    def reserved(self, holon: str) -> Iterable[Reserved]:
        """The addresses by which code could go around the guard of the holon with that name."""


class Translator:
    """What a Switch and a Reader have in common. Each property may change as it learns."""

    @property
    def topics(self) -> Sequence[str]:
        """Where the device reports. They may hold wildcards. After a change, call `Site.topics_changed`."""
        return ()

    @property
    def optional_topics(self) -> Sequence[str]:
        """It hears these too, but works on if the hub refuses them."""
        return ()

    @property
    def availability(self) -> Sequence[str]:
        """Topics that go to `is_online` in place of `hear`. The device is online once all of them say so."""
        return ()

    @property
    def spare_topics(self) -> set[str]:
        """The optional ones that it does not need as well."""
        return {*self.optional_topics} - {*self.topics, *self.availability}

    @property
    def reports_only_changes(self) -> bool:
        """Then silence means that its last report holds, and so may a retained one."""
        return False

    @property
    def ask_every_ms(self) -> int | None:
        """For a device that must be polled with `query`."""
        return None

    def is_online(self, message: MqttMessage) -> bool | None:
        return is_online(message.payload)

    def query(self) -> MqttMessage | None:
        """Asks the device for its state, if it can be asked."""
        return None

    def greetings(self) -> Sequence[MqttMessage]:
        """More to ask, whenever the hub or the device has come back."""
        return ()

    def wants_greeting(self) -> bool:
        """True once, after `hear` has learned that the device is, or may be, under other topics."""
        return False

    def sent(self, message: MqttMessage) -> None:
        """One of its messages has just gone to the hub."""

    def reset(self) -> None:
        """The session with the hub has ended or begun, so messages may have been missed."""


class Heard(NamedTuple):
    """What one message says of an output."""

    state: State | None = None  # the device's own word. Only this confirms
    echo: State | None = None  # a bridge repeated a command, which the device may never have had
    is_alive: bool = False  # the device has spoken, though not certainly of its state
    is_moving: bool = False  # so its last state holds no more, and nothing is wrong
    ask: bool = False  # now is the time for `query`
    timer: bytes | None = None  # the setting that its timer now has, as the payload of `Switch.timer`
    address: str | None = None  # its own hosts, with spaces between
    fault: str | None = None  # it cannot be understood, or reports an error. Like "its device sent 'x'"


class Switch(Translator, ABC):
    """How one output's device is told to switch, and how it answers."""

    ask_after_ms = 500  # for so long it may answer a command by itself, and then it is asked
    recheck_after_ms: Sequence[int] = ()  # where a confirmation can be mistaken: when to ask again after one
    repeats_when_confirmed = False  # where even that may be: the safe command is sent a few times regardless
    lease_until_ms: int | None = None  # the drive sets it, for a hub that queues: no command may go after it

    @property
    def can_confirm(self) -> bool:
        """False if the node can never count on the device's own word about its state."""
        return bool(self.topics)

    @property
    def shows_life(self) -> bool:
        """It cannot confirm, yet a living device causes `Heard.is_alive` after a command."""
        return False

    @property
    def longest_timer_s(self) -> float:
        """0 unless the device is known to be able to go back to its safe state by itself."""
        return 0

    @property
    def obstacle(self) -> str | None:
        """Why it cannot be leased, like "the bridge has no device called x". It is still told to be safe."""
        return None

    def objection(self, goal: State) -> str | None:
        """What the hub shows that speaks against that state. While there is any, nothing is presumed."""
        return None

    def doubts(self, name: str) -> Sequence[str]:
        """For `arm`: whole sentences on what cannot be known of the device, and how to improve that."""
        return ()

    def advice(self) -> str:
        """What to try in its table, if the device does not confirm a command."""
        return ""

    def timer(self, state: State, seconds: float | None) -> MqttMessage | None:
        """What must arrive before the command, if the command cannot carry the time itself."""
        return None

    @abstractmethod
    def command(self, state: State, seconds: float | None) -> MqttMessage:
        """`seconds` is for the device's own timer."""

    @abstractmethod
    def hear(self, message: MqttMessage) -> Heard:
        """Retained messages come here too. The state in one counts only if it reports only changes.

        A Fault that it raises counts as `Heard.fault`, in words that follow "its device".
        """


class Sample(NamedTuple):
    """A sensor's value as its device sent it."""

    value: Any  # a number, text or a flag
    unit: str | None = None  # if the device names one
    age_ms: int = 0  # if the device says that it measured it earlier
    note: str = ""  # for the reading's event


class Reader(Translator):
    """How one sensor's value is found."""

    memory: str | None = None  # outlasts restarts, until the sensor's table changes its meaning

    def hear(self, message: MqttMessage) -> Sample | None:
        """None if the message says nothing of this value. Raises Fault. Retained messages come here too."""
        return None


class LocalReader(Reader, ABC):
    """For a sensor on this machine, which has no hub. It is read every `ask_every_ms`."""

    @abstractmethod
    async def read(self) -> Sample:
        """Raises Fault."""


class Scanner:
    """One dialect's part in one `sensors --scan`."""

    is_last_resort = False  # it sees only the messages that no other dialect has claimed

    def __init__(self, site: Site, finds: Finds) -> None:
        self.site = site
        self.finds = finds

    def look(self, message: MqttMessage, ask: Callable[[MqttMessage], None]) -> bool:
        """Each message on the broker. True claims it. What it asks must change nothing."""
        return False

    async def search(self) -> None:
        """Looks elsewhere than on the broker. What goes wrong is added to `finds.problems`."""
