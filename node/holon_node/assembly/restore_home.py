"""`restore`: builds a home beside its place, and moves it in only once it is whole."""

import errno
import os
import shutil
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, closing
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import BinaryIO

from holon_node.adapters.store.claim import claim
from holon_node.adapters.store.database import Database
from holon_node.adapters.store.keyfiles import KeyFiles
from holon_node.assembly.features import FEATURES
from holon_node.assembly.keeper_visit import Progress, fetch_backups
from holon_node.assembly.machine import check_not_lost, open_node
from holon_node.core.atomic_files import sync_folder
from holon_node.core.damage import Damaged
from holon_node.core.errors import HolonError
from holon_node.core.features import Features
from holon_node.core.home import Home
from holon_node.core.tables import key_range
from holon_node.core.typed import tickets
from holon_node.upkeep.backups import folders
from holon_node.upkeep.moving import BackupFile, Restored, cargo_streams, encryption, fill
from holon_protocol.errors import Invalid
from holon_protocol.identity import Key
from holon_protocol.tickets import read_backup_ticket

_FIX = "Nothing was changed. Restore into a new --home, or move this one aside first."


async def restore(home: Home, path: Path, passphrase: Callable[[], str], *, new_node: bool) -> Restored:
    """From a file, or the newest whole backup in a folder. With `new_node` the node gets another id."""

    async def newest_first() -> AsyncGenerator[tuple[BinaryIO, str], None]:
        for each in _backups_at(path):
            with each.open("rb") as opened:
                yield opened, str(each)

    return await _restore_first_whole(home, newest_first(), cache(passphrase), str(path), new_node)


async def restore_from_keeper(
    home: Home, text: str, passphrase: Callable[[], str], progress: Progress, *, new_node: bool
) -> Restored:
    fix = "Copy the whole of what `holon-node backups ticket` printed at the keeper."
    ticket = tickets.read_pasted(text, tickets.BACKUP, read_backup_ticket, "a ticket for a backup", fix)
    passphrase = cache(passphrase)

    _check_unused(home)
    backups = fetch_backups(home, ticket, passphrase(), progress)
    return await _restore_first_whole(home, backups, passphrase, "The keeper", new_node)


def _backups_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = folders.backups_in(path)
    if len({each.series for each in found}) > 1:
        latest = {each.series: each.path.name for each in found}
        problem = f"{path} holds the backups of {len(latest)} nodes."
        raise HolonError("ambiguous", problem, f"Name a file. Their latest are {', '.join(latest.values())}.")
    return [each.path for each in reversed(found)]


async def _restore_first_whole(
    home: Home,
    backups: AsyncGenerator[tuple[BinaryIO, str], None],
    passphrase: Callable[[], str],
    source: str,
    new_node: bool,
) -> Restored:
    _check_unused(home)
    broken: list[HolonError] = []
    try:
        async with aclosing(backups):
            async for file, name in backups:
                try:
                    opener = encryption.Opener(file, encryption.BACKUP, passphrase(), name)
                    archive = BackupFile(opener, Features(FEATURES).tables, name)
                except encryption.Broken as error:
                    broken.append(error)
                    continue
                except OSError as error:  # a bad sector, which an earlier backup may not have
                    problem = f"{name} could not be read: {error.strerror}."
                    broken.append(HolonError("storage", problem, "Nothing was changed. Use another copy."))
                    continue
                restored = await _load(home, archive, new_node)
                return restored.model_copy(update={"skipped": tuple(each.problem for each in broken)})
    except OSError as error:
        problem = f"{error.filename or source} could not be used: {error.strerror}."
        raise HolonError("storage", problem, f"Nothing was restored. {_way_back(home, error)}") from None
    except Invalid as error:
        raise HolonError("invalid", f"{source} holds {error}.", "Nothing was restored.") from None
    if len(broken) == 1:
        raise broken[0]
    problem = (
        f"{source} has {len(broken)} backups, and none is whole."
        if broken
        else f"{source} has no scheduled backup."
    )
    raise HolonError("invalid", problem, "Nothing was changed. Name a backup file, or use another copy.")


def _way_back(home: Home, error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EROFS):
        return f"Restore onto a card that has room and can be written, and not into {home.path}."
    return "Check the name, and that its disk is mounted and can be read."


def _check_unused(home: Home) -> None:
    if home.store.is_dir():
        with claim(home):
            _check_empty(home)


async def _load(home: Home, archive: BackupFile, new_node: bool) -> Restored:
    draft = Home(home.path / ".holon-restoring")
    with claim(home):
        _check_empty(home)
        try:
            shutil.rmtree(draft.path, ignore_errors=True)
            restored = await _build(draft, archive, Key(os.urandom(32)) if new_node else archive.node_key)
            if _is_lost(home):
                restored = restored.model_copy(update={"set_aside": str(_set_aside(home))})
            _move_in(draft, home)
        finally:
            shutil.rmtree(draft.path, ignore_errors=True)
    return restored


def _is_lost(home: Home) -> bool:
    try:
        check_not_lost(home)
    except Damaged:
        return True
    return False


def _set_aside(home: Home) -> Path:
    """Keeps what remains of a home whose store is gone. Its keys and files may be newer than the backup's."""
    aside = Path(mkdtemp(prefix="before-restore-", dir=home.path))
    shutil.copytree(home.keys, aside / home.keys.name)
    for folder in (home.folders, home.store):
        if folder.exists():
            folder.rename(aside / folder.name)
    home.store.mkdir(mode=0o700)
    return aside


def _check_empty(home: Home) -> None:
    """A node that has run, and stored nothing, leaves a home that may be restored into."""
    if not any(home.store.iterdir()) or _is_lost(home):  # opening a lost store would make it a new one
        return
    tables = Features(FEATURES).tables
    try:
        with closing(Database(home.store, tables)) as store:
            is_used = any(next(store.scan(each, *key_range(b"", None), False), None) for each in tables)
    except HolonError as error:
        raise HolonError("refused", error.problem, _FIX) from None
    if is_used:
        raise HolonError("refused", f"The home {home.path} is in use.", _FIX)


async def _build(draft: Home, archive: BackupFile, node_key: Key) -> Restored:
    with claim(draft):
        KeyFiles(draft.keys, first_use=True, node_key=node_key)
    async with open_node(draft, None) as runtime:
        return await fill(runtime, archive, partial(cargo_streams.keep_piece, draft.path))


def _move_in(draft: Home, home: Home) -> None:
    """The store goes last, so a crash before that leaves a home that can be restored into again."""
    shutil.rmtree(home.store)
    for path in list(draft.keys.iterdir()):
        path.replace(home.keys / path.name)
    sync_folder(home.keys)
    for folder in list(draft.folders.glob("*")):
        home.folders.mkdir(mode=0o700, exist_ok=True)
        shutil.rmtree(home.folders / folder.name, ignore_errors=True)
        folder.replace(home.folders / folder.name)
        sync_folder(home.folders)
    sync_folder(draft.store)
    draft.store.replace(home.store)
    sync_folder(home.path)
