"""Calls one of the node's own operations for a guest, within the scopes of its grants."""

from typing import Any

from pydantic_core import to_json

from holon_node.automation.sandbox.policy import Caller, Denied
from holon_node.automation.sandbox.grant_syntax import covers, required_grant, scopes
from holon_node.core.features import features_of
from holon_node.core.operations import EXPOSED, Operation
from holon_node.core.steps import OWNER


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
    permission, granted = called or required_grant(name)[0], caller.grants()
    whole = covers(granted, permission)
    if called:
        caller.require(called)
    elif not whole:
        _check_scope(caller, name, checked)
    if exposure.effect != "read":
        caller.check_may_change(name)
        caller.allowance.spend(len(to_json(arguments)))

    async def act() -> Any:
        # In here, so that a call which is replayed is not judged again by what it has itself changed.
        guarded = dict(packed)
        if (guard := features_of(caller.call.runtime).guards.get(name)) is not None:
            guard(caller, guarded)
        result = await operation.run(caller.call, guarded)
        if not whole and exposure.scope and exposure.scope.narrow:
            result = exposure.scope.narrow(result, scopes(caller.grants(), permission))
        return operation.result.dump_python(result, mode="json")

    return await caller.perform(name, arguments, exposure.effect, act)


def _check_scope(caller: Caller, name: str, given: dict[str, Any]) -> None:
    (permission, fixed), scope = required_grant(name), EXPOSED[name].scope
    within = scopes(caller.grants(), permission)
    needed: Any = None
    if fixed == "*" and within:
        return
    if fixed not in ("", "*"):
        needed = fixed
    elif scope and scope.resolve:
        needed = scope.resolve(caller.call.scope(), given, within)
    elif scope and scope.argument:
        needed = given[scope.argument]
        if needed is None and scope.narrow and within:
            return
    for each in [needed] if isinstance(needed, str) else needed or [None]:
        caller.require(permission, each)
