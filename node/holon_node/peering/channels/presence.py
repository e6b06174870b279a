"""How this node can be reached beyond the addresses that it listens on. Empty until a node is named."""

from holon_node.core.runtime import Runtime
from holon_protocol import limits

CHANGED = "presence"


class Presence:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.outside: tuple[str, ...] = ()  # declared by the owner, or confirmed by a dial from outside
        self.circuits: tuple[str, ...] = ()  # at the relays where it holds a place

    def addresses(self, *first: str) -> tuple[str, ...]:
        """In the order to try them. If there are too many, interfaces are dropped and relays are kept."""
        assert self._runtime.network is not None
        circuits = self.circuits[: limits.ADDRESSES // 2]
        direct = tuple(dict.fromkeys((*first, *self.outside, *self._runtime.network.addresses())))
        return (*direct[: limits.ADDRESSES - len(circuits)], *circuits)
