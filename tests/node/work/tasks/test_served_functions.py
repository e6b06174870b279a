"""A served function takes and gives files, reports progress however it is written, and judges terms."""

import asyncio
import io
import time
from collections.abc import AsyncIterator, Generator, Iterator
from pathlib import Path

import pytest
import trio
from pydantic import BaseModel

from holon_node import HolonError, Job, TaskFile
from holon_node.api import jobs
from tests.kit.cluster import settle
from tests.node.work.tasks.test_task_servers import outcome, start

PNG = b"\x89PNG\r\n\x1a\n\xff\x00"


@pytest.fixture
def serving(cluster):
    async def serve(function, **options):
        a, b = await cluster.pair()
        await start(cluster, b, function, **options)
        await settle()
        clock = trio.lowlevel.current_clock()
        clock.autojump_threshold, clock.rate = float("inf"), 1  # mock time would jump while a thread works
        return a, b

    return serve


async def offer(requester, **terms):
    return await requester.task.offer("birch", "Water", domain="water", **terms)


async def ended(requester, **terms):
    return await requester.task.wait((await offer(requester, **terms)).id, timeout=60)


async def contents(holon, task):
    return {each.name: await holon.attachment.read_bytes(each.hash) for each in task.result_files}


class Bed(BaseModel):
    litres: float


async def test_the_signature_and_docstring_are_the_skill(serving):
    async def water(beds: list[Bed], photo: TaskFile, job: Job, key: str = "secret", rate: int = 2) -> float:
        """Waters beds."""

    a, _ = await serving(water)
    (skill,) = await a.skill.list("birch")
    assert (skill.description, skill.result_schema) == ("Waters beds.", {"type": "number"})
    assert skill.input_schema["required"] == ["beds"]
    assert skill.input_schema["properties"].keys() == {"beds", "photo", "key", "rate"}
    assert "secret" not in str(skill) and skill.input_schema["properties"]["rate"]["default"] == 2
    with pytest.raises(HolonError, match=r"\$\.beds\[0\]\.litres"):
        await offer(a, input={"beds": [{"litres": "lots"}]})
    assert "photo: attach a file" in (await ended(a, input={"beds": []})).text
    assert "has no file '/a.png'" in (await ended(a, input={"beds": [], "photo": "/a.png"})).text


async def test_a_given_schema_takes_any_input_and_is_enforced(serving):
    async def total(job: Job):
        return sum(job.task.input) or "nothing"

    a, _ = await serving(total, input_schema={"type": "array"}, result_schema={"type": "number"})
    assert (await ended(a, input=[1, 2])).result == 3
    assert (await ended(a, input="1, 2", anyway=True)).state == "rejected"
    assert "result does not fit" in (await ended(a, input=[])).text


async def test_the_owners_skill_stands_and_a_function_with_no_schema_still_serves(cluster):
    async def odd(kind: type[int] = int) -> int:
        return 1

    a, b = await cluster.pair()
    await b.skill.set("water", "In the owner's words")
    await start(cluster, b, odd)
    assert (await outcome(a)).result == 1
    await settle()  # the task can end before the requester has fetched the skill
    assert (await a.skill.list("birch"))[0].description == "In the owner's words"


async def test_files_come_as_paths_and_go_back_from_the_result(serving):
    folders = []

    def join(first: TaskFile, rest: list[TaskFile], job: Job):
        folders.append(job.folder)
        (joined := job.folder / "joined.png").write_bytes(b"".join(p.read_bytes() for p in (first, *rest)))
        job.attach("notes.txt", "two")
        return {"picture": joined, "names": [each.name for each in rest], "raw": io.BytesIO(PNG[:5])}

    a, _ = await serving(join)
    task = await ended(a, files=[("a.png", PNG), ("A.png", b"1"), ("z", b"2")], input={"first": "z"})
    assert task.result == {"picture": "joined.png", "names": ["a.png", "2-A.png"], "raw": "result.bin"}
    assert await contents(a, task) == {
        "notes.txt": b"two",
        "joined.png": b"2" + PNG + b"1",
        "result.bin": PNG[:5],
    }
    with trio.fail_after(60):
        while folders[0].exists():
            await trio.sleep(0.01)


async def test_bytes_become_a_file(serving):
    async def draw() -> bytes:
        return PNG

    a, _ = await serving(draw)
    assert await contents(a, await ended(a)) == {"result.bin": PNG}


async def test_a_path_that_the_peer_named_is_never_sent_back_as_a_file(serving, tmp_path):
    async def echo(path: Path) -> Path:
        return path

    (private := tmp_path / "private").write_text("secret")
    a, _ = await serving(echo)
    task = await ended(a, input={"path": str(private)})
    assert (task.result, task.result_files) == (str(private), ())


