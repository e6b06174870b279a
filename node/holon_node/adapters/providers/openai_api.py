"""Chat Completions, as OpenAI, Ollama, llama.cpp and many others serve it."""

import json
from typing import Any

import httpx2
import openai

from holon_node.adapters.providers import errors, ollama, requests, streams, usage
from holon_node.core.models import (
    ChatMessage,
    ModelEndpoint,
    ModelReply,
    ModelRequest,
    Tap,
    Thinking,
    ToolCall,
)

_STOPS: dict[str, Any] = {
    "length": "cut_off",
    "max_tokens": "cut_off",
    "model_length": "cut_off",  # Mistral
    "content_filter": "declined",
}
# The text so far comes with these, and is not an answer. They are OpenRouter's, DeepSeek's and vLLM's.
_BROKEN_OFF = ("error", "insufficient_system_resource", "abort")

# Reasoning that a server adds to a message or to a call, and refuses the call's result without.
_ECHOED = ("reasoning_content", "reasoning_details", "extra_content")

# Ollama documents only max_tokens, and OpenAI's reasoning models take only max_completion_tokens.
_wants_new_name: set[tuple[str, str]] = set()
# Some of those take tools on this API only with their reasoning switched off, and say so.
_wants_no_effort: set[tuple[str, str]] = set()
# Mistral's models refuse a user's message that directly follows a tool's result.
_wants_turns: set[tuple[str, str]] = set()


