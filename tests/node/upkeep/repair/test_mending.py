"""Whichever table a repair could not save, the holon works with its peer again and shows nothing false."""

import pytest

from holon_node.assembly.lifetime import running
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.upkeep.repair import Losses, mend
from tests.kit.cluster import settle
from tests.kit.equipment import Equipment

CONFIG = """
[sensors.soil]
manual = true

[groups.ripen]
on = { type = "bed.sown" }
tracks = [{ name = "rest", wait_for = { delay = "5s" } }]
"""
TABLES = (
    *("configs", "seats", "routes", "peer_names", "holon_names", "sending", "cursors", "heads", "timers"),
    *("tasks", "open_task_counts", "receipts", "runs", "run_counts", "groups", "group_definitions"),
    *("events", "event_index"),
)


async def lose(cluster, holon, table):
    await (machine := holon.machine).crash()
    assert machine.store.tables.pop(table)
    async with running(machine.assemble(None, Equipment(cluster.broker, machine.hardware))) as runtime:
        (losses := Losses(features_of(runtime).tables, may_lack_commits=False)).add(table, b"", b"\xff" * 8)
        await mend(runtime, losses, set())
    await machine.start()
    await settle(70)


@pytest.fixture
async def busy(cluster):
    bed, tank = await cluster.pair()
    await bed.apply(CONFIG)
    done, waiting = [await bed.task.offer("birch", goal, domain="water") for goal in ("Water", "Water again")]
    await settle()
    for task in (done, waiting):
        await tank.task.accept(task.id)
    await tank.task.complete(done.id, "Watered")
    await settle()
    await bed.task.rate(done.id, "good")
    await bed.emit("bed.sown")
    await settle()
    return bed, tank, done, waiting


@pytest.mark.slow
@pytest.mark.parametrize("table", TABLES)
async def test_messages_tasks_and_runs_go_on(cluster, busy, table):
    bed, tank, _, waiting = busy
    await lose(cluster, bed, table)
    await bed.send("birch", "There")
    await tank.send("alder", "And back")
    await tank.task.complete(waiting.id, "Watered")
    sown = await bed.emit("bed.sown")
    await settle(10)
    assert (await tank.texts(), await bed.texts()) == (["There"], ["And back"])
    assert await bed.state(waiting) == "completed"
    assert [each.state for each in await bed.run.list() if each.id > sown.seq] == ["completed"]
    assert (await bed.config()).text == CONFIG and (await bed.verify()).ok


@pytest.mark.parametrize("table", ["task_offers", "task_endings"])
async def test_what_a_task_has_lost_says_so(cluster, busy, table):
    bed, _, done, _ = busy
    await lose(cluster, bed, table)
    assert "(lost to damage)" in (await bed.task.show(done.id)).model_dump_json()


async def test_a_file_that_lacks_a_chunk_is_not_read_as_a_shorter_one(cluster, tmp_path):
    bed = await cluster.holon("bed")
    (tmp_path / "plan.md").write_text("Sow in May.")
    await bed.attachment.add(tmp_path / "plan.md")
    await lose(cluster, bed, "attachment_chunks")
    assert [each.state for each in (await bed.attachment.list()).files] == ["missing"]
    with pytest.raises(HolonError, match="lost to damage"):
        await bed.attachment.read("plan.md")
