"""The three tools. Each acts as the group, so a model can do what the group's code could, and no more."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from holon_node.automation.agents import conversations, finding, result_files, task_tool
from holon_node.automation.agents.conversations import Question
from holon_node.automation.agents.json_text import decoded, decoded_for
from holon_node.automation.agents.prompts import as_json, clipped
from holon_node.automation.agents.task_tool import Parked, TaskAction
from holon_node.automation.sandbox import call_operation, run_code
from holon_node.automation.workflows import Turn
from holon_node.core import history, marks
from holon_node.core.errors import HolonError, quoted
from holon_node.core.features import features_of
from holon_node.core.models import ChatMessage, Tool, ToolCall
from holon_node.core.steps import OWNER
from holon_node.peering.connections import peers
from holon_node.work.messages import operations as messages

NAMES = ("RunCode", "SendMessage", "Task")
RESULT_CHARACTERS = 8000

_TEXT = {"type": "string"}
_RUN_CODE = (
    "Runs Python in a fresh sandbox, and returns what it prints and the value of its last expression. "
    "help() prints the functions that you may call, plugins.list() lists the plugins, and help(plugins.NAME) "
    "explains one. `event`, `offer` and `results` hold in full what you were woken with. Only the dict "
    "`saved` outlasts a call. Do several steps in one program, and return only what you need to read."
)
# The fields of a task that the model wrote itself, or has no use for.
_OMITTED_FIELDS = ("input", "result_schema", "last_event", "peer", "expires")


def _tool(name: str, description: str, required: Sequence[str], **properties: Any) -> Tool:
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return Tool(name=name, description=description, parameters=parameters)


class Tools:
    def __init__(self, turn: Turn, actions: Sequence[TaskAction], question: Question | None) -> None:
        self._turn = turn
        self._caller = turn.caller
        self._actions = {each.name: each for each in actions}
        self._question = question
        self._run_id: int = turn.variables["run"]["id"]

    def variables(self) -> dict[str, Any]:
        """What its code and its check see."""
        return self._turn.variables | {"result_files": result_files.of(self._caller, self._run_id)}

    def described(self) -> tuple[Tool, ...]:
        scope, granted = self._caller.call.scope(), self._caller.grants()
        lines = {
            name: each.described(scope) for name, each in self._actions.items() if each.is_granted(granted)
        }
        if self._question is None and result_files.is_granted(self._caller):
            lines["attach"] = result_files.DESCRIPTION
        lines.setdefault("wait", task_tool.WAIT_DESCRIPTION)
        about = "Negotiates and follows work. A duration is like 90s or 2h."
        # Not in the tool's own description, of which some of OpenAI's models take 1,024 characters.
        given = {"type": "object", "description": "\n".join(["Those of the action:", *lines.values()])}
        action = {"type": "string", "enum": list(lines)}
        return (
            _tool("RunCode", _RUN_CODE, ["code"], code=_TEXT),
            _tool("SendMessage", "Sends a peer a message.", ["peer", "text"], peer=_TEXT, text=_TEXT),
            _tool("Task", about, ["action"], action=action, arguments=given),
        )

    async def perform(
        self, call: ToolCall, heard: dict[str, int], *, timed_out: bool, failed_before: bool
    ) -> ChatMessage | Parked:
        arguments = json.loads(call.arguments)
        try:
            if call.name == "RunCode":
                result = await self._run_code(arguments)
            elif call.name == "SendMessage":
                result = await self._send(arguments)
            else:
                result = await self._task(arguments, heard, timed_out)
        except HolonError as error:
            result = {"error": str(error)}
        if isinstance(result, Parked):
            return result
        failed = isinstance(result, dict) and "error" in result
        if failed and failed_before:
            result |= {"note": "This same call failed before. Change it, or say why you cannot go on."}
        text = marks.as_text(result) if isinstance(result, dict) and "caution" in result else as_json(result)
        return ChatMessage(role="tool", answers=call.id, text=clipped(text, RESULT_CHARACTERS), failed=failed)

    async def _run_code(self, arguments: dict[str, Any]) -> Any:
        if not isinstance(source := arguments.get("code"), str):
            raise HolonError("invalid", "RunCode takes `code`, as text.")
        called: set[str] = set()
        outcome = await run_code(
            replace(self._caller, on_call=called.add), source, variables=self.variables()
        )
        # Code can reshape a stranger's words, so the caution goes with all that it gives back.
        caution = {"caution": finding.CAUTION} if "find" in called else {}
        printed = {"output": outcome.output} if outcome.output else {}
        if outcome.error is not None:
            return {**caution, "error": outcome.error.traceback or outcome.error.message, **printed}
        return {**caution, "value": outcome.value, **printed}

    async def _send(self, arguments: dict[str, Any]) -> Any:
        given = messages.send.check(arguments)
        if not self._is_asker(given["peer"]):
            return await call_operation(self._caller, messages.send, arguments)
        return {
            "seq": await self.say(given["text"], more=True),
            "note": "Your final answer goes to them too.",
        }

    def _is_asker(self, reference: str) -> bool:
        if self._question is None:
            return False
        if self._question.asker == OWNER:
            return reference.casefold() in (OWNER, "your owner")
        return [each.id for each in peers.matching(self._caller.call.scope(), reference)] == [
            self._question.asker
        ]

    async def say(self, text: str, **marks: bool) -> Any:
        """Replies to whoever asked. That needs no grant beyond the track's `reply = true`."""
        question, call = self._question, self._caller.call
        assert question is not None

        async def act() -> int:
            return await call.decide(lambda step: conversations.say(step, question, text, **marks))

        return await self._caller.perform("send", {"text": text, **marks}, "once", act)

    async def _task(self, given: dict[str, Any], heard: dict[str, int], timed_out: bool) -> Any:
        name, inner = given.pop("action", None), decoded(given.pop("arguments", None)) or {}
        if not isinstance(name, str) or not isinstance(inner, dict):
            raise HolonError("invalid", "Task takes `action`, as text, and `arguments`, as an object.")
        arguments = given | inner  # many models put them beside the action
        if (action := self._actions.get(name)) is not None:
            return _brief(await self._act(action, arguments | dict(action.fixed), timed_out))
        if name == "attach" and self._question is None:  # a reply is a message, and no result
            return await result_files.attach(self._caller, self._run_id, arguments)
        if name != "wait":
            known = ", ".join(self.described()[2].parameters["properties"]["action"]["enum"])
            raise HolonError("unknown", f"Task has no action {quoted(name)}.", f"You have: {known}.")
        return _brief(await task_tool.wait(self._caller, self._run_id, arguments, heard, timed_out=timed_out))

    async def _act(self, action: TaskAction, arguments: dict[str, Any], timed_out: bool) -> Any:
        scope = self._caller.call.scope()
        operation = features_of(scope.runtime).operations[action.operation]
        arguments = decoded_for(operation, arguments)
        if action.waits_for is not None and action.is_granted(self._caller.grants()):
            checked = operation.check(arguments)
            if awaited := list(action.waits_for(scope, checked)):
                if timed_out:
                    return {"timed_out": True, "waiting_for": awaited}
                return Parked(awaited, history.head(scope).seq, checked.get("timeout"))
        return action.for_model(await call_operation(self._caller, operation, arguments))


def _brief(result: Any) -> Any:
    """A task without its empty fields, which are most of them."""
    if not isinstance(result, dict):
        return result
    if isinstance(result.get("tasks"), list):
        return result | {"tasks": [_brief(each) for each in result["tasks"]]}
    if "last_event" not in result:
        return result
    told = {key: each for key, each in result.items() if each and key not in _OMITTED_FIELDS}
    if result.get("side") == "worker" and result.get("input") is not None:
        told["input"] = result["input"]
    return told if result.get("result") is None else told | {"result": result["result"]}
