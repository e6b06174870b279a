"""Decides what code may call. Every call of a track, an agent, a plugin or a token is judged here.

A `Caller` stands for one run of code, one call into a plugin, or one request with a token. Its calls pass
these checks in order:

1. Exposure. An operation can be called only if its declaration has an `Exposure`.
2. Grants. The caller must hold the grant, for the scope that the arguments need. Grants are read again on
   every call, so a revocation takes effect at once. In a holon that code created, they are cut down to that
   holon's ceiling.
3. Effect. A plugin function that declared `effect="read"` may call nothing that changes anything.
4. Guards. A feature may register a guard for an operation, which refuses or rewrites arguments that would
   let code gain what it does not hold.

`call_operation` applies all four to an operation, and `Caller.check_plugin_call` the second and third to a
plugin's function. A capability, such as HTTP or files, works out which grant its arguments need, since only
it can resolve a URL or a path, and asks its `Caller`.
"""

import shlex
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Self

import trio
from pydantic_core import to_json

from holon_node.automation.sandbox import ceilings, grants, records, workspaces
from holon_node.automation.sandbox.grant_syntax import covers, parse_grant, scopes
from holon_node.automation.sandbox.open_sockets import Sockets
from holon_node.core.config import CONFIGS
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.holons import HOLONS
from holon_node.core.operations import EXPOSED, Call, Exposure, Operation
from holon_node.core.steps import OWNER, Scope
from holon_plugins import Effect

EVENTS_AT_ONCE = 1000
EVENTS_PER_S = 10
EVENT_BYTES = 16 * 1024  # a larger one counts as several

# All that a plugin's top level may call, so that trying a new version changes nothing.
CALLS_WHILE_LOADING = ("saved.get", "saved.scan", "saved.count", "zone")

Act = Callable[[], Awaitable[Any]]
# Gets a function's name, its arguments, and the call itself to await. It may record the call before
# and after, or give a result that it recorded earlier in its place.
AroundOnce = Callable[[str, dict[str, Any], Act], Awaitable[Any]]


def hashed(**contents: bytes) -> dict[str, str]:
    """For a call's record, which must tell two contents apart without storing what may be private."""
    return {name: f"sha256:{sha256(each).hexdigest()[:16]}" for name, each in contents.items() if each}


class Denied(HolonError):
    """The caller may not make a call. `wanted` is the grant that would allow it, if there is one."""

    def __init__(self, problem: str, fix: str = "", *, wanted: str | None = None) -> None:
        super().__init__("refused", problem, fix)
        self.wanted = wanted


