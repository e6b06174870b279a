"""A running node finds damage that nobody has asked about."""

import os
import shutil

from holon_node.adapters.store import checksums, redo, walks
from holon_node.upkeep.audit import inspection
from tests.fixture_homes.on_disk import opened
from tests.kit.cluster import Resident, settle
from tests.node.upkeep.repair.cards import flip_bits_in


async def concerns(machine):
    return [each.text for each in (await machine.node.health()).concerns]


async def fill(cluster, home):
    with opened(cluster, home, "10.9.0.1") as machine:
        await machine.start()
        bed = await machine.holon("bed")
        await bed.emit("bed.photographed", {"picture": "x" * 1_500_000 + "a needle"})
        await machine.stop()
    return bed.id


async def test_damage_to_a_row_that_nothing_reads_becomes_a_concern_and_an_alert(cluster, tmp_path):
    await fill(cluster, tmp_path)
    with opened(cluster, tmp_path, "10.9.0.1") as machine:
        await machine.start()
        await settle(inspection.FIRST_PASS_S + 10)
        assert await concerns(machine) == []
        flip_bits_in(tmp_path, b"a needle")
        await settle(inspection.SHORTEST_REST_S + 10)
        (alert,) = await Resident(machine, "bed", "bed").history(stream="alerts")
        assert "The store is damaged" in alert.data["text"]
        assert await concerns(machine) == ["The store is damaged."]
        await machine.stop()


async def test_a_large_store_of_the_first_release_starts_without_being_read_and_is_checksummed_later(
    cluster, tmp_path, monkeypatch
):
    await fill(cluster, tmp_path)
    (tmp_path / "store" / checksums.FILE).unlink()
    monkeypatch.setattr(walks, "_TAKEN_AT_ONCE_BYTES", 0)
    read_bytes, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *given: read_bytes.append(given[1]) or pread(*given))
    with opened(cluster, tmp_path, "10.9.0.1") as machine:
        assert sum(read_bytes) < 1_000_000
        await machine.start()
        await settle(inspection.FIRST_PASS_S + 10)
        await machine.stop()
    flip_bits_in(tmp_path, b"a needle")
    with opened(cluster, tmp_path, "10.9.0.1") as machine:
        await machine.store.inspect(is_gentle=False)
        assert "recovered" in machine.store.damage()[0]


async def test_messages_that_went_with_the_end_of_the_log_are_blamed_on_the_disk(cluster, tmp_path):
    tank = await cluster.holon("tank")
    with opened(cluster, tmp_path / "home", "10.9.0.1") as machine:
        await machine.start()
        await cluster.connect(bed := await machine.holon("bed"), tank)
        for number in range(12):
            await bed.send("tank", f"{number}")
            await tank.send("bed", f"{number}")
            await settle()
        await machine.crash()
        killed = shutil.copytree(tmp_path / "home", tmp_path / "killed")
    used = (log := killed / "store" / redo.FILE).read_bytes().rstrip(b".")
    with log.open("r+b") as file:
        file.seek((len(used) // redo.BLOCK_BYTES - 7) * redo.BLOCK_BYTES)
        file.write(bytes(8 * redo.BLOCK_BYTES))
    with opened(cluster, killed, "10.9.0.1") as machine:
        await machine.start()
        await settle(70)
        alerts = [
            each.data["text"] for each in await Resident(machine, "bed", "bed").history(stream="alerts")
        ]
        assert any("the disk wiped 8 blocks" in each and "Held" in each for each in alerts)
        assert not any("restored" in each or "clone" in each for each in alerts)
        await machine.stop()
