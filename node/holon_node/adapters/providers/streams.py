"""Reads a reply that comes as server-sent events, and puts it together as if it had come whole.

So one function reads a provider's reply, however it came.
"""

import json
from typing import Any, Protocol

import httpx2

from holon_node.core.models import ModelError, Tap

STREAM_BYTES = 64 * 1024 * 1024  # each token takes some 250

_NAMES = ("role", "id", "type", "name", "format")  # servers repeat these in each piece


class Assembly(Protocol):
    whole: dict[str, Any]
    is_finished: bool

    def take(self, event: dict[str, Any]) -> str:
        """Returns the text that this adds to the answer."""


async def read(response: httpx2.Response, assembly: Assembly, tap: Tap) -> httpx2.Response:
    """Some servers ignore the wish for a stream, and answer as usual."""
    try:
        if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            tap.received(response.status_code, await response.aread())
            return response
        try:
            await _assemble(response, assembly, tap)
        finally:  # of a stream that broke off, the record keeps what came
            tap.received(response.status_code, body := json.dumps(assembly.whole).encode())
    except httpx2.HTTPError:
        raise _broken(response) from None
    finally:
        await response.aclose()
    return httpx2.Response(response.status_code, content=body)


async def _assemble(response: httpx2.Response, assembly: Assembly, tap: Tap) -> None:
    read_bytes = 0
    async for event in httpx2.EventSource(response, STREAM_BYTES):
        if (read_bytes := read_bytes + len(event.data)) > STREAM_BYTES:
            raise ModelError("lost", f"Its answer went on for more than {STREAM_BYTES >> 20} MiB.")
        if event.data.strip() == "[DONE]":
            return
        if not event.data.strip():
            continue
        data = json.loads(event.data)
        if event.event == "error" or data.get("error"):
            # The part that came is kept under another name, so that nothing reads it as a reply.
            assembly.whole = {"error": data.get("error") or data, "before": assembly.whole}
            return
        if piece := assembly.take(data):
            tap.writing(piece)
    if not assembly.is_finished:
        raise _broken(response)


def _broken(response: httpx2.Response) -> ModelError:
    host = response.url.netloc.decode()
    return ModelError("lost", f"The connection to {host} broke before the answer was whole.")


def _extend(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    for key, value in piece.items():
        known = whole.get(key)
        if isinstance(value, dict) and isinstance(known, dict):
            _extend(known, value)
        elif isinstance(value, str | list) and type(known) is type(value) and key not in _NAMES:
            whole[key] += value
        elif value or known is None:
            whole[key] = value


class Completion:
    """The chunks of Chat Completions."""

    def __init__(self) -> None:
        self._message: dict[str, Any] = {"role": "assistant"}
        self._choice: dict[str, Any] = {"message": self._message}
        self._calls: dict[Any, dict[str, Any]] = {}  # the latest with each index
        self.whole: dict[str, Any] = {}
        self.is_finished = False

    def take(self, event: dict[str, Any]) -> str:
        self.whole |= {key: value for key, value in event.items() if value and key != "choices"}
        if usage := (event.get("x_groq") or {}).get("usage"):
            self.whole["usage"] = usage
        if not event.get("choices"):
            return ""
        self.whole["choices"] = [self._choice]
        choice = event["choices"][0]
        self._choice |= {key: value for key, value in choice.items() if value and key != "delta"}
        self.is_finished = "finish_reason" in self._choice
        delta = dict(choice.get("delta") or {})
        for call in delta.pop("tool_calls", None) or ():
            self._add_call(call)
        for detail in delta.pop("reasoning_details", None) or ():
            self._add_detail(detail)
        content = delta.pop("content", None)
        if content:  # Mistral sends its thinking in parts, and then plain text
            parts = self._message.setdefault("content", [])
            if isinstance(content, str) and parts and isinstance(parts[-1], str):
                parts[-1] += content
            else:
                parts += content if isinstance(content, list) else [content]
        _extend(self._message, delta)
        return content if isinstance(content, str) else ""

    def _add_call(self, piece: dict[str, Any]) -> None:
        """Gemini and older Ollama give all calls one index, or none. There a new id begins a new call."""
        index = piece.pop("index", None)
        call = self._calls.get(index)
        is_named_again = (piece.get("function") or {}).get("name") and index is None and not piece.get("id")
        if (
            call is None
            or is_named_again
            or (piece.get("id") and call.get("id") not in (None, "", piece["id"]))
        ):
            call = self._calls[index] = {}
            self._message.setdefault("tool_calls", []).append(call)
        _extend(call, piece)

    def _add_detail(self, piece: dict[str, Any]) -> None:
        details = self._message.setdefault("reasoning_details", [])
        is_more = details and all(details[-1].get(key) == piece.get(key) for key in ("type", "index"))
        if is_more and "data" not in piece:  # encrypted reasoning comes whole
            _extend(details[-1], piece)
        else:
            details.append(piece)


class Message:
    """The events of Anthropic's Messages API."""

    def __init__(self) -> None:
        self._blocks: dict[int, dict[str, Any]] = {}
        self.whole: dict[str, Any] = {"content": []}
        self.is_finished = False

    def take(self, event: dict[str, Any]) -> str:
        kind, delta = event.get("type"), event.get("delta") or {}
        if kind == "message_start":
            self.whole |= event["message"] | {"content": []}
        elif kind == "content_block_start":
            self.whole["content"].append(block := event["content_block"])
            self._blocks[event["index"]] = block
            return str(block.get("text") or "")
        elif kind == "content_block_delta":
            _extend(self._blocks[event["index"]], {key: delta[key] for key in delta.keys() - {"type"}})
            return str(delta.get("text") or "")
        elif kind == "message_delta":
            counts = {key: count for key, count in (event.get("usage") or {}).items() if count}
            self.whole |= delta | {"usage": (self.whole.get("usage") or {}) | counts}
            self.is_finished = True
        return ""
