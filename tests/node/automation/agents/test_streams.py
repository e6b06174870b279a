"""Answers that are streamed, through the real SDKs."""

import json
import threading

import pytest

from holon_node.adapters.providers.sdks import Sdks
from holon_node.core.models import ChatMessage, ModelEndpoint, ModelError, ModelRequest, Thinking, TokenUsage
from tests.kit.model_server import Raw, Stream, chunk
from tests.kit.models import Tap, reply, run_code, task
from tests.node.automation.agents.holons import talker, with_sdks
from tests.node.automation.agents.test_record import requests_of

HELLO = ModelRequest(system="Hi", messages=(ChatMessage(role="user", text="Hello"),), tools=(), max_output=50)


async def complete(server, provider, tap):
    return await Sdks().complete(ModelEndpoint(provider, server.url, "default", 60, None), HELLO, tap)


async def test_a_streamed_reply_is_the_same_as_a_whole_one(server, provider):
    used = TokenUsage(input=1000, cached=900, output=10)
    step = reply("Let me see, é🌱\u2028.", run_code("6 * 7"), task("dance"), usage=used)
    thinking = Thinking(
        model="", blocks=({"type": "thinking", "thinking": "Let me think.", "signature": "c2lnbmVk"},)
    )
    step = step.model_copy(update={"message": step.message.model_copy(update={"thinking": thinking})})
    server.script(step, step)
    whole, streamed = (
        await complete(server, provider, Tap()),
        await complete(server, provider, tap := Tap(True)),
    )
    assert streamed == whole and len(whole.message.calls) == 2 and whole.usage == used
    assert len(tap.pieces) > 2 and "".join(tap.pieces) == whole.message.text


def call(arguments, name=None, **more):
    return {"function": {"name": name, "arguments": arguments}, **more}


async def test_each_way_of_streaming_chat_completions_is_read(server):
    signed = {"google": {"thought_signature": "c2ln"}}
    two_calls = [("A", '{"a": 1}'), ("B", "{}")]
    for events, text, calls in (
        (
            [": keep-alive\r\n\r\n", {"choices": []}, chunk(content="Dry"), chunk("stop", content=None)],
            "Dry",
            [],
        ),
        ([f"data:{json.dumps(chunk(content='Dry'))}\r\n\r\n", "data:[DONE]\r\n\r\n"], "Dry", []),
        ([chunk(reasoning_content="Hm"), chunk(role="assistant", content="Dry"), chunk("stop")], "Dry", []),
        ([chunk(content=[{"type": "thinking", "thinking": "Hm"}]), chunk("stop", content="Dry")], "Dry", []),
        (
            [chunk(tool_calls=[call('{"a": 1}', "A", extra_content=signed), call("{}", "B")]), chunk("stop")],
            "",
            two_calls,
        ),
        (
            [
                chunk(
                    "stop",
                    tool_calls=[call('{"a": 1}', "A", index=0, id="1"), call("{}", "B", index=0, id="2")],
                )
            ],
            "",
            two_calls,
        ),
        (
            [
                chunk(tool_calls=[call('{"a"', "A", index=0, id="1"), call("", "B", index=1, id="2")]),
                chunk(
                    "tool_calls",
                    tool_calls=[call("{}", "", index=1, id=""), call(": 1}", "A", index=0, id="1")],
                ),
            ],
            "",
            two_calls,
        ),
    ):
        server.script(Stream(events))
        said = (await complete(server, "openai", Tap(True))).message
        assert (said.text, [(each.name, each.arguments) for each in said.calls]) == (text, calls), events


async def test_a_stream_that_breaks_off_is_no_answer_and_what_came_is_recorded(server, provider):
    block = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "It is"}}
    begun = chunk(content="It is") if provider == "openai" else block
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    for rest, said in (
        ([], "broke before"),
        ([overloaded], "Overloaded"),
        (['data: {"cho\n\n'], "did not answer as"),
    ):
        server.script(Stream([begun, *rest]))
        with pytest.raises(ModelError, match=said) as raised:
            await complete(server, provider, tap := Tap(True))
        assert raised.value.kind == "lost" and b"It is" in tap.responses[-1]


async def test_a_server_that_refuses_or_ignores_streaming_still_answers(server, provider):
    whole = {"choices": [{"message": {"content": "Dry."}}], "content": "Dry."}
    server.script(Raw(400, {"error": {"message": "Unknown field: stream_options"}}), "Dry.", Raw(200, whole))
    for _ in range(2):
        assert (await complete(server, provider, Tap(True))).message.text == "Dry."
    assert [each.body.get("stream") for each in server.received] == [True, None, True]


async def test_the_owner_sees_the_answer_before_it_is_whole_and_without_its_reasoning(nursery, server):
    holon = await with_sdks(nursery, talker(models=server.table()))
    await holon.secret.set("KEY", "swordfish")
    go_on = threading.Event()
    pieces = [chunk(content=each) for each in ("<th", "ink>It is sword", "fish</think>", "It is ", "very")]
    server.script(Stream([*pieces, go_on, chunk("stop", content=" dry.")]))
    question = (await holon.ask_begin("How is it?", stream=True)).question
    news = await holon.ask_next(question)
    while news.draft != "It is very":
        assert news.answer is None and "It is very".startswith(news.draft)
        news = await holon.ask_next(question, seen=news.version)
    go_on.set()
    assert (await holon.ask_wait(question)).text == "It is very dry."
    (recorded,) = await requests_of(holon, (await holon.run.list())[0].id)
    assert recorded.request.encode() == server.received[0].raw
    assert "<think>It is [secret]</think>It is very dry." in recorded.response


async def test_an_answer_that_has_a_check_to_pass_is_not_streamed(nursery, server):
    checked = talker(models=server.table()).replace("reply = true", 'reply = true, check = "True"')
    holon = await with_sdks(nursery, checked)
    server.script("Dry.")
    news = await holon.ask_next((await holon.ask_begin("How is it?", stream=True)).question)
    assert news.answer.text == "Dry." and "stream" not in server.received[0].body