async def complete(
    endpoint: ModelEndpoint, request: ModelRequest, tap: Tap, may_stream: bool = True
) -> ModelReply:
    which = (endpoint.url, endpoint.model)
    messages = [_written(each, endpoint, request.image_mark) for each in request.messages]
    if which in _wants_turns:
        messages = _taking_turns(messages)
    arguments: dict[str, Any] = {
        **requests.settings(endpoint, reasoning_effort=endpoint.reasoning_effort),
        "model": endpoint.model,
        "messages": [{"role": "system", "content": request.system}, *messages],
        "max_completion_tokens" if which in _wants_new_name else "max_tokens": request.max_output,
    }
    if request.tools:
        arguments["tools"] = [{"type": "function", "function": each.model_dump()} for each in request.tools]
        if which in _wants_no_effort:
            arguments.setdefault("reasoning_effort", "none")
    if is_streamed := may_stream and tap.wants_stream:
        arguments |= {"stream": True, "stream_options": {"include_usage": True}}
    login = {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    http = requests.client(endpoint, login, tap)
    try:
        async with openai.AsyncOpenAI(
            base_url=endpoint.url, api_key="-", max_retries=0, timeout=None, http_client=http
        ) as client:
            response = await client.post(
                "/chat/completions", body=arguments, cast_to=httpx2.Response, stream=is_streamed
            )
            response = await streams.read(response, streams.Completion(), tap)
            completion = response.json()
            reply = _read(completion, response, endpoint)
            if completion.get("system_fingerprint") == ollama.FINGERPRINT:
                return reply.model_copy(update={"context": await ollama.context_of(endpoint, http)})
            return reply
    except openai.APIStatusError as error:
        tap.received(error.status_code, error.response.content)
        if is_streamed and errors.refuses_streams(error.response):
            return await complete(endpoint, request, tap, may_stream=False)
        if "max_tokens" in arguments and (error.code, error.param) == ("unsupported_parameter", "max_tokens"):
            _wants_new_name.add(which)
            return await complete(endpoint, request, tap)
        said = error.response.text
        if "reasoning_effort" not in arguments and request.tools and "reasoning_effort to 'none'" in said:
            _wants_no_effort.add(which)
            return await complete(endpoint, request, tap)
        if which not in _wants_turns and "role 'user' after role 'tool'" in said:
            _wants_turns.add(which)
            return await complete(endpoint, request, tap)
        if "model output limit was reached" in said:  # it spent all of the reply on reasoning
            return ModelReply(message=ChatMessage(role="assistant"), stop="cut_off")
        raise errors.status_error(endpoint, request, error.response) from None
    except openai.APIError as error:
        raise errors.connection_error(endpoint, error) from None


def _thinker(endpoint: ModelEndpoint) -> str:
    return f"{endpoint.url} {endpoint.model}"


def _written(message: ChatMessage, endpoint: ModelEndpoint, image_mark: str) -> dict[str, Any]:
    written: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.images:
        urls = (f"data:{each.media_type};base64,{image_mark}{each.hash}" for each in message.images)
        shown = ({"type": "image_url", "image_url": {"url": url}} for url in urls)
        written["content"] = [*shown, {"type": "text", "text": message.text}]
    if message.answers is not None:
        written["tool_call_id"] = message.answers
    if message.calls:
        written["tool_calls"] = [
            {"id": each.id, "type": "function", "function": {"name": each.name, "arguments": each.arguments}}
            for each in message.calls
        ]
        if message.thinking is not None and message.thinking.model == _thinker(endpoint):
            for part, more in zip((written, *written["tool_calls"]), message.thinking.blocks, strict=False):
                part.update(more)
    return written


def _taking_turns(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    spaced: list[dict[str, Any]] = []
    for each in messages:
        if spaced and (spaced[-1]["role"], each["role"]) == ("tool", "user"):
            spaced.append({"role": "assistant", "content": "I have the result."})
        spaced.append(each)
    return spaced


def _read(completion: Any, response: httpx2.Response, endpoint: ModelEndpoint) -> ModelReply:
    if "choices" not in completion or not completion["choices"] or completion.get("error"):
        raise errors.error_within(endpoint, response, completion)
    choice = completion["choices"][0]
    finish = (choice.get("finish_reason") or "").partition(":")[0].lower()  # Gemini adds ": REASON"
    if choice.get("error") or finish in _BROKEN_OFF:
        error = choice.get("error") or f"the reply was broken off ({finish})"
        raise errors.error_within(endpoint, response, {"error": error})
    said = choice.get("message") or {}
    older = [{"function": said["function_call"]}] if said.get("function_call") else []
    written = said.get("tool_calls") or older
    calls = tuple(map(_call, written))
    blocks = tuple(
        {key: each[key] for key in _ECHOED if each.get(key) is not None} for each in (said, *written)
    )
    thinking = Thinking(model=_thinker(endpoint), blocks=blocks) if calls and any(blocks) else None
    content = said.get("content")
    refusal = said.get("refusal") or _text_of(content, "refusal")
    apart = said.get("reasoning_content") or said.get("reasoning") or _text_of(content, "thinking")
    text = content if isinstance(content, str) else _text_of(content, "text")
    return ModelReply(
        message=ChatMessage(role="assistant", text=refusal or text, calls=calls, thinking=thinking),
        stop="declined" if refusal else _STOPS.get(finish, "done"),
        usage=usage.from_openai(completion.get("usage")),
        reasoning=apart if isinstance(apart, str) else "",
    )


def _text_of(content: Any, kind: str) -> str:
    """Joins the parts of one kind, where content comes in parts. Mistral's thinking has parts of its own."""
    found = []
    for each in [content] if isinstance(content, dict) else content if isinstance(content, list) else ():
        part = {"text": each} if isinstance(each, str) else each
        its_kind = "thinking" if part.get("thought") else part.get("type", "text").removeprefix("output_")
        if its_kind == kind:
            inner = part.get(kind) or part.get("text")
            found.append(inner if isinstance(inner, str) else _text_of(inner, "text"))
    return "".join(found)


def _call(written: dict[str, Any]) -> ToolCall:
    function = written.get("function") or {}
    arguments = function.get("arguments")  # some servers send the object in place of its JSON
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return ToolCall(id=str(written.get("id") or ""), name=function.get("name") or "", arguments=text)
