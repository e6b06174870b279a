"""Bytes under a passphrase: Argon2id, then libsodium's secretstream, in pieces of bounded size."""

import struct
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, BinaryIO

from nacl import bindings, exceptions
from pydantic import Field

from holon_node.core.errors import HolonError
from holon_protocol.encoding import digest
from holon_protocol.values import Text

PIECE_BYTES = 256 * 1024
# RFC 9106's choice for a machine with little memory.
PASSES = 3
MEMORY_KIB = 64 * 1024

_VERSION = 1
_MOST_PASSES = 16
_MOST_MEMORY_KIB = 1024 * 1024
_HEADER = struct.Struct(">8sBII16s24s")  # magic, version, passes, memory, salt, the stream's header
_CHECK_BYTES = 4
_OVERHEAD_BYTES = bindings.crypto_secretstream_xchacha20poly1305_ABYTES
_FINAL = bindings.crypto_secretstream_xchacha20poly1305_TAG_FINAL

Passphrase = Annotated[Text, Field(min_length=1, max_length=1024)]


@dataclass(frozen=True)
class FileKind:
    magic: bytes
    words: str


BACKUP = FileKind(b"holonbak", "a backup")
IDENTITY = FileKind(b"holonkey", "an identity key")


class Broken(HolonError):
    """The file is damaged, cut short or of another kind, so no passphrase and no version can read it."""


@dataclass(frozen=True)
class VaultKey:
    """What a passphrase derives. It seals and opens files without the passphrase, or Argon2id's memory."""

    key: bytes = field(repr=False)
    salt: bytes
    passes: int
    memory_kib: int

    @classmethod
    def of(cls, passphrase: str, salt: bytes) -> "VaultKey":
        return cls(_derive(passphrase, salt, PASSES, MEMORY_KIB), salt, PASSES, MEMORY_KIB)


def _derive(passphrase: str, salt: bytes, passes: int, memory_kib: int) -> bytes:
    # An accent is one character or two, depending on the keyboard.
    typed = unicodedata.normalize("NFC", passphrase).encode(errors="replace")
    try:
        return bindings.crypto_pwhash_alg(
            32, typed, salt, passes, memory_kib * 1024, bindings.crypto_pwhash_ALG_ARGON2ID13
        )
    except exceptions.CryptoError:
        problem = f"The passphrase needs {memory_kib >> 10} MiB of memory, which is not free."
        raise HolonError("refused", problem, "Stop another program, and try again.") from None


class Sealer:
    def __init__(self, file: BinaryIO, kind: FileKind, key: VaultKey) -> None:
        self._file = file
        self._state = bindings.crypto_secretstream_xchacha20poly1305_state()
        opening = bindings.crypto_secretstream_xchacha20poly1305_init_push(self._state, key.key)
        self._header = _HEADER.pack(kind.magic, _VERSION, key.passes, key.memory_kib, key.salt, opening)
        file.write(self._header + digest(self._header)[:_CHECK_BYTES])
        self._push(b"")  # a reader that cannot open this has the wrong passphrase

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), PIECE_BYTES):
            self._push(data[start : start + PIECE_BYTES])

    def finish(self) -> None:
        self._push(b"", _FINAL)

    def _push(self, piece: bytes, tag: int = 0) -> None:
        sealed = bindings.crypto_secretstream_xchacha20poly1305_push(self._state, piece, self._header, tag)
        self._file.write(len(sealed).to_bytes(4) + sealed)


class Opener:
    """`name` is what errors call the file."""

    def __init__(self, file: BinaryIO, kind: FileKind, passphrase: str | VaultKey, name: str) -> None:
        self._file, self._name = file, name
        self._header = file.read(_HEADER.size)
        if not self._header or not kind.magic.startswith(self._header[: len(kind.magic)]):
            raise Broken("invalid", f"{name} is not {kind.words} of holon-node.", "Check the file's name.")
        check = self._read(_CHECK_BYTES)
        _, version, passes, memory_kib, salt, self._opening = _HEADER.unpack(self._header)
        if check != digest(self._header)[:_CHECK_BYTES]:
            raise self._damaged()
        if version != _VERSION or not (1 <= passes <= _MOST_PASSES and 8 <= memory_kib <= _MOST_MEMORY_KIB):
            raise HolonError("invalid", f"{name} was made by a later version.", "Upgrade holon-node.")
        self._key = (
            _derive(passphrase, salt, passes, memory_kib) if isinstance(passphrase, str) else passphrase.key
        )

    def pieces(self) -> Iterator[bytes]:
        """Decrypts from the start. Each piece is authentic, but only the end shows that none is missing."""
        self._file.seek(_HEADER.size + _CHECK_BYTES)
        state = bindings.crypto_secretstream_xchacha20poly1305_state()
        bindings.crypto_secretstream_xchacha20poly1305_init_pull(state, self._opening, self._key)
        tag, is_first = 0, True
        while tag != _FINAL:
            if (
                not _OVERHEAD_BYTES
                <= (length := int.from_bytes(self._read(4)))
                <= PIECE_BYTES + _OVERHEAD_BYTES
            ):
                raise self._damaged()
            sealed = self._read(length)
            try:
                piece, tag = bindings.crypto_secretstream_xchacha20poly1305_pull(state, sealed, self._header)
            except exceptions.CryptoError:
                if not is_first:
                    raise self._damaged() from None
                problem = f"That is not the passphrase of {self._name}."
                fix = "Nothing was changed. Try again. If you are sure of it, the file's start is damaged."
                raise HolonError("refused", problem, fix) from None
            is_first = False
            yield piece
        if self._file.read(1):
            raise self._damaged()

    def _read(self, length: int) -> bytes:
        if len(data := self._file.read(length)) < length:
            fix = "Nothing was changed. Copy it again, whole, or use another."
            raise Broken("invalid", f"{self._name} is cut short.", fix)
        return data

    def _damaged(self) -> HolonError:
        return Broken("invalid", f"{self._name} is damaged.", "Nothing was changed. Use another copy.")
