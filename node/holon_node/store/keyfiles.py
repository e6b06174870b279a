"""Private keys, one file each, and each holon's secrets, readable by the owner only.

They stay out of the database, where a removed value lingers in free pages.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from holon_node.core.errors import HolonError
from holon_protocol.identity import Key, id_of


class KeyFiles:
    def __init__(self, folder: Path, *, first_use: bool, node_key: Key | None = None) -> None:
        self._folder = folder
        self._loaded: dict[bytes, Key] = {}
        node_file = folder / "node.key"
        if first_use and not node_file.exists():
            self._write(node_file, node_key or Key(os.urandom(32)))
        self._node_key = self._read(node_file)

    def node_key(self) -> Key:
        return self._node_key

    def load(self, public: bytes) -> Key:
        if public not in self._loaded:
            key = self._read(self._path(public))
            if key.public != public:
                raise self._unusable(self._path(public), "it holds another key")
            self._loaded[public] = key
        return self._loaded[public]

    def find(self, public: bytes) -> Key | None:
        return self.load(public) if self._path(public).exists() else None

    def forget(self, public: bytes) -> None:
        self._loaded.pop(public, None)
        self._delete(self._path(public))

    def save(self, key: Key) -> None:
        self._write(self._path(key.public), key)

    def secrets(self, holon_id: str) -> Mapping[str, str]:
        path = self._secrets_path(holon_id)
        try:
            return dict(json.loads(path.read_bytes()))
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, TypeError):
            raise self._unusable(path, "it cannot be read") from None

    def save_secrets(self, holon_id: str, secrets: Mapping[str, str]) -> None:
        if secrets:
            self._write_text(self._secrets_path(holon_id), json.dumps(secrets))
        else:
            self._delete(self._secrets_path(holon_id))

    def _delete(self, path: Path) -> None:
        try:
            path.unlink()
            self._sync()
        except FileNotFoundError:
            pass
        except OSError as error:
            problem = f"{path} could not be deleted: {error.strerror}."
            raise HolonError("storage", problem, "Fix the folder's permissions.") from None

    def _sync(self) -> None:
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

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
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
                file.write(text + "\n")
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
            self._sync()
        except OSError as error:
            draft.unlink(missing_ok=True)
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
