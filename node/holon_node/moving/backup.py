"""`backup`: the whole home as of one commit, in one encrypted file."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import Field

from holon_node.core.errors import HolonError
from holon_node.core.holons import Holon, all_holons
from holon_node.core.operations import Call, procedure
from holon_node.core.ports import Snapshot
from holon_node.core.reports import Report, as_time
from holon_node.core.runtime import Runtime
from holon_node.core.transaction import Transaction
from holon_node.moving import loading, vault
from holon_node.moving.vault import Passphrase, Sealer, slowly
from holon_protocol import cargo
from holon_protocol.cargo import PrivateKey, Record
from holon_protocol.values import Text


class Saved(Report):
    name: str
    id: str
    identity_key: bool  # false if it is kept offline, and so is not in the backup


class Backup(Report):
    file: str
    size_bytes: int
    time: datetime
    holons: tuple[Saved, ...]


def saved(runtime: Runtime, holon: Holon) -> Saved:
    return Saved(name=holon.name, id=holon.id, identity_key=runtime.keys.find(holon.identity) is not None)


@procedure("backup", offline=True)
async def backup(
    call: Call, file: Annotated[Text, Field(max_length=4096, pattern=r"^[^\x00]+$")], passphrase: Passphrase
) -> Backup:
    """Writes every holon, with its keys and secrets, to `file` on the node's machine, while the node runs."""
    runtime, path, time_ms = call.runtime, Path(file), call.runtime.clock.time_ms()
    draft = path.parent / f".holon-backup-{runtime.random(4).hex()}"
    try:
        _check_place(runtime, path)
        with ExitStack() as stack:
            opened = stack.enter_context(
                os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
            )
            sealer = await slowly(
                runtime, partial(Sealer, opened, vault.BACKUP, passphrase, runtime.random(16))
            )
            snapshot, holons, keys = await _freeze(runtime, stack)
            records = chain(
                [cargo.Begin(layout=cargo.LAYOUT, time=time_ms)], keys, _contents(runtime, snapshot)
            )
            for chunk in loading.chunks_of(records):
                await slowly(runtime, partial(sealer.write, chunk))
            await slowly(runtime, partial(_put_in_place, sealer, opened, draft, path))
            return Backup(file=file, size_bytes=opened.tell(), time=as_time(time_ms), holons=holons)
    except OSError as error:
        problem = f"The node could not write {path}: {error.strerror}."
        raise HolonError("storage", problem, "No file was changed. Choose another place.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _check_place(runtime: Runtime, path: Path) -> None:
    if not path.is_absolute():
        raise HolonError("invalid", f"The node cannot tell where {path} is.", "Give the whole path.")
    if (home := runtime.home) is not None:
        for folder in (home.store, home.keys, home.folders, home.lock):
            if path.resolve().is_relative_to(folder.resolve()):
                raise HolonError("invalid", f"{folder} is the node's own.", "Choose another disk.")
    if path.is_file():
        with path.open("rb") as earlier:
            if earlier.read(len(vault.BACKUP.magic)) in (b"", vault.BACKUP.magic):
                return
    if path.exists():
        raise HolonError("refused", f"{path} exists, and is not a backup.", "Name a new file.")


async def _freeze(runtime: Runtime, stack: ExitStack) -> tuple[Snapshot, tuple[Saved, ...], list[Record]]:
    """Keys are read at the instant of the snapshot, since a new seat deletes the old one's."""
    frozen: list[tuple[Snapshot, tuple[Saved, ...], list[Record]]] = []

    is_wanted = True

    def freeze(transaction: Transaction) -> None:
        if not is_wanted:  # its caller was cancelled, and nobody would close the snapshot
            return
        holons = all_holons(runtime.view, sealed_too=True)
        keys: list[Record] = [PrivateKey(seed=runtime.keys.node_key().seed, of_node=True)]
        for holon in holons:
            keys += [
                PrivateKey(seed=runtime.keys.load(holon.seat.key).seed),
                *loading.keys_of(runtime.keys, holon.id),
            ]
        snapshot = stack.enter_context(runtime.store.snapshot())
        frozen.append((snapshot, tuple(saved(runtime, each) for each in holons), keys))

    try:
        await runtime.writer.decide(freeze)
    except HolonError:  # a full disk fails the whole batch, and is when a backup is most wanted
        if not frozen:
            raise
    finally:
        is_wanted = False
    return frozen[0]


def _contents(runtime: Runtime, snapshot: Snapshot) -> Iterator[Record]:
    for table in runtime.features.tables:
        yield from loading.rows_of(snapshot, table)
    if (home := runtime.home) is not None:
        yield from loading.pieces_of(loading.files_under(home.folders), home.path)
    yield cargo.End()


def _put_in_place(sealer: Sealer, file: BinaryIO, draft: Path, path: Path) -> None:
    sealer.finish()
    file.flush()
    os.fsync(file.fileno())
    draft.replace(path)
    loading.sync_folder(path.parent)
