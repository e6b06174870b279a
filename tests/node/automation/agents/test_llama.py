"""A real model under llama.cpp. Opt-in: HOLON_TEST_GGUF names a small instruct model that speaks ChatML.

It was written for SmolLM2-135M-Instruct, which can make one tool call and little more.
"""

import os
import socket
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from holon_node.adapters.providers.sdks import Sdks
from holon_node.core.errors import HolonError
from tests.kit.cluster import Cluster
from tests.needs import need_program
from tests.node.automation.agents.holons import failure_of, go, talker, thinker

GGUF = os.environ.get("HOLON_TEST_GGUF")
CONTEXT = 4096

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
