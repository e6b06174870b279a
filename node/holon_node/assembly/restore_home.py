"""`restore`: builds a home beside its place, and moves it in only once it is whole."""

import os
import shutil
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from holon_node.adapters.store.claim import claim
from holon_node.adapters.store.database import Database
from holon_node.adapters.store.keyfiles import KeyFiles
from holon_node.assembly.features import FEATURES
from holon_node.assembly.machine import open_node
from holon_node.core.atomic_files import sync_folder
from holon_node.core.errors import HolonError
from holon_node.core.features import Features
from holon_node.core.home import Home
from holon_node.core.tables import key_range
from holon_node.upkeep.moving import BackupFile, Restored, cargo_streams, encryption, fill
from holon_protocol.errors import Invalid
from holon_protocol.identity import Key

_FIX = "Nothing was changed. Restore into a new --home, or move this one aside first."


async def restore(home: Home, file: Path, passphrase: Callable[[], str], *, new_node: bool) -> Restored:
    """With `new_node` the node gets another key, and so another id."""
    if home.store.is_dir():
        with claim(home):
            _check_empty(home)
    draft = Home(home.path / ".holon-restoring")
    try:
        with file.open("rb") as opened:
            opener = encryption.Opener(opened, encryption.BACKUP, passphrase(), str(file))
            archive = BackupFile(opener, Features(FEATURES).tables, str(file))
            with claim(home):
                _check_empty(home)
                try:
                    shutil.rmtree(draft.path, ignore_errors=True)
                    restored = await _build(
                        draft, archive, Key(os.urandom(32)) if new_node else archive.node_key
                    )
                    _move_in(draft, home)
                finally:
                    shutil.rmtree(draft.path, ignore_errors=True)
    except OSError as error:
        problem = f"{error.filename or file} could not be used: {error.strerror}."
        raise HolonError("storage", problem, "Nothing was restored.") from None
    except Invalid as error:
        raise HolonError("invalid", f"{file} holds {error}.", "Nothing was restored.") from None
    return restored


def _check_empty(home: Home) -> None:
    """A node that has run, and stored nothing, leaves a home that may be restored into."""
    if not any(home.store.iterdir()):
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
    """The store goes last, so a crash before that leaves a home that is still unused."""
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
