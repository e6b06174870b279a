"""How a client starts, ends and outlasts its node, and what it may do and may cost."""

import asyncio
import io
import itertools
import random
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import anyio
import pytest
from anyio import to_thread

import holon_node
from holon_node import HolonError
from holon_node.cli.client import Client, Home
from tests.end_to_end.processes import PATIENCE_S, Node, environment
from tests.node.api.clients import LOOPBACK, PNG, blocking, failure, pair_on


@pytest.mark.parametrize(
    "loop",
    [
        pytest.param("trio", marks=pytest.mark.slow),
        "asyncio",
        pytest.param("blocking", marks=pytest.mark.slow),
    ],
)
def test_following_and_serving_outlast_a_killed_node(loop, tmp_path):
    heard, calls = [], []

    async def until(look):
        while not look():
            await anyio.sleep(0.01)

    async def water(bed: int):
        calls.append(bed)
        if calls == [1]:
            await anyio.sleep_forever()
        return bed

    async def follow(holon, reconnect):
        async for event in holon.follow(type="counted", reconnect=reconnect):
            heard.extend([event.data["number"]] if reconnect else [])

    async def follow_in_vain(holon):
        assert (await failure(follow(holon, False)))[0] in ("interrupted", "stopped")
        heard.append("raised")

    async def main():
        opening = blocking if loop == "blocking" else holon_node.attach
        with anyio.fail_after(PATIENCE_S):
            async with opening(process.home) as node, anyio.create_task_group() as group:
                requester, worker = await pair_on(node)
                offer = partial(requester.task.offer, "worker", "Water", domain="water")
                group.start_soon(follow, requester, True)
                group.start_soon(follow_in_vain, requester)
                group.start_soon(partial(worker.serve, "water", water, idempotent=True, reconnect=True))
                await requester.emit("counted", {"number": 1})
                first = await offer(input={"bed": 1})
                await until(lambda: calls and heard)
                await to_thread.run_sync(process.kill)
                await until(lambda: "raised" in heard)
                assert (await failure(requester.peers()))[0] == "stopped"
                await to_thread.run_sync(process.start)
                await requester.emit("counted", {"number": 2})
                second = await offer(input={"bed": 2})
                assert [(await requester.task.wait(each.id)).result for each in (first, second)] == [1, 2]
                await requester.emit("counted", {"number": 3})
                await until(lambda: 3 in heard)
                group.cancel_scope.cancel()

    with Node(tmp_path / "home") as process:
        process.start()
        anyio.run(main, backend="trio" if loop == "trio" else "asyncio")
    assert (heard, sorted(calls)) == ([1, "raised", 2, 3], [1, 1, 2])


def test_embedding_under_asyncio_frees_the_home_after_an_error_or_a_cancel(home):
    async def main():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(None) as timeout, holon_node.embed(home, **LOOPBACK):
                timeout.reschedule(0)
                await asyncio.Event().wait()
        with pytest.raises(HolonError, match="no holon yet"):
            async with holon_node.embed(home, **LOOPBACK) as node:
                await node.holon().peers()
        with pytest.raises(HolonError, match="nowhere"):
            async with holon_node.embed(home, listen="nowhere", mdns=False):
                pass

    asyncio.run(main())
    assert not (home / "control.sock").exists()


@pytest.mark.parametrize("loop", ["asyncio", "trio"])
def test_the_blocking_client_works_inside_a_running_loop(process, loop):
    async def cell():
        with holon_node.attach_sync(process.home) as node:
            return node.new(f"cell-{loop}").name

    assert anyio.run(cell, backend=loop) == f"cell-{loop}"


def test_a_cancel_that_meets_its_answer_logs_no_error(process, caplog):
    async def main():
        async with holon_node.attach(process.home) as node:
            holon = node.holon((await node.new("hasty")).name)
            call = asyncio.ensure_future(holon.peers())
            process.process.send_signal(signal.SIGSTOP)
            try:
                for _ in range(50):  # by then it waits for the answer
                    await asyncio.sleep(0)
            finally:
                process.process.send_signal(signal.SIGCONT)
            for _ in range(3):  # the answer comes while the loop stands still
                process.call("status")
            asyncio.get_running_loop().call_soon(call.cancel)
            await asyncio.wait([call])
            assert call.cancelled()

    asyncio.run(main())
    assert not caplog.records


