"""Calls one of the node's own operations for a guest, within the scopes of its grants."""

from typing import Any

from pydantic_core import to_json

from holon_node.automation.sandbox.callers import Caller, Denied
from holon_node.automation.sandbox.exposed import EXPOSED
from holon_node.automation.sandbox.grant_syntax import covers, scopes
from holon_node.core.errors import HolonError
from holon_node.core.events import Page
from holon_node.core.operations import Operation
from holon_node.core.steps import OWNER
from holon_node.peering.connections import peers
from holon_node.work.tasks import records as tasks


async def operate(
    caller: Caller, operation: Operation[..., Any], arguments: dict[str, Any], called: str | None = None
) -> Any:
    """`called` is what the code said, where that is not the operation's own name."""
    name, exposure = called or operation.name, EXPOSED[operation.name]
    if caller.call.cause is not None:
        arguments.pop("cause", None)  # code does not get to deny what woke it
    packed = await operation.packed(arguments)
    checked = operation.check(packed)
    if checked.get("anyway") and caller.call.source != OWNER:
        raise Denied(
            "Only the owner can overrule the trust policy and the credit limit.", "Leave out anyway."
        )
    # Or sending one would be a way to read it. The `files` of `apply` are a table of its own texts.
    if checked.get("files") and not isinstance(checked["files"], dict):
        caller.require("attachment.read")
    permission, granted = called or exposure.permission or name, caller.grants()
    whole = covers(granted, permission)
    if called:
        caller.require(called)
    elif not whole:
        _check_scope(caller, name, permission, checked)
    if exposure.effect != "read":
        caller.check_may_change(name)
        caller.allowance.spend(len(to_json(arguments)))

    async def act() -> Any:
        # In here, so that a call which is replayed is not judged again by what it has itself changed.
        guarded = dict(packed)
        if (guard := caller.call.runtime.features.guards.get(name)) is not None:
            guard(caller, guarded)
        result = await operation.run(caller.call, guarded)
        if isinstance(result, Page) and not whole:
            readable = set(scopes(caller.grants(), "events"))
            events = tuple(each for each in result.events if readable.intersection(each.streams))
            result = result.model_copy(update={"events": events})
        return operation.result.dump_python(result, mode="json")

    return await caller.perform(name, arguments, exposure.effect, act)


def _check_scope(caller: Caller, name: str, permission: str, given: dict[str, Any]) -> None:
    scope, within = caller.call.scope(), scopes(caller.grants(), permission)
    if name == "events" and given["stream"] is None and within:
        return  # the page is filtered
    if name == "send" and within:
        # By id, since a second peer may claim a granted name.
        wanted = peers.find_peer(scope, given["peer"]).id
        if any([each.id for each in peers.matching(scope, reference)] == [wanted] for reference in within):
            return
        raise caller.lacking(f"send:{wanted}")
    needed: list[str | None] = [None]
    if (fixed := EXPOSED[name].scope) is not None:
        needed = [fixed] if fixed != "*" else [] if within else [None]
    elif name == "events":
        needed = [given["stream"]]
    elif name == "emit":
        needed = list(given["streams"]) or [None]
    elif name == "send":
        needed = [given["peer"]]
    elif name.startswith("task."):
        needed = [_domain(caller, given) if within else given.get("domain")]
    for each in needed:
        caller.require(permission, each)


def _domain(caller: Caller, given: dict[str, Any]) -> str | None:
    if "id" not in given:
        return given.get("domain")
    try:
        return tasks.find(caller.call.scope(), given["id"]).conditions.domain
    except HolonError:  # it would tell of tasks in other domains
        raise HolonError("unknown", "There is no such task.", "task.list(domain=...) lists them.") from None
