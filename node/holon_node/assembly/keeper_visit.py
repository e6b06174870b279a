"""A machine with no keys fetches its backups from their keeper, as a throwaway node that listens nowhere."""

import io
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import BinaryIO

from holon_node.adapters.providers.sdks import Sdks
from holon_node.adapters.store.database import Database
from holon_node.adapters.store.keyfiles import KeyFiles
from holon_node.adapters.system.clock import SystemClock
from holon_node.assembly.equipment import RealEquipment
from holon_node.assembly.lifetime import running
from holon_node.core.builtin_feature import CORE
from holon_node.core.errors import unwrapped
from holon_node.core.features import Features
from holon_node.core.home import Home
from holon_node.core.runtime import Runtime
from holon_node.peering.channels import CHANNELS
from holon_node.upkeep.backups import BACKUPS, transfers
from holon_node.upkeep.moving import encryption
from holon_protocol.tickets import BackupTicket

Progress = Callable[[int, int], None]

_FEATURES = (CORE, CHANNELS, replace(BACKUPS, services=()))
_START_BYTES = 1024  # of a backup, which are enough to try a passphrase on


async def fetch_backups(
    home: Home, ticket: BackupTicket, passphrase: str, progress: Progress
) -> AsyncGenerator[tuple[BinaryIO, str], None]:
    """Each with what errors call it, the newest first. They are nameless files on the home's disk."""
    download, name = transfers.Download(ticket), "The keeper's latest backup"
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    while True:
        with TemporaryFile(dir=home.path) as file:
            with unwrapped():
                async with _visitor() as runtime:
                    is_found = await download.next_into(runtime, file, _trying(passphrase, file, progress))
            if not is_found:
                return
            file.seek(0)
            yield file, name
        name = "An earlier backup of the keeper's"


def _trying(passphrase: str, file: BinaryIO, progress: Progress) -> Progress:
    """Tries the passphrase on the first piece, so that a typo does not cost a whole download."""
    is_tried = False

    def watch(got_bytes: int, size_bytes: int) -> None:
        nonlocal is_tried
        if not is_tried and got_bytes >= _START_BYTES:
            is_tried, start = True, io.BytesIO(os.pread(file.fileno(), _START_BYTES, 0))
            with suppress(encryption.Broken):
                next(encryption.Opener(start, encryption.BACKUP, passphrase, "the keeper's backup").pieces())
        progress(got_bytes, size_bytes)

    return watch


@asynccontextmanager
async def _visitor() -> AsyncIterator[Runtime]:
    from holon_node.adapters.network.host import Host

    with TemporaryDirectory(prefix="holon-") as folder:
        scratch = Home(Path(folder))
        for each in (scratch.keys, scratch.store):
            each.mkdir()
        keys = KeyFiles(scratch.keys, first_use=True)
        host = Host(keys.node_key(), [], mdns=False)
        with closing(Database(scratch.store, Features(_FEATURES).tables)) as store:
            runtime = Runtime(
                _FEATURES,
                store=store,
                keys=keys,
                clock=SystemClock(),
                random=os.urandom,
                network=host,
                models=Sdks(),
                equipment=RealEquipment(),
                home=scratch,
            )
            async with host.running(), running(runtime):
                yield runtime
