"""Keeps each holon's plugins, and the node's connections, in step with `[mcp]`."""

from collections.abc import Iterator
from contextlib import suppress

import trio

from holon_node.automation.mcp.server_connections import ServerConnections
from holon_node.automation.mcp.settings import SECTION
from holon_node.automation.sandbox import bridges
from holon_node.core import residence
from holon_node.core.concerns import Concern, Watch
from holon_node.core.damage import Damaged
from holon_node.core.features import Feature
from holon_node.core.holons import all_holons
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Scope, Step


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


def _failing_servers(scope: Scope) -> Iterator[Concern]:
    for (holon_id, name), connection in scope.runtime.part(ServerConnections).all.items():
        if holon_id == scope.id and connection.problem is not None:
            text, fix = f"the MCP server {name} failed.", f"See [mcp.{name}]."
            yield Concern(f"mcp:{name}", "warning", text, fix, str(connection.problem), has_own_alert=True)


MCP = Feature(
    sections=(SECTION,),
    reactions={
        "config.changed": _reconfigure,
        **dict.fromkeys(
            (residence.HELD, residence.RECOVERED, residence.LEAVING, residence.SETTLED), _reconcile
        ),
    },
    services=(_run,),
    concerns=(Watch(_failing_servers),),
)