class RateLimit:
    """A token bucket for the events that one run, or one plugin, may record."""

    def __init__(self, at_once: int = EVENTS_AT_ONCE, per_s: float = EVENTS_PER_S) -> None:
        self._at_once = at_once
        self._per_s = per_s
        self._left = float(at_once)
        self._counted_at = trio.current_time()

    def take(self, size_bytes: int = 0) -> float:
        """Returns 0 if there was room, and otherwise the seconds until there is."""
        now = trio.current_time()
        self._left = min(self._at_once, self._left + (now - self._counted_at) * self._per_s)
        self._counted_at = now
        if self._left < (cost := 1 + size_bytes // EVENT_BYTES):
            return (cost - self._left) / self._per_s
        self._left -= cost
        return 0

    def spend(self, size_bytes: int = 0) -> None:
        if self.take(size_bytes):
            rate = f"{self._at_once:,} at once, then {self._per_s:g} a second"
            raise HolonError("refused", f"It records events too fast: the limit is {rate}.", "Record fewer.")


@dataclass(frozen=True, kw_only=True)
class Caller:
    """One run of code, or one call into a plugin."""

    call: Call  # its holon, and the source and cause of what it records
    name: str  # what errors call it
    saved_namespace: str  # whose `saved` values it sees
    granted: Callable[[Scope], Collection[str]]  # returns its grants, and is asked on every call
    how_to_grant: str  # the next step after a denial, with {grant} in it
    holder: str | None = None  # a plugin's name; a denial then leaves a request for the owner
    effect: Effect = "once"  # the strongest effect that it declared
    around_once: AroundOnce | None = None
    around_saved: AroundOnce | None = None  # the same, for each read and change of `saved`
    on_call: Callable[[str], None] | None = None  # is told the name of each permitted call
    on_result: Callable[[str, Any], None] | None = None  # is told the name and the result of each operation
    # Whether the work that it is for was called off, as opposed to timing out or losing its client.
    is_cancelled: Callable[[], bool] = lambda: False
    takes_timers: bool = False  # it is a plugin with a timer handler
    rate_limit: RateLimit = field(default_factory=RateLimit)
    sockets: Sockets | None = None
    other_workspace: workspaces.Workspace | None = None  # in place of its holon's workspace

    @classmethod
    def of_holder(cls, call: Call, holder: str, **more: Any) -> Self:
        return cls(
            call=call,
            name=holder,
            saved_namespace=f"plugin:{holder}",
            granted=lambda scope: grants.granted_to(scope, holder),
            how_to_grant=f"Its owner can allow it with: holon-node grant {holder} {{grant}}",
            holder=holder,
            **more,
        )

    def grants(self) -> Collection[str]:
        scope = self.call.scope()
        source = self.call.source if self.holder is None else self.saved_namespace
        return ceilings.under_ceiling(scope, source, self.granted(scope))

    def plugin_scope(self) -> Scope:
        """The holon whose plugins it calls: its own, or for a child its parent."""
        scope = self.call.scope()
        lender = (ceiling := scope.get(ceilings.CEILINGS)) and ceiling.plugins_of
        if (
            not lender
            or not self.call.source.startswith("group:")
            or not scope.view.get(HOLONS, lender.encode())
        ):
            return scope
        return Scope(scope.runtime, scope.view, lender)

    @property
    def workspace(self) -> workspaces.Workspace | None:
        return self.other_workspace or workspaces.of(self.call.scope())

    def holds(self, permission: str, scope: str | None = None) -> bool:
        return covers(self.grants(), permission, scope)

    def scopes(self, permission: str) -> list[str]:
        return scopes(self.grants(), permission)

    def require(self, permission: str, scope: str | None = None, circumstance: str = "") -> None:
        if not self.holds(permission, scope):
            raise self.lacking(permission if scope is None else f"{permission}:{scope}", circumstance)

    def secret(self, name: str, destination: str) -> str:
        self.require("secret", f"{name}@{destination}")
        if (value := self.call.runtime.keys.secrets(self.call.holon_id).get(name)) is None:
            fix = f"Its owner can set it with: holon-node secret set {name}"
            raise HolonError("unknown", f"There is no secret called {name}.", fix)
        return value

    def secrets_for(self, destination: str) -> list[str]:
        """The values of all the secrets that it may send there."""
        allowed = self.scopes("secret")
        secrets = self.call.runtime.keys.secrets(self.call.holon_id) if allowed else {}
        return [value for name, value in secrets.items() if f"{name}@{destination}" in allowed]

    def lacking(self, grant: str, circumstance: str = "") -> Denied:
        try:
            grant = parse_grant(grant)
        except ValueError as error:
            return Denied(f"No grant can allow this: {error}.")
        fix = self.how_to_grant.replace("{grant}", shlex.quote(grant))
        ceiling = self.call.scope().get(ceilings.CEILINGS)
        if ceiling is not None and self.call.source != OWNER and ceilings.beyond([grant], ceiling.most):
            fix = "The holon that made this one did not pass that on."
        return Denied(f"{circumstance}{self.name} lacks the grant {grant}.", fix, wanted=grant)

    async def ask_owner(self, denial: Denied) -> None:
        holder, grant = self.holder, denial.wanted
        if holder and grant and grants.is_new_request(self.call.scope(), holder, grant):
            await self.call.decide(lambda step: grants.request(step, holder, grant))

    def check_may_change(self, name: str) -> None:
        """Recovery repeats a `read` call freely, so a function that claims to be one is held to it."""
        if self.effect == "read":
            fix = 'Declare it with effect="idempotent" or effect="once".'
            raise Denied(f'A function with effect="read" may not call {name}.', fix)

    def check_plugin_call(self, plugin: str, function: str) -> Effect:
        """Returns the effect that the plugin's function declares."""
        self.require(name := f"plugins.{plugin}.{function}")
        effect = records.manifest_of(self.plugin_scope(), plugin).function(function).effect
        if effect != "read":
            self.check_may_change(name)
        return effect

    async def perform(self, name: str, arguments: dict[str, Any], effect: Effect, act: Act) -> Any:
        """Makes a call that has passed its checks, through the journal if its effect is `once`."""
        if self.on_call is not None:
            self.on_call(name)
        if effect == "once" and self.around_once is not None:
            return await self.around_once(name, arguments, act)
        return await act()


def owners_grants() -> frozenset[str]:
    """What the owner's own code holds by default: all of the holon, and nothing outside it."""
    return frozenset({"saved", "plugins", "workspace", *(each.permission for each in EXPOSED.values())})


def may_call(granted: Collection[str], operation: str) -> bool:
    """Whether any call of an exposed operation could be allowed."""
    return _may_call(granted, EXPOSED[operation])


def may_use(granted: Collection[str], operation: str, exposure: Exposure) -> bool:
    """As `may_call`, but a grant for one sensor or output counts too."""
    family, _, action = operation.partition(".")
    names = (each.split(".")[1] for each in granted if exposure.by_name and each.startswith(f"{family}."))
    named = (name for name in names if f"{family}.{name}" not in EXPOSED)
    return _may_call(granted, exposure) or any(covers(granted, f"{family}.{name}.{action}") for name in named)


def _may_call(granted: Collection[str], exposure: Exposure) -> bool:
    if covers(granted, exposure.permission):
        return True
    within = scopes(granted, exposure.permission)
    return bool(within) if exposure.scope or exposure.fixed_scope == "*" else exposure.fixed_scope in within


def split_by_name(function: str) -> tuple[str, str] | None:
    """Splits `outputs.valve.on` into the operation `outputs.on` and the name `valve`, or returns None."""
    family, *rest = function.split(".")
    if len(rest) == 2 and (exposure := EXPOSED.get(operation := f"{family}.{rest[1]}")) and exposure.by_name:
        return operation, rest[0]
    return None


def callable_names(caller: Caller, operation: str) -> Iterator[str]:
    """The names by which the caller may call an operation: its own, or one for each sensor or output."""
    if EXPOSED[operation].by_name:
        family, _, action = operation.partition(".")
        config = caller.call.scope().get(CONFIGS)
        names = (f"{family}.{name}.{action}" for name in (config.values.get(family, ()) if config else ()))
        yield from filter(caller.holds, names)
    elif may_call(caller.grants(), operation):
        yield operation


async def call_operation(
    caller: Caller, operation: Operation[..., Any], arguments: dict[str, Any], called: str | None = None
) -> Any:
    """Checks a call and makes it. `called` is what the code wrote, if it named a sensor or an output."""
    name, exposure = called or operation.name, EXPOSED[operation.name]
    if caller.call.cause is not None:
        arguments.pop("cause", None)  # code may not replace the event that triggered it
    packed = await operation.packed(arguments)
    narrow = permit(caller, exposure, operation.check(packed), called)
    if exposure.effect != "read":
        caller.check_may_change(name)
        caller.rate_limit.spend(len(to_json(arguments)))

    async def act() -> Any:
        # The guard runs in here, so that a replayed call is not judged again by what it has itself changed.
        result = await operation.run(caller.call, guarded(caller, operation, packed))
        answer = operation.result.dump_python(narrow(result), mode="json")
        if caller.on_result is not None:
            caller.on_result(operation.name, answer)
        return answer

    return await caller.perform(name, arguments, exposure.effect, act)


def permit(
    caller: Caller, exposure: Exposure, checked: dict[str, Any], called: str | None = None
) -> Callable[[Any], Any]:
    """Checks the caller's grants, and returns what cuts a result down to the scopes that it holds."""
    if checked.get("anyway") and caller.call.source != OWNER:
        raise Denied(
            "Only the owner can overrule the trust policy and the credit limit.", "Leave out anyway."
        )
    if withheld := [each for each in exposure.without if checked.get(each)]:
        raise Denied(f"Only the owner can give {withheld[0]}.", "Leave it out.")
    # Otherwise sending a file would be a way to read it. The `files` of `apply` are texts, not attachments.
    if checked.get("files") and not isinstance(checked["files"], dict):
        caller.require("attachment.read")
    if called:
        caller.require(called)
    elif not caller.holds(exposure.permission):
        for scope in _needed_scopes(caller, exposure, checked):
            caller.require(exposure.permission, scope)
        if exposure.scope and (narrow := exposure.scope.narrow):
            return lambda result: narrow(result, caller.scopes(exposure.permission))
    return lambda result: result


def guarded(caller: Caller, operation: Operation[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments as the operation's guard leaves them."""
    left = dict(arguments)
    if (guard := features_of(caller.call.runtime).guards.get(operation.name)) is not None:
        guard(caller, left)
    return left


def _needed_scopes(caller: Caller, exposure: Exposure, arguments: dict[str, Any]) -> list[str | None]:
    """None among them stands for the grant with no scope."""
    scope, granted = exposure.scope, caller.scopes(exposure.permission)
    if exposure.fixed_scope == "*":
        return [] if granted else [None]
    if scope and scope.resolve:
        return [scope.resolve(caller.call.scope(), arguments, granted)]
    if scope and scope.argument:
        given = arguments[scope.argument]
        if scope.is_list:
            return list(given) or [None]
        return [] if given is None and scope.narrow and granted else [given]
    return [exposure.fixed_scope or None]
