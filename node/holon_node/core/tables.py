"""Typed tables, and reading them as of the last commit."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import cbor2
import msgspec

from holon_node.core.damage import damaged, log_once
from holon_node.core.ports import Store
from holon_protocol.values import Trusted, Value

T = TypeVar("T")
N = TypeVar("N", bound=tuple[Any, ...])
S = TypeVar("S", bound=Trusted)
V = TypeVar("V", bound=Value)

PREFIX_BYTES = 4

UNKNOWN: Any = object()
_AFTER_EVERY_KEY = b"\xff" * 16
# The row cache's limit for each table, in stored bytes. Decoded rows take several times that.
TABLE_BYTES = 256 * 1024
_ROW_BYTES = 256  # what even an absent row counts as


@dataclass(frozen=True, eq=False, slots=True)
class Table(Generic[T]):
    """Each key starts with a holon's prefix, and the row moves with that holon, unless it is `of_node`."""

    name: str
    encode: Callable[[T], bytes]
    decode: Callable[[bytes], T]
    of_node: bool = False
    often_read: bool = False


Written = Mapping[Table[Any], Mapping[bytes, Any]]  # None deletes


def of_node(table: Table[T]) -> Table[T]:
    """Marks a table as the node's: its rows are backed up, but stay behind when a holon moves."""
    return replace(table, of_node=True)


def often_read(table: Table[T]) -> Table[T]:
    """Caches the table's decoded rows. Readers and writers share them, so nobody may mutate one."""
    return replace(table, often_read=True)


def table_of(name: str, model: type[V]) -> Table[V]:
    # Our own writes need none of the strictness that a peer's bytes do.
    return Table(
        name, lambda value: cbor2.dumps(value.plain()), lambda raw: model.model_validate(cbor2.loads(raw))
    )


def trusted_table(name: str, model: type[S]) -> Table[S]:
    """Stored as a map without the fields that have their defaults. So a field's default must never change."""
    return Table(
        name,
        lambda value: cbor2.dumps(msgspec.to_builtins(value, builtin_types=(bytes,))),
        lambda raw: msgspec.convert(cbor2.loads(raw), model, builtin_types=(bytes,)),
    )


def tuple_table(name: str, make: Callable[..., N]) -> Table[N]:
    """For the busiest tables: a NamedTuple of plain values, stored as an array. Only append to its fields."""
    return Table(name, lambda value: cbor2.dumps(list(value)), lambda raw: make(*cbor2.loads(raw)))


def bytes_table(name: str) -> Table[bytes]:
    return Table(name, bytes, bytes)


def text_table(name: str) -> Table[str]:
    return Table(name, str.encode, bytes.decode)


def number_table(name: str) -> Table[int]:
    return Table(name, number_key, int.from_bytes)


def number_key(number: int) -> bytes:
    """Sorts as the numbers do."""
    return number.to_bytes(8)


def key_range(prefix: bytes, after: bytes | None) -> tuple[bytes, bytes]:
    return prefix if after is None else prefix + after + b"\0", prefix + _AFTER_EVERY_KEY


# The prefixes of holons that are arriving or leaving. Scans across all holons skip their rows.
ABSENT = of_node(bytes_table("absent"))


def decoded(table: Table[T], raw: bytes) -> T:
    """Raises Damaged for a value that does not decode, if its damage is older than its checksum."""
    try:
        return table.decode(raw)
    except (cbor2.CBORError, msgspec.MsgspecError, ValueError, TypeError, OverflowError) as error:
        log_once(problem := f"The store is damaged: a row of its table {table.name} cannot be read.")
        raise damaged(problem) from error


class View:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._recent: defaultdict[str, RowCache] = defaultdict(RowCache)

    def get(self, table: Table[T], key: bytes) -> T | None:
        if not table.often_read:
            raw = self._store.get(table.name, key)
            return None if raw is None else decoded(table, raw)
        value: T | None = self._recent[table.name].get(key, UNKNOWN)
        if value is UNKNOWN:
            raw = self._store.get(table.name, key)
            value = None if raw is None else decoded(table, raw)
            self._recent[table.name].note(key, value, raw)
        return value

    def forget(self) -> None:
        """Empties the row cache, so that each row is read from the store again."""
        self._recent.clear()

    async def commit(self, values: Written) -> None:
        """The only way into the store, so that the row cache stays correct."""
        changes: dict[str, dict[bytes, bytes | None]] = {}
        for table, rows in values.items():
            encode = table.encode
            changes.setdefault(table.name, {}).update(
                rows
                if encode is bytes
                else {k: None if row is None else encode(row) for k, row in rows.items()}
            )
        try:
            await self._store.commit(changes)
        except BaseException:
            self.forget()
            raise
        for table, rows in values.items():
            if table.often_read:
                for key, value in rows.items():
                    self._recent[table.name].note(key, value, changes[table.name][key])
        for table in values:
            if not table.often_read:  # a holon that moves in or out is plain bytes, under the same names
                self._recent.pop(table.name, None)

    def scan(
        self, table: Table[T], prefix: bytes = b"", *, after: bytes | None = None, reverse: bool = False
    ) -> Iterator[tuple[bytes, T]]:
        """Yields each key without its prefix. Use it up, or drop it, before the next await."""
        rows = self._rows(table, prefix, after, reverse)
        if prefix or table.of_node:
            return rows
        absent = {key for key, _ in self._rows(ABSENT, b"", None, False)}
        return (row for row in rows if row[0][:PREFIX_BYTES] not in absent) if absent else rows

    def _rows(
        self, table: Table[T], prefix: bytes, after: bytes | None, reverse: bool
    ) -> Iterator[tuple[bytes, T]]:
        for key, raw in self._store.scan(table.name, *key_range(prefix, after), reverse):
            yield key[len(prefix) :], decoded(table, raw)


class RowCache(dict[bytes, Any]):
    """One table's decoded rows, as of the last commit. None stands for a row that is known to be absent."""

    _noted_bytes = 0

    def note(self, key: bytes, value: Any, raw: bytes | None) -> None:
        # Starting over costs each busy row one more decoding, and spares every read the upkeep of an LRU.
        if self._noted_bytes > TABLE_BYTES:
            self.clear()
            self._noted_bytes = 0
        self[key] = value
        self._noted_bytes += _ROW_BYTES + len(raw or b"")
