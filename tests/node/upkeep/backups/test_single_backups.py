"""`backup FILE` never puts a worse backup in the place of a better one."""

import errno
import os

import pytest

from holon_node import HolonError
from holon_node.core.atomic_files import drafting
from holon_node.upkeep.backups import files
from holon_node.upkeep.backups.contents import Contents
from holon_node.upkeep.moving import encryption
from holon_protocol.identity import key_of
from tests.kit.homes import PASSPHRASE, back_up, move, restore


async def refused(machine, file, words):
    """The file stays as it was, and alone."""
    before = file.read_bytes()
    with pytest.raises(HolonError, match=words):
        await machine.node.backup(str(file), PASSPHRASE)
    assert file.read_bytes() == before and list(file.parent.iterdir()) == [file]


async def test_neither_an_emptied_store_nor_a_new_one_replaces_the_backup(cluster, tmp_path):
    a = await cluster.holon("alder")
    file = await back_up(a, tmp_path / "backup")
    await a.machine.crash()
    a.machine.store.restore({})
    await a.machine.start()
    await refused(a.machine, file, "holds the holon alder, which this node lacks")
    await a.machine.holon("alder")
    await refused(a.machine, file, "holds the holon alder, which this node lacks")


async def test_a_history_that_fails_verify_is_not_backed_up(cluster, tmp_path):
    a = await cluster.holon("alder")
    file = await back_up(a, tmp_path / "backup")
    events = a.machine.store.tables["events"]
    events[min(events)] = events[min(events)].replace(b"alder", b"elder")
    assert not (await a.verify()).ok
    await refused(a.machine, file, r"damaged store is not backed up.*holon-node repair")


async def test_a_node_that_was_restored_from_an_older_backup_does_not_replace_a_newer(cluster, tmp_path):
    a = await cluster.holon("alder")
    (usual := tmp_path / "usual").mkdir()
    old = await back_up(a, tmp_path / "old")
    for _ in range(10):
        await a.emit("bed.watered")
    file = await back_up(a, usual / "backup")
    await refused((await restore(cluster, a, old)).machine, file, "more of the history of alder")


async def test_a_holon_that_was_removed_or_has_moved_does_not_make_the_old_backup_better(cluster, tmp_path):
    a = await cluster.holon("alder")
    _, cedar = await a.machine.holon("birch"), await a.machine.holon("cedar")
    file = await back_up(a, tmp_path / "backup")
    await a.machine.node.remove("birch")
    await move(cedar, await cluster.machine())
    assert [each.name for each in (await a.machine.node.backup(str(file), PASSPHRASE)).holons] == ["alder"]


async def test_an_identity_key_that_was_lost_stays_in_the_backup_unlike_one_taken_offline(cluster, tmp_path):
    a = await cluster.holon("alder")
    file, exported = await back_up(a, tmp_path / "backup"), (await a.key.export(PASSPHRASE)).identity
    await a.machine.keys.forget(key_of(a.id))
    await refused(a.machine, file, "the identity key of alder")
    await a.key.remove(exported, PASSPHRASE)
    assert not (await a.machine.node.backup(str(file), PASSPHRASE)).holons[0].identity_key


async def test_a_damaged_backup_is_replaced_and_one_under_another_passphrase_is_kept(cluster, tmp_path):
    a = await cluster.holon("alder")
    file = await back_up(a, tmp_path / "backup")
    file.write_bytes(file.read_bytes()[:-30])
    first = (await back_up(a, file)).read_bytes()
    assert list(tmp_path.iterdir()) == [file]
    (warning,) = (await a.machine.node.backup(str(file), "a slip of the finger")).warnings
    (aside,) = set(tmp_path.iterdir()) - {file}
    assert aside.read_bytes() == first and str(aside) in warning


async def test_a_backup_that_does_not_read_back_never_takes_the_place(cluster, tmp_path, monkeypatch):
    a = await cluster.holon("alder")
    file = await back_up(a, tmp_path / "backup")

    def rot(opened):
        opened.flush()
        os.pwrite(opened.fileno(), bytes(16), opened.tell() // 2)

    monkeypatch.setattr(files, "flush_to_disk", rot)
    await refused(a.machine, file, "did not give back")


@pytest.mark.parametrize(
    ("number", "words"),
    [(errno.ENOSPC, "No space left.*Free some space"), (errno.EROFS, "Read-only.*begins to fail")],
)
async def test_a_full_or_read_only_disk_gives_the_cause_and_the_way_back(
    cluster, tmp_path, monkeypatch, number, words
):
    a = await cluster.holon("alder")
    file = await back_up(a, tmp_path / "backup")

    def fail(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(encryption.Sealer, "write", fail)
    await refused(a.machine, file, words)


async def test_the_draft_of_a_killed_backup_is_cleared_and_that_of_a_living_one_is_not(cluster, tmp_path):
    a = await cluster.holon("alder")
    (tmp_path / ".holon-draft-0badc0de").write_bytes(b"holonbak")
    (mine := tmp_path / ".holon-draft-notes").write_text("mine")
    async with drafting(a.machine.runtime, str(tmp_path / "other"), b"", "") as living:
        file = await back_up(a, tmp_path / "backup")
        assert set(tmp_path.iterdir()) == {file, mine, living.path}


async def test_a_nightly_backup_goes_on_with_no_holon_and_keeps_the_last_that_had_one(cluster, tmp_path):
    a = await cluster.holon("alder")
    last = (file := await back_up(a, tmp_path / "backup")).read_bytes()
    await a.machine.node.remove("alder")
    for _ in range(2):
        assert "no holon" in (await a.machine.node.backup(str(file), PASSPHRASE)).warnings[-1]
    (aside,) = set(tmp_path.iterdir()) - {file}
    assert aside.read_bytes() == last


def test_a_child_that_left_does_not_hide_a_holon_that_was_lost():
    earlier, newer = Contents(), Contents()
    earlier.holons = {"a": ("alder", b"1"), "b": ("birch", b"2")}
    newer.holons, newer.removed = {"a": ("alder", b"1")}, 1
    earlier.events = newer.events = {b"1": 5, b"2": 5}  # as `repair` leaves the history of a lost holon
    assert "the holon birch" in earlier.beyond(newer, None).what
    newer.leaving = {b"2"}
    assert earlier.beyond(newer, None) is None
