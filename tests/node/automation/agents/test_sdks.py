"""Whole agent loops through the real openai and anthropic SDKs, against a scripted server on loopback."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from holon_node.adapters.providers.sdks import Sdks
from holon_node.core import extras
from holon_node.core.models import ChatMessage, ModelEndpoint, ModelError, ModelRequest, Thinking, TokenUsage
from tests.kit.cluster import Cluster
from tests.kit.model_server import HANG, ModelServer, Raw
from tests.kit.models import Tap, all_of, reply, run_code, task
from tests.node.automation.agents.holons import answer_of, failure_of, thinker

KEY = "sk-swordfish"
HELLO = ModelRequest(
    system="Be brief.", messages=(ChatMessage(role="user", text="Hello"),), tools=(), max_output=50
)


@pytest.fixture
async def holon(nursery):
    holon = await Cluster(nursery).holon("alder")
    holon.machine.runtime.models = Sdks()
    await holon.secret.set("KEY", KEY)
    return holon


async def complete(server, provider, timeout_s=120, url=None, key=KEY):
    endpoint = ModelEndpoint(provider, url or server.url, "default", timeout_s, key)
    return await Sdks().complete(endpoint, HELLO, Tap())


async def test_a_loop_with_calls_a_rate_limit_and_cut_off_replies(holon, server, provider):
    more = 'key = { secret = "KEY" }\nprice = { input = 1, output = 10, cached = 0.1 }'
    await holon.apply(thinker(group='may = ["task", "child"]', models=server.table(provider, more=more)))
    script = server.script(
        ["Let me see.", run_code("6 * 7"), task("dance")],
        Raw(429, {"error": {"type": "rate_limit_error", "message": "Slow down"}}, {"retry-after": "1"}),
        reply(run_code("1 / "), stop="cut_off"),
        reply(),
        run_code("'é🌱'"),
        reply("It is ", stop="cut_off"),
        reply("42.", usage=TokenUsage(input=1000, cached=900, output=10)),
    )
    assert await answer_of(holon) == "It is 42."
    assert [each.get("value") for each in script.results] == [42, None, "é🌱"]
    assert [each.name for each in script.requests[0].tools] == ["RunCode", "SendMessage", "Task"]
    today = (await holon.spending()).today
    assert (today.turns, today.tokens, today.money) == (6, 1560, 0.00129)
    login = {"openai": ("authorization", f"Bearer {KEY}"), "anthropic": ("x-api-key", KEY)}[provider]
    assert {each.headers[login[0]] for each in server.received} == {login[1]}


async def test_one_provider_takes_over_the_others_transcript(holon, server, provider):
    other = {"openai": "anthropic", "anthropic": "openai"}[provider]
    await holon.apply(
        thinker(models=server.table(provider, more='fallback = "b"') + server.table(other, "b"))
    )
    server.script(run_code("7"), reply(stop="declined"), model="default")
    spare = server.script("Seven.", model="b")
    assert await answer_of(holon) == "Seven." and spare.results == [{"value": 7}]


async def test_a_key_that_the_provider_echoes_is_not_recorded(holon, server, provider):
    await holon.apply(thinker(models=server.table(provider, more='key = { secret = "KEY" }')))
    server.script(Raw(401, {"error": {"message": f"Incorrect API key provided: {KEY}"}}))
    assert "401: Incorrect API key provided: [secret]. Check its key." in (await failure_of(holon))[1]
    assert KEY not in repr(holon.machine.store.contents())


async def test_anthropics_thinking_goes_back_unchanged_or_if_that_is_refused_not_at_all(holon, server):
    await holon.apply(thinker(models=server.table("anthropic")))
    block = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    said = reply(run_code("1")).message.model_copy(update={"thinking": Thinking(model="", blocks=(block,))})
    stale = error(400, message="messages.1.content.0: Invalid `signature` in `thinking` block")
    server.script(reply().model_copy(update={"message": said}), stale, "Done.")
    assert await answer_of(holon) == "Done."
    first, second = (each.body["messages"][1]["content"] for each in server.received[1:])
    assert first == [block, *second]


def calling(arguments, **more):
    call = {"id": "a", "type": "function", "function": {"name": "RunCode", "arguments": arguments}, **more}
    said = {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [call]}
    return Raw(200, {"choices": [{"finish_reason": "tool_calls", "message": said}]})


async def test_a_reasoning_model_behind_chat_completions_gets_what_it_insists_on(holon, server):
    await holon.apply(thinker(models=server.table("openai")))
    signed = {"google": {"thought_signature": "c2ln"}}
    server.script(
        error(400, message="To use function tools, use /v1/responses or set reasoning_effort to 'none'."),
        error(
            400, message="Could not finish the message because max_tokens or model output limit was reached"
        ),
        calling('```json\n{"code": "1"}\n```'),
        calling('{"code": "1"}', extra_content=signed),
        "Done.",
    )
    assert await answer_of(holon) == "Done."
    bodies = [each.body for each in server.received]
    assert [each.get("reasoning_effort") for each in bodies] == [None, *["none"] * 4]
    assert bodies[2]["max_tokens"] == 2 * bodies[1]["max_tokens"]
    assert (await holon.history("agent.replied"))[0].data["output"] == bodies[1]["max_tokens"]
    said = bodies[-1]["messages"][-2]
    assert (said["reasoning_content"], said["tool_calls"][0]["extra_content"]) == ("Hm.", signed)


def error(status, headers=None, **fields):
    return Raw(status, {"error": {"message": "No", **fields}}, headers or {})


TROUBLES = [
    (error(429, {"retry-after": "7"}), "busy", 7),
    (error(429, {"retry-after-ms": "1500"}), "busy", 1.5),
    (error(429, {"retry-after": "nan"}), "busy", None),
    (error(429, details=[{"retryDelay": "34s"}]), "busy", 34),
    (error(529, type="overloaded_error"), "busy", None),
    (Raw(502, "<html>Bad gateway</html>"), "busy", None),
    (error(429, type="insufficient_quota", code="credit_balance_exhausted"), "refused", None),
    (
        error(429, type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
        "refused",
        None,
    ),
    (error(404), "refused", None),
    (Raw(307, {}, {"location": "/elsewhere"}), "refused", None),
    (error(400, code="context_length_exceeded"), "too_long", None),
    (error(400, message="prompt is too long: 210000 tokens > 200000 maximum"), "too_long", None),
    (error(400, type="exceed_context_size_error"), "too_long", None),
    (error(400, message="input length and `max_tokens` exceed context limit: 9 + 9 > 9"), "too_long", None),
    (error(413), "too_long", None),
    (Raw(200, "<html>A router's login page</html>"), "lost", None),
    (Raw(200, {"choices": []}), "lost", None),
    (Raw(200, {}, {"content-length": 999}), "lost", None),
]


async def test_each_error_is_told_apart_and_the_sdk_itself_never_retries(server, provider):
    for count, (step, kind, retry_after_s) in enumerate(TROUBLES, start=1):
        server.script(step)
        with pytest.raises(ModelError) as raised:
            await complete(server, provider)
        assert (raised.value.kind, raised.value.retry_after_s) == (kind, retry_after_s), step
        assert len(server.received) == count


async def test_a_silent_server_times_out_and_a_closed_port_is_unreachable(server, provider):
    server.script(HANG)
    with pytest.raises(ModelError, match="its timeout"):
        await complete(server, provider, timeout_s=0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(ModelError, match="Is its server running"):
            await complete(server, provider, url=f"http://127.0.0.1:{ours.getsockname()[1]}")


async def test_a_model_that_refuses_max_tokens_is_sent_its_newer_name(server):
    server.script(error(400, param="max_tokens", code="unsupported_parameter"), "Hi.", "Hi.")
    for _ in range(2):
        await complete(server, "openai")
    assert ["max_completion_tokens" in each.body for each in server.received] == [False, True, True]


def saying(content, finish="stop", usage=None, **more):
    choice = {"finish_reason": finish, "message": {"role": "assistant", "content": content}}
    return Raw(200, {"choices": [choice], "usage": usage, **more})


def text_part(text):
    return {"type": "text", "text": text}


async def test_content_in_parts_gives_its_text_and_none_of_its_thinking(server):
    """https://github.com/vercel/ai/issues/8012"""
    for content in (
        [{"type": "thinking", "thinking": [text_part("private")]}, text_part("It is "), text_part("dry.")],
        [{"type": "thinking", "thinking": "private"}, {"type": "output_text", "text": "It is dry."}],
        [{"type": "reasoning", "text": "private"}, "It is dry.", {"type": "reference", "reference_ids": [1]}],
        [{"text": "private", "thought": True}, {"text": "It is dry."}],
        text_part("It is dry."),
    ):
        server.script(saying(content))
        assert (await complete(server, "openai")).message.text == "It is dry.", content


