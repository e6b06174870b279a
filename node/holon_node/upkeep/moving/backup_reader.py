"""Reads a backup into an empty store, and holds every holon in it."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial

from holon_node.core import residence
from holon_node.core.errors import HolonError
from holon_node.core.holons import Hold, all_holons
from holon_node.core.reports import Report, as_rfc3339, as_time
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Step
from holon_node.core.tables import Table, bytes_table
from holon_node.core.transaction import Transaction
from holon_node.peering.channels import holds
from holon_node.upkeep.moving import cargo_streams, destination_records, source_records
from holon_node.upkeep.moving.backup_writer import Saved, listing
from holon_node.upkeep.moving.encryption import Opener
from holon_protocol.cargo import FilePiece, PrivateKey, Record, Rows, Secrets
from holon_protocol.errors import Invalid
from holon_protocol.identity import Key

_COMMIT_BYTES = 8 * 1024 * 1024


class Restored(Report):
    time: datetime  # when the backup was made
    node: str
    holons: tuple[Saved, ...]
    skipped: tuple[str, ...] = ()  # what is wrong with each newer backup in the same place
    set_aside: str | None = None  # the folder that has what was left of a home whose store was gone


class BackupFile:
    """A backup that has been read to its end and found whole. `watch` is shown each record on the way."""

    def __init__(
        self,
        opener: Opener,
        tables: Iterable[str],
        name: str,
        watch: Callable[[Record], None] = lambda _: None,
    ) -> None:
        self._opener, self._tables, self._name = opener, tuple(tables), name
        self.time_ms = 0
        seeds = []
        for record in self.records():
            watch(record)
            if isinstance(record, PrivateKey) and record.of_node:
                seeds.append(record.seed)
        if len(seeds) != 1:
            raise self._unreadable(Invalid("malformed", "no node's key"))
        self.node_key = Key(seeds[0])

    def records(self) -> Iterator[Record]:
        unpacker = cargo_streams.Unpacker(self._tables)
        try:
            for piece in self._opener.pieces():
                yield from unpacker.feed(piece)
            if unpacker.begin is None or not unpacker.ended:
                raise Invalid("malformed", "no end")
        except Invalid as error:
            raise self._unreadable(error) from None
        self.time_ms = unpacker.begin.time

    def _unreadable(self, error: Invalid) -> HolonError:
        problem = f"{self._name} has {error}, which this version cannot read."
        return HolonError(
            "invalid", problem, "Nothing was changed. Use the version of holon-node that made it."
        )


async def fill(runtime: Runtime, archive: BackupFile, keep_piece: Callable[[FilePiece], None]) -> Restored:
    """Loads a backup. The runtime has no network, and nobody else sees its store until this returns."""
    changes: dict[Table[bytes], dict[bytes, bytes]] = {}
    size = 0
    for record in archive.records():
        if isinstance(record, Rows):
            changes[bytes_table(record.table)] = dict(zip(record.keys, record.values, strict=True))
            size += sum(map(len, record.values)) + 256 * len(record.keys)
        elif isinstance(record, FilePiece):
            keep_piece(record)
        elif isinstance(record, Secrets) or (isinstance(record, PrivateKey) and not record.of_node):
            await cargo_streams.keep_key(runtime.keys, record)
        if size >= _COMMIT_BYTES:
            await runtime.view.commit(changes)
            changes, size = {}, 0
    await runtime.view.commit(changes)
    await runtime.writer.decide(partial(_hold_all, runtime, archive.time_ms))
    holons = listing(runtime, all_holons(runtime.view))
    return Restored(time=as_time(archive.time_ms), node=runtime.node, holons=holons)


def _hold_all(runtime: Runtime, time_ms: int, transaction: Transaction) -> None:
    """A move that was under way has since ended somehow, so the restored node takes no further part in it."""
    destination_records.forget_all(runtime, transaction)
    for key, _ in list(transaction.scan(source_records.DEPARTURES)):
        transaction.put(source_records.DEPARTURES, key, None)
    reason = f"it was restored from a backup of {as_rfc3339(time_ms // 1000 * 1000)}"
    for holon in all_holons(transaction, sealed_too=True):
        step = Step(runtime, transaction, holon.id, NODE)
        hold = (holon.hold or Hold(reason=reason, epoch=holon.seat.epoch)).changed(
            why="restored", reason=reason, sealed=False
        )
        if holon.is_sealed:
            step = residence.unseal(step, hold)
            residence.settle(step, moved=False)
        holds.hold(step, hold)
