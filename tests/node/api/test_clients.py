"""One suite for every way into the Python API: `embed` and `attach` under both loops, and `attach_sync`."""

import base64
import hashlib
import io
import os
import random
from decimal import Decimal
from functools import partial

import anyio
import pytest
from anyio.from_thread import start_blocking_portal

import holon_node
from holon_node.api import uploads
from tests.end_to_end.processes import PATIENCE_S
from tests.node.api.clients import LOOPBACK, PNG, blocking, failure, pair_on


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


def in_each_way(test):
    async def run(node, folder):
        with anyio.fail_after(PATIENCE_S):
            await test(*await pair_on(node), folder)

    def each(way, tmp_path):
        portal, node = way
        portal.call(run, node, tmp_path)

    return each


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
