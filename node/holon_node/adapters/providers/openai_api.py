"""Chat Completions, as OpenAI, Ollama, llama.cpp and many others serve it."""

import json
from typing import Any

import openai
import openai.resources.chat  # or the SDK would import it at the first call, on the trio thread

from holon_node.adapters.providers import requests
from holon_node.core.models import (
    ChatMessage,
    ModelEndpoint,
    ModelReply,
    ModelRequest,
    Thinking,
    TokenUsage,
    ToolCall,
)

_STOPS: dict[str, Any] = {"length": "cut_off", "content_filter": "declined"}

# Reasoning that a server adds to a message or to a call, and refuses the call's result without.
_ECHOED = ("reasoning_content", "reasoning_details", "extra_content")

# Ollama documents only max_tokens, and OpenAI's reasoning models take only max_completion_tokens.
_wants_new_name: set[tuple[str, str]] = set()
# Some of those take tools on this API only with their reasoning switched off, and say so.
_wants_no_effort: set[tuple[str, str]] = set()


async def complete(endpoint: ModelEndpoint, request: ModelRequest) -> ModelReply:
    which = (endpoint.url, endpoint.model)
    messages = [_written(each, endpoint) for each in request.messages]
    arguments: dict[str, Any] = {
        "model": endpoint.model,
        "messages": [{"role": "system", "content": request.system}, *messages],
        "max_completion_tokens" if which in _wants_new_name else "max_tokens": request.max_output,
    }
    if request.tools:
        arguments["tools"] = [{"type": "function", "function": each.model_dump()} for each in request.tools]
        if which in _wants_no_effort:
            arguments["reasoning_effort"] = "none"
    login = {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    try:
        async with openai.AsyncOpenAI(
            base_url=endpoint.url,
            api_key="-",
            max_retries=0,
            timeout=None,
            http_client=requests.client(login),
        ) as client:
            return _read(await client.chat.completions.create(**arguments), endpoint)
    except openai.APIStatusError as error:
        if "max_tokens" in arguments and (error.code, error.param) == ("unsupported_parameter", "max_tokens"):
            _wants_new_name.add(which)
            return await complete(endpoint, request)
        said = error.response.text
        if "reasoning_effort" not in arguments and request.tools and "reasoning_effort to 'none'" in said:
            _wants_no_effort.add(which)
            return await complete(endpoint, request)
        if "model output limit was reached" in said:  # it spent all of the reply on reasoning
            return ModelReply(message=ChatMessage(role="assistant"), stop="cut_off")
        raise requests.status_error(endpoint, error.response) from None
    except openai.APIError as error:
        raise requests.connection_error(endpoint, error) from None


def _thinker(endpoint: ModelEndpoint) -> str:
    return f"{endpoint.url} {endpoint.model}"


def _written(message: ChatMessage, endpoint: ModelEndpoint) -> dict[str, Any]:
    written: dict[str, Any] = {"role": message.role, "content": message.text}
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


def _read(completion: Any, endpoint: ModelEndpoint) -> ModelReply:
    choice = completion.choices[0]
    said = choice.message
    calls = tuple(
        ToolCall(id=each.id or "", name=each.function.name, arguments=_as_text(each.function.arguments))
        for each in said.tool_calls or ()
    )
    blocks = tuple(
        {key: value for key in _ECHOED if (value := getattr(each, key, None)) is not None}
        for each in (said, *(said.tool_calls or ()))
    )
    thinking = Thinking(model=_thinker(endpoint), blocks=blocks) if calls and any(blocks) else None
    text = said.content or said.refusal or ""
    return ModelReply(
        message=ChatMessage(role="assistant", text=text, calls=calls, thinking=thinking),
        stop="declined" if said.refusal else _STOPS.get(choice.finish_reason, "done"),
        usage=_usage(completion.usage),
    )


def _as_text(arguments: Any) -> str:
    """Some servers send the object in place of its JSON."""
    return arguments if isinstance(arguments, str) else json.dumps(arguments or {})


def _usage(usage: Any) -> TokenUsage | None:
    if usage is None or not usage.prompt_tokens:
        return None
    cached = usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens
    return TokenUsage(input=usage.prompt_tokens, output=usage.completion_tokens or 0, cached=cached or 0)
