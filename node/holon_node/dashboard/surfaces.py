"""Surfaces, which are plugins' own pages: who may see and use one, and the calls that it makes."""

from collections import defaultdict
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from holon_node.automation.sandbox import PluginName, RateLimit, code_runner, records
from holon_node.core import history
from holon_node.core.config import Section, Settings
from holon_node.core.errors import HolonError, quoted
from holon_node.core.holons import name_key
from holon_node.core.operations import Call, Role
from holon_node.core.reports import Report, TypedName
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Cause, Entry, Scope, Step, all_scopes
from holon_node.core.strict_settings import NamedTables
from holon_node.dashboard.page_calls import PageCall, view
from holon_protocol.encoding import encode
from holon_protocol.values import Data, Text

ARGUMENT_BYTES = 64 * 1024
ACTIONS_AT_ONCE = 100
ACTIONS_PER_S = 5
STREAM = "surfaces"
AUTHOR = "author"  # the parameter that the node fills, and a page cannot

People = Annotated[tuple[TypedName, ...], Field(max_length=100)]


class Audience(Settings):
    see: Role = "own"
    act: Role = "own"
    people: People = ()  # they may see it, and act on it unless their role is `view`


class Audiences(NamedTables[Audience]):
    """A table for each plugin."""


SECTION = Section("surfaces", Audiences)


class Surface(Report):
    holon: str
    holon_name: str
    name: str
    title: str
    version: str
    may_act: bool


class SurfacePage(Surface):
    page: str
    reading: tuple[str, ...]  # the functions that change nothing, whose calls the page may repeat


def _rate_limits(runtime: Runtime) -> defaultdict[str, RateLimit]:
    """One for each login, since a surface can act without a click and could fill the history."""
    return defaultdict(partial(RateLimit, ACTIONS_AT_ONCE, ACTIONS_PER_S))


def _visible(call: PageCall, scope: Scope, plugin: records.Installed) -> Surface | None:
    if (surface := records.manifest_of(scope, plugin.name).surface) is None:
        return None
    login, audience = call.login, SECTION.of(scope).named.get(plugin.name, Audience())
    is_named = scope.id == login.person or name_key(call.name) in map(name_key, audience.people)
    may_act = login.has("operate") and (is_named or login.has(audience.act))
    if not (is_named or login.has(audience.see) or login.has(audience.act)):
        return None
    return Surface(
        holon=scope.id,
        holon_name=scope.holon.name,
        name=plugin.name,
        title=surface.title,
        version=plugin.current.sha256,
        may_act=may_act,
    )


def visible_to(call: PageCall) -> list[Surface]:
    scopes = all_scopes(call.runtime)
    found = (_visible(call, scope, each) for scope in scopes for each in records.installed(scope))
    return [each for each in found if each is not None]


def _find(call: PageCall, name: str) -> Surface:
    plugin = records.get(scope := call.scope(), name)
    if plugin is None or (found := _visible(call, scope, plugin)) is None:
        fix = "Its owner says who may see it, under [surfaces] in holon.toml."
        raise HolonError("unknown", f"There is no surface called {quoted(name)} for you here.", fix)
    return found


@view("surface", role="view", holons="any")
async def show(call: PageCall, name: PluginName) -> SurfacePage:
    found, manifest = _find(call, name), records.manifest_of(call.scope(), name)
    assert manifest.surface is not None
    reading = (each for each in manifest.surface.functions if manifest.function(each).effect == "read")
    return SurfacePage(**dict(found), page=manifest.surface.page, reading=tuple(reading))


@view("surface_call", role="view", holons="any")
async def call_function(
    call: PageCall,
    name: PluginName,
    function: Annotated[Text, Field(max_length=64)],
    arguments: dict[Text, Data] | None = None,
) -> Any:
    """The plugin works with its own grants. The person's login lends it nothing."""
    found, manifest = _find(call, name), records.manifest_of(call.scope(), name)
    assert manifest.surface is not None
    if function not in manifest.surface.functions:
        raise HolonError("unknown", f"{found.title} has no action called {quoted(function)}.")
    declared, given = manifest.function(function), dict(arguments or {})
    takes = [each.name for each in declared.parameters]
    if stray := [key for key in given if key == AUTHOR or key not in takes]:
        raise HolonError("invalid", f"A page cannot give {function} the argument {quoted(stray[0])}.")
    if (size_bytes := len(encode(given))) > ARGUMENT_BYTES:
        raise HolonError("invalid", f"An action takes up to {ARGUMENT_BYTES >> 10} KiB.", "Send less.")

    def record(step: Step) -> int:
        data = {"surface": name, "function": function, "arguments": given}
        author = {"author": call.login.person, "name": call.name}
        return history.record(step, Entry("surface.acted", data | author, (STREAM,)))

    cause = None
    if declared.effect != "read":
        if not found.may_act:
            raise HolonError(
                "refused", f"You may look at {found.title}, but not act on it.", "Ask the owner."
            )
        call.runtime.part(_rate_limits)[call.login.id].spend(size_bytes)
        cause = Cause(event=await call.author.decide(record))
    acting = Call(call.runtime, call.holon_id, call.author.source, cause)
    filled = {AUTHOR: call.name} if AUTHOR in takes else {}
    outcome = await code_runner.call_for_surface(acting, name, function, given | filled, declared.effect)
    if outcome.error is not None:
        raise HolonError("refused", outcome.error.message)
    return outcome.value
