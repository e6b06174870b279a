"""One suite for every way into the Python API: `embed` and `attach` under both loops, and `attach_sync`."""

import asyncio
import base64
import hashlib
import inspect
import io
import itertools
import os
import random
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from decimal import Decimal
from functools import partial

import anyio
import pytest
from anyio import to_thread
from anyio.from_thread import start_blocking_portal

import holon_node
from holon_node import HolonError
from holon_node.api import uploads
from holon_node.api.binding import Handle
from tests.end_to_end.processes import PATIENCE_S, Node, environment

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
LOOPBACK = {"listen": "/ip4/127.0.0.1/tcp/0", "mdns": False}
NUMBERS = itertools.count()


class Awaited:
    """A blocking handle, with each call made in a thread, so that the same tests can await it."""

    def __init__(self, handle):
        self._handle = handle

    def __getattr__(self, name):
        member = getattr(self._handle, name)
        if isinstance(member, Handle):
            return Awaited(member)
        assert not inspect.iscoroutinefunction(member)
        in_thread = partial(to_thread.run_sync, abandon_on_cancel=True)

        async def iterate(*positional, **named):
            items = member(*positional, **named)
            while (item := await in_thread(next, items, None)) is not None:
                yield item

        if name == "holon":
            return lambda *acting: Awaited(member(*acting))
        return (
            iterate if name in ("follow", "stream") else lambda *a, **k: in_thread(partial(member, *a, **k))
        )


@asynccontextmanager
async def blocking(home):
    with holon_node.attach_sync(home) as node:
        yield Awaited(node)


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    with Node(tmp_path_factory.mktemp("attached") / "home") as node:
        yield node.start()


@pytest.fixture(
    scope="module",
    params=["embed trio", "embed asyncio", "attach trio", "attach asyncio", "blocking asyncio"],
)
def way(request, tmp_path_factory):
    """A node's handle, and the event loop that it belongs to."""
    how, loop = request.param.split()
    if how == "embed":
        opening = holon_node.embed(tmp_path_factory.mktemp("embedded") / ("deep" * 30), **LOOPBACK)
    else:
        opening = (holon_node.attach if how == "attach" else blocking)(
            request.getfixturevalue("process").home
        )
    with start_blocking_portal(loop) as portal, portal.wrap_async_context_manager(opening) as node:
        yield portal, node


async def pair_on(node):
    """A requester, and a worker that it knows as `worker`."""
    number = next(NUMBERS)
    requester, worker = [node.holon((await node.new(f"{name}{number}")).id) for name in ("alder", "birch")]
    peer = await requester.join((await worker.invite(allow="message,task")).ticket)
    await requester.rename(peer.id, "worker")
    return requester, worker


def in_each_way(test):
    async def run(node, folder):
        with anyio.fail_after(PATIENCE_S):
            await test(*await pair_on(node), folder)

    def each(way, tmp_path):
        portal, node = way
        portal.call(run, node, tmp_path)

    return each


async def failure(call):
    with pytest.raises(HolonError) as caught:
        await call
    return caught.value.code, caught.value.problem


async def arrived(worker, task):
    await worker.events(task=task.id, wait="1h")
    return await worker.task.show(task.id)


@in_each_way
async def test_results_are_the_public_classes(requester, worker, folder):
    await requester.send_many("worker", [holon_node.Message(text="a\u2028b", data={"n": 1.5}), {"text": "c"}])
    heard = []
    async for event in worker.follow(type="message.received"):
        assert type(event) is holon_node.Event and event.time.tzinfo
        if heard.append((event.data["text"], event.data.get("data"))) or len(heard) == 2:
            break
    assert heard == [("a\u2028b", {"n": 1.5}), ("c", None)]
    assert [type(each) for each in await requester.peers()] == [holon_node.Peer]
    large = {"rows": [[number] for number in range(20_000)]}
    task = await requester.task.offer(
        "worker", "Water", domain="water", deadline=90, input=large, price=Decimal(2)
    )
    assert type(task) is holon_node.Task and task == await requester.task.show(task.id)
    assert (task.state, task.input, task.price, task.model_dump()["files"]) == ("offered", large, 2, ())
    with pytest.raises(ValueError, match="frozen"):
        task.goal = "Drain"


