"""The redo log in front of LMDB: real files, a plain dict as the model, and a crash at every write."""

import errno
import math
import os
import random
import stat
from contextlib import ExitStack, closing
from itertools import count

import pytest
import trio

from holon_node.adapters.store import checksums, database, failures, redo, trees
from holon_node.adapters.store import files as writing
from holon_node.adapters.store.database import Database
from holon_node.adapters.store.redo import BLOCK_BYTES
from holon_node.core.errors import HolonError

TABLES = ("beds", "tanks")
KEYS = [bytes([first, *more]) for first in range(1, 13) for more in ((), (0,), (255,))]
SECTOR_BYTES = 512
BLOCKS = 12


@pytest.fixture(autouse=True)
def small_log(monkeypatch):
    monkeypatch.setattr(database, "PLAIN_COMMITS", 0)
    monkeypatch.setattr(database, "_RETRY_COMMITS", 0)
    monkeypatch.setattr(database, "_RECORD_BYTES", 4 * BLOCK_BYTES)
    monkeypatch.setattr(redo, "FILE_BYTES", BLOCKS * BLOCK_BYTES)


@pytest.fixture
def folder(tmp_path):
    (made := tmp_path / "store").mkdir()
    return made


@pytest.fixture
def store(folder):
    with closing(Database(folder, TABLES)) as opened:
        yield opened


@pytest.fixture
def lay_out(tmp_path):
    """Makes a folder of the files that a crash or a copy left."""
    numbers = count()

    def make(files):
        (made := tmp_path / f"image {next(numbers)}").mkdir()
        for name, data in files.items():
            (made / name).write_bytes(data)
        return made

    return make


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "lock.mdb"}


def contents(store):
    return {table: dict(store.scan(table, b"", b"\xff", False)) for table in TABLES}


def read(folder):
    with closing(Database(folder, TABLES)) as opened:
        return contents(opened)


def after(model, changes):
    merged = {table: rows | changes.get(table, {}) for table, rows in model.items()}
    return {table: {k: v for k, v in rows.items() if v is not None} for table, rows in merged.items()}


def any_changes(chance):
    def value():
        make = chance.choice([bytes, chance.randbytes])
        return None if chance.random() < 0.4 else make(chance.choice([0, 9, 9, 90, 700, 4000]))

    return {
        table: {key: value() for key in chance.sample(KEYS, chance.choice([0, 1, 2, 3, 3, 24]))}
        for table in chance.sample(TABLES, chance.randint(1, 2))
    }


async def plant(store, *numbers):
    for number in numbers:
        await store.commit({"beds": {b"%02d" % number: b"kale %d" % number}})


def planted(*numbers):
    return {"beds": {b"%02d" % number: b"kale %d" % number for number in numbers}, "tanks": {}}


@pytest.mark.parametrize("seed", range(4))
async def test_reads_and_snapshots_agree_with_a_dict_through_folds_and_restarts(seed, lay_out, monkeypatch):
    monkeypatch.setattr(redo, "FILE_BYTES", 64 * BLOCK_BYTES)
    monkeypatch.setattr(database, "_RECORD_BYTES", 6 * BLOCK_BYTES)
    monkeypatch.setattr(database, "_IDLE_S", -1 if seed % 2 else math.inf)
    chance, model, files = random.Random(seed), {table: {} for table in TABLES}, {}

    def check(reader, expected):
        table, (start, stop) = chance.choice(TABLES), chance.choices([b"", b"\xff", *KEYS], k=2)
        rows = sorted(row for row in expected[table].items() if start <= row[0] < stop)
        assert list(reader.scan(table, start, stop, False)) == rows
        assert list(reader.scan(table, start, stop, True)) == rows[::-1]

    for _ in range(4):
        with closing(Database(folder := lay_out(files), TABLES)) as store, ExitStack() as stack:
            snapshots = []
            for _ in range(70):
                await store.commit(changes := any_changes(chance))
                model = after(model, changes)
                assert all(store.get(table, key) == model[table].get(key) for table in TABLES for key in KEYS)
                if chance.random() < 0.05:
                    snapshots.append((stack.enter_context(store.snapshot()), model))
                for reader, expected in [(store, model)] * chance.choice([0, 0, 3]) + snapshots:
                    check(reader, expected)
            assert contents(store) == model
            killed = files_in(folder)
        files = chance.choice([killed, killed, files_in(folder)])


