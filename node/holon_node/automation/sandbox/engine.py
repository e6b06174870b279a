"""The WebAssembly sandbox that all of a node's holons share."""

from holon_node.core.operations import EXPOSED
from holon_node.core.runtime import Runtime
from holon_plugins import Sandbox
from holon_plugins.cache import cache_folder


class Engine:
    def __init__(self, runtime: Runtime) -> None:
        offered = {"timers", *(name.partition(".")[0] for name in EXPOSED)}
        self.sandbox = Sandbox(cache_folder(), offered=sorted(offered), lockstep=runtime.home is None)