async def test_each_spelling_of_an_unfinished_reply_is_known(server):
    for step, stop in (
        (saying("It is", "model_length"), "cut_off"),
        (saying([{"type": "refusal", "refusal": "No."}]), "declined"),
        (Raw(200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}), "declined"),
    ):
        server.script(step)
        assert (await complete(server, "openai")).stop == stop
    failed = {"message": {"content": "It is"}, "error": {"code": 502, "message": "Upstream went away"}}
    for step, said in (
        (saying("It is", "insufficient_system_resource"), "insufficient_system_resource"),
        (Raw(200, {"choices": [failed]}), "502: Upstream went away"),
    ):
        server.script(step)
        with pytest.raises(ModelError, match=said) as raised:
            await complete(server, "openai")
        assert raised.value.kind == "lost"


WORDS = "The moon is full"
WRAPPED = [
    (400, {"object": "error", "message": WORDS}, "refused"),
    (400, [{"error": {"code": 400, "message": WORDS}}], "refused"),
    (400, {"code": "Client specified an invalid argument", "error": WORDS}, "refused"),
    (400, {"error": {"message": json.dumps({"error": {"message": WORDS}})}}, "refused"),
    (400, {"error": {"metadata": {"raw": json.dumps({"message": WORDS})}}}, "refused"),
    (400, {"errors": [{"message": WORDS}]}, "refused"),
    (400, {"error": {"message": WORDS, "code": "tool_use_failed"}}, "lost"),
    (401, {"detail": WORDS}, "refused"),
    (422, {"message": {"detail": [{"loc": ["body", "seed"], "msg": WORDS}]}}, "refused"),
    (400, {"unheard_of": WORDS}, "refused"),
    (500, f"{WORDS}\n", "busy"),
    (503, f"<html><title>{WORDS}</title><body>...</body></html>", "busy"),
    (200, {"error": {"code": 429, "message": WORDS}}, "busy"),
    (200, {"error": {"code": 402, "message": WORDS}}, "refused"),
    (200, {"type": "error", "error": {"message": f"\x1b\ud800{WORDS}"}}, "lost"),
    (200, {"choices": None, "base_resp": {"status_code": 1008, "status_msg": WORDS}}, "lost"),
]


