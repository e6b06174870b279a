"""A2A's operations, over its JSON-RPC or its HTTP+JSON binding."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import trio
from pydantic import ValidationError
from pydantic_core import from_json, to_json

from holon_node.automation import a2a_format as a2a
from holon_node.automation.a2a_peers import http
from holon_node.automation.a2a_peers.http import AgentError
from holon_node.automation.a2a_peers.records import Agent
from holon_node.core.runtime import Runtime

T = TypeVar("T", bound=a2a.ProtoJson)

ANSWER_S = 60.0  # also the silence after which a stream is given up, and the task is asked for
FIRST_ANSWER_S = 600.0  # to a message, since some agents do all their work before they answer
PAGE_TASKS = 50

_AT_ONCE_BYTES = 16 * 1024  # a larger answer is parsed on a thread, so that the node does not stall

_REST = {
    "SendMessage": ("POST", "/message:send"),
    "SendStreamingMessage": ("POST", "/message:stream"),
    "GetTask": ("GET", "/tasks/{id}"),
    "ListTasks": ("GET", "/tasks"),
    "CancelTask": ("POST", "/tasks/{id}:cancel"),
    "SubscribeToTask": ("POST", "/tasks/{id}:subscribe"),
}
_STREAMING = ("SendStreamingMessage", "SubscribeToTask")
_REASONS = {each.value: each.name for each in a2a.ErrorCode}

Deliver = Callable[[T], Awaitable[None]]
BeforeSending = Callable[[], Awaitable[None]]


class Client:
    """Each method raises AgentError if it fails."""

    def __init__(self, runtime: Runtime, host_id: str, agent: Agent) -> None:
        self.agent = agent
        self.site = http.Site(runtime, host_id, agent.choices, agent.url, agent.login)

    async def send(self, message: a2a.Message, deliver: Deliver[a2a.Update], before: BeforeSending) -> None:
        """Delivers the answer, and from an agent that streams also the updates that follow."""
        method = "SendStreamingMessage" if self.agent.streaming else "SendMessage"
        params = {"message": message.json_value(), "configuration": {"returnImmediately": True}}
        await self._call(method, params, a2a.Update, deliver, before)

    async def subscribe(self, task_id: str, deliver: Deliver[a2a.Update]) -> None:
        await self._call("SubscribeToTask", {"id": task_id}, a2a.Update, deliver)

    async def get(self, task_id: str, *, with_history: bool = False) -> a2a.Task:
        params: dict[str, Any] = {"id": task_id} if with_history else {"id": task_id, "historyLength": 1}
        return await self._ask("GetTask", params, a2a.Task)

    async def cancel(self, task_id: str) -> a2a.Task:
        return await self._ask("CancelTask", {"id": task_id}, a2a.Task)

    async def list_tasks(self, page_token: str) -> a2a.TaskPage:
        params = {"pageSize": PAGE_TASKS, "historyLength": 1000, "pageToken": page_token}
        return await self._ask("ListTasks", {k: v for k, v in params.items() if v}, a2a.TaskPage)

    async def _ask(self, method: str, params: dict[str, Any], model: type[T]) -> T:
        answers: list[T] = []

        async def keep(answer: T) -> None:
            answers.append(answer)

        await self._call(method, params, model, keep)
        return answers[0]

    async def _call(
        self,
        method: str,
        params: dict[str, Any],
        model: type[T],
        deliver: Deliver[T],
        before: BeforeSending | None = None,
    ) -> None:
        patience_s = FIRST_ANSWER_S if "message" in params else ANSWER_S
        verb, url, body = self._encode(method, params)
        accept = "text/event-stream" if method in _STREAMING else "application/json, application/a2a+json"
        headers = {"a2a-version": a2a.VERSION, "accept": accept, "content-type": "application/json"}
        is_answered, room = False, http.ANSWER_VALUES

        def decode(raw: bytes, status: int) -> T:
            nonlocal room
            room -= http.count_values(raw, room)
            return self._decode(raw, status, model)

        async def answered(raw: bytes, status: int = 200) -> None:
            nonlocal is_answered
            is_large = len(raw) > _AT_ONCE_BYTES
            answer = await trio.to_thread.run_sync(decode, raw, status) if is_large else decode(raw, status)
            is_answered, limit.deadline = True, float("inf")
            await deliver(answer)
            limit.deadline = trio.current_time() + ANSWER_S

        with trio.move_on_after(patience_s) as limit:
            request = self.site.request(verb, url, headers, body, silence_s=patience_s, before_sending=before)
            async with request as response:
                is_stream = response.headers.get("content-type", "").startswith("text/event-stream")
                if is_stream and response.is_success and method in _STREAMING:
                    await http.read_events(response, answered)
                else:
                    await answered(await http.read_body(response), response.status_code)
        if not is_answered:
            how = f"in {patience_s:g} s" if limit.cancelled_caught else "before it hung up"
            raise AgentError("unknown", f"{self.site.origin} gave no answer {how}.")

    def _encode(self, method: str, params: dict[str, Any]) -> tuple[str, httpx.URL, bytes]:
        agent, url = self.agent, httpx.URL(self.agent.url)
        if agent.binding == "JSONRPC":
            params = {"tenant": agent.tenant, **params} if agent.tenant else params
            return "POST", url, to_json({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        verb, path = _REST[method]
        path = (f"/{_segment(agent.tenant)}" if agent.tenant else "") + path
        path = url.raw_path.decode().partition("?")[0].rstrip("/") + path.format(
            id=_segment(params.get("id", ""))
        )
        url, rest = url.copy_with(path=path), {key: value for key, value in params.items() if key != "id"}
        return (verb, url.copy_merge_params(rest), b"") if verb == "GET" else (verb, url, to_json(rest))

    def _decode(self, raw: bytes, status: int, model: type[T]) -> T:
        try:
            answer = from_json(raw, allow_inf_nan=False)
        except ValueError:
            answer = None
        if isinstance(answer, dict) and isinstance(answer.get("error"), dict):
            raise self._refusal(answer["error"])
        if status >= 300:
            problem = f"{self.site.origin} answered HTTP {status}."
            raise AgentError("unknown" if status >= 500 and status != 501 else "refused", problem)
        if not isinstance(answer, dict):
            raise http.not_a2a("it is not a JSON object")
        try:
            return model.model_validate(answer.get("result") if self.agent.binding == "JSONRPC" else answer)
        except ValidationError as error:
            raise http.not_a2a(first_problem(error)) from None

    def _refusal(self, error: dict[str, Any]) -> AgentError:
        code, details = error.get("code"), error.get("details")
        reasons = (
            [each.get("reason") for each in details if isinstance(each, dict)]
            if type(details) is list
            else []
        )
        reason = next((each for each in reasons if each in _REASONS.values()), None)
        if reason is None and type(code) is int:
            reason = a2a.ErrorCode.INTERNAL_ERROR.name if code == 500 else _REASONS.get(code)
        problem = f"The agent answered with an error: {self.site.quote(str(error.get('message') or reason))}."
        return AgentError("refused", problem, reason=reason or "")


def _segment(text: str) -> str:
    """Dots too, or an id of `..` would lead to another path."""
    return quote(text, safe="").replace(".", "%2E")


def first_problem(error: ValidationError) -> str:
    first = error.errors(include_url=False, include_input=False)[0]
    return f"{'.'.join(map(str, first['loc'])) or 'the whole'}: {first['msg']}"
