"""Anthropic's Messages API."""

import json
import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import anthropic
import httpx2

from holon_node.adapters.providers import errors, requests, streams, usage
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
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "refusal": "declined",
}
# Thinking is signed together with all that came before it, which a note or a summary may have changed since.
_STALE_THINKING = re.compile(r"`(redacted_)?thinking` block")


async def complete(
    endpoint: ModelEndpoint, request: ModelRequest, tap: Tap, may_stream: bool = True
) -> ModelReply:
    # The results of all of one turn's calls must come in one message, and no message may be empty.
    written = [
        ("assistant" if each.role == "assistant" else "user", block)
        for each in request.messages
        for block in _blocks(each, endpoint.model, request.image_mark)
    ]
    messages: list[Any] = [
        {"role": role, "content": [block for _, block in run]}
        for role, run in groupby(written, itemgetter(0))
    ]
    arguments: dict[str, Any] = {
        **requests.settings(endpoint, output_config={"effort": endpoint.reasoning_effort}),
        "model": endpoint.model,
        "system": request.system,
        "messages": messages,
        "max_tokens": request.max_output,
    }
    if request.tools:
        arguments["tools"] = [
            {"name": each.name, "description": each.description, "input_schema": each.parameters}
            for each in request.tools
        ]
        messages[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}  # the next turn begins the same
    if is_streamed := may_stream and tap.wants_stream:
        arguments["stream"] = True
    try:
        async with anthropic.AsyncAnthropic(
            base_url=endpoint.url.removesuffix("/v1"),
            api_key="-",
            max_retries=0,
            timeout=None,
            http_client=requests.client(endpoint, {"x-api-key": endpoint.key} if endpoint.key else {}, tap),
        ) as client:
            response = await client.post(
                "/v1/messages", body=arguments, cast_to=httpx2.Response, stream=is_streamed
            )
            return _read(await streams.read(response, streams.Message(), tap), endpoint)
    except anthropic.APIStatusError as error:
        tap.received(error.status_code, error.response.content)
        if is_streamed and errors.refuses_streams(error.response):
            return await complete(endpoint, request, tap, may_stream=False)
        if _STALE_THINKING.search(error.response.text) and any(each.thinking for each in request.messages):
            bare = tuple(each.model_copy(update={"thinking": None}) for each in request.messages)
            return await complete(endpoint, request.model_copy(update={"messages": bare}), tap)
        raise errors.status_error(endpoint, request, error.response) from None
    except anthropic.APIError as error:
        raise errors.connection_error(endpoint, error) from None


def _blocks(message: ChatMessage, model: str, image_mark: str) -> Iterator[dict[str, Any]]:
    if message.role == "tool":
        result = {"tool_use_id": message.answers, "content": message.text, "is_error": message.failed}
        yield {"type": "tool_result", **result}
        return
    if message.thinking is not None and message.thinking.model == model:
        yield from message.thinking.blocks
    for image in message.images:
        source = {"type": "base64", "media_type": image.media_type, "data": image_mark + image.hash}
        yield {"type": "image", "source": source}
    if message.text.strip():
        yield {"type": "text", "text": message.text}
    for call in message.calls:
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": json.loads(call.arguments)}


def _read(response: httpx2.Response, endpoint: ModelEndpoint) -> ModelReply:
    answer = response.json()
    if "content" not in answer:
        raise errors.error_within(endpoint, response, answer)
    content = answer["content"] or []
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    thoughts = tuple(each for each in blocks if each["type"] in ("thinking", "redacted_thinking"))
    message = ChatMessage(
        role="assistant",
        text="".join(each["text"] for each in blocks if each["type"] == "text"),
        calls=tuple(
            ToolCall(
                id=each.get("id") or "",
                name=each["name"],
                arguments=each.get("partial_json") or json.dumps(each.get("input") or {}),  # if streamed
            )
            for each in blocks
            if each["type"] == "tool_use"
        ),
        thinking=Thinking(model=endpoint.model, blocks=thoughts) if thoughts else None,
    )
    stop = _STOPS.get(answer.get("stop_reason"), "done")
    return ModelReply(message=message, stop=stop, usage=usage.from_anthropic(answer.get("usage")))
