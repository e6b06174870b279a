"""Reads a backup to its end, and tells whether it holds what a newer one lacks."""

from contextlib import suppress
from functools import partial
from typing import BinaryIO, NamedTuple

import cbor2
import trio

from holon_node.core import history, residence
from holon_node.core.atomic_files import in_thread
from holon_node.core.damage import REPAIRED
from holon_node.core.events import Filter, newest
from holon_node.core.features import features_of
from holon_node.core.holons import HOLONS
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.core.tables import PREFIX_BYTES
from holon_node.upkeep.moving import IDENTITY_OFFLINE, BackupFile, encryption
from holon_protocol.cargo import PrivateKey, Record, Rows
from holon_protocol.identity import Key, id_of

_REPAIRS = history.by_type(REPAIRED)


class Loss(NamedTuple):
    what: str
    is_known: bool = False  # the owner was told of it, or chose it, so it is no reason to stop backing up


class Contents:
    """Which holons a backup has, and how far their histories go."""

    def __init__(self) -> None:
        self.node_seed = b""
        self.holons: dict[str, tuple[str, bytes]] = {}  # by id: its name and its prefix
        self.events: dict[bytes, int] = {}  # by prefix
        self.keys: set[str] = set()  # as ids, so a holon's is here if its identity key is
        self.removed = 0  # how many holons had left the node
        self.leaving: set[bytes] = set()  # the prefixes of those whose rows were still being deleted
        self.repairs: set[bytes] = set()  # the index's keys of the events in which `repair` admitted a loss

    def note(self, record: Record) -> None:
        if isinstance(record, PrivateKey) and record.of_node:
            self.node_seed = record.seed
        elif isinstance(record, PrivateKey):
            self.keys.add(id_of(Key(record.seed).public))
        elif isinstance(record, Rows) and record.table == history.INDEX.name:
            self.repairs.update(key for key in record.keys if key.startswith(_REPAIRS, PREFIX_BYTES))
        elif isinstance(record, Rows) and record.table == residence.REMAINS.name:
            self.leaving.update(record.keys)
        elif isinstance(record, Rows) and record.table in (
            HOLONS.name,
            history.HEADS.name,
            residence.COUNT.name,
        ):
            for key, value in zip(record.keys, record.values, strict=True):
                with suppress(cbor2.CBORError, ValueError, TypeError):  # an old backup may hold damage
                    self._note_row(record.table, key, value)

    def _note_row(self, table: str, key: bytes, value: bytes) -> None:
        if table == HOLONS.name:
            holon = HOLONS.decode(value)
            self.holons[holon.id] = holon.name, holon.prefix
        elif table == history.HEADS.name:
            self.events[key] = history.HEADS.decode(value).seq
        elif key == b"removed":
            self.removed = residence.COUNT.decode(value)

    def beyond(self, newer: "Contents", runtime: Runtime) -> Loss | None:
        """What would be lost if `newer` replaced this one. A holon that has left on purpose is no loss."""
        missing = [each for holon, each in self.holons.items() if holon not in newer.holons]
        is_same_home = self.node_seed == newer.node_seed or len(missing) < len(self.holons)
        have_left = max(newer.removed - self.removed, 0) if is_same_home else 0
        for name, prefix in missing:
            # Children come and go, so the count alone would hide one that is lost. Its history gives it away.
            if len(missing) > have_left or (prefix in newer.events and prefix not in newer.leaving):
                return Loss(f"the holon {name}, which this node lacks")
        for holon in self.holons.keys() & newer.holons.keys():
            name, prefix = self.holons[holon]
            more = self.events.get(prefix, 0) - newer.events.get(newer.holons[holon][1], 0)
            if more > 0:
                return Loss(f"more of the history of {name} than this node does, by {more:,} events")
            if holon in self.keys and holon not in newer.keys and not _has_given_up_its_key(runtime, holon):
                return Loss(f"the identity key of {name}, which this node has lost")
        # A repaired history is as long as before, with gaps in it.
        repaired = {key[:PREFIX_BYTES] for key in newer.repairs - self.repairs}
        for name, prefix in self.holons.values():
            if prefix in repaired:
                return Loss(f"{name} as it was before `repair`", is_known=True)
        if missing and not newer.holons:
            return Loss(f"{missing[0][0]}, which has left this node", is_known=True)
        return None


def _has_given_up_its_key(runtime: Runtime, holon: str) -> bool:
    if runtime.view.get(HOLONS, holon.encode()) is None:
        return True
    scope = Scope(runtime, runtime.view, holon)
    return scope.holon.retired or any(newest(scope, Filter(type=IDENTITY_OFFLINE)))


async def read(runtime: Runtime, file: BinaryIO, key: str | encryption.VaultKey, name: str) -> Contents:
    """Raises `encryption.Broken` if it is not whole, and another HolonError if it does not open."""
    contents = Contents()

    def watch(record: Record) -> None:
        if runtime.home is not None:  # it is on a thread, and must not keep the node from stopping
            trio.from_thread.check_cancelled()
        contents.note(record)

    file.seek(0)
    opener = await in_thread(runtime, partial(encryption.Opener, file, encryption.BACKUP, key, name))
    await in_thread(runtime, partial(BackupFile, opener, features_of(runtime).tables, name, watch))
    return contents
