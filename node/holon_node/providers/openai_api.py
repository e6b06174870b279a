"""Chat Completions, as OpenAI, Ollama, llama.cpp and many others serve it."""

import json
from typing import Any

import openai
import openai.resources.chat  # or the SDK would import it at the first call, on the trio thread

from holon_node.core.models import Endpoint, Message, Reply, Request, ToolCall, Usage
from holon_node.providers import requests

_STOPS: dict[str, Any] = {"length": "cut_off", "content_filter": "declined"}

# Ollama documents only max_tokens, and OpenAI's reasoning models take only max_completion_tokens.
_wants_new_name: set[tuple[str, str]] = set()


async def complete(endpoint: Endpoint, request: Request) -> Reply:
    which = (endpoint.url, endpoint.model)
    arguments: dict[str, Any] = {
        "model": endpoint.model,
        "messages": [{"role": "system", "content": request.system}, *map(_written, request.messages)],
        "max_completion_tokens" if which in _wants_new_name else "max_tokens": request.max_output,
    }
    if request.tools:
        arguments["tools"] = [{"type": "function", "function": each.model_dump()} for each in request.tools]
    login = {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    try:
        async with openai.AsyncOpenAI(
            base_url=endpoint.url,
            api_key="-",
            max_retries=0,
            timeout=None,
            http_client=requests.client(login),
        ) as client:
            return _read(await client.chat.completions.create(**arguments))
    except openai.APIStatusError as error:
        if "max_tokens" in arguments and (error.code, error.param) == ("unsupported_parameter", "max_tokens"):
            _wants_new_name.add(which)
            return await complete(endpoint, request)
        raise requests.status_error(endpoint, error.response) from None
    except openai.APIError as error:
        raise requests.connection_error(endpoint, error) from None


def _written(message: Message) -> dict[str, Any]:
    written: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.answers is not None:
        written["tool_call_id"] = message.answers
    if message.calls:
        written["tool_calls"] = [
            {"id": each.id, "type": "function", "function": {"name": each.name, "arguments": each.arguments}}
            for each in message.calls
        ]
    return written


def _read(completion: Any) -> Reply:
    choice = completion.choices[0]
    said = choice.message
    calls = tuple(
        ToolCall(id=each.id or "", name=each.function.name, arguments=_as_text(each.function.arguments))
        for each in said.tool_calls or ()
    )
    return Reply(
        message=Message(role="assistant", text=said.content or said.refusal or "", calls=calls),
        stop="declined" if said.refusal else _STOPS.get(choice.finish_reason, "done"),
        usage=_usage(completion.usage),
    )


def _as_text(arguments: Any) -> str:
    """Some servers send the object in place of its JSON."""
    return arguments if isinstance(arguments, str) else json.dumps(arguments or {})


def _usage(usage: Any) -> Usage | None:
    if usage is None or not usage.prompt_tokens:
        return None
    cached = usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens
    return Usage(input=usage.prompt_tokens, output=usage.completion_tokens or 0, cached=cached or 0)
