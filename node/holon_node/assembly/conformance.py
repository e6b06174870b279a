"""The conformance tester on real libp2p: two throwaway nodes that listen nowhere."""

import os
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack
from dataclasses import asdict
from typing import Any

import trio

from holon_node.conformance.links import LocalNode
from holon_node.conformance.results import Report
from holon_node.conformance.runner import checks_for, conform, rules_for, ticket_in
from holon_node.core.errors import unwrapped
from holon_protocol.identity import Key, node_id_of


def run_conformance(
    text: str, only: Collection[str], tell: Callable[[dict[str, Any]], None] | None, patience_s: float
) -> dict[str, Any]:
    ticket, checks = ticket_in(text), checks_for(only)

    async def run() -> Report:
        async with AsyncExitStack() as stack:
            places = await _local_node(stack), await _local_node(stack)
            return await conform(
                ticket, checks, places, os.urandom, tell=tell, patience_s=patience_s, asked=rules_for(only)
            )

    with unwrapped():
        # Ctrl-C then reaches the checks and not libp2p, which the tidying up still needs.
        return asdict(trio.run(run, restrict_keyboard_interrupt_to_checkpoints=True))


async def _local_node(stack: AsyncExitStack) -> LocalNode:
    from holon_node.adapters.network.host import Host

    key = Key(os.urandom(32))
    host = Host(key, [], mdns=False)
    await stack.enter_async_context(host.running())
    return LocalNode(node_id_of(key.public), host, os.urandom(8))