@pytest.mark.parametrize("seed", range(2))
async def test_a_power_cut_at_any_write_leaves_whole_commits_and_every_finished_one(
    seed, folder, lay_out, monkeypatch
):
    monkeypatch.setattr(database, "_IDLE_S", -1 if seed % 2 else math.inf)
    chance, images = random.Random(seed), []
    models = [{table: {} for table in TABLES}]  # the last finished commit, then the one under way
    flushed = {}  # what of the log, the checksums and the spare pages is sure to be on disk

    def cut():
        files = files_in(folder)
        cuts = [files, dict(files), dict(files)]
        for name in files.keys() & {redo.FILE, checksums.FILE, checksums.SPARE_FILE}:
            sure = flushed.get(name, b"").ljust(len(written := files[name]), b"\0")
            places = range(0, len(written), SECTOR_BYTES)
            cuts[1][name] = sure
            cuts[2][name] = b"".join(chance.choice([sure, written])[at : at + SECTOR_BYTES] for at in places)
        for each in cuts:
            if not images or images[-1][0] != each:
                images.append((each, list(models)))

    def flush(file, real=writing.flush):
        cut()
        real(file)
        (path,) = (each for each in folder.iterdir() if each.stat().st_ino == os.fstat(file).st_ino)
        flushed[path.name] = path.read_bytes()

    def attempt(self, changes, mark, real=trees.Trees._attempt):
        outcome = real(self, changes, mark)  # LMDB's own transaction is whole or absent
        cut()
        return outcome

    with monkeypatch.context() as patched, closing(Database(folder, TABLES)) as store:
        flushed.update(files_in(folder))
        patched.setattr(writing, "flush", flush)
        patched.setattr(trees.Trees, "_attempt", attempt)
        for _ in range(30):
            models.append(after(models[0], changes := any_changes(chance)))
            await store.commit(changes)
            del models[0]
            cut()
        assert store._log.mark.lap >= 2

    for files, allowed in images:
        with closing(Database(image := lay_out(files), TABLES)) as store:
            assert (found := contents(store)) in allowed
            await store.inspect(is_gentle=False)
            assert not store.damage()
            if chance.random() < 0.25:  # and again, with a record in the place of the torn one
                await store.commit(changes := any_changes(chance))
                assert read(lay_out(files_in(image))) == after(found, changes)


async def test_a_small_commit_writes_one_block_and_leaves_the_trees_alone(store, folder):
    await plant(store, 0)
    before = files_in(folder)
    await store.commit({"beds": {b"1": b"leek"}, "tanks": {b"1": b"full"}})
    now = files_in(folder)
    assert now["data.mdb"] == before["data.mdb"]
    assert now[redo.FILE][2 * BLOCK_BYTES :] == before[redo.FILE][2 * BLOCK_BYTES :]
    assert stat.S_IMODE((folder / redo.FILE).stat().st_mode) == 0o600


async def test_only_a_commit_after_a_pause_is_compressed_and_it_takes_no_less_of_the_memory(
    store, folder, lay_out, mock_clock
):
    def rows(key):
        return {"beds": {key: key * 3000}}

    await plant(store, 0)
    await store.commit(rows(b"kale"))
    mock_clock.jump(2)
    await store.commit(rows(b"leek"))
    written = files_in(folder)[redo.FILE]
    assert b"kale" * 3000 in written and set(written[5 * BLOCK_BYTES :]) == {ord(".")}
    with closing(Database(lay_out(files_in(folder)), TABLES)) as recovered:
        assert recovered.get("beds", b"leek") == b"leek" * 3000
        for each in (store, recovered):
            for key in (b"okra", b"peas"):
                mock_clock.jump(2)
                await each.commit(rows(key))
            assert each._unfolded.count == 0


