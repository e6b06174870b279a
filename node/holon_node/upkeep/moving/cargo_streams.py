"""Turns rows, keys and files into cargo, and cargo back into them. Moves and backups share it."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from holon_node.core.atomic_files import sync_folder
from holon_node.core.errors import HolonError
from holon_node.core.ports import Keyring, Snapshot
from holon_node.core.tables import key_range
from holon_protocol import cargo
from holon_protocol.cargo import FilePiece, PrivateKey, Record, Rows, Secrets
from holon_protocol.errors import Invalid
from holon_protocol.frames import Splitter
from holon_protocol.identity import Key, key_of

CHUNK_BYTES = 256 * 1024

_ROW_OVERHEAD_BYTES = 64  # so that a record of tiny rows stays quick to handle


def rows_of(store: Snapshot, table: str, prefix: bytes = b"") -> Iterator[Rows]:
    """A table's rows in chunks, without the prefix. No scan stays open, so the caller may await."""
    after: bytes | None = None
    while True:
        keys, values, size = [], [], 0
        for key, value in store.scan(table, *key_range(prefix, after), False):
            keys.append(key[len(prefix) :])
            values.append(value)
            if (size := size + len(key) + len(value) + _ROW_OVERHEAD_BYTES) >= CHUNK_BYTES:
                break
        if not keys:
            return
        yield Rows(table=table, keys=tuple(keys), values=tuple(values))
        after = keys[-1]


def keys_of(keys: Keyring, holon_id: str) -> Iterator[Record]:
    if (identity := keys.find(key_of(holon_id))) is not None:
        yield PrivateKey(seed=identity.seed)
    if secrets := keys.secrets(holon_id):
        yield Secrets(holon=holon_id, secrets=dict(secrets))


async def keep_key(keys: Keyring, record: PrivateKey | Secrets) -> None:
    if isinstance(record, Secrets):
        await keys.save_secrets(record.holon, record.secrets)
    else:
        await keys.save(Key(record.seed))


def files_under(folder: Path) -> Iterator[Path]:
    """Regular files only: a link could lead anywhere."""
    for parent, folders, names in os.walk(folder):
        folders.sort()
        yield from (
            path for name in sorted(names) if stat.S_ISREG((path := Path(parent, name)).lstat().st_mode)
        )


def pieces_of(files: Iterable[Path], root: Path) -> Iterator[FilePiece]:
    try:
        for path in files:
            parts, offset = tuple(map(os.fsencode, path.relative_to(root).parts)), 0
            with path.open("rb") as file:
                while (data := file.read(CHUNK_BYTES)) or not offset:
                    yield FilePiece(path=parts, offset=offset, data=data)
                    if not data:
                        break
                    offset += len(data)
    except OSError as error:
        problem = f"{error.filename or root} could not be read: {error.strerror}."
        raise HolonError("storage", problem, "Fix that, and try again.") from None


def keep_piece(root: Path, piece: FilePiece) -> None:
    if any(part in (b"", b".", b"..") or b"/" in part or b"\0" in part for part in piece.path):
        raise Invalid("malformed", "a path that leaves its folder")
    path = root.joinpath(*map(os.fsdecode, piece.path))
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.seek(piece.offset)
            file.write(piece.data)
            file.flush()
            os.fsync(file.fileno())
        sync_folder(path.parent)
    except OSError as error:
        problem = f"{path} could not be written: {error.strerror}."
        raise HolonError("storage", problem, "Free some space, and try again.") from None


def chunks_of(records: Iterable[Record]) -> Iterator[bytes]:
    buffer = bytearray()
    for record in records:
        buffer += cargo.pack(record)
        while len(buffer) >= CHUNK_BYTES:
            yield bytes(buffer[:CHUNK_BYTES])
            del buffer[:CHUNK_BYTES]
    if buffer:
        yield bytes(buffer)


class Unpacker:
    """Checks the order of the records, and that this version can store them."""

    def __init__(self, tables: Iterable[str]) -> None:
        self._tables = frozenset(tables)
        self._splitter = Splitter()
        self.begin: cargo.Begin | None = None
        self.ended = False

    def feed(self, chunk: bytes) -> Iterator[Record]:
        self._splitter.feed(chunk)
        while (encoded := self._splitter.next(cargo.RECORD_BYTES)) is not None:
            record = cargo.unpack(encoded)
            if self.ended or isinstance(record, cargo.Begin) != (self.begin is None):
                raise Invalid("malformed", "a record out of turn")
            if isinstance(record, cargo.Begin):
                if record.layout != cargo.LAYOUT:
                    raise Invalid("unknown", f"the layout {record.layout}")
                self.begin = record
            elif isinstance(record, cargo.End):
                self.ended = True
            elif isinstance(record, Rows) and record.table not in self._tables:
                raise Invalid("unknown", f"the table {record.table}")
            elif isinstance(record, Rows) and len(record.keys) != len(record.values):
                raise Invalid("malformed", "rows whose keys and values do not pair up")
            else:
                yield record
