"""Calls that a logged-in person makes from the page: to a view, or to an operation."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Concatenate, ParamSpec, TypeVar, Unpack

from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.holons import all_holons
from holon_node.core.operations import Call, Operation, Options
from holon_node.core.steps import PERSON_SOURCE, Cause, Entry, Scope, Step
from holon_node.dashboard import logins, roles
from holon_node.dashboard.logins import Login
from holon_node.devices import station_of

P = ParamSpec("P")
R = TypeVar("R")

HOLONS_SHOWN = 200


@dataclass(frozen=True, kw_only=True)
class PageCall(Call):
    login: Login

    @property
    def name(self) -> str:
        person = logins.person_of(self.runtime.view, self.login)
        return person.name if person else self.login.person

    @property
    def person(self) -> str:
        return self.name

    @property
    def author(self) -> Call:
        """A Call whose source is this person, for the events that record what they did."""
        return Call(self.runtime, self.holon_id, PERSON_SOURCE + self.name)

    def scopes(self) -> list[Scope]:
        """The holons that this person may look at, their own first."""
        view = self.runtime.view
        shared = [
            each for each in all_holons(view) if each.is_listed and roles.is_shared_with(self.login, each)
        ]
        shared.sort(key=lambda each: each.id != self.login.person)
        return [Scope(self.runtime, view, each.id) for each in shared[:HOLONS_SHOWN]]


def view(
    name: str, **options: Unpack[Options]
) -> Callable[[Callable[Concatenate[PageCall, P], Awaitable[R]]], Operation[P, R]]:
    """Like an operation, but only the dashboard's own pages call it, so it can change with them.

    A login with the role `view` gets views alone, and never an operation's own answer.
    """
    return lambda function: Operation(f"view.{name}", function, function, options)


def _switches_on_to_rest(call: Call, operation: Operation[..., Any], arguments: Mapping[str, Any]) -> bool:
    """For an output that is safe when on, "on" is what must not wait for the disk."""
    station = station_of(call.scope()) if operation.name == "outputs.on" else None
    guard = station.guards.get(str(arguments.get("name"))) if station else None
    return guard is not None and guard.settings.safe_state == "on"


async def operate(call: PageCall, operation: Operation[..., R], arguments: Mapping[str, Any]) -> R:
    """Runs an operation. On a holon that is not the person's own, its cause is an event that names them.

    Large data in the result is still packed.
    """

    def note(step: Step) -> int:
        data = {"author": call.login.person, "name": call.name, "operation": operation.name}
        if isinstance(subject := arguments.get("name"), str):  # the other arguments may be secret
            data["subject"] = subject[:64]
        return history.record(step, Entry("web.acted", data, (logins.STREAM,)))

    if operation.as_person:
        return await operation.run_packed(call.author, arguments)
    if operation.audit == "after" or _switches_on_to_rest(call, operation, arguments):
        result = await operation.run_packed(call, arguments)
        with suppress(HolonError):
            await call.author.decide(note)
        return result
    if call.holon_id != call.login.person and operation.audit == "before":
        operation.check(arguments := await operation.packed(arguments))
        call = replace(call, cause=Cause(event=await call.author.decide(note)))
    return await operation.run_packed(call, arguments)
