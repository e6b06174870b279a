"""Whatever can wait for a slow card happens off the trio thread, on real nodes with real homes."""

import os
import threading
import traceback
from collections import Counter
from contextlib import AsyncExitStack

import lmdb
import pytest
import trio

from holon_node import embed
from holon_node.adapters.store import database, failures, redo, trees
from tests.kit.mosquitto import until
from tests.node.automation.teams.test_children import tracks

PASSPHRASE = "a long enough passphrase"
FLUSHES = ("fsync", "fdatasync", "sync")
CHANGES = ("pwrite", "replace", "rename", "unlink", "remove", "mkdir", "rmdir", "truncate", "ftruncate")


class Disk:
    """Counts what other threads do to it, and keeps where the trio thread did."""

    def __init__(self):
        self.elsewhere = Counter()
        self.on_trio = []
        self._trio = threading.current_thread()

    def watched(self, name, real, applies=lambda *given, **more: True):
        def watch(*given, **more):
            if applies(*given, **more) and threading.current_thread() is self._trio:
                self.on_trio.append((name, "".join(traceback.format_stack(limit=6))))
            elif applies(*given, **more):
                self.elsewhere[name] += 1
            return real(*given, **more)

        return watch


class Environment:
    def __init__(self, disk, real):
        self._real = real
        self.begin = disk.watched("commit", real.begin, lambda write=False: write)
        self.sync = disk.watched("sync", real.sync)

    def __getattr__(self, name):
        return getattr(self._real, name)


@pytest.fixture
def disk(monkeypatch, tmp_path):
    disk, real = Disk(), lmdb.open
    for name in (*FLUSHES, *CHANGES):
        if hasattr(os, name):
            monkeypatch.setattr(os, name, disk.watched(name, getattr(os, name)))
    creating = disk.watched("create", os.open, lambda path, flags, *given, **more: flags & os.O_CREAT)
    monkeypatch.setattr(os, "open", creating)
    monkeypatch.setattr(lmdb, "open", lambda *given, **more: Environment(disk, real(*given, **more)))
    monkeypatch.setattr(trees, "_FIRST_MAP_BYTES", 512 * 1024)
    return disk


async def test_nothing_is_flushed_on_the_trio_thread_and_no_file_changes_there(disk, tmp_path, monkeypatch):
    (shed := tmp_path / "shed").mkdir()
    disk.on_trio.clear()
    async with AsyncExitStack() as stack:
        old, new = [
            await stack.enter_async_context(
                embed(tmp_path / name, listen="/ip4/127.0.0.1/tcp/0", mdns=False, web="off")
            )
            for name in ("old", "new")
        ]
        # A start makes the home's folders and its socket.
        assert {name for name, _ in disk.on_trio} <= {"mkdir", "create", "unlink"}
        disk.on_trio.clear()
        bed = old.holon((await old.new("bed")).id)
        for _ in range(100):  # a quick disk earns no exception
            await bed.emit("bed.watered")
        await use_keys(bed)
        await bed.emit("bed.seen", {"photograph": "x" * 900_000})  # it folds, and the map grows
        await bed.transcript(str(shed / "transcript"))
        await old.backup(str(shed / "backup"), PASSPHRASE)
        code = "files.write('note', 'x'); files.remove('note'); commands.run(['true'])"
        assert (await bed.code(code, may=[f"files.write:{shed}", "command:true"])).error is None
        quick = tracks('wait_for = { delay = "0.01s" }')
        await bed.child.spawn("Use", sources=quick, allowed=["secret:A@https://a.example"])

        async def has_ended():
            return [each.state for each in await bed.child.list()] == ["completed"]

        await until(has_ended, "the child has ended")

        tank = old.holon(tank_id := (await old.new("tank")).id)
        await tank.secret.set("A", "a long value")
        await tank.move((await new.move.here()).ticket)
        name = tank_id.removeprefix("did:key:")
        await until(lambda: not list((tmp_path / "old" / "keys").glob(f"{name}.*")), "its keys are deleted")

        assert (tmp_path / "old" / "store" / redo.FILE).exists()
        monkeypatch.setattr(failures, "free_bytes", lambda _: database.ROOM_BYTES - 1)
        await bed.emit("bed.seen", {"photograph": "x" * 300_000})
        assert not (tmp_path / "old" / "store" / redo.FILE).exists()
        assert not disk.on_trio, "\n".join(where for _, where in disk.on_trio)
    assert {name for name, _ in disk.on_trio} <= {"unlink"}  # the socket, once outputs are safe
    assert {"commit", "fsync", "pwrite", "replace", "unlink", "create"} <= disk.elsewhere.keys()


async def use_keys(holon):
    async with trio.open_nursery() as nursery:
        for name in "ABCD":
            nursery.start_soon(holon.secret.set, name, "a long value")
    assert await holon.secret.remove("D") == ["A", "B", "C"]
    await holon.key.change()
    identity = (await holon.key.export(PASSPHRASE)).identity
    assert not (await holon.key.remove(identity, PASSPHRASE)).identity_here
    assert (await holon.key.add(identity, PASSPHRASE)).identity_here