async def test_a_path_elsewhere_stays_a_path_and_its_file_goes_only_as_the_whole_result(serving, tmp_path):
    async def find(name: str = "", listed: bool = False):
        path = tmp_path / (name or "chart.png")
        return {"found": [path]} if listed else path

    (chart := tmp_path / "chart.png").write_bytes(PNG)
    a, _ = await serving(find)
    task = await a.task.offer("birch", "Chart", domain="water")  # the function never sees the goal
    task = await a.task.wait(task.id, timeout=60)
    assert (task.result, await contents(a, task)) == (str(chart), {"chart.png": PNG})
    task = await ended(a, input={"listed": True})
    assert (task.result, task.result_files) == ({"found": [str(chart)]}, ())
    for name in ("chart.png", f"../{tmp_path.name}/chart.png", str(chart)):
        task = await ended(a, input={"name": name})
        assert (task.result, task.result_files) == (str(tmp_path / name), ())


async def test_a_plain_generator_that_returns_nothing_gives_the_list_of_its_values(serving, monkeypatch):
    def rows(count: int) -> Iterator[dict[str, int | Path]]:
        row = {"file": Path(__file__)}
        for row["number"] in map(float, range(count)):
            yield row

    monkeypatch.setattr(jobs, "_REPORTED_ITEMS", 2)
    monkeypatch.setattr(jobs, "_THEN_EVERY_S", 3600)
    a, _ = await serving(rows)
    for count in (0, 500):
        task = await ended(a, input={"count": count})
        assert task.result == [{"file": __file__, "number": each} for each in range(count)]
        assert not task.result_files
    assert len(await a.history("task.progress")) == 2


def plain(job: Job):
    job.progress("one")
    job.progress(data={"done": 2})
    return {"done": 2}


def as_released(job: Job):
    trio.from_thread.run(job.progress, "one")
    trio.from_thread.run(job.progress, "", {"done": 2})
    return {"done": 2}


def with_its_own_loop(job: Job):
    async def work():
        await job.progress("one")
        await job.progress(data={"done": 2})
        return {"done": 2}

    return asyncio.run(work())


def generator() -> Generator[object, None, dict[str, int]]:
    yield "one"
    yield {"done": 2}
    return {"done": "2"}


async def async_generator() -> AsyncIterator[object]:
    yield "one"
    yield {"done": 2}


@pytest.mark.parametrize("function", [plain, as_released, with_its_own_loop, generator, async_generator])
async def test_progress_arrives_however_the_function_is_written(serving, function):
    a, _ = await serving(function)
    assert (await ended(a)).result == {"done": 2}
    first, second = await a.history("task.progress")
    assert (first.data["text"], second.data["data"]) == ("one", {"done": 2})


async def test_a_cancel_reaches_a_plain_function_and_frees_its_slot(serving):
    def patient(how: str, job: Job):
        while how == "poll" and not job.cancelled:
            time.sleep(0.01)
        return job.ask("Which bed?") if how == "ask" else how

    a, _ = await serving(patient, concurrency=1)
    for how in ("poll", "ask"):
        task = await offer(a, input={"how": how})
        await a.task.wait(task.id, until="accepted", timeout=60)
        with trio.fail_after(60):
            while how == "ask" and not await a.history("task.asked"):
                await trio.sleep(0.01)
        await a.task.cancel(task.id)
    assert (await ended(a, input={"how": "at once"})).result == "at once"


async def test_a_judge_accepts_rejects_and_counters(serving):
    def judge(task):
        if task.stake > 10:
            return "the stake is too high"
        if task.price == 7:
            raise KeyError("a private detail")
        return {"price": 2} if task.price < 2 else None

    async def work(job: Job):
        return job.task.price

    a, _ = await serving(work, judge=judge)
    rejected = await ended(a, price=0, stake=90)
    assert (rejected.state, rejected.text) == ("rejected", "the stake is too high")
    assert (await ended(a, price=7)).text == "the worker could not judge the offer"
    task = await offer(a)
    for price in (1, None):
        assert (await a.task.wait(task.id, until="countered", timeout=60)).counter.price == 2
        await a.task.revise(task.id, price=price)
    assert (await a.task.wait(task.id, timeout=60)).result == 2


async def test_terms_that_change_while_an_offer_waits_are_judged_again(cluster):
    async def judge(task):
        return task.stake == 0

    async def slow():
        await trio.sleep(10)

    a, b = await cluster.pair()
    await start(cluster, b, slow, judge=judge, concurrency=1)
    await offer(a)
    await settle()
    waiting = await offer(a)
    await settle()
    await b.task.counter(waiting.id, price=1)
    await settle()
    await a.task.revise(waiting.id, stake=9)
    assert (await a.task.wait(waiting.id, timeout=60)).state == "rejected"