@in_each_way
async def test_bad_input_gets_the_same_errors(requester, worker, folder):
    send, add = partial(requester.send, "worker"), requester.attachment.add
    assert (await failure(requester.send("nobody", "hello")))[0] == "unknown"
    (folder / "words.txt").write_text("words")
    os.mkfifo(folder / "pipe")
    with (folder / "words.txt").open() as text_file:
        for call, problem in [
            (partial(send, data=b"raw"), "data: bytes is not JSON data."),
            (partial(send, data=(1, 2)), "data: tuple is not JSON data."),
            (partial(send, data={1: 2}), "data: the keys in data must be text."),
            (partial(send, data=[float("nan")]), "data: numbers must be finite."),
            (partial(send, 5), "text: this must be text"),
            (partial(send, "\ud800"), "text: the text is not valid Unicode"),
            (partial(send, PNG), "text: the text is not valid Unicode"),
            (partial(send, "hello", expires="soon"), "'soon' is not a duration"),
            (partial(send, files=[PNG]), "A file needs a name."),
            (partial(send, files=folder / "words.txt"), "files: this must be a list."),
            (partial(send, files=[folder / "absent"]), "No such file"),
            (partial(send, files=[folder]), "is not a plain file"),
            (partial(send, files=[folder / "pipe"]), "is not a plain file"),
            (partial(send, files=[text_file]), "gives str, not bytes"),
            (partial(send, files=[("../a", PNG)]), "no slash"),
            (partial(add, "a.png", base64=PNG), "base64: this is not base64"),
            (partial(add, "a.png", 5), "cannot be int"),
            (partial(add, str(folder / "words.txt")), "A file needs its content."),
        ]:
            code, said = await failure(call())
            assert code == "invalid" and problem in said, (call, said)
    # Text names a file that the holon has, and is never opened as a path.
    assert (await failure(send(files=[str(folder / "words.txt")])))[0] == "unknown"
    with pytest.raises(TypeError, match="domain"):
        await requester.task.offer("worker", "Water")
    assert not (await requester.events(type="message.sent")).events


@in_each_way
async def test_a_png_goes_in_and_out_in_every_form(requester, worker, folder):
    (path := folder / "a.png").write_bytes(PNG)

    async def trickle():
        for start in range(0, len(PNG), 100):
            yield PNG[start : start + 100]

    add, skipped = requester.attachment.add, io.BytesIO(b"skipped" + PNG)
    skipped.seek(len("skipped"))
    with path.open("rb") as opened:
        added = [
            await add(path),
            await add(opened),
            *[await add("a.png", each) for each in (PNG, path, skipped, trickle(), iter([PNG[:9], PNG[9:]]))],
            await add("a.png", base64=base64.b64encode(PNG)),
            await add("a.png", base64=base64.encodebytes(PNG).decode()),
            await add("a.png", base64=base64.urlsafe_b64encode(PNG).rstrip(b"=")),
        ]
    assert {(each.name, each.size, each.hash) for each in added} == {
        ("a.png", len(PNG), hashlib.sha256(PNG).hexdigest())
    }
    assert await requester.attachment.read(await add("a.txt", "Größe")) == "Größe"

    listed = (await requester.attachment.list()).files
    batch = (holon_node.Message(files=each) for each in ([path], listed))
    assert (await requester.send_many("worker", batch)).count == 2
    await requester.send("worker", files=folder.glob("*.png"))
    sent = (await requester.events(type="message.sent")).events
    assert [sorted(file["name"] for file in each.data["files"]) for each in sent] == [
        ["a.png"],
        ["a.png", "a.txt"],
        ["a.png"],
    ]
    files = [added[0], ("b.png", PNG[::-1]), ("empty", io.BytesIO())]
    task = await arrived(worker, await requester.task.offer("worker", "Look", domain="art", files=files))
    assert [await worker.attachment.read_bytes(each) for each in task.files] == [PNG, PNG[::-1], b""]
    saved = await worker.attachment.save(task.files[1], folder)
    assert (saved, saved.read_bytes()) == (folder / "b.png", PNG[::-1])
    assert (await failure(worker.attachment.save("a.png", saved)))[0] == "refused"
    assert (await worker.attachment.save("a.png", saved, overwrite=True)).read_bytes() == PNG
    assert "No such file" in (await failure(worker.attachment.save("a.png", f"{folder}/absent/")))[1]
    assert sorted(each.name for each in folder.iterdir()) == ["a.png", "b.png"]


@pytest.mark.slow
@in_each_way
async def test_a_file_of_several_parts_passes_as_a_stream(requester, worker, folder):
    content = random.Random(1).randbytes(uploads.PART_BYTES + 1000)
    file = await requester.attachment.add("large", iter([content[:5], content[5:]]))
    parts = [part async for part in requester.attachment.stream(file)]
    assert len(parts) == 2 and b"".join(parts) == content


