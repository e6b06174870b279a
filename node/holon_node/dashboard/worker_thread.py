"""Runs a view's long computation on a thread, since on the event loop it would delay a timed "off".

Parsing a large configuration takes tenths of a second, and ten times that on a Pi.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import trio

from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime

P = ParamSpec("P")
R = TypeVar("R")


def _limiter(runtime: Runtime) -> trio.CapacityLimiter:
    """One at a time, because each further thread takes the interpreter from the loop for longer."""
    return trio.CapacityLimiter(1)


async def off_the_loop(call: Call, work: Callable[P, R], *arguments: P.args, **named: P.kwargs) -> R:
    """`work` must not touch the store."""
    return await trio.to_thread.run_sync(
        lambda: work(*arguments, **named), limiter=call.runtime.part(_limiter)
    )
