"""The WebAssembly sandbox that all of a node's holons share."""

import logging

import trio

from holon_node.core.operations import EXPOSED
from holon_node.core.runtime import Runtime
from holon_plugins import Failure, Sandbox
from holon_plugins.cache import cache_folder

log = logging.getLogger(__name__)

_AFTER_START_S = 2.0  # in which the node has better things to do


class Engine:
    def __init__(self, runtime: Runtime) -> None:
        offered = {"timers", *(name.partition(".")[0] for name in EXPOSED)}
        self.sandbox = Sandbox(cache_folder(), offered=sorted(offered), lockstep=runtime.home is None)

    async def compile_ahead(self) -> None:
        """So that the first run of code, which may be a watering, need not wait minutes for it on a Pi."""
        await trio.sleep(_AFTER_START_S)
        try:
            await self.sandbox.compile_python()
        except Failure as failure:
            log.warning("Python is not compiled, so no code can run yet. %s", failure.message)
