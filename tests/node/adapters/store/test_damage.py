"""Real damage to the real store's file, while it is open."""

import errno
import os
import random
import shutil
from contextlib import closing, suppress

import lmdb
import pytest
import trio

from holon_node.adapters.store import checksums, database, failures, trees, walks
from holon_node.adapters.store.database import Database
from holon_node.adapters.store.salvage import Hole, Salvage
from holon_node.core.damage import Damaged

TABLES = ("beds", "tanks")
PAGE_BYTES = os.sysconf("SC_PAGESIZE")
BRANCH, LEAF, OVERFLOW = 1, 2, 4
# Long keys make a tree of three levels from few rows. Some values take overflow pages.
ROWS = {
    b"%04d" % number * 100: b"kale %04d " % number * (PAGE_BYTES // 8 if number % 50 == 7 else 9)
    for number in range(200 * (PAGE_BYTES // 4096) ** 2)
}
DAMAGE = {
    "zeros": lambda page, chance: bytes(PAGE_BYTES),
    "erased flash": lambda page, chance: b"\xff" * PAGE_BYTES,
    "garbage": lambda page, chance: chance.randbytes(PAGE_BYTES),
    "another page": lambda page, chance: bytes([page[0] ^ 1, page[1] ^ 1]) + page[2:],
}


@pytest.fixture(autouse=True)
def no_flushes(monkeypatch):
    monkeypatch.setattr(lmdb, "open", lambda *given, real=lmdb.open, **more: real(*given, **more, sync=False))


@pytest.fixture
def whole(tmp_path):
    async def fill():
        with closing(Database(folder, TABLES)) as store:
            await store.commit({"beds": ROWS, "tanks": {b"1": b"full"}})
            assert store._trees._pages.tree("beds").depth >= 3

    (folder := tmp_path / "whole").mkdir()
    trio.run(fill)
    return folder


@pytest.fixture
def no_spares(whole):
    """So that a damaged page is lost, whatever its kind."""
    (whole / checksums.SPARE_FILE).unlink()


def pages_in(folder, kind):
    """Those of the table of beds, by number."""
    data = (folder / "data.mdb").read_bytes()
    pages = {at // PAGE_BYTES: data[at : at + PAGE_BYTES] for at in range(0, len(data), PAGE_BYTES)}
    return {
        number: page
        for number, page in pages.items()
        if page[:12] == number.to_bytes(10, "little") + kind.to_bytes(2, "little")
        and (kind != LEAF or page[int.from_bytes(page[14:16], "little") + 8 :][:4].isdigit())
    }


def overwrite(folder, number, data):
    with (folder / "data.mdb").open("r+b") as file:
        file.seek(number * PAGE_BYTES)
        file.write(data)


def copy_of(whole):
    shutil.rmtree(copy := whole.with_name("copy"), ignore_errors=True)
    return shutil.copytree(whole, copy)


def readable(store):
    found = {}
    for key in ROWS:
        with suppress(Damaged):
            found[key] = store.get("beds", key)
    return found


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("kind", [BRANCH, LEAF, OVERFLOW])
def test_a_damaged_page_fails_only_the_reads_that_need_it(whole, no_spares, kind, how):
    pages = pages_in(whole, kind)
    assert len(pages) >= 4
    for number, page in pages.items():
        with closing(Database(whole, TABLES)) as store, store.snapshot() as snapshot:
            overwrite(whole, number, DAMAGE[how](page, random.Random(number)))
            for reader in (store, snapshot):
                for reverse in (False, True):
                    with pytest.raises(Damaged, match=f"is damaged: page {number} of data.mdb") as failure:
                        list(reader.scan("beds", b"", b"z", reverse))
                    assert failure.value.code == "storage"
            found = readable(store)
            lost = sorted(ROWS.keys() - found.keys())
            assert lost and found.items() <= ROWS.items() and store.get("tanks", b"1") == b"full"
            assert kind == BRANCH or all(key in page or ROWS[key][:50] in page for key in lost)
            if found:
                after = min((key for key in found if key > lost[-1]), default=b"z")
                before = list(store.scan("beds", b"", lost[0], True))[::-1] if lost[0] > min(ROWS) else []
                later = list(store.scan("beds", after, b"z", False)) if after != b"z" else []
                assert before + later == list(found.items())
            overwrite(whole, number, page)


@pytest.mark.parametrize("how", ["zeros", "garbage"])
@pytest.mark.parametrize("kind", [BRANCH, LEAF, OVERFLOW])
async def test_rows_can_be_written_and_deleted_on_and_around_a_damaged_page(whole, no_spares, kind, how):
    for number, page in pages_in(whole, kind).items():
        chance, folder, expected = random.Random(number), copy_of(whole), {}
        with closing(Database(folder, TABLES)) as store:
            overwrite(folder, number, DAMAGE[how](page, chance))
            keys = chance.choice([list(ROWS), list(ROWS)[::-1], chance.sample(list(ROWS), len(ROWS))])
            for first in range(0, len(keys), step := len(keys) // 5):
                rows = {key: b"leek" if chance.random() < 0.1 else None for key in keys[first : first + step]}
                await store.commit({"beds": rows})
                expected |= rows
            assert readable(store) == expected
        with closing(Database(folder, TABLES)) as store:
            assert readable(store) == expected


async def test_a_commit_in_the_log_outlives_damage_to_the_page_that_it_is_bound_for(whole, monkeypatch):
    monkeypatch.setattr(database, "PLAIN_COMMITS", 0)
    key = min(ROWS)
    ((number, page),) = (each for each in pages_in(whole, LEAF).items() if key in each[1])
    with closing(Database(whole, TABLES)) as store:
        await store.commit({"tanks": {b"2": b""}})
        await store.commit({"beds": {key: b"leek"}})
        overwrite(whole, number, bytes(PAGE_BYTES))
    with closing(Database(whole, TABLES)) as store:
        assert store.get("beds", key) == b"leek"
        overwrite(whole, number, page)
        await store.commit({"tanks": {b"2": None}})
        assert not store._trees.set_aside()
        assert dict(store.scan("beds", b"", b"z", False)) == ROWS | {key: b"leek"}


async def test_what_is_set_aside_is_bounded(whole, no_spares, monkeypatch):
    monkeypatch.setattr(trees, "_SET_ASIDE_ROWS", 3)
    with closing(Database(whole, TABLES)) as store:
        overwrite(whole, store._trees._pages.tree("beds").root, bytes(PAGE_BYTES))
        await store.commit({"beds": dict.fromkeys((b"1", b"2", b"3"), b"")})
        with pytest.raises(Damaged, match="nothing more can be stored"):
            await store.commit({"beds": {b"4": b""}})
        await store.commit({"tanks": {b"2": b"full"}})


async def test_lost_free_pages_stop_writing_and_not_reading(whole, no_spares):
    with closing(Database(whole, TABLES)) as store:
        overwrite(whole, store._trees._pages.own_trees()[0].root, random.Random(1).randbytes(PAGE_BYTES))
        with pytest.raises(Damaged):
            await store.commit({"tanks": {b"2": b"full"}})
        assert readable(store) == ROWS


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("what", ["commit 0", "commit 1", "free pages", "tables", "branch", "small table"])
async def test_a_vital_page_is_read_from_its_spare_copy_and_stays_reported(whole, what, is_open):
    with closing(Database(whole, TABLES)) as store:
        pages = store._trees._pages
        roots = (tree.root for tree in (*pages.own_trees(), *map(pages.tree, TABLES)))
        names = ("commit 0", "commit 1", "free pages", "tables", "branch", "small table")
        number = dict(zip(names, (0, 1, *roots), strict=True))[what]
        overwrite(whole, number, random.Random(1).randbytes(PAGE_BYTES))
        if is_open:
            await store.commit({"beds": {b"1": b""}, "tanks": {b"2": b""}})
    with closing(Database(whole, TABLES)) as store:
        await store.commit({"beds": {b"1": None}, "tanks": {b"2": b"full"}})
    with closing(Database(whole, TABLES)) as store:
        assert readable(store) == ROWS
        assert dict(store.scan("tanks", b"", b"z", False)) == {b"1": b"full", b"2": b"full"}
        (found,) = store.damage()
        assert f"page {number} " in found and "recovered" in found


@pytest.mark.parametrize("kind", [BRANCH, LEAF, OVERFLOW])
async def test_one_changed_byte_anywhere_in_a_page_is_reported_and_loses_nothing(whole, no_spares, kind):
    for number, page in list(pages_in(whole, kind).items())[:4]:
        chance, changed = random.Random(number), bytearray(page)
        changed[chance.randrange(PAGE_BYTES)] ^= chance.randrange(1, 256)
        overwrite(whole, number, changed)
        with closing(Database(whole, TABLES)) as store:
            assert dict(store.scan("beds", b"", b"z", False)) == ROWS
            assert [each for each in store.damage() if f"page {number} " in each]


@pytest.mark.parametrize("place", [144, 145, 136, 128, 80, 32])
@pytest.mark.parametrize("number", [0, 1])
def test_no_flipped_bit_in_a_commit_record_brings_back_an_older_commit(whole, number, place):
    record = (whole / "data.mdb").read_bytes()[number * PAGE_BYTES :][:152]
    for bit in range(3):
        overwrite(whole, number, record[:place] + bytes([record[place] ^ 1 << bit]))
        with closing(Database(whole, TABLES)) as store:
            assert store.get("beds", max(ROWS)) == ROWS[max(ROWS)] and store.damage()


async def test_a_page_that_is_an_older_copy_of_itself_is_neither_served_nor_given_to_lmdb(whole):
    key, seen = min(ROWS), {}
    with closing(Database(whole, TABLES)) as store:
        for turn in range(15):  # until LMDB puts that row's page in a place where it has been before
            await store.commit({"beds": {key: (value := b"turn %04d" % turn * 10)}})
            (number,) = (number for number, page in pages_in(whole, LEAF).items() if value in page)
            if number in seen:
                break
            seen[number] = pages_in(whole, LEAF)[number]
        overwrite(whole, number, seen[number])
    with closing(Database(whole, TABLES)) as store:
        with pytest.raises(Damaged):
            store.get("beds", key)
        await store.commit({"beds": {key: b"leek"}})
        assert store._trees.set_aside() == {"beds": {key: b"leek"}}


async def test_the_leaves_below_a_lost_branch_are_salvaged_and_no_stale_one_is(whole, monkeypatch):
    monkeypatch.setattr(walks, "SMALL_TABLE_BYTES", 0)  # or the branch would have a spare copy
    rows = ROWS | dict.fromkeys(list(ROWS)[::3], b"leek")
    with closing(Database(whole, TABLES)) as store:
        await store.commit({"beds": rows})
        pages = store._trees._pages
        branches = pages.load((tree := pages.tree("beds")).root, tree.depth).children()
    overwrite(whole, branches[1], bytes(PAGE_BYTES))
    with closing(Salvage(whole)) as salvage:
        found = list(salvage.rows("beds"))
    assert sum(isinstance(each, Hole) for each in found) == 1
    assert sorted(each for each in found if not isinstance(each, Hole)) == list(rows.items())


def test_a_lock_file_of_garbage_is_harmless(whole):
    (whole / "lock.mdb").write_bytes(random.Random(1).randbytes(8192))
    with closing(Database(whole, TABLES)) as store:
        assert readable(store) == ROWS


def write_as_the_first_release_would(folder, commits):
    with lmdb.open(str(folder), max_dbs=8) as environment:
        for number in range(commits):
            with environment.begin(write=True) as transaction:
                transaction.put(b"9", b"%d" % number, db=environment.open_db(b"tanks", transaction))


@pytest.mark.parametrize("commits", [1, 2, 5])
@pytest.mark.parametrize("left", ["old checksums", "none", "half a file of them"])
async def test_a_store_that_was_written_without_checksums_gets_them_and_is_sound(whole, left, commits):
    write_as_the_first_release_would(whole, commits)
    if left != "old checksums":
        sums = (whole / checksums.FILE).rename(whole / f"{checksums.FILE}.new")
        sums.unlink() if left == "none" else os.truncate(sums, 700)
    before = (whole / "data.mdb").read_bytes()
    with closing(Database(whole, TABLES)) as store:
        await store.inspect(is_gentle=False)
        assert not store.damage() and store.get("tanks", b"9") == b"%d" % (commits - 1)
    assert (whole / "data.mdb").read_bytes() == before
    overwrite(whole, before.index(b"kale 0100") // PAGE_BYTES, bytes(4))
    with closing(Database(whole, TABLES)) as store:
        await store.inspect(is_gentle=False)
        assert store.damage()


async def test_with_no_room_for_checksums_it_opens_and_checks_from_memory(whole, no_spares, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (whole / checksums.FILE).unlink()
    monkeypatch.setattr(os, "pwrite", full)
    number, page = min(pages_in(whole, LEAF).items())
    with closing(Database(whole, TABLES)) as store:
        overwrite(whole, number, page[:-20] + b"leek" * 5)
        with pytest.raises(Damaged):
            list(store.scan("beds", b"", b"z", False))
    assert not list(whole.glob(f"{checksums.FILE}*"))


def test_spare_copies_take_none_of_a_nearly_full_disk(whole, no_spares, monkeypatch):
    (whole / checksums.FILE).unlink()
    monkeypatch.setattr(failures, "free_bytes", lambda _: 5_000_000)
    Database(whole, TABLES).close()
    assert (whole / checksums.FILE).exists() and not (whole / checksums.SPARE_FILE).exists()


@pytest.mark.parametrize("place", [20, 600])
def test_damaged_checksums_are_reported_and_cost_no_row(whole, place):
    with (whole / checksums.FILE).open("r+b") as file:
        file.seek(place)
        file.write(b"rot")
    for _ in range(2):
        with closing(Database(whole, TABLES)) as store:
            assert readable(store) == ROWS
            (found,) = store.damage()
            assert checksums.FILE in found


def test_a_sector_that_cannot_be_read_is_damage_too(whole, monkeypatch):
    number, read = min(pages_in(whole, LEAF)), os.pread

    def failing(file, size, place):
        if place == number * PAGE_BYTES:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return read(file, size, place)

    monkeypatch.setattr(os, "pread", failing)
    with closing(Database(whole, TABLES)) as store:
        with pytest.raises(Damaged, match="Input/output error"):
            list(store.scan("beds", b"", b"z", False))
        assert store.get("beds", max(ROWS)) == ROWS[max(ROWS)]


@pytest.mark.parametrize("seed", range(3))
async def test_the_pages_say_what_lmdb_says_and_no_sound_page_is_taken_for_damaged(tmp_path, seed):
    chance = random.Random(seed)
    keys = [chance.randbytes(chance.choice([1, 2, 9, 60, 511])) for _ in range(1500)]
    with closing(Database(tmp_path, TABLES)) as store:
        for deleting in [0.1] * 6 + [0.95] * 9:
            sizes = [0, 1, 30, 30, 30, 700, PAGE_BYTES // 2 - chance.randrange(50), 3 * PAGE_BYTES]
            rows = {
                key: None if chance.random() < deleting else chance.randbytes(chance.choice(sizes))
                for key in chance.sample(keys, 500)
            }
            await store.commit({"beds": rows})
            await store.inspect(is_gentle=False)
            assert not store._trees.set_aside() and not store.damage()
            theirs = dict(store._trees._reader.cursor(store._trees._tables["beds"]))
            assert all(store.get("beds", key) == theirs.get(key) for key in keys)
            for start, stop in [(b"", b"\xff" * 512), *(chance.sample(keys, 2) for _ in range(5))]:
                wanted = [row for row in theirs.items() if start <= row[0] < stop]
                assert list(store.scan("beds", start, stop, False)) == wanted
                assert list(store.scan("beds", start, stop, True)) == wanted[::-1]
