"""Keeps each holon's plugins, and the node's links, in step with `[mcp]`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import trio

from holon_node.automation.mcp.server_connections import Link
from holon_node.automation.mcp.settings import SECTION
from holon_node.automation.sandbox import State, bridges
from holon_node.core import residence
from holon_node.core.damage import Damaged
from holon_node.core.errors import HolonError
from holon_node.core.features import Feature
from holon_node.core.holons import all_holons
from holon_node.core.hooks import Finding
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope, Step


class Links:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.all: dict[tuple[str, str], Link] = {}
        self.nursery: trio.Nursery | None = None

    def follow(self, holon_id: str, *, leaving: bool = False) -> None:
        """A held holon starts no server: another copy of it may be at work."""
        if self.nursery is None:
            return
        scope = None if leaving else Scope(self._runtime, self._runtime.view, holon_id)
        wanted = (
            SECTION.of(scope).named if scope and scope.holon.hold is None and bridges.installed(scope) else {}
        )
        for key, link in list(self.all.items()):
            if key[0] == holon_id and wanted.get(key[1]) != link.settings:
                self.all.pop(key).life.cancel()
        for name, settings in wanted.items():
            if (holon_id, name) not in self.all:
                link = self.all[holon_id, name] = Link(Call(self._runtime, holon_id, NODE), name, settings)
                self.nursery.start_soon(link.run)

    def _link(self, holon_id: str, name: str) -> Link:
        if (link := self.all.get((holon_id, name))) is None:
            raise HolonError("refused", f"The MCP server {name} is not used while its holon is held.")
        return link

    async def prepare(self, holon_id: str, name: str, function: str) -> None:
        await self._link(holon_id, name).prepare(function)

    async def call(self, holon_id: str, name: str, function: str, arguments: dict[str, Any]) -> Any:
        return await self._link(holon_id, name).call(function, arguments)

    def health(self, holon_id: str, name: str) -> tuple[State, str | None]:
        if (link := self.all.get((holon_id, name))) is None:
            return "idle", None
        return "running" if link.session else "restarting" if link.problem else "idle", link.problem


async def _run(runtime: Runtime) -> None:
    links = runtime.part(bridges.Bridges).mcp = runtime.part(Links)
    try:
        async with trio.open_nursery() as links.nursery:
            for holon in list(all_holons(runtime.view)):
                with suppress(Damaged):
                    links.follow(holon.id)
            await trio.sleep_forever()
    finally:
        links.nursery = None


def _follow(step: Step, entry: Entry) -> None:
    links, leaving = step.runtime.part(Links), entry.type == residence.LEAVING
    step.transaction.after_commit((Links, step.id), lambda: links.follow(step.id, leaving=leaving))


def _reconfigure(step: Step, entry: Entry) -> None:
    wanted, before = SECTION.of(step).named, bridges.installed(step)
    for name in sorted(before.keys() - wanted.keys()):
        bridges.uninstall(step, name)
    for name, server in wanted.items():
        if before.get(name) != server.fingerprint:
            bridges.install(step, name, server.fingerprint, server.origin)
    if wanted or before:
        _follow(step, entry)


def _check(runtime: Runtime) -> Iterator[Finding]:
    for (_, name), link in runtime.part(Links).all.items():
        if link.problem is not None:
            yield Finding(
                level="warning",
                text=f"The MCP server {name} failed: {link.problem}",
                fix=f"See [mcp.{name}].",
            )


MCP = Feature(
    sections=(SECTION,),
    reactions={
        "config.changed": _reconfigure,
        **dict.fromkeys((residence.HELD, residence.RECOVERED, residence.LEAVING, residence.SETTLED), _follow),
    },
    services=(_run,),
    checks=(_check,),
)
