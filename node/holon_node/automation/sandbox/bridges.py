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
from holon_plugins.manifests import POSITIONAL

FUNCTIONS = 100


@dataclass(frozen=True)
class ServerFunction:
    """A function as its own server describes it."""

    name: str
    doc: str
    effect: Effect
    takes: Any  # a JSON Schema
    gives: Any
    is_tool: bool = True  # or else it stands for a request of the protocol, such as reading a resource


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
    try:
        return await bridge.call(scope.id, name, function, arguments)
    except Failed as failed:
        raise Failure("exception", str(failed)) from None


class Catalogue:
    """A server's functions, under names that Python can write."""

    def __init__(self, doc: str, offered: Sequence[ServerFunction]) -> None:
        self._originals: dict[str, tuple[ServerFunction, dict[str, str]]] = {}
        functions: list[Function] = []
        if len(offered) > FUNCTIONS:
            note = f"Only the first {FUNCTIONS} of {len(offered)} functions are here. Choose with `tools`."
            doc = f"{doc[:3800]}\n{note}"
        offered = offered[:FUNCTIONS]
        for name, each in zip(foreign.identifiers([each.name for each in offered]), offered, strict=True):
            function, names = foreign.function_of(name, each.doc, each.effect, each.takes, each.gives)
            functions.append(function)
            self._originals[name] = each, names
        self._manifest = Manifest(doc=doc[:4000], functions=tuple(functions))

    def __contains__(self, function: str) -> bool:
        return function in self._originals

    def original(self, function: str) -> ServerFunction:
        return self._originals[function][0]

    def bind(self, function: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Checks arguments in either spelling, and returns them in the server's. Raises Failure."""
        names = self._originals[function][1]
        words = {original: word for word, original in names.items() if original != POSITIONAL}
        respelled = {words.get(key, key): each for key, each in arguments.items()}
        if len(respelled) < len(arguments):
            raise Failure("invalid", "An argument is given twice, in two spellings.")
        bound = self._manifest.function(function).bind(respelled)
        return {names.get(key, key): each for key, each in bound.items()}

    def unwrapped(self, function: str, result: Any) -> Any:
        wrapped = foreign.is_wrapped(self.original(function).gives) and isinstance(result, dict)
        return result.get("result", result) if wrapped else result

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
