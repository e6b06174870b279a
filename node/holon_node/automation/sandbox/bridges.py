"""Plugins that run outside the sandbox, as MCP servers do. Code finds and calls them like any other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from holon_node.automation.sandbox import grants, records
from holon_node.automation.sandbox.mounted_plugin import State
from holon_node.automation.sandbox.records import STREAMS, Installed, Version
from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Scope, Step
from holon_plugins import Effect, Failure, Function, Manifest, foreign

FUNCTIONS = 100


@dataclass(frozen=True)
class ServerFunction:
    """A function as its own server describes it."""

    name: str
    doc: str
    effect: Effect
    takes: Any  # a JSON Schema
    gives: Any


class Failed(Exception):
    """The function ran, and reported an error."""


class Bridge(Protocol):
    async def prepare(self, holon_id: str, name: str, function: str) -> None:
        """Reaches the server, and brings what is stored of its functions up to date."""

    async def call(self, holon_id: str, name: str, function: str, arguments: dict[str, Any]) -> Any: ...

    def health(self, holon_id: str, name: str) -> tuple[State, str | None]: ...


class Bridges:
    def __init__(self, runtime: Runtime) -> None:
        self.mcp: Bridge | None = None  # until its service runs


def bridge_to(scope: Scope, name: str) -> Bridge | None:
    return scope.runtime.part(Bridges).mcp if records.is_bridged(scope, name) else None


async def call(bridge: Bridge, scope: Scope, name: str, function: str, arguments: dict[str, Any]) -> Any:
    bound = records.manifest_of(scope, name).function(function).bind(arguments)
    try:
        return await bridge.call(scope.id, name, function, bound)
    except Failed as failed:
        raise Failure("exception", str(failed)) from None


class Catalogue:
    """A server's functions, under names that Python can write."""

    def __init__(self, doc: str, offered: Sequence[ServerFunction]) -> None:
        self._originals: dict[str, tuple[ServerFunction, dict[str, str]]] = {}
        functions: list[Function] = []
        for each in offered[:FUNCTIONS]:
            name = foreign.identifier(each.name, self._originals)
            function, names = foreign.function_of(name, each.doc, each.effect, each.takes, each.gives)
            functions.append(function)
            self._originals[name] = each, names
        self._manifest = Manifest(doc=doc[:4000], functions=tuple(functions))

    def __contains__(self, function: str) -> bool:
        return function in self._originals

    def as_offered(self, function: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        offered, names = self._originals[function]
        return offered.name, {names[key]: each for key, each in arguments.items()}

    def unwrapped(self, function: str, result: dict[str, Any]) -> Any:
        return result.get("result") if foreign.is_wrapped(self._originals[function][0].gives) else result

    def store(self, step: Step, name: str, fingerprint: str) -> None:
        encoded = self._manifest.model_dump_json(exclude_unset=True).encode()
        current = records.get(step, name)
        if (
            current
            and current.current.sha256 == fingerprint
            and step.get(records.MANIFESTS, name.encode()) != encoded
        ):
            step.put(records.MANIFESTS, name.encode(), encoded)
            data = {"name": name, "functions": list(self._originals)}
            history.record(step, Entry("plugin.listed", data, STREAMS))


def installed(scope: Scope) -> dict[str, str]:
    """Each one's fingerprint, by name."""
    return {each.name: each.current.sha256 for each in records.installed(scope) if each.current.kind == "mcp"}


def install(step: Step, name: str, fingerprint: str, origin: str) -> None:
    """With no functions, until its server has listed them."""
    before = records.get(step, name)
    if before is not None and before.current.kind != "mcp":
        raise HolonError(
            "refused", f"There is a plugin called {name} already.", "Remove it, or use another name."
        )
    if before is None and sum(1 for _ in records.installed(step)) >= records.PLUGINS_EACH:
        raise HolonError("refused", f"A holon may have {records.PLUGINS_EACH} plugins.", "Remove one first.")
    version = Version(sha256=fingerprint, kind="mcp", origin=origin, time_ms=step.time_ms)
    step.put(records.PLUGINS, name.encode(), Installed(name=name, versions=(version,)))
    step.put(records.MANIFESTS, name.encode(), b"{}")
    data = {"name": name, "sha256": fingerprint, "kind": "mcp", "origin": origin}
    history.record(step, Entry("plugin.replaced" if before else "plugin.added", data, STREAMS))


def uninstall(step: Step, name: str) -> None:
    data = {"name": name, "sha256": records.find(step, name).current.sha256, "forgotten": False}
    step.put(records.PLUGINS, name.encode(), None)
    step.put(records.MANIFESTS, name.encode(), None)
    grants.forget(step, name)
    history.record(step, Entry("plugin.removed", data, STREAMS))
