"""Lists the tools, and carries out their calls. It knows the node's operations, and nothing of MCP's wire."""

import logging
import math
import secrets
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import trio

from holon_node.api.mcp_server import skill_tools, views
from holon_node.api.mcp_server.node_calls import NodeCalls
from holon_node.api.mcp_server.tools import LONGEST_WAIT_S, OFFER, TOOLS, WAIT_S, WHOAMI, Tool
from holon_node.api.mcp_server.views import Json
from holon_node.api.transports import AWAY
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError, quoted
from holon_node.core.grants import permits
from holon_node.core.marks import may_quote_peer

ANSWER_S = 30.0  # for the node to answer a call that does not wait
HEARTBEAT_S = 10.0

_PROGRESS_GAP_S = 0.1  # or a peer could flood the client
_NEXT = {
    "invalid": "Correct the arguments, and call again.",
    "unknown": "Check the name or id against a tool that lists them, such as peers, task_list or sensors.",
    "ambiguous": "Call again with the whole id.",
    "refused": "Do not repeat the call as it is. If the cure is a holon-node command, tell the user.",
    "unreachable": "Try again later.",
    "timeout": "It may have taken effect. Look before you call again.",
    "stopped": "Nothing was done. Ask the user to start the node with `holon-node run`, and call again.",
    "interrupted": "The answer was lost, so it may have taken effect. Look before you call again.",
}

log = logging.getLogger(__name__)


@dataclass
class Request:
    """One call of a tool. It outlives the call if the client cancels that."""

    report_progress: Callable[[str], Awaitable[None]]
    task: str | None = None  # what cancelling the call cancels
    ended: trio.Event = field(default_factory=trio.Event)


@dataclass(frozen=True)
class Outcome:
    value: Any
    is_error: bool = False