async def test_a_row_that_came_and_went_never_reaches_the_trees_and_a_closed_store_has_no_log(folder):
    with closing(Database(folder, TABLES)) as store:
        await plant(store, 0, 1)
        await store.commit({"tanks": {b"1": b"a needle"}})
        await store.commit({"tanks": {b"1": None}})
        assert store._unfolded.count == 1
    assert redo.FILE not in files_in(folder)
    assert b"a needle" not in files_in(folder)["data.mdb"]
    assert read(folder) == planted(0, 1)


async def test_a_short_command_makes_no_log(folder, monkeypatch):
    monkeypatch.setattr(database, "PLAIN_COMMITS", 3)
    with closing(Database(folder, TABLES)) as store:
        await plant(store, 0, 1, 2)
        assert redo.FILE not in files_in(folder)
        await plant(store, 3)
        assert redo.FILE in files_in(folder)


async def test_a_log_that_cannot_be_made_is_not_tried_at_every_commit(store, folder, monkeypatch):
    monkeypatch.setattr(database, "_RETRY_COMMITS", 3)
    with monkeypatch.context() as patched:
        break_flushes(patched)
        await plant(store, 0)
    await plant(store, 1, 2)
    assert redo.FILE not in files_in(folder)
    await plant(store, 3)
    assert redo.FILE in files_in(folder)


async def test_what_waits_in_memory_and_what_scans_must_pass_are_bounded(store, monkeypatch):
    monkeypatch.setattr(database, "_UNFOLDED_ROWS", 50)
    monkeypatch.setattr(database, "_STEPPED_OVER_ROWS", 100)
    for first in range(6):
        await store.commit({"beds": {bytes([1 + first, second]): b"" for second in range(20)}})
        assert store._unfolded.count <= 50
    await store.commit({"tanks": {b"1": bytes(100_000)}})
    await store.commit({"beds": {bytes([1, second]): None for second in range(20)}})
    for _ in range(6):
        assert store._unfolded.count == 20
        assert next(store.scan("beds", b"", b"\xff", False))[0] == bytes([2, 0])
    await plant(store, 0)
    assert store._unfolded.count == 0


@pytest.mark.parametrize("is_folding", [False, True])
async def test_no_read_sees_a_commit_before_it_returns(store, monkeypatch, is_folding):
    await plant(store, 0, 1)
    seen, token = [], trio.lowlevel.current_trio_token()

    def looking(real):
        def look_after(*arguments):
            result = real(*arguments)
            seen.append(trio.from_thread.run_sync(contents, store, trio_token=token))
            return result

        return look_after

    monkeypatch.setattr(redo.RedoLog, "append", looking(redo.RedoLog.append))
    monkeypatch.setattr(trees.Trees, "_attempt", looking(trees.Trees._attempt))
    await store.commit({"beds": {b"00": None, b"01": bytes(100_000 if is_folding else 1)}})
    monkeypatch.undo()
    assert seen == [planted(0, 1)]


@pytest.mark.parametrize("key", [b"", b"k" * 512])
async def test_a_key_that_the_trees_would_refuse_is_refused_at_once(store, folder, lay_out, key):
    await plant(store, 0, 1)
    with pytest.raises(HolonError, match="could not be written"):
        await store.commit({"beds": {key: b"", b"9": b""}})
    await plant(store, *range(2, 2 * BLOCKS))
    assert read(lay_out(files_in(folder))) == planted(*range(2 * BLOCKS))


async def test_a_log_may_name_a_table_that_this_version_lacks(store, folder, lay_out):
    await plant(store, 0, 1)
    Database(image := lay_out(files_in(folder)), ["tanks"]).close()
    assert read(image) == planted(0, 1)


def flipped(files, place, bits):
    data = bytearray(files[redo.FILE])
    data[place] ^= bits
    return files | {redo.FILE: bytes(data)}


