"""What a running node's features share: the ports, the writer and each other's declarations."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

from holon_node.core.equipment import Equipment
from holon_node.core.holons import Holon
from holon_node.core.home import Home
from holon_node.core.models import Models
from holon_node.core.ports import Clock, Disk, Keyring, Network, Store
from holon_node.core.replay_mode import ReplayMode
from holon_node.core.signals import Signals
from holon_node.core.tables import View
from holon_node.core.writer import Writer
from holon_protocol.identity import node_id_of

T = TypeVar("T")


@dataclass(eq=False, repr=False)
class Runtime:
    declarations: Sequence[Any]  # each a Feature. Read them through `features.features_of`
    _: KW_ONLY
    store: Store
    keys: Keyring
    clock: Clock
    random: Callable[[int], bytes]
    network: Network | None  # None while a command works on a stopped node's home
    models: Models
    equipment: Equipment
    home: Home | None = None  # None in a simulation
    replay: ReplayMode | None = None
    disk: Disk | None = None

    def __post_init__(self) -> None:
        self.node = node_id_of(self.keys.node_key().public)
        self.view = View(self.store)
        self.signals = Signals()
        self.writer = Writer(self.view, lambda: self.signals.fire(Writer))
        self.refused: Counter[str] = Counter()  # what peers sent that we would not take, by reason
        self.removed: dict[str, Holon] = {}  # recently removed, for callers that still hold an id
        self._parts: dict[Callable[[Runtime], Any], Any] = {}

    def longest_sleep(self, usual: float) -> float:
        """For a task that wakes now and then in case the clock has jumped. A replay's clock never does."""
        return usual if self.replay is None else math.inf

    def part(self, kind: Callable[["Runtime"], T]) -> T:
        """A feature's own state in memory: one instance for each node, made when first asked for."""
        if kind not in self._parts:
            self._parts[kind] = kind(self)
        part: T = self._parts[kind]
        return part