class Gateway:
    def __init__(self, node: NodeCalls) -> None:
        self._node = node
        self._operations: frozenset[str] = frozenset()
        self._offered: set[str] = set()  # the open tasks that were offered through this process
        self.tools: dict[str, Tool] = {WHOAMI.name: WHOAMI}

    async def refresh(self) -> None:
        """Asks the node which tools there are now. While it is away, the last list stands."""
        try:
            with trio.fail_after(5):
                token = await self._node.call("token.self", {}, patience_s=0)
                operations, skills = frozenset(token["operations"]), []
                if {"skill.list", "task.offer"} <= operations:
                    skills = await self._node.call("skill.list", {"of_peers": True}, patience_s=0)
        except trio.TooSlowError:
            return
        except HolonError as error:
            if error.code == "refused":  # the token was revoked
                self.tools = {WHOAMI.name: WHOAMI}
            return
        usable = [each for each in skills if each["may_offer"] and _may_offer(token["may"], each["domain"])]
        allowed = [
            tool for tool in TOOLS if tool is WHOAMI or operations >= {tool.operation, *tool.also_needs}
        ]
        self._operations = operations
        self.tools = {tool.name: tool for tool in (*allowed, *skill_tools.tools_for(usable))}

    async def call(self, tool: Tool, given: Mapping[str, Any], request: Request) -> Outcome:
        try:
            await self._check_listed(tool)
            return await self._call(tool, _checked(tool, given), request)
        except HolonError as error:
            return _failure(error)
        finally:
            request.ended.set()

    async def cancel(self, request: Request) -> None:
        """Cancels the task of a call that the client has cancelled, as soon as the node is there."""
        # Shielded, because a client may cancel its calls and then exit at once.
        with trio.CancelScope(deadline=trio.current_time() + ANSWER_S, shield=True):
            await request.ended.wait()
            if request.task is None or await self._cancel(request.task, patience_s=0):
                return
        if request.task is not None:
            await self._cancel(request.task, patience_s=math.inf)

    async def _cancel(self, task_id: str, patience_s: float) -> bool:
        """False if the node was away."""
        try:
            await self._node.call("task.cancel", {"id": task_id}, patience_s=patience_s)
        except HolonError as error:
            if error.code in AWAY:
                return False
            log.warning("The task %s was not cancelled. %s", task_id, error)
        self._offered.discard(task_id)
        return True

    async def _check_listed(self, tool: Tool) -> None:
        """The node checks grants too, but a version from before tokens would take us for the owner."""
        if tool.name not in self.tools:
            await self._operate(WHOAMI, {})  # raises if the node is stopped, or the token is revoked
            await self.refresh()
        if tool.name not in self.tools:
            needed = " and ".join((tool.operation, *tool.also_needs))
            fix = "The owner can make one that does, with `holon-node token new NAME --may GRANT`."
            raise HolonError("refused", f"This token does not allow {needed}.", fix)

    async def _call(self, tool: Tool, arguments: dict[str, Any], request: Request) -> Outcome:
        wait_s = _seconds(arguments.pop("wait", WAIT_S if tool.follows else 0))
        paging = {"offset": _offset(arguments.pop("offset", 0))} if tool.pages else {}
        waiting = {"wait": wait_s} if wait_s and not tool.follows else {}
        result = await self._operate(tool, arguments | waiting)
        if tool.operation == OFFER.operation:
            self._offered.add(result["id"])
        if tool.follows:
            request.task = result["id"] if result["id"] in self._offered else None
            return await self._follow(result, wait_s, request)
        shown = tool.view(result, **paging)
        return Outcome(shown | self._next(result) if tool.view is views.task else shown)

    async def _operate(self, tool: Tool, arguments: dict[str, Any]) -> Any:
        key = {"key": f"mcp-{secrets.token_hex(16)}"} if tool.effect == "keyed" else {}
        # A change is shielded: if its call is cancelled, we must still learn which task it made.
        with trio.move_on_after(ANSWER_S + arguments.get("wait", 0)) as scope:
            scope.shield = tool.effect != "read"
            return await self._node.call(
                tool.operation, {**arguments, **tool.fixed, **key}, repeatable=tool.effect != "once"
            )
        raise HolonError("timeout", f"The node did not answer within {ANSWER_S:.0f} s.", "See its log.")

    async def _follow(self, task: Json, wait_s: float, request: Request) -> Outcome:
        """Whatever goes wrong from here on, the task exists, and the model must get its id."""
        trouble: Json = {}
        ends_at = trio.current_time() + (wait_s if "task.wait" in self._operations else 0)
        while task["turn"] not in (None, task["side"]) and (left_s := ends_at - trio.current_time()) > 0:
            # Also when nothing has changed: that shows the client that the call is alive.
            await request.report_progress(views.progress(task))
            await trio.sleep(_PROGRESS_GAP_S)
            limit_s = min(max(left_s, _PROGRESS_GAP_S), HEARTBEAT_S)
            change = {"id": task["id"], "after": task["last_event"], "timeout": limit_s}
            try:
                with trio.move_on_after(limit_s + 2):
                    task, trouble = await self._node.call("task.wait", change, patience_s=limit_s), {}
            except HolonError as error:
                trouble = {} if error.code == "timeout" else {"may_be_stale": may_quote_peer(str(error))}
                if error.code not in ("timeout", *AWAY):
                    break
        if task["turn"] is None:
            self._offered.discard(task["id"])
        has_failed = task["turn"] is None and task["state"] != "completed"
        return Outcome(views.task(task) | trouble | self._next(task), is_error=has_failed)

    def _next(self, task: Json) -> Json:
        """The steps that are open now, of those that the token allows."""
        if task["side"] == "worker" or task["turn"] is None:
            steps = {f"task_{verb}": "" for verb in task["can"]}
        elif task["cancelling"]:
            steps = {"task_wait": " to learn how it ends"}
        elif task["state"] == "countered":
            steps = {"task_revise": " to take the counter-offer", "task_cancel": " to refuse it"}
        elif task["question"] is not None:
            steps = {"task_input": " to answer the question", "task_cancel": " to give up"}
        else:
            steps = {"task_wait": " to go on waiting (do not offer it again)", "task_cancel": " to stop it"}
        allowed = [name + purpose for name, purpose in steps.items() if name in self.tools]
        return {"next": f"You can call {', or '.join(allowed)}."} if allowed else {}


def _may_offer(grants: list[str], domain: str) -> bool:
    return any(permits(grants, name, domain) for name in ("task", "task.offer"))


def _checked(tool: Tool, given: Mapping[str, Any]) -> dict[str, Any]:
    """Models often write null for an argument that they mean to leave out."""
    arguments = {key: value for key, value in given.items() if value is not None or key in tool.required}
    takes = f"It takes {', '.join(tool.arguments)}." if tool.arguments else "It takes none."
    if unknown := [key for key in arguments if key not in tool.arguments]:
        raise HolonError("invalid", f"{tool.name} has no argument {quoted(unknown[0])}.", takes)
    if missing := [key for key in tool.required if key not in arguments]:
        raise HolonError("invalid", f"{tool.name} needs {' and '.join(missing)}.", takes)
    return arguments


def _seconds(wait: Any) -> float:
    if isinstance(wait, str | int | float) and not isinstance(wait, bool):
        with suppress(ValueError):
            number = int(wait) if isinstance(wait, str) and wait.isdecimal() else wait
            if (seconds := duration_ms(number) / 1000 if number else 0) <= LONGEST_WAIT_S:
                return seconds
    raise HolonError("invalid", f"wait must be 0 to {LONGEST_WAIT_S} seconds.")


def _offset(offset: Any) -> int:
    if not str(offset).isdecimal():
        raise HolonError("invalid", "offset must be a whole number, from 0.")
    return int(offset)


def _failure(error: HolonError) -> Outcome:
    next_step = _NEXT.get(error.code, "Tell the user. `holon-node doctor` may show the cause.")
    return Outcome(
        {"error": error.code, **may_quote_peer(str(error), 2000), "next": next_step}, is_error=True
    )