@pytest.mark.parametrize("offset", [0, 20, 26, 30, 40])
@pytest.mark.parametrize("block", [0, 1, 2])
async def test_damage_before_the_last_record_is_an_error(store, folder, lay_out, block, offset):
    await plant(store, 0, 1, 2, 3)
    damaged = flipped(files_in(folder), block * BLOCK_BYTES + (offset if block else min(offset, 39)), 3)
    with pytest.raises(HolonError, match=r"is damaged|is not whole") as refusal:
        Database(image := lay_out(damaged), TABLES)
    assert files_in(image) == damaged and "holon-node repair" in refusal.value.fix


@pytest.mark.parametrize("offset", [0, 23, 24, 27, 30, 40])
@pytest.mark.parametrize("block", [1, 3])
async def test_one_flipped_bit_in_any_record_is_reported_and_loses_nothing(
    store, folder, lay_out, block, offset
):
    await plant(store, 0, 1, 2, 3)
    image = lay_out(flipped(files_in(folder), block * BLOCK_BYTES + offset, 1))
    for _ in range(2):  # the second time, the log is gone
        with closing(Database(image, TABLES)) as opened:
            assert contents(opened) == planted(0, 1, 2, 3)
            (found,) = opened.damage()
            assert "flipped bit" in found


@pytest.mark.parametrize("blank", [b"\0", b"\xff"])
@pytest.mark.parametrize("blocks", [1, 8])
async def test_wiped_blocks_at_the_end_of_the_log_are_reported_with_what_they_may_have_cost(
    store, folder, lay_out, blocks, blank
):
    await plant(store, *range(11))
    data = bytearray((files := files_in(folder))[redo.FILE])
    data[(11 - blocks) * BLOCK_BYTES : 11 * BLOCK_BYTES] = blank * blocks * BLOCK_BYTES
    with closing(Database(lay_out(files | {redo.FILE: bytes(data)}), TABLES)) as opened:
        assert contents(opened) == planted(*range(11 - blocks))
        (found,) = opened.damage()
        assert f"wiped {blocks} block" in found and f"up to {blocks} commits may be lost" in found


async def test_a_log_that_goes_bad_while_the_node_runs_is_reported_and_replaced(store, folder, lay_out):
    await plant(store, 0, 1, 2)
    with (folder / redo.FILE).open("r+b") as file:
        file.seek(BLOCK_BYTES)
        file.write(bytes(BLOCK_BYTES))
    await store.inspect(is_gentle=False)
    assert "data.redo went bad" in store.damage()[0]
    await plant(store, 3)
    assert read(lay_out(files_in(folder))) == planted(0, 1, 2, 3)


async def test_a_half_copied_store_is_refused_and_left_unchanged(folder, lay_out):
    async def run(*numbers):
        with closing(Database(folder, TABLES)) as store:
            await plant(store, *numbers[:3])
            early = files_in(folder)
            await plant(store, *numbers[3:])
            late = files_in(folder)
        return early, late, files_in(folder)

    early, late, closed = await run(*range(2 * BLOCKS + 3))
    _, other, _ = await run(*range(5))
    for files, complaint in [
        ({name: data for name, data in late.items() if name != redo.FILE}, "which is missing"),
        (late | {redo.FILE: late[redo.FILE][: 3 * BLOCK_BYTES]}, "has 12,288 of its"),
        (late | {redo.FILE: b""}, "cannot be read"),
        (late | {redo.FILE: early[redo.FILE]}, "is older"),
        (early | {redo.FILE: late[redo.FILE]}, "is newer"),
        (late | {redo.FILE: other[redo.FILE]}, "does not belong"),
        (closed | {redo.FILE: other[redo.FILE]}, "do not belong"),
        (late | {"data.mdb": early["data.mdb"]}, "is older than data.sums"),
        (closed | {"data.mdb": b""}, "is empty or missing"),
    ]:
        with pytest.raises(HolonError, match=complaint):
            Database(image := lay_out(files), TABLES)
        assert files_in(image) == files
    with pytest.raises(HolonError, match="do not belong"):
        Database(lay_out({redo.FILE: late[redo.FILE]}), TABLES)


