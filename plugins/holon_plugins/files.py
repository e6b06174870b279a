"""A plugin as it is stored and passed around: a name and some bytes. A folder's bytes are a ZIP archive."""

import hashlib
import io
import tokenize
from dataclasses import dataclass
from typing import Literal

from holon_plugins import limits
from holon_plugins.errors import Failure

_ZIP = (b"PK\3\4", b"PK\5\6")  # the second starts an empty archive
_MAGIC = b"\0asm"
_CORE_MODULE = _MAGIC + b"\1\0\0\0"


@dataclass(frozen=True)
class PluginFile:
    name: str
    kind: Literal["python", "wasm"]
    content: bytes

    def __post_init__(self) -> None:
        most = limits.SOURCE_BYTES if self.kind == "python" else limits.COMPONENT_BYTES
        most = limits.FOLDER_BYTES if self.is_folder else most
        if len(self.content) > most:
            raise Failure("invalid", f"It is larger than {most >> 10:,} KiB, the limit for its kind.")
        # wasmtime would read anything without the magic number as WAT text.
        if self.kind == "wasm" and not self.content.startswith(_MAGIC):
            raise Failure("invalid", "It is not WebAssembly: it does not start as that does. Build it again.")
        if self.kind == "wasm" and self.content.startswith(_CORE_MODULE):
            fix = "Wrap it with `wasm-tools component new` or `jco new`."
            raise Failure("invalid", f"It is a core WebAssembly module, not a component. {fix}")

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def is_folder(self) -> bool:
        return self.kind == "python" and self.content.startswith(_ZIP)

    @property
    def file_name(self) -> str:
        return self.name + (".zip" if self.is_folder else ".py" if self.kind == "python" else ".wasm")

    def source(self) -> str:
        return source_text(self.content)


def source_text(content: bytes, called: str = "It") -> str:
    """As Python itself reads a file, and also UTF-16, which PowerShell writes."""
    try:
        if content[:2] in (b"\xff\xfe", b"\xfe\xff"):
            return content.decode("utf-16")
        encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
        return content.decode(encoding)
    except (SyntaxError, ValueError, LookupError):
        raise Failure("invalid", f"{called} is not UTF-8 text. Save it as UTF-8.") from None
