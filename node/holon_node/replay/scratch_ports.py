"""The ports of a replay: a mock clock, a store that vanishes, and no network, device or model."""

import sqlite3
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NoReturn

import trio
import trio.testing

from holon_node.core.errors import HolonError
from holon_node.core.ports import Changes, Snapshot, Unreachable
from holon_protocol.expiry import Stamp
from holon_protocol.identity import Key

_CACHE_KIB = 8192


class ReplayClock:
    """Stands still while any task can run, and then jumps ahead. A guest's thread may read it too."""

    def __init__(self, start_ms: int) -> None:
        self._start_ms = start_ms
        self.for_trio = trio.testing.MockClock(autojump_threshold=0)

    def time_ms(self) -> int:
        return self._start_ms + self.steady_ms()

    def steady_ms(self) -> int:
        return round(self.for_trio.current_time() * 1000)

    def stamp(self) -> Stamp:
        steady_ms = self.steady_ms()
        return Stamp(self._start_ms + steady_ms, steady_ms, b"replay", synchronised=True)

    async def sleep_until(self, time_ms: int) -> None:
        await trio.sleep_until((time_ms - self._start_ms) / 1000)


class ScratchStore:
    """SQLite's nameless database: it spills from a small cache to a file that is deleted already.

    So a season's events do not fill a Pi's memory, and even a killed replay leaves nothing behind. The node's
    own store would flush each commit on a thread, and the mock clock would run on meanwhile.
    """

    def __init__(self) -> None:
        self.failure: HolonError | None = None
        self.commit_s = 0.0  # how long a commit takes, on the mock clock
        self._database = sqlite3.connect("")
        self._database.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_CACHE_KIB};"
            "CREATE TABLE rows (name TEXT, key BLOB, value BLOB, PRIMARY KEY (name, key)) WITHOUT ROWID"
        )

    def close(self) -> None:
        self._database.close()

    def get(self, table: str, key: bytes) -> bytes | None:
        query = "SELECT value FROM rows WHERE name = ? AND key = ?"
        row = self._database.execute(query, (table, key)).fetchone()
        return None if row is None else bytes(row[0])

    def scan(self, table: str, start: bytes, stop: bytes, reverse: bool) -> Iterator[tuple[bytes, bytes]]:
        query = "SELECT key, value FROM rows WHERE name = ? AND key >= ? AND key < ? ORDER BY key"
        return self._database.execute(query + " DESC" * reverse, (table, start, stop))

    async def commit(self, changes: Changes) -> None:
        await trio.sleep(self.commit_s)
        rows = [(table, *row) for table, changed in changes.items() for row in changed.items()]
        write = self._database.executemany
        try:
            write("REPLACE INTO rows VALUES (?, ?, ?)", [row for row in rows if row[2] is not None])
            write("DELETE FROM rows WHERE name = ? AND key = ?", [row[:2] for row in rows if row[2] is None])
        except sqlite3.Error as error:
            problem = f"The replay's temporary file cannot be written: {error}."
            self.failure = HolonError("storage", problem, "Free some space, or set TMPDIR to another disk.")
            raise self.failure from None

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        return nullcontext(self)

    def free_bytes(self) -> int:
        return 2**40  # the real node's disk is not the replay's concern


class ScratchKeys:
    """Keys that are made for the replay and end with it. It holds no secret."""

    def __init__(self, node_key: Key) -> None:
        self._node_key = node_key
        self._keys: dict[bytes, Key] = {}

    def node_key(self) -> Key:
        return self._node_key

    def load(self, public: bytes) -> Key:
        return self._keys[public]

    def find(self, public: bytes) -> Key | None:
        return self._keys.get(public)

    async def save(self, key: Key) -> None:
        self._keys[key.public] = key

    def stage(self, key: Key) -> Callable[[], Awaitable[None]]:
        self._keys[key.public] = key
        return partial(self.save, key)

    async def forget(self, public: bytes) -> None:
        self._keys.pop(public, None)

    def secrets(self, holon_id: str) -> Mapping[str, str]:
        return {}

    async def save_secrets(self, holon_id: str, secrets: Mapping[str, str]) -> None:
        pass

    def stage_secrets(self, holon_id: str, secrets: Mapping[str, str]) -> Callable[[], Awaitable[None]]:
        return partial(self.save_secrets, holon_id, secrets)


class Nothing:
    """Stands for the network, the equipment and the models. No part that runs in a replay should use it."""

    def __getattr__(self, name: str) -> Any:
        return self._refuse

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise Unreachable("a replay reaches nothing outside itself")
