"""The store on real LMDB."""

import os
from contextlib import closing

import lmdb
import pytest
import trio

from holon_node.adapters.store import database, trees
from holon_node.adapters.store.database import Database
from holon_node.core.errors import HolonError

TABLES = ("beds", "tanks")
KEYS = (b"a", b"b", b"b\0", b"d", b"\xff")


@pytest.fixture
def store(tmp_path):
    with closing(Database(tmp_path, TABLES)) as opened:
        yield opened


async def test_a_commit_is_there_after_reopening(tmp_path):
    with closing(Database(tmp_path, TABLES)) as store:
        await store.commit({"beds": {b"1": b"kale", b"2": b"leek", b"3": b""}, "tanks": {b"1": b"full"}})
        await store.commit({"beds": {b"1": b"chard", b"2": None, b"never there": None}})
    with closing(Database(tmp_path, (*TABLES, "added later"))) as store:
        assert [store.get("beds", key) for key in (b"1", b"2", b"3")] == [b"chard", None, b""]
        assert store.get("tanks", b"1") == b"full"
        assert store.get("added later", b"1") is None


async def test_a_commit_that_fails_stores_nothing_and_the_next_works(store):
    with pytest.raises(HolonError, match="could not be written"):
        await store.commit({"beds": {b"1": b"kale"}, "tanks": {b"k" * 5000: b"too long a key"}})
    assert store.get("beds", b"1") is None
    await store.commit({"beds": {b"1": b"kale"}})
    assert store.get("beds", b"1") == b"kale"


async def test_the_map_grows_for_a_commit_many_times_its_size_while_reads_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(trees, "_FIRST_MAP_BYTES", 256 * 1024)
    rows = {b"%03d" % number: os.urandom(20_000) for number in range(200)}

    async def keep_reading():
        while True:
            assert store.get("tanks", b"1") == b"full"
            assert len(list(store.scan("beds", b"0", b"9", False))) in (0, len(rows))
            await trio.lowlevel.checkpoint()

    with closing(Database(tmp_path, TABLES)) as store:
        await store.commit({"tanks": {b"1": b"full"}})
        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_reading)
            await store.commit({"beds": rows})
            nursery.cancel_scope.cancel()
    with closing(Database(tmp_path, TABLES)) as store:
        assert dict(store.scan("beds", b"0", b"9", False)) == rows
        await store.commit({"tanks": rows})


def test_the_map_grows_for_the_tables_themselves(tmp_path, monkeypatch):
    monkeypatch.setattr(trees, "_FIRST_MAP_BYTES", 8192)
    Database(tmp_path, [f"table {number}" for number in range(100)]).close()


