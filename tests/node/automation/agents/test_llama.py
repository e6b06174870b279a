"""A real model under llama.cpp. Opt-in: HOLON_TEST_GGUF names a small instruct model that speaks ChatML.

It was written for SmolLM2-135M-Instruct, which can make one tool call and little more.
"""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from holon_node.adapters.providers.sdks import Sdks
from holon_node.core.errors import HolonError
from holon_node.core.models import ChatMessage, ModelEndpoint, ModelRequest, Tool
from tests.kit.cluster import Cluster
from tests.kit.models import Tap
from tests.needs import need_program
from tests.node.automation.agents.holons import failure_of, go, talker, thinker

GGUF = os.environ.get("HOLON_TEST_GGUF")
CONTEXT = 4096
CODE = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}

pytestmark = [
    pytest.mark.skipif(not GGUF, reason="opt-in: set HOLON_TEST_GGUF to a model's file"),
    pytest.mark.timeout(900),
]


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -c {CONTEXT} -np 1 -t 1 --temp 0 --offline --jinja".split()
    template = Path(__file__).with_name("chatml_tools.jinja")
    command = [need_program("llama-server"), "-m", GGUF, *options, "--chat-template-file", template]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not _is_ready(origin := f"http://127.0.0.1:{port}"):
                assert server.poll() is None, "llama-server has ended"
                time.sleep(0.2)
            yield f"{origin}/v1"
        finally:
            server.kill()


def _is_ready(origin):
    try:
        return httpx.get(f"{origin}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.fixture
async def holon(nursery):
    holon = await Cluster(nursery).holon("alder")
    holon.machine.runtime.models = Sdks()
    return holon


def table(url, max_output=96, provider="openai"):
    where = f'provider = "{provider}"\nurl = "{url}"'
    return f'[models.default]\n{where}\nmodel = "small"\nmax_output = {max_output}\n'


async def data_of(holon, event_type):
    return [each.data for each in await holon.history(event_type)]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_a_real_model_makes_a_tool_call_and_is_held_to_its_budget(holon, url, provider):
    role = '"Use the RunCode function to run the code 6 * 7."'
    await holon.apply(
        thinker(role, models=table(url, provider=provider), more="[budget]\nrun = { turns = 4 }")
    )
    run = await go(holon)
    replies, acts = await data_of(holon, "agent.replied"), await data_of(holon, "agent.acted")
    assert not await data_of(holon, "agent.unanswered")  # the server took every request
    assert run.state == "failed" or "<tool_" not in run.tracks[0].value
    assert acts[0]["tool"] == replies[0]["calls"][0]  # which one is beyond so small a model
    assert 2 <= len(replies) <= 4 and replies[1]["input"] > replies[0]["input"]  # it was sent the result
    assert (await holon.spending()).today.tokens == sum(each["input"] + each["output"] for each in replies)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_a_real_stream_gives_the_reply_and_the_count_that_come_whole(url, provider):
    endpoint = ModelEndpoint(provider, url, "small", 300, None, extra_body={"cache_prompt": False})
    run = Tool(name="RunCode", description="Runs Python.", parameters=CODE)
    for text, tools in (
        ("Name three colours.", ()),
        ("Call RunCode with the code 1+1", (run,)),
    ):
        request = ModelRequest(
            system="Help.", messages=[ChatMessage(role="user", text=text)], tools=tools, max_output=48
        )
        whole, streamed = [
            await Sdks().complete(endpoint, request, tap := Tap(each)) for each in (False, True)
        ]
        assert _gist(streamed) == _gist(whole) and streamed.usage.output > 0
        assert streamed.message.calls if tools else len(tap.pieces) > 3
        assert "".join(tap.pieces) == streamed.message.text


def _gist(reply):
    """The arguments of a call that was cut off are not JSON, and the node never uses them."""
    calls = [(each.name, reply.stop == "done" and json.loads(each.arguments)) for each in reply.message.calls]
    return reply.message.text, calls, reply.stop, reply.usage.input, reply.usage.output


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_a_real_model_that_takes_only_text_says_so_of_an_image(holon, url, provider):
    await holon.apply(talker(models=table(url, provider=provider)))
    with pytest.raises(HolonError, match="cannot take the images"):
        await holon.ask("What is this?", files=[("leaf.gif", b"GIF89a" + bytes(20))])


async def test_a_real_reply_that_is_cut_off_is_never_taken_for_an_answer(holon, url):
    await holon.apply(
        thinker('"Tell a very long story."', models=table(url, 16), more="[budget]\nrun = { turns = 1 }")
    )
    assert (await failure_of(holon))[0] == "budget"
    assert [(each["stop"], each["output"]) for each in await data_of(holon, "agent.replied")] == [
        ("cut_off", 16)
    ]


async def test_a_real_context_that_is_full_is_recognised(holon, url):
    await holon.apply(talker(models=table(url)))
    with pytest.raises(HolonError, match="cannot take so long a request"):
        await holon.ask("7" * 6000)  # a token for each digit
