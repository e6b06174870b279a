"""Who a guest acts as, and what it may therefore do."""

from __future__ import annotations

import shlex
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import trio

from holon_node.automation.sandbox import ceilings, grants, workspaces
from holon_node.automation.sandbox.grant_syntax import covers, parse_grant
from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS
from holon_node.core.operations import Call
from holon_node.core.steps import OWNER, Scope
from holon_plugins import Effect

if TYPE_CHECKING:
    from holon_node.automation.sandbox.capabilities.sockets import Sockets

EVENTS_AT_ONCE = 1000
EVENTS_PER_S = 10
EVENT_BYTES = 16 * 1024  # a larger one counts as several

Act = Callable[[], Awaitable[Any]]
# Gets a function's name, its arguments, and the call itself to await. It may record the call before
# and after, or give a result that it recorded earlier in its place.
AroundOnce = Callable[[str, dict[str, Any], Act], Awaitable[Any]]


def hashed(**contents: bytes) -> dict[str, str]:
    """For a call's record, so that one with other content is never taken for it. Content can be private."""
    return {name: f"sha256:{sha256(each).hexdigest()[:16]}" for name, each in contents.items() if each}


class Denied(HolonError):
    """`wanted` is the grant that would allow it, if there is one."""

    def __init__(self, problem: str, fix: str = "", *, wanted: str | None = None) -> None:
        super().__init__("refused", problem, fix)
        self.wanted = wanted


class Allowance:
    """A token bucket for the events that one run, or one plugin, may record."""

    def __init__(self, at_once: int = EVENTS_AT_ONCE, per_s: float = EVENTS_PER_S) -> None:
        self._at_once = at_once
        self._per_s = per_s
        self._left = float(at_once)
        self._counted_at = trio.current_time()

    def spend(self, size_bytes: int = 0) -> None:
        now = trio.current_time()
        self._left = min(self._at_once, self._left + (now - self._counted_at) * self._per_s)
        self._counted_at = now
        if self._left < (cost := 1 + size_bytes // EVENT_BYTES):
            rate = f"{self._at_once:,} at once, then {self._per_s:g} a second"
            raise HolonError("refused", f"It records events too fast: the limit is {rate}.", "Record fewer.")
        self._left -= cost


@dataclass(frozen=True, kw_only=True)
class Caller:
    """One run of code, or one call into a plugin."""

    call: Call  # its holon, and the source and cause of what it records
    name: str  # what errors call it
    keeper: str  # whose `saved` it sees
    granted: Callable[[Scope], Collection[str]]  # asked again on every call
    how_to_grant: str  # the next step after a denial, with {grant} in it
    holder: str | None = None  # a plugin's name; a denial then leaves a request for the owner
    effect: Effect = "once"  # the most that it has declared
    around_once: AroundOnce | None = None
    around_saved: AroundOnce | None = None  # the same, for each read and change of `saved`
    takes_timers: bool = False  # it has a handler for them
    allowance: Allowance = field(default_factory=Allowance)
    sockets: Sockets | None = None
    elsewhere: workspaces.Workspace | None = None  # in place of its holon's workspace

    @classmethod
    def of_holder(cls, call: Call, holder: str, **more: Any) -> Caller:
        return cls(
            call=call,
            name=holder,
            keeper=f"plugin:{holder}",
            granted=lambda scope: grants.granted_to(scope, holder),
            how_to_grant=f"Its owner can allow it with: holon-node grant {holder} {{grant}}",
            holder=holder,
            **more,
        )

    def grants(self) -> Collection[str]:
        scope = self.call.scope()
        source = self.call.source if self.holder is None else self.keeper
        return ceilings.under_ceiling(scope, source, self.granted(scope))

    def shelf(self) -> Scope:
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
        return self.elsewhere or workspaces.of(self.call.scope())

    def require(self, permission: str, scope: str | None = None) -> None:
        if not covers(self.grants(), permission, scope):
            raise self.lacking(permission if scope is None else f"{permission}:{scope}")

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
        """Recovery repeats a `read` without asking, so the host enforces it where it can tell."""
        if self.effect == "read":
            fix = 'Declare it with effect="idempotent" or effect="once".'
            raise Denied(f'A function with effect="read" may not call {name}.', fix)

    async def perform(self, name: str, arguments: dict[str, Any], effect: Effect, act: Act) -> Any:
        """Every call that has passed its checks goes through here."""
        if effect == "once" and self.around_once is not None:
            return await self.around_once(name, arguments, act)
        return await act()