@pytest.mark.parametrize("by_url", [False, True])
def test_with_a_token_a_program_has_only_its_grants(process, by_url, monkeypatch):
    with holon_node.attach_sync(process.home) as owner, ExitStack() as stack:
        mine, peer = (owner.holon(owner.new(f"{name}-{by_url}").name) for name in ("crm", "shop"))
        worker = peer.join(mine.invite(allow="task").ticket).name
        token = mine.token.new("crm", ["task.serve:art", "task.wait:art", "attachment", "peers"]).token
        place = owner.listen("127.0.0.1:0").url if by_url else process.home
        stack.callback(owner.listen, "off")
        with pytest.raises(HolonError, match="token") as caught:
            holon_node.attach_sync(place, token=token[:-2])
        assert caught.value.code == "refused"
        monkeypatch.setenv("HOLON_TOKEN", f" {token}\n")
        pool = stack.enter_context(ThreadPoolExecutor())
        program = stack.enter_context(holon_node.attach_sync(place)).holon()
        assert program.attachment.read_bytes(program.attachment.add("a.png", io.BytesIO(PNG))) == PNG
        with pytest.raises(HolonError, match="send"):
            program.send(program.peers()[0].id, "hello")

        serving = pool.submit(program.serve, "art", lambda: "drawn", reconnect=True)
        task = peer.task.offer(worker, "Draw", domain="art")
        assert peer.task.wait(task.id, timeout=PATIENCE_S).result == "drawn"
        assert [each.type for each in program.task.follow(task.id)][-1] == "task.completed"
        mine.token.revoke("crm")
        assert serving.exception(PATIENCE_S).code == "refused"


def test_a_program_over_its_rate_is_slowed_and_not_failed(process):
    with holon_node.attach_sync(process.home) as owner:
        token = owner.holon(owner.new("busy").name).token.new("busy", ["peers"], rate=1).token
    with holon_node.attach_sync(process.home, token=token) as node:
        assert [node.holon().peers() for _ in range(11)] == [[]] * 11


def test_attaching_in_vain_leaves_no_thread_behind(tmp_path):
    before = set(threading.enumerate())
    for place, token, problem in [
        (tmp_path, None, "holon-node run"),
        ("http://127.0.0.1:7656", None, "needs a token"),
        ("127.0.0.1:7656", None, "needs a token"),
        ("localhost:7656/\n", None, "needs a token"),
        ("ftp://127.0.0.1", "token", "is not a node's URL"),
        ("http://127.0.0.1:port", "token", "is not a node's URL"),
        (tmp_path, "\u201ctoken\u201d", "not a token"),
        (tmp_path, "", "not a token"),
    ]:
        with pytest.raises(HolonError, match=problem):
            holon_node.attach_sync(place, token=token)
    assert set(threading.enumerate()) <= before


SCRIPT = """
import sys, holon_node
for name in holon_node.__all__:
    getattr(holon_node, name)
node = holon_node.attach_sync(sys.argv[1])
holon = node.holon(node.new("script").name)
holon.attachment.read_bytes(holon.attachment.add("a", b"a"))
print(*sys.modules, flush=True)
try:
    holon.serve("water", lambda: None)
except KeyboardInterrupt:
    print(len(holon.peers()))
"""


def test_a_script_loads_nothing_of_the_node_and_survives_ctrl_c(process):
    with ExitStack() as stack:
        command = [sys.executable, "-c", SCRIPT, process.home]
        script = stack.enter_context(
            subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True)
        )
        stack.callback(script.kill)
        modules = script.stdout.readline().split()
        assert "h11" in modules and not {"libp2p", "wasmtime", "lmdb", "trio", "holon_plugins"} & set(modules)
        assert {each.split(".")[1] for each in modules if each.startswith("holon_node.")} == {"api", "core"}
        assert "holon_node.core.runtime" not in modules
        with holon_node.attach_sync(process.home) as node:
            holon, asker = node.holon("script"), node.holon(node.new("asker").name)
            asker.join(holon.invite(allow="task").ticket)
            asker.task.wait(asker.task.offer("script", "Water", domain="water").id, timeout=PATIENCE_S)
        script.send_signal(signal.SIGINT)
        assert (script.communicate(timeout=PATIENCE_S)[0], script.returncode) == ("1\n", 0)


@pytest.mark.slow
def test_a_large_file_passes_in_bounded_memory(process, tmp_path):
    megabyte, count = random.Random(2).randbytes(1 << 20), 96
    with holon_node.attach_sync(process.home) as node:
        holon = node.holon(node.new("archive").name)
        tracemalloc.start()
        try:
            saved = holon.attachment.save(
                holon.attachment.add("large", itertools.repeat(megabyte, count)), tmp_path
            )
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert saved.read_bytes() == megabyte * count and peak < 48 << 20


def test_a_refusal_that_comes_before_the_whole_request_is_sent_is_not_taken_for_a_stop(process, monkeypatch):
    monkeypatch.setenv("HOLON_TOKEN", "wrong")
    text = "x" * 900_000  # more than a socket holds
    with pytest.raises(HolonError, match="token"):
        Client(Home.at(process.home)).call("send", peer="anyone", text=text)