async def test_an_error_in_any_wrapping_is_given_in_the_providers_own_words(server, provider):
    """https://github.com/vercel/ai/issues/8012"""
    for status, body, kind in WRAPPED:
        server.script(Raw(status, body))
        with pytest.raises(ModelError) as raised:
            await complete(server, provider)
        said = str(raised.value)
        assert WORDS in said and said.isprintable() and raised.value.kind == kind, body
        assert "<" not in said and ("{" not in said or "unheard_of" in body)


async def test_the_context_size_that_an_error_states_is_read(server):
    for message in (
        "This model's maximum context length is 4096 tokens. However, you requested 5000 tokens",
        "prompt is too long: 5000 tokens > 4096 maximum",
        "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it",
        "This model's maximum prompt length is 4096 but the request contains 5000 tokens.",
        "Prompt contains 5000 tokens, too large for model with 4096 maximum context length",
        "The input token count (5000) exceeds the maximum number of tokens allowed (4096).",
    ):
        server.script(error(400, message=message))
        with pytest.raises(ModelError) as raised:
            await complete(server, "openai")
        assert (raised.value.kind, raised.value.context) == ("too_long", 4096), message


async def test_reasoning_is_charged_once_however_it_is_counted(holon, server):
    """https://github.com/UKGovernmentBEIS/inspect_ai/issues/5528"""
    await holon.apply(thinker(models=server.table(more="price = { input = 1, output = 10 }")))
    details = {"completion_tokens_details": {"reasoning_tokens": 950}}
    for usage in (
        {"prompt_tokens": 100, "completion_tokens": 50, "total_tokens": 1100},
        {"prompt_tokens": 100, "completion_tokens": 50, "total_tokens": 1100, **details},
        {"prompt_tokens": 100, "completion_tokens": 1000, "total_tokens": 1100, **details},
        {"prompt_tokens": 100, "completion_tokens": 50, **details},
        {"prompt_tokens": "100", "completion_tokens": None, "total_tokens": 1100.0},
        {"input_tokens": 100, "output_tokens": 1000},
    ):
        server.script(saying("Dry.", usage=usage))
        await answer_of(holon)
        charged = (await holon.history("agent.replied"))[-1].data
        assert (charged["input"], charged["output"], charged["money"]) == (100, 1000, 0.0101), usage
    server.script(saying([{"type": "thinking", "thinking": "Hm." * 1000}, text_part("Dry.")]))
    await answer_of(holon)
    assert (await holon.history("agent.replied"))[-1].data["output"] > 1000  # uncounted, so estimated


def from_ollama(server, context, *steps, counted=2050):
    loaded = [
        {"name": "other:8b", "context_length": 99},
        {"name": "default:latest", "context_length": context},
    ]
    server.pages["/api/ps"] = Raw(200, {"models": loaded})
    usage = {"prompt_tokens": counted, "completion_tokens": 2}
    return server.script(*(saying(each, usage=usage, system_fingerprint="fp_ollama") for each in steps))