@in_each_way
async def test_a_requester_waits_for_its_turn_and_follows_the_progress(requester, worker, folder):
    task = await arrived(worker, await requester.task.offer("worker", "Water", domain="water"))
    my_turn = partial(requester.task.wait, task.id, turn=True)
    followed = []

    async def follow():
        followed.extend(
            [(each.type, each.data.get("text")) async for each in requester.task.follow(task.id[-8:])]
        )

    async with anyio.create_task_group() as group:
        group.start_soon(follow)
        assert (await failure(my_turn(timeout="10ms")))[0] == "timeout"
        await worker.task.counter(task.id, price=3)
        assert ((now := await my_turn()).turn, now.counter.price, now.question) == ("requester", 3, None)
        await requester.task.revise(task.id)
        assert (await worker.task.wait(task.id, turn=True)).state == "offered"
        await worker.task.accept(task.id)
        await worker.task.progress(task.id, "Begun")
        await worker.task.progress(task.id, "Half", data={"share": 0.5})
        await worker.task.ask(task.id, "Which bed?", files=[("map.png", PNG)])
        now = await my_turn()
        assert (now.question.text, now.question.files[0].name) == ("Which bed?", "map.png")
        assert (now.progress.text, now.progress.data) == ("Half", {"share": 0.5})
        # Without `turn` it waits for the end, as it always has.
        assert (await failure(requester.task.wait(task.id, timeout="10ms")))[0] == "timeout"
        answered = await requester.task.input(task.id, "Bed 1")
        assert (answered.question, answered.turn) == (None, "worker")
        assert (await failure(my_turn(timeout="10ms")))[0] == "timeout"
        await worker.task.wait(task.id, turn=True)
        await worker.task.complete(task.id, "Done")
        assert ((now := await my_turn()).state, now.turn, now.progress.text) == ("completed", None, "Half")
    assert [kind.removeprefix("task.") + (f" {text}" if text else "") for kind, text in followed] == [
        *("offered", "countered", "offered", "accepted", "progress Begun", "progress Half"),
        *("asked Which bed?", "input Bed 1", "completed"),
    ]


@in_each_way
async def test_files_generators_and_a_judge_are_served(requester, worker, folder):
    def double(photo: holon_node.TaskFile, times: int, job: holon_node.Job):
        yield "Copying"
        (copy := job.folder / "copy.png").write_bytes(photo.read_bytes() * times)
        return {"copy": copy}

    async def draw():
        yield "Drawing"
        yield PNG

    async def judge(task):
        return task.price >= 2 or {"price": 2}

    async with anyio.create_task_group() as group:
        group.start_soon(partial(worker.serve, "copies", double, judge=judge))
        group.start_soon(worker.serve, "drawings", draw)
        offer = partial(requester.task.offer, "worker", "A picture")
        copying = await offer(domain="copies", input={"times": "2"}, files=[("a.png", PNG)])
        assert (await requester.task.wait(copying.id, turn=True)).counter.price == 2
        await requester.task.revise(copying.id)
        for task, result, content in (
            (copying, {"copy": "copy.png"}, PNG * 2),
            (await offer(domain="drawings"), "result.bin", PNG),
        ):
            done = await requester.task.wait(task.id)
            assert done.result == result
            assert [await requester.attachment.read_bytes(each) for each in done.result_files] == [content]
            reports = (await requester.events(type="task.progress", task=task.id)).events
            assert reports[0].data["text"] in ("Copying", "Drawing")
        group.cancel_scope.cancel()


@in_each_way
async def test_async_and_plain_functions_are_served(requester, worker, folder):
    async def water(litres: int, job: holon_node.Job):
        await anyio.sleep(0)
        return [litres, await job.ask("Which bed?"), type(job.task) is holon_node.Task]

    async with anyio.create_task_group() as group:
        group.start_soon(worker.serve, "water", water)
        group.start_soon(worker.serve, "sums", lambda a, b: a + b)
        task = await requester.task.offer("worker", "Water", domain="water", input={"litres": 4})
        assert (await requester.task.wait(task.id, turn=True)).question.text == "Which bed?"
        await requester.task.input(task.id, "Bed 1")
        assert (await requester.task.wait(task.id)).result == [4, "Bed 1", True]
        task = await requester.task.offer("worker", "Add", domain="sums", input={"a": 1, "b": 2})
        assert (await requester.task.wait(task.id)).result == 3
        group.cancel_scope.cancel()


@pytest.mark.slow
@in_each_way
async def test_a_burst_of_calls_and_a_cancelled_wait_disturb_nothing(requester, worker, folder):
    with anyio.move_on_after(0.01):
        await requester.events(type="never", wait="1h")
    answers = {}

    async def emit(number):
        answers[(await requester.emit("counted", {"number": number})).seq] = number

    async with anyio.create_task_group() as group:
        for number in range(150):  # more than the socket's backlog
            group.start_soon(emit, number)
    assert {
        each.seq: each.data["number"] for each in (await requester.events(type="counted")).events
    } == answers
    assert len(answers) == 150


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
