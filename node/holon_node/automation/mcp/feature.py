"""Keeps each holon's plugins, and the node's connections, in step with `[mcp]`."""

from collections.abc import Iterator
from contextlib import suppress

import trio

from holon_node.automation.mcp.server_connections import ServerConnections
from holon_node.automation.mcp.settings import SECTION
from holon_node.automation.sandbox import bridges
from holon_node.core import residence
from holon_node.core.damage import Damaged
from holon_node.core.features import Feature
from holon_node.core.holons import all_holons
from holon_node.core.hooks import Finding
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Step


async def _run(runtime: Runtime) -> None:
    connections = runtime.part(bridges.Bridges).mcp = runtime.part(ServerConnections)
    try:
        async with trio.open_nursery() as connections.nursery:
            for holon in list(all_holons(runtime.view)):
                with suppress(Damaged):
                    connections.reconcile(holon.id)
            await trio.sleep_forever()
    finally:
        connections.nursery = None


def _reconcile(step: Step, entry: Entry) -> None:
    connections, leaving = step.runtime.part(ServerConnections), entry.type == residence.LEAVING
    step.transaction.after_commit(
        (ServerConnections, step.id), lambda: connections.reconcile(step.id, leaving=leaving)
    )


def _reconfigure(step: Step, entry: Entry) -> None:
    wanted, before = SECTION.of(step).named, bridges.installed(step)
    for name in sorted(before.keys() - wanted.keys()):
        bridges.uninstall(step, name)
    for name, server in wanted.items():
        if before.get(name) != server.fingerprint:
            bridges.install(step, name, server.fingerprint, server.origin)
    if wanted or before:
        _reconcile(step, entry)


def _check(runtime: Runtime) -> Iterator[Finding]:
    for (_, name), connection in runtime.part(ServerConnections).all.items():
        if connection.problem is not None:
            yield Finding(
                level="warning",
                text=f"The MCP server {name} failed: {connection.problem}",
                fix=f"See [mcp.{name}].",
            )


MCP = Feature(
    sections=(SECTION,),
    reactions={
        "config.changed": _reconfigure,
        **dict.fromkeys(
            (residence.HELD, residence.RECOVERED, residence.LEAVING, residence.SETTLED), _reconcile
        ),
    },
    services=(_run,),
    checks=(_check,),
)