async def test_a_reply_to_a_prompt_that_ollama_has_cut_is_never_used(holon, server):
    """Its default context is 4,096 tokens, and it cuts silently: https://github.com/ollama/ollama/issues/3839"""
    await holon.apply(thinker(models=server.table()))
    server.script(run_code("'a ' * 3500"), run_code("'b ' * 3500"))
    server.models.summaries("<think>private</think>I made two texts.")
    script = from_ollama(server, 4096, "A guess.", "An answer.")
    assert await answer_of(holon) == "An answer."
    assert "I made two texts" in all_of(script.requests[1]) and "private" not in all_of(script.requests[1])

    words = "word " * 1500
    await holon.apply(thinker(f'"{words}"', models=server.table(), more=f'[agent]\ninstructions = "{words}"'))
    for counted in (4096, 2050):  # versions differ in how much they keep
        from_ollama(server, 4096, "A guess.", counted=counted)
        said = (await failure_of(holon))[1]
        assert "4,096 tokens" in said and "OLLAMA_CONTEXT_LENGTH=32000" in said
    from_ollama(server, 4096, "It just fits.", counted=3900)
    assert await answer_of(holon) == "It just fits."
    from_ollama(server, 32000, "An answer.")
    assert await answer_of(holon) == "An answer."


async def test_a_server_that_wants_the_sides_to_take_turns_gets_that(holon, server):
    """https://github.com/mistralai/mistral-common/issues/169"""
    await holon.apply(thinker(models=server.table()))
    refusal = Raw(400, {"object": "error", "message": "Unexpected role 'user' after role 'tool'"})
    script = server.script(run_code("1"), reply(), refusal, "Done.")
    assert await answer_of(holon) == "Done."
    assert [each.role for each in script.requests[-1].messages[-3:]] == ["tool", "assistant", "user"]


SETTINGS = """
temperature = 0
top_p = 0.9
reasoning_effort = " Low"
headers = { X-Title = "Garden", Authorization = { secret = "GATE" } }
extra_body = { top_k = 20, chat_template_kwargs = { enable_thinking = false } }
key = { secret = "KEY" }
"""


async def test_a_models_settings_are_sent_and_its_secret_headers_are_never_recorded(holon, server, provider):
    await holon.secret.set("GATE", "Bearer open-sesame")
    await holon.apply(thinker(models=server.table(provider, more=SETTINGS)))
    server.script(error(403, message="open-sesame has expired"))
    assert "[secret] has expired" in (await failure_of(holon))[1]
    assert "open-sesame" not in repr(holon.machine.store.contents())
    (sent,) = server.received
    assert (sent.headers["x-title"], sent.headers.get_all("authorization")) == (
        "Garden",
        ["Bearer open-sesame"],
    )
    effort = {"openai": {"reasoning_effort": "low"}, "anthropic": {"output_config": {"effort": "low"}}}
    wanted = {"temperature": 0, "top_p": 0.9, "top_k": 20, "chat_template_kwargs": {"enable_thinking": False}}
    assert sent.body.items() >= (wanted | effort[provider]).items()


def test_the_manual_names_only_anthropic_models_that_the_sdk_lists():
    from anthropic.types import Model

    manual = (Path(__file__).parents[4] / "docs/how-to/models.md").read_text()
    named = set(re.findall(r"claude-[\w-]+", manual))
    assert named and named <= set(get_args(get_args(Model)[0]))


async def test_nothing_is_taken_from_the_environment(server, provider, monkeypatch):
    with ModelServer() as decoy:
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, decoy.url)
        for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
            monkeypatch.setenv(name, "planted")
        monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", "X-Token: planted")
        server.script("Hi.")
        assert (await complete(server, provider, key=None)).message.text == "Hi."
    headers = server.received[0].headers
    assert not decoy.received and "planted" not in str(headers)
    assert "authorization" not in headers and "x-api-key" not in headers


async def test_a_missing_extra_is_named_with_its_fix(holon, server, provider, monkeypatch):
    monkeypatch.setattr(extras, "is_installed", lambda package: False)
    await holon.apply(thinker(models=server.table(provider)))
    for text in ((await failure_of(holon))[1], str(await holon.machine.node.doctor())):
        assert f"package {provider}" in text and "--models" in text


def test_the_node_imports_no_sdk_until_one_is_used():
    lazy = {"openai", "anthropic", "mcp", "opentelemetry.proto"}
    code = f"import sys, holon_node.assembly.machine; print(set(sys.modules) & {lazy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