async def test_rewriting_a_row_does_not_grow_the_file(store, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_RECORD_BYTES", 0)  # so that each commit goes to LMDB
    for _ in range(100):
        await store.commit({"tanks": {b"1": os.urandom(100)}})
    assert (tmp_path / "data.mdb").stat().st_size < 50 * os.sysconf("SC_PAGESIZE")


@pytest.mark.parametrize("prefix", [b"a", b"z"])
async def test_rising_keys_fill_their_pages_anywhere_in_a_table(store, prefix):
    await store.commit({"beds": {b"m": b""}})
    for first in range(0, 3000, 1000):
        await store.commit({"beds": {prefix + n.to_bytes(4): bytes(150) for n in range(first, first + 1000)}})
    pages = store._trees._reader.stat(store._trees._tables["beds"])
    assert 3000 * 166 / (pages["leaf_pages"] * pages["psize"]) > (0.7 if prefix < b"m" else 0.9)


async def test_large_rows_at_the_end_of_a_table_fill_their_pages_too(store):
    await store.commit({"beds": {n.to_bytes(4): bytes(1400) for n in range(300)}})
    pages = store._trees._reader.stat(store._trees._tables["beds"])
    assert pages["leaf_pages"] == -(-300 // (pages["psize"] // 1420))


async def test_a_scan_gives_the_keys_from_start_up_to_stop_in_either_direction(store):
    await store.commit({"beds": {key: key * 2 for key in KEYS}})
    bounds = (b"", b"0", b"c", *KEYS, b"\xff\xff")
    for start in bounds:
        for stop in bounds:
            expected = [(key, key * 2) for key in KEYS if start <= key < stop]
            assert list(store.scan("beds", start, stop, False)) == expected
            assert list(store.scan("beds", start, stop, True)) == expected[::-1]
            assert list(store.scan("tanks", start, stop, False)) == []
            assert list(store.scan("tanks", start, stop, True)) == []


async def test_a_scan_that_was_left_half_way_does_not_hinder_a_commit(store):
    await store.commit({"beds": dict.fromkeys(KEYS, b"")})
    rows = store.scan("beds", b"", b"z", False)
    next(rows)
    await store.commit({"beds": {b"c": b"kale"}})
    rows.close()
    assert store.get("beds", b"c") == b"kale"


def test_a_newer_format_is_refused_and_left_unchanged(tmp_path):
    Database(tmp_path, TABLES).close()
    with lmdb.open(str(tmp_path), max_dbs=8) as environment, environment.begin(write=True) as transaction:
        table = environment.open_db(b"format", transaction)
        transaction.put(b"version", b"%d" % (trees.FORMAT + 1), db=table)
    before = (tmp_path / "data.mdb").read_bytes()

    with pytest.raises(HolonError, match=f"has format {trees.FORMAT + 1}") as refusal:
        Database(tmp_path, (*TABLES, "another"))
    assert "Upgrade" in refusal.value.fix
    assert (tmp_path / "data.mdb").read_bytes() == before


def test_a_file_that_is_no_store_is_refused_and_left_unchanged(tmp_path):
    (tmp_path / "data.mdb").write_bytes(b"not a store" * 2000)
    with pytest.raises(HolonError, match="could not be opened"):
        Database(tmp_path, TABLES)
    assert (tmp_path / "data.mdb").read_bytes() == b"not a store" * 2000


async def test_a_store_that_was_cut_short_is_refused(tmp_path):
    with closing(Database(tmp_path, TABLES)) as store:
        await store.commit({"beds": {b"%03d" % number: bytes(1000) for number in range(500)}})
    os.truncate(tmp_path / "data.mdb", 100_000)
    with pytest.raises(HolonError, match="cut short"):
        Database(tmp_path, TABLES)


async def test_a_store_that_lacks_only_unused_pages_opens(tmp_path):
    with closing(Database(tmp_path, TABLES)) as store:
        for _ in range(5):  # so that there are free pages, which LMDB then prefers for its own lists
            await store.commit({"tanks": {b"1": b"full", b"2": os.urandom(100_000)}})
        with store._trees._environment.begin(store._trees._tables["beds"], write=True) as transaction:
            transaction.put(b"1", bytes(1_000_000))
            transaction.delete(b"1")
        pages = store._trees._environment.info()["last_pgno"] + 1
    assert (tmp_path / "data.mdb").stat().st_size < pages * os.sysconf("SC_PAGESIZE")
    with closing(Database(tmp_path, TABLES)) as store:
        assert store.get("tanks", b"1") == b"full"


async def test_a_page_of_zeros_is_reported_as_damage(tmp_path):
    with closing(Database(tmp_path, TABLES)) as store:
        await store.commit({"beds": {b"1": b"a needle"}})
    data, page_bytes = bytearray((tmp_path / "data.mdb").read_bytes()), os.sysconf("SC_PAGESIZE")
    page = data.index(b"a needle") // page_bytes * page_bytes
    data[page : page + page_bytes] = bytes(page_bytes)
    (tmp_path / "data.mdb").write_bytes(data)
    spares = (tmp_path / "data.spare").read_bytes()  # a table's root has a spare copy, which must be lost too
    start = spares.index(b"a needle") // page_bytes * page_bytes
    (tmp_path / "data.spare").write_bytes(spares[:start] + bytes(page_bytes) + spares[start + page_bytes :])
    with closing(Database(tmp_path, TABLES)) as store:
        with pytest.raises(HolonError, match="is damaged"):
            store.get("beds", b"1")
        with pytest.raises(HolonError, match="is damaged"):
            list(store.scan("beds", b"", b"z", False))


async def test_a_snapshot_stands_still_while_the_store_grows_and_ends_cleanly_if_outgrown(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(trees, "_FIRST_MAP_BYTES", 256 * 1024)
    monkeypatch.setattr(trees, "_SNAPSHOT_ROOM_BYTES", 4 * 1024 * 1024)
    with closing(Database(tmp_path, TABLES)) as store:
        await store.commit({"beds": {b"1": b"kale"}})
        with store.snapshot() as snapshot:
            await store.commit({"beds": {b"1": None, b"2": os.urandom(2_000_000)}})
            assert list(snapshot.scan("beds", b"", b"9", False)) == [(b"1", b"kale")]
            await store.commit({"beds": {b"3": os.urandom(9_000_000)}})
            with pytest.raises(HolonError, match="while it was being copied"):
                snapshot.scan("beds", b"", b"9", False)
        assert [key for key, _ in store.scan("beds", b"", b"9", False)] == [b"2", b"3"]


async def test_a_snapshot_gets_its_room_although_an_inspection_has_one_open(tmp_path, monkeypatch):
    monkeypatch.setattr(trees, "_FIRST_MAP_BYTES", 256 * 1024)
    with (
        closing(Database(tmp_path, TABLES)) as store,
        store._trees.snapshot(is_brief=True),
        store.snapshot() as snapshot,
    ):
        await store.commit({"beds": {b"1": bytes(2_000_000)}})
        assert list(snapshot.scan("beds", b"", b"9", False)) == []


def test_checksums_that_may_not_be_read_are_not_taken_for_damaged(tmp_path):
    Database(tmp_path, TABLES).close()
    (tmp_path / "data.sums").unlink()
    (tmp_path / "data.sums").mkdir()
    with pytest.raises(HolonError, match="could not be opened"):
        Database(tmp_path, TABLES)
    assert not (tmp_path / "damage.txt").exists()
