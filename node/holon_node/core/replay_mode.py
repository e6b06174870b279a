"""What a runtime does differently while it replays recorded readings. `holon_node.replay` sets it up."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ReplayMode:
    # By section of holon.toml: gives what stands in for its validated table, such as outputs with no device.
    sections: Mapping[str, Callable[[Any], Any]]
    # Is told each function that sandboxed code calls. It raises HolonError for one that would reach outside.
    permit: Callable[[str], None]
