"""What concerns one holon reads no more of the store on a node that has many."""

import pytest
import trio

from holon_node.dashboard import page_calls
from holon_node.dashboard.concerns import CHECKS_CACHED_S
from holon_node.upkeep.health import operations
from tests.kit.cluster import settle
from tests.node.dashboard.visitors import visitor

OTHERS = 12
SHARING = "message,task,evidence"


class Reads:
    """Counts the rows that a machine's store gives out."""

    def __init__(self, store):
        self._get, self._scan, self._count = store.get, store.scan, 0
        store.get, store.scan = self.get, self.scan

    def get(self, *where):
        self._count += 1
        return self._get(*where)

    def scan(self, *where):
        for row in self._scan(*where):
            self._count += 1
            yield row

    async def of(self, work):
        before = self._count
        await work()
        await settle()
        return self._count - before


async def test_the_work_of_one_holon_does_not_read_the_rows_of_the_others(cluster):
    a, b = await cluster.pair(SHARING)
    far, reads = await cluster.holon("far"), Reads(a.machine.store)
    guests = [await far.machine.holon(f"guest{number}") for number in range(3)]

    async def message():
        await a.send("birch", "Hello")
        await b.send("alder", "Hello")

    async def task():
        offered = await a.task.offer("birch", "Water", domain="water")
        await settle()
        await b.task.accept(offered.id)
        await b.task.complete(offered.id)
        await settle()
        await a.task.rate(offered.id, "good")

    async def join():
        await cluster.connect(a, guests.pop())

    async def relink():
        cluster.lan.drop_wires(b.machine.ip)

    async def counts():
        return {work.__name__: await reads.of(work) for work in (join, message, task, relink)}

    await cluster.connect(a, far)
    await counts()
    few = await counts()
    for number in range(OTHERS):
        await cluster.connect(await a.machine.holon(f"other{number}"), far, SHARING)
    await settle(65 - trio.current_time() % 60)  # past retention's next look
    many = await counts()
    assert {work: count for work, count in many.items() if count >= few[work] + OTHERS} == {}, few


@pytest.fixture
async def crowded(cluster):
    machine = await cluster.machine()
    return [await machine.holon(f"holon{number}") for number in range(OTHERS)]


async def test_retention_looks_only_into_the_histories_that_have_moved(crowded):
    reads = Reads(crowded[0].machine.store)

    async def minute(holons):
        for holon in holons:
            await holon.emit("soil.checked")
        return await reads.of(lambda: settle(60))

    await minute(crowded)
    assert await minute(crowded[:1]) < await minute(crowded) / 2


async def test_doctor_counts_many_holons_that_are_well_and_names_the_one_that_is_not(crowded, monkeypatch):
    monkeypatch.setattr(operations, "_WELL_BY_NAME", OTHERS - 2)
    await crowded[3].connect("holon4")
    findings = (await crowded[0].machine.node.doctor()).findings
    assert [each.text for each in findings if "holon" in each.text] == [
        f"{OTHERS - 1} holons are well.",
        "holon4: waiting for you: connection (1).",
    ]


@pytest.mark.parametrize("shown", [OTHERS, OTHERS + 1])
async def test_only_a_crowded_overview_checks_less_often_than_it_loads(crowded, monkeypatch, shown):
    monkeypatch.setattr(page_calls, "HOLONS_SHOWN", shown)
    machine = crowded[0].machine
    anna = await visitor(machine, "anna", "own")

    async def has_problems():
        return bool((await anna.call("view.overview"))["problems"])

    assert not await has_problems()
    machine.runtime.refused["internal"] += 1
    assert await has_problems() == (shown > OTHERS)
    await settle(CHECKS_CACHED_S)
    assert await has_problems()
