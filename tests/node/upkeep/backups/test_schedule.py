"""Backups to a folder come by themselves, are rotated, and are missed when they do not come."""

import os
from pathlib import Path
from unittest.mock import Mock

import pytest
import trio

from holon_node import HolonError
from holon_node.upkeep.backups import files, folders, schedule
from tests.kit.cluster import settle
from tests.kit.homes import PASSPHRASE, restore
from tests.node.devices.setups import armed

HOUR_MS = 3_600_000


async def hours_pass(hours, holon):
    holon.machine.clock.offset_ms += hours * HOUR_MS
    await settle(schedule.LOOK_S + 1)


def numbers(folder):
    return [each.number for each in folders.backups_in(folder)]


async def concerns(holon):
    return [each for each in (await holon.machine.node.health()).concerns if "backup" in each.text]


async def doctor(holon):
    return [each.text for each in (await holon.machine.node.doctor()).findings if "backup" in each.text]


@pytest.fixture
def mounted(monkeypatch):
    """The mount points besides the machine's own."""
    points, ismount = set(), os.path.ismount
    monkeypatch.setattr(os.path, "ismount", lambda path: Path(path) in points or ismount(path))
    return points


async def test_backups_come_on_schedule_through_restarts_and_only_ours_are_rotated(cluster, tmp_path):
    a = await cluster.holon("alder")
    assert await doctor(a) == ["No backup of this node is known."]
    (notes := tmp_path / "home.backup").write_text("mine")
    await a.machine.node.backups.to_folder(str(tmp_path), PASSPHRASE, keep=2)
    await hours_pass(23, a)
    assert numbers(tmp_path) == [1]
    assert await doctor(a) == [f"The last good backup is 23 hours old, in {tmp_path}."]
    for _ in range(3):
        await a.emit("bed.watered")
        await a.machine.restart()
        await hours_pass(24, a)
    assert numbers(tmp_path) == [3, 4] and notes.exists() and not await concerns(a)
    copy = await restore(cluster, a, folders.backups_in(tmp_path)[-1].path)
    assert len(await copy.history("bed.watered")) == 3


async def test_a_clock_that_goes_back_neither_stops_backups_nor_rotates_the_newest_away(cluster, tmp_path):
    a = await cluster.holon("alder")
    await a.machine.node.backups.to_folder(str(tmp_path), PASSPHRASE, keep=2)
    await hours_pass(24, a)
    await hours_pass(-1000, a)
    assert numbers(tmp_path) == [2, 3]


async def test_a_stick_that_is_not_mounted_is_a_concern_and_nothing_fills_the_card(
    cluster, tmp_path, mounted
):
    a, stick = await cluster.holon("alder"), tmp_path / "usb"
    stick.mkdir()
    mounted.add(stick)
    await a.machine.node.backups.to_folder(str(stick / "backups"), PASSPHRASE)
    mounted.clear()
    (stick / "backups").rename(tmp_path / "unplugged")
    await hours_pass(24, a)
    assert [each.level for each in await concerns(a)] == ["warning"]
    assert any(f"No disk is mounted at {stick}." in each for each in await doctor(a))
    await hours_pass(24, a)
    (concern,) = await concerns(a)
    assert concern.level == "problem" and "overdue. The last good one is 2 days old" in concern.text
    assert not list(stick.iterdir())
    (tmp_path / "unplugged").rename(stick / "backups")
    mounted.add(stick)
    await hours_pass(0, a)
    assert numbers(stick / "backups") == [1, 2] and not await concerns(a)


@pytest.mark.parametrize("known_by", ["fstab", "its place"])
async def test_a_folder_where_a_disk_belongs_is_refused_until_it_is_mounted(
    cluster, tmp_path, monkeypatch, mounted, known_by
):
    a, stick = await cluster.holon("alder"), tmp_path / "my stick"
    stick.mkdir()
    if known_by == "fstab":
        (tmp_path / "fstab").write_text(f"# disks\nLABEL=usb {tmp_path}/my\\040stick vfat nofail 0 0\n")
        monkeypatch.setattr(folders, "FSTAB", tmp_path / "fstab")
    else:
        monkeypatch.setattr(folders, "MOUNT_FOLDERS", (str(tmp_path),))
    with pytest.raises(HolonError, match="No disk is mounted"):
        await a.machine.node.backups.to_folder(str(stick / "backups"), PASSPHRASE)
    assert not list(stick.iterdir()) and not (await a.machine.node.backups.list()).targets
    mounted.add(stick)
    assert (await a.machine.node.backups.to_folder(str(stick / "backups"), PASSPHRASE)).last_good


async def test_a_damaged_store_rotates_no_good_backup_away(cluster, tmp_path):
    a = await cluster.holon("alder")
    await a.machine.node.backups.to_folder(str(tmp_path), PASSPHRASE, keep=2)
    events = a.machine.store.tables["events"]
    events[min(events)] = events[min(events)].replace(b"alder", b"elder")
    await hours_pass(24, a)
    assert len(await concerns(a)) == 1
    for _ in range(3):
        assert "damaged store" in (await a.machine.node.backups.now())[0].problem
    assert numbers(tmp_path) == [1]


