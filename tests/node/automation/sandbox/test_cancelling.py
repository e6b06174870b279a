"""Cancelling a task stops its work, wherever that is."""

import os
import shlex
import threading

import pytest
import trio

from tests.kit.cluster import settle
from tests.kit.groups import code, group
from tests.kit.models import MODEL
from tests.node.automation.sandbox.guests import add, data_of, until, value

WORKER = """
calls = 0
@function(effect="once")
def act(how: str) -> int:
    global calls
    calls += 1
    exec(how)
    return calls
"""
SERVING = group("g", code("plugins.worker.act(offer.goal)"), serves="jobs", concurrency=4, may="plugins")


async def employ(holon, *grants):
    boss = await holon.machine.holon("boss")
    await holon.machine._cluster.connect(boss, holon)
    await add(holon, "worker", WORKER, grant=["emit", "saved", *grants])
    await holon.apply(f'[sandbox]\ncpu = "1h"\ntime = "1h"\n{SERVING}')
    return boss


async def cancel_then_work(boss, how, has_begun):
    """The next job's result, which is the number of calls that its instance has had."""
    job = await boss.task.offer("alder", f"{how}\nemit('after')", domain="jobs")
    await until(has_begun)
    await boss.task.cancel(job.id)
    following = await boss.task.offer("alder", "pass", domain="jobs")
    ended = await boss.task.wait(following.id, timeout="60s")
    assert (await boss.state(job), ended.state) == ("cancelled", "completed")
    return ended.result


async def test_a_command_a_request_and_a_busy_loop_in_a_plugin_all_stop(live, web, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    argv = ["sh", "-c", f"(echo up; exec sleep 600) > {pipe} & wait"]
    boss = await employ(live, f"command:{shlex.join(argv)}", web.grant)
    reader, released = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), threading.Event()
    web.pages["/hang"] = lambda request: released.wait() and (200, {}, b"")

    async def read():
        try:
            return os.read(reader, 10)
        except BlockingIOError:
            return None

    async def requested():
        return web.requests

    async def closed():
        return await read() == b""

    try:
        await cancel_then_work(boss, f"commands.run({argv})", read)
        await until(closed)  # by the command's own child
        await cancel_then_work(boss, f"http.get('{web.origin}/hang')", requested)
        spin = "emit('spinning')\nwhile True: pass"
        assert await cancel_then_work(boss, spin, lambda: data_of(live, "spinning")) == 1
    finally:
        released.set()
        os.close(reader)
    assert await data_of(live, "after") == await data_of(live, "plugin.failed") == []


@pytest.mark.parametrize("sleeper", ["sleep(900)", "plugins.inner.act('sleep(900); emit(\"after\")')"])
async def test_a_cancelled_plugin_keeps_its_instance_and_may_tidy_but_not_act(holon, sleeper):
    boss = await employ(holon, "plugins.inner")
    await add(holon, "inner", WORKER, grant=["emit"])
    how = f"emit('began')\ntry: {sleeper}\nexcept HolonError as error: saved['why'] = error.code"
    began = trio.current_time()
    assert await cancel_then_work(boss, how, lambda: data_of(holon, "began")) == 2
    await value(holon, "plugins.inner.act('pass')")
    assert trio.current_time() - began < 5
    await value(holon, 'plugins.worker.act(\'assert saved["why"] == "cancelled"\')')
    await settle(1000)
    assert await data_of(holon, "after") == []


async def test_a_cancelled_exchange_on_a_socket_leaves_no_stale_answer_for_the_next_call(live, nursery):
    heard = []

    async def listen(stream):
        async for data in stream:
            heard.append(data)

    async def asked():
        return heard

    (listener,) = await nursery.start(
        lambda task_status: trio.serve_tcp(listen, 0, host="127.0.0.1", task_status=task_status)
    )
    port = listener.socket.getsockname()[1]
    boss = await employ(live, f"socket:127.0.0.1:{port}")
    how = f"s = sockets.connect('127.0.0.1', {port}); s.send(b'ping'); s.receive(timeout=600)"
    assert await cancel_then_work(boss, how, asked) == 1


async def test_an_agents_call_of_its_model_stops(cluster):
    alder, birch = await cluster.pair()
    await birch.apply(MODEL + group("g", {"name": "mind", "agent": "Work."}, serves="jobs"))
    stopped = []

    async def think(request):
        try:
            await trio.sleep_forever()
        finally:
            stopped.append(True)

    birch.machine.models.script(think, "Done.")
    job = await alder.task.offer("birch", "Think", domain="jobs")
    await settle()
    await alder.task.cancel(job.id)
    following = await alder.task.offer("birch", "Think less", domain="jobs")
    assert (await alder.task.wait(following.id, timeout="5s")).result == "Done." and stopped


@pytest.mark.parametrize("caller", ["client", "track", "run"])
async def test_a_call_is_finished_although_its_caller_went_away_or_timed_out(holon, caller):
    await add(holon, "worker", WORKER, grant=["emit", "plugins.inner"])
    await add(holon, "inner", WORKER, grant=["emit"])
    how = "emit('debited'); plugins.inner.act('sleep(5)'); emit('credited')"
    source = f"plugins.worker.act({how!r})"
    if caller == "client":
        with trio.move_on_after(1):
            await holon.code(source)
    else:
        limit = {"timeout": "1s"}
        track = code(source) | (limit if caller == "track" else {})
        await holon.apply(group("g", track, on="go", may="plugins", **(limit if caller == "run" else {})))
        await holon.emit("go")
    await settle(20)
    assert len(await data_of(holon, "debited")) == len(await data_of(holon, "credited")) == 1
