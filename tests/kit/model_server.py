"""The scripts of tests.kit.models over HTTP on loopback, in OpenAI's format and in Anthropic's.

It refuses what the providers document that they refuse. A step may also be a `Raw` answer, or a `Stream`.
"""

import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from holon_node.core.models import ChatMessage, ModelRequest, Tool, ToolCall
from tests.kit.models import ScriptedModels, as_reply

HANG = object()  # a step: no answer comes


@dataclass
class Raw:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


@dataclass
class Stream:
    """Server-sent events. Each is an object, text that is sent as it is, or a threading.Event to wait for."""

    events: list


def _in_pieces(text):
    return [text[at : at + 5] for at in range(0, len(text or ""), 5)]


def chunk(finish=None, **delta):
    return {
        "object": "chat.completion.chunk",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
    }


def _stream_openai(whole):
    (choice,) = whole["choices"]
    yield chunk(role="assistant", content="")
    yield from (chunk(content=each) for each in _in_pieces(choice["message"]["content"]))
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        yield chunk(tool_calls=[{"index": index, **call, "function": call["function"] | {"arguments": ""}}])
        for each in _in_pieces(call["function"]["arguments"]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": each}}])
    yield chunk(choice["finish_reason"])
    yield {"object": "chat.completion.chunk", "choices": [], "usage": whole["usage"]}
    yield "data: [DONE]\n\n"


def _stream_anthropic(whole):
    begun = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": whole | begun}
    yield {"type": "ping"}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "tool_use":
            empty, pieces = {"input": {}}, _in_pieces(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": each} for each in ["", *pieces]]
        else:
            empty = dict.fromkeys([key for key in block if key != "type"], "")
            deltas = [{"type": f"{key}_delta", key: each} for key in empty for each in _in_pieces(block[key])]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": each} for each in deltas)
        yield {"type": "content_block_stop", "index": index}
    counted = {"output_tokens": whole["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": counted}
    yield {"type": "message_stop"}


def _text_in(content):
    return content if isinstance(content, str) else "".join(each.get("text", "") for each in content)


def _from_openai(body):
    system, *rest = body["messages"]
    assert system["role"] == "system"
    messages = [
        ChatMessage(
            role=each["role"],
            text=_text_in(each["content"]),
            answers=each.get("tool_call_id"),
            calls=[ToolCall(id=call["id"], **call["function"]) for call in each.get("tool_calls", ())],
        )
        for each in rest
    ]
    tools = [Tool(**each["function"]) for each in body.get("tools", ())]
    assert all(len(each.description) <= 1024 for each in tools), "a description is too long"
    most = body.get("max_tokens") or body["max_completion_tokens"]
    return ModelRequest(system=system["content"], messages=messages, tools=tools, max_output=most)


def _from_anthropic(body):
    messages = []
    for number, each in enumerate(body["messages"]):
        assert each["role"] == ("user", "assistant")[number % 2], "roles must alternate"
        blocks, calls = each["content"], []
        assert blocks and all(block["text"].strip() for block in blocks if block["type"] == "text")
        for block in blocks:
            if block["type"] == "tool_result":
                answer = {
                    "answers": block["tool_use_id"],
                    "text": block["content"],
                    "failed": block["is_error"],
                }
                messages.append(ChatMessage(role="tool", **answer))
            elif block["type"] == "tool_use":
                assert re.fullmatch(r"[\w-]+", block["id"]) and isinstance(block["input"], dict)
                calls.append(
                    ToolCall(id=block["id"], name=block["name"], arguments=json.dumps(block["input"]))
                )
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        if text or calls:
            messages.append(ChatMessage(role=each["role"], text=text, calls=calls))
    tools = [
        Tool(name=each["name"], description=each["description"], parameters=each["input_schema"])
        for each in body.get("tools", ())
    ]
    return ModelRequest(system=body["system"], messages=messages, tools=tools, max_output=body["max_tokens"])


def _check_calls_are_answered(messages):
    awaited = []
    for each in messages:
        if each.role == "tool":
            assert awaited and awaited.pop(0) == each.answers, "a result without its call"
        else:
            assert not awaited, "a call without its result"
            awaited = [call.id for call in each.calls]
    assert not awaited and messages[-1].role != "assistant"


def _to_openai(reply, model):
    said = reply.message
    calls = [
        {"id": f"call_{n}", "type": "function", "function": {"name": each.name, "arguments": each.arguments}}
        for n, each in enumerate(said.calls)
    ]
    finish = {"cut_off": "length", "declined": "content_filter"}.get(
        reply.stop, "tool_calls" if calls else "stop"
    )
    message = {"role": "assistant", "content": said.text or None, **({"tool_calls": calls} if calls else {})}
    usage = reply.usage and {
        "prompt_tokens": reply.usage.input,
        "completion_tokens": reply.usage.output,
        "total_tokens": reply.usage.input + reply.usage.output,
        "prompt_tokens_details": {"cached_tokens": reply.usage.cached},
    }
    choices = [{"index": 0, "finish_reason": finish, "message": message}]
    return {
        "id": "c1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": choices,
        "usage": usage,
    }


def _to_anthropic(reply, model):
    said, used = reply.message, reply.usage
    content = [*(said.thinking.blocks if said.thinking else ())]
    content += [{"type": "text", "text": said.text}] if said.text else []
    content += [
        {"type": "tool_use", "id": f"toolu_{n}", "name": each.name, "input": json.loads(each.arguments)}
        for n, each in enumerate(said.calls)
    ]
    stop = {"cut_off": "max_tokens", "declined": "refusal"}.get(
        reply.stop, "tool_use" if said.calls else "end_turn"
    )
    usage = {
        "input_tokens": used.input - used.cached - used.cache_written,
        "output_tokens": used.output,
        "cache_read_input_tokens": used.cached,
        "cache_creation_input_tokens": used.cache_written,
    }
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": model}
    return {**head, "content": content, "stop_reason": stop, "usage": usage}


_DIALECTS = {
    "/v1/chat/completions": (_from_openai, _to_openai, _stream_openai),
    "/v1/messages": (_from_anthropic, _to_anthropic, _stream_anthropic),
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.raw = self.rfile.read(int(self.headers["content-length"]))
        self.body = json.loads(self.raw)
        self.server.received.append(self)
        try:
            answer = self._answer()
        except (AssertionError, KeyError) as error:
            answer = Raw(400, {"error": {"type": "invalid_request_error", "message": repr(error)}})
        self._send(answer)

    def do_GET(self):
        self._send(self.server.pages.get(self.path, Raw(404, "404 page not found")))

    def _send(self, answer):
        if answer is HANG:
            self.server.closing.wait()
            return
        if isinstance(answer, Stream):
            self._stream(answer.events)
            return
        is_text = isinstance(answer.body, str)
        body = (answer.body if is_text else json.dumps(answer.body)).encode()
        headers = {
            "content-type": "text/html" if is_text else "application/json",
            "content-length": len(body),
        }
        with suppress(ConnectionError):
            self.send_response(answer.status)
            for name, value in (headers | answer.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def _stream(self, events):
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header("content-type", "text/event-stream; charset=utf-8")
            self.end_headers()
            for each in events:
                if isinstance(each, threading.Event):
                    each.wait(60)
                elif isinstance(each, str):
                    self.wfile.write(each.encode())
                else:
                    name = f"event: {each['type']}\n" if "type" in each else ""
                    self.wfile.write(f"{name}data: {json.dumps(each)}\n\n".encode())

    def _answer(self):
        read, write, stream = _DIALECTS[self.path]
        request = read(self.body)
        _check_calls_are_answered(request.messages)
        script = self.server.models.script_for(self.body["model"], request)
        assert script is not None, "no script is left"
        step = script.next(request)
        step = step(request) if callable(step) else step
        if step is HANG or isinstance(step, Raw | Stream):
            return step
        whole = write(as_reply(step), self.body["model"])
        return Stream(list(stream(whole))) if self.body.get("stream") else Raw(200, whole)

    def log_message(self, *arguments):
        pass


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models = ScriptedModels()
        self.script = self.models.script
        self.received = []
        self.pages = {}  # by path: the answer to a GET
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def table(self, provider="openai", name="default", more=""):
        return f'[models.{name}]\nprovider = "{provider}"\nurl = "{self.url}"\nmodel = "{name}"\n{more}\n'