async def test_a_card_that_refuses_writes_is_still_backed_up_once_a_day(cluster, tmp_path):
    a = await cluster.holon("alder")
    await a.machine.node.backups.to_folder(str(tmp_path), PASSPHRASE)
    a.machine.store.full = True
    for hours in (24, 1, 1):
        await hours_pass(hours, a)
    assert numbers(tmp_path) == [1, 2]


async def test_a_stick_that_hangs_delays_no_off_and_stops_no_other_backup_and_is_missed(
    cluster, tmp_path, monkeypatch
):
    holon, relay = await armed(cluster)
    await holon.machine.node.backups.to_folder(str(tmp_path), PASSPHRASE)
    hung = trio.Event()
    monkeypatch.setattr(files, "TURN_S", 30)

    async def hanging(runtime, work):
        if not hung.is_set() and getattr(work.func, "__name__", "") == "write":
            hung.set()
            await trio.sleep_forever()
        return work()

    monkeypatch.setattr(files, "in_thread", hanging)
    await hours_pass(48, holon)
    await holon.outputs.on("valve", 60)
    await settle(61)
    assert hung.is_set() and relay.lengths() == [pytest.approx(60, abs=0.1)]
    assert "overdue" in (await concerns(holon))[0].text
    with trio.fail_after(files.TURN_S + 1):
        await holon.machine.node.backup(str(tmp_path / "elsewhere"), PASSPHRASE)


async def test_a_restored_node_goes_on_once_recovered_and_spares_the_backup_that_holds_more(
    cluster, tmp_path
):
    a = await cluster.holon("alder")
    await a.machine.node.backups.to_folder(str(tmp_path), PASSPHRASE, keep=2)
    await a.machine.holon("birch")
    await a.machine.node.backups.now()
    await a.machine.crash()
    a = await restore(cluster, a, folders.backups_in(tmp_path)[0].path)
    await hours_pass(24, a)
    assert numbers(tmp_path) == [1, 2]
    await a.recover()
    for _ in range(3):
        await hours_pass(24, a)
    assert numbers(tmp_path) == [2, 4, 5]


async def test_stopping_leaves_the_backups_and_forgets_their_key(cluster, tmp_path):
    a = await cluster.holon("alder")
    keys = set(a.machine.keys._keys)
    await a.machine.node.backups.to_folder(str(tmp_path), PASSPHRASE)
    await a.machine.node.backups.to_folder(str(tmp_path), "another passphrase", every="2 hours")
    assert [each.every for each in (await a.machine.node.backups.list()).targets] == ["2h"]
    await a.machine.node.backups.stop(f"{tmp_path}/")
    await hours_pass(48, a)
    assert numbers(tmp_path) == [1, 2] and set(a.machine.keys._keys) == keys and not await concerns(a)


async def test_changing_one_setting_leaves_the_other_and_so_deletes_no_backup(cluster, tmp_path):
    backups = (await cluster.holon("alder")).machine.node.backups
    await backups.to_folder(str(tmp_path), PASSPHRASE, keep=30)
    assert (await backups.to_folder(str(tmp_path), PASSPHRASE, every="6h")).keep == 30
    assert (await backups.to_folder(str(tmp_path), PASSPHRASE, keep=9)).every == "6h"


@pytest.mark.parametrize(("passphrase", "left"), [(PASSPHRASE, [3, 4]), ("a new passphrase", [1, 3, 4])])
async def test_a_new_schedule_rotates_only_the_backups_that_it_can_look_into(
    cluster, tmp_path, passphrase, left
):
    backups = (await cluster.holon("alder")).machine.node.backups
    await backups.to_folder(str(tmp_path), PASSPHRASE)
    await backups.stop(str(tmp_path))
    await backups.to_folder(str(tmp_path), passphrase, keep=2)
    await backups.now()
    assert (await backups.now())[0].spared == len(left) - 2 and numbers(tmp_path) == left


async def test_a_node_with_no_holon_rotates_nothing_away(cluster, tmp_path):
    a = await cluster.holon("alder")
    await a.machine.node.backups.to_folder(str(tmp_path), PASSPHRASE)
    await a.machine.node.remove("alder")
    assert "no holon" in (await a.machine.node.backups.now())[0].problem and numbers(tmp_path) == [1]


async def test_a_fresh_backup_on_the_own_disk_does_not_hide_the_age_of_the_one_elsewhere(
    cluster, tmp_path, monkeypatch
):
    a = await cluster.holon("alder")
    await a.machine.node.backup(str(tmp_path / "stick"), PASSPHRASE)
    await hours_pass(24 * 90, a)
    monkeypatch.setattr(folders, "is_beside_store", lambda *_: True)
    await a.machine.node.backups.to_folder(str(tmp_path), PASSPHRASE)
    assert "own disk. The last elsewhere is 90 days old" in (await doctor(a))[0]


@pytest.mark.parametrize(("device", "is_beside"), [("mmcblk0/mmcblk0p1", True), ("sda/sda1", False)])
def test_another_partition_of_the_card_is_not_another_disk(tmp_path, monkeypatch, device, is_beside):
    monkeypatch.setattr(folders, "BLOCK_DEVICES", tmp_path)
    for minor, name in enumerate(("mmcblk0/mmcblk0p2", device)):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "partition").touch()
        (tmp_path / f"179:{minor}").symlink_to(name)
    store, folder = (Mock(**{"stat.return_value.st_dev": os.makedev(179, minor)}) for minor in range(2))
    assert folders.is_beside_store(folder, Mock(store=store)) == is_beside
