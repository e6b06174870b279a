"""Private keys, one file each, and each holon's secrets, readable by the owner only.

They stay out of the database, where a removed value lingers in free pages. Reads are direct, and changes
are made on a worker, one at a time and in the order in which they were asked for.
"""

import json
import os
from collections import UserDict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import trio

from holon_node.adapters.store import worker
from holon_node.core.atomic_files import sync_folder, write_private
from holon_node.core.errors import HolonError
from holon_protocol.identity import Key, id_of


def has_holons(folder: Path) -> bool:
    """Whether any key there is a holon's."""
    return any(path.name != "node.key" for path in folder.glob("*.key"))


class KeyFiles:
    def __init__(self, folder: Path, *, first_use: bool, node_key: Key | None = None) -> None:
        self._folder = folder
        self._loaded: dict[bytes, Key] = {}
        # Weak, so that what a failed decision staged goes with it.
        self._staged_keys: WeakValueDictionary[bytes, Key] = WeakValueDictionary()
        self._staged_secrets: WeakValueDictionary[str, Mapping[str, str]] = WeakValueDictionary()
        self._changing = trio.StrictFIFOLock()
        node_file = folder / "node.key"
        if first_use and not node_file.exists():
            self._write(node_file, node_key or Key(os.urandom(32)))
        self._node_key = self._read(node_file)

    def node_key(self) -> Key:
        return self._node_key

    def load(self, public: bytes) -> Key:
        if public not in self._loaded:
            if (staged := self._staged_keys.get(public)) is not None:
                return staged
            key = self._read(self._path(public))
            if key.public != public:
                raise self._unusable(self._path(public), "it holds another key")
            self._loaded[public] = key
        return self._loaded[public]

    def find(self, public: bytes) -> Key | None:
        path = self._path(public)
        try:
            return self.load(public) if path.exists() else self._staged_keys.get(public)
        except HolonError:
            if path.exists():
                raise
            return None  # the worker has just deleted it

    async def forget(self, public: bytes) -> None:
        async with self._changing:
            try:
                await worker.run(self._delete, self._path(public))
            finally:
                self._loaded.pop(public, None)

    async def save(self, key: Key) -> None:
        async with self._changing:
            await worker.run(self._write, self._path(key.public), key)
            self._staged_keys.pop(key.public, None)

    def stage(self, key: Key) -> Callable[[], Awaitable[None]]:
        self._staged_keys[key.public] = key
        return partial(self.save, key)

    def secrets(self, holon_id: str) -> Mapping[str, str]:
        if (staged := self._staged_secrets.get(holon_id)) is not None:
            return dict(staged)
        path = self._secrets_path(holon_id)
        try:
            return dict(json.loads(path.read_bytes()))
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, TypeError):
            raise self._unusable(path, "it cannot be read") from None

    async def save_secrets(self, holon_id: str, secrets: Mapping[str, str]) -> None:
        path = self._secrets_path(holon_id)
        async with self._changing:
            if secrets:
                await worker.run(self._write_text, path, json.dumps(dict(secrets)))
            else:
                await worker.run(self._delete, path)
            self._staged_secrets.pop(holon_id, None)

    def stage_secrets(self, holon_id: str, secrets: Mapping[str, str]) -> Callable[[], Awaitable[None]]:
        self._staged_secrets[holon_id] = staged = UserDict(secrets)
        return partial(self.save_secrets, holon_id, staged)

    def _delete(self, path: Path) -> None:
        try:
            path.unlink()
            sync_folder(self._folder)
        except FileNotFoundError:
            pass
        except OSError as error:
            problem = f"{path} could not be deleted: {error.strerror}."
            raise HolonError("storage", problem, "Fix the folder's permissions.") from None

    def _secrets_path(self, holon_id: str) -> Path:
        return self._folder / f"{holon_id.removeprefix('did:key:')}.secrets"

    def _path(self, public: bytes) -> Path:
        return self._folder / f"{id_of(public).removeprefix('did:key:')}.key"

    def _read(self, path: Path) -> Key:
        try:
            seed = bytes.fromhex(path.read_text())
        except OSError as error:
            raise self._unusable(path, error.strerror or str(error)) from None
        except ValueError:
            seed = b""
        if len(seed) != 32:
            raise self._unusable(path, "it is damaged")
        return Key(seed)

    def _write(self, path: Path, key: Key) -> None:
        self._write_text(path, key.seed.hex())

    def _write_text(self, path: Path, text: str) -> None:
        draft = path.with_suffix(".new")
        try:
            write_private(draft, f"{text}\n".encode())
            draft.replace(path)
            sync_folder(self._folder)
        except OSError as error:
            with suppress(OSError):  # on a read-only disk, that fails too
                draft.unlink()
            raise HolonError(
                "storage",
                f"A key could not be saved in {self._folder}: {error.strerror}.",
                "Free some space or fix the folder's permissions, and try again.",
            ) from None

    @staticmethod
    def _unusable(path: Path, why: str) -> HolonError:
        return HolonError(
            "storage", f"The key {path} cannot be used: {why}.", "Put it back from a copy of this home."
        )