def break_flushes(monkeypatch):
    def flush(file, real=writing.flush):
        if os.fstat(file).st_size != redo.FILE_BYTES:
            return real(file)
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(writing, "flush", flush)


def break_trees(monkeypatch):
    monkeypatch.setattr(trees.Trees, "_attempt", lambda *_: trees.lmdb.DiskError("no room"))


async def test_after_a_failed_flush_the_log_is_not_trusted_again(store, folder, lay_out, monkeypatch):
    await plant(store, 0, 1)
    with monkeypatch.context() as patched:
        break_flushes(patched)
        await plant(store, 2, 3)
        assert redo.FILE not in files_in(folder)
        assert read(lay_out(files_in(folder))) == planted(0, 1, 2, 3)
    await plant(store, 4, 5)
    assert b"kale 5" in files_in(folder)[redo.FILE]
    assert read(lay_out(files_in(folder))) == planted(*range(6))


async def test_a_commit_that_was_refused_does_not_come_back(store, folder, lay_out, monkeypatch):
    await plant(store, 0, 1)
    with monkeypatch.context() as patched:
        break_flushes(patched)
        break_trees(patched)
        with pytest.raises(HolonError, match="is full"):
            await plant(store, 2)
    assert contents(store) == read(lay_out(files_in(folder))) == planted(0, 1)
    await plant(store, 3)
    assert read(lay_out(files_in(folder))) == planted(0, 1, 3)


async def test_a_fold_that_failed_and_yet_reached_the_disk_loses_no_later_commit(
    store, folder, lay_out, monkeypatch
):
    await plant(store, 0, 1)
    with monkeypatch.context() as patched:
        real = trees.Trees._attempt
        patched.setattr(trees.Trees, "_attempt", lambda *given: (real(*given), trees.lmdb.Error("lost"))[1])
        with pytest.raises(HolonError):
            await store.commit({"tanks": {b"1": bytes(100_000)}})
    await plant(store, 2, 3)
    assert read(lay_out(files_in(folder)))["beds"] == planted(0, 1, 2, 3)["beds"]


async def test_a_close_that_cannot_fold_keeps_the_log(folder, monkeypatch):
    with monkeypatch.context() as patched, closing(Database(folder, TABLES)) as store:
        await plant(store, 0, 1)
        break_trees(patched)
    assert redo.FILE in files_in(folder)
    assert read(folder) == planted(0, 1)


async def test_the_log_is_given_up_while_the_disk_is_nearly_full(store, folder, lay_out, monkeypatch):
    await plant(store, 0, 1)
    with monkeypatch.context() as patched:
        patched.setattr(failures, "free_bytes", lambda _: database.ROOM_BYTES - 1)
        await plant(store, *range(2, BLOCKS + 3))
        assert redo.FILE not in files_in(folder)
    await plant(store, BLOCKS + 3, BLOCKS + 4)
    assert redo.FILE in files_in(folder)
    assert read(lay_out(files_in(folder))) == planted(*range(BLOCKS + 5))


async def test_on_macos_the_drive_is_flushed_after_each_record_and_before_a_lap(store, monkeypatch):
    await plant(store, 0)
    calls, write = [], os.pwrite
    monkeypatch.setattr(writing, "FULL_FLUSH", 51)
    monkeypatch.setattr(writing.fcntl, "fcntl", lambda _, command: calls.append(command))
    monkeypatch.setattr(os, "pwrite", lambda *given: calls.append("write") or write(*given))
    await plant(store, 1, 2)
    assert calls == [51, "write", 51, "write", 51]


async def test_a_write_that_is_taken_in_parts_is_finished(store, folder, lay_out, monkeypatch):
    write = os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda file, data, place: write(file, data[:1000], place))
    await store.commit({"beds": {b"1": b""}})
    await store.commit({"beds": {b"1": b"kale" * 1000}})
    assert read(lay_out(files_in(folder)))["beds"] == {b"1": b"kale" * 1000}
