"""Real damage to the real store's file, while it is open."""

import errno
import os
import random
import shutil
from contextlib import closing, suppress

import lmdb
import pytest
import trio

from holon_node.adapters.store import database, trees
from holon_node.adapters.store.database import Database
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
    "another page": lambda page, chance: bytes([page[0] ^ 1]) + page[1:],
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
    return shutil.copytree(whole, whole.with_name("copy"), dirs_exist_ok=True)


def readable(store):
    found = {}
    for key in ROWS:
        with suppress(Damaged):
            found[key] = store.get("beds", key)
    return found


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("kind", [BRANCH, LEAF, OVERFLOW])
def test_a_damaged_page_fails_only_the_reads_that_need_it(whole, kind, how):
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
async def test_rows_can_be_written_and_deleted_on_and_around_a_damaged_page(whole, kind, how):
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


async def test_what_is_set_aside_is_bounded(whole, monkeypatch):
    monkeypatch.setattr(trees, "_SET_ASIDE_ROWS", 3)
    with closing(Database(whole, TABLES)) as store:
        overwrite(whole, store._trees._pages.tree("beds").root, bytes(PAGE_BYTES))
        await store.commit({"beds": dict.fromkeys((b"1", b"2", b"3"), b"")})
        with pytest.raises(Damaged, match="nothing more can be stored"):
            await store.commit({"beds": {b"4": b""}})
        await store.commit({"tanks": {b"2": b"full"}})


@pytest.mark.parametrize("what", ["the free pages", "the last commit"])
async def test_damage_to_lmdbs_own_pages_stops_writing_and_not_reading(whole, what):
    with closing(Database(whole, TABLES)) as store:
        pages = store._trees._pages
        number = pages._own_trees()[0].root if what == "the free pages" else pages._commit % 2
        overwrite(whole, number, random.Random(1).randbytes(PAGE_BYTES))
        with pytest.raises(Damaged):
            await store.commit({"tanks": {b"2": b"full"}})
        assert readable(store) == ROWS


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
            assert not store._trees.set_aside()
            theirs = dict(store._trees._reader.cursor(store._trees._tables["beds"]))
            assert all(store.get("beds", key) == theirs.get(key) for key in keys)
            for start, stop in [(b"", b"\xff" * 512), *(chance.sample(keys, 2) for _ in range(5))]:
                wanted = [row for row in theirs.items() if start <= row[0] < stop]
                assert list(store.scan("beds", start, stop, False)) == wanted
                assert list(store.scan("beds", start, stop, True)) == wanted[::-1]
