"""A plugin as it is stored and passed around: a name and some bytes."""

import hashlib
import io
import tokenize
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from holon_plugins import limits
from holon_plugins.errors import Failure

_BUNDLED = Path(__file__).with_name("bundled")
_MAGIC = b"\0asm"
_CORE_MODULE = _MAGIC + b"\1\0\0\0"


@dataclass(frozen=True)
class PluginFile:
    name: str
    kind: Literal["python", "wasm"]
    content: bytes

    def __post_init__(self) -> None:
        most = limits.SOURCE_BYTES if self.kind == "python" else limits.COMPONENT_BYTES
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

    def source(self) -> str:
        """As Python itself reads a file, and also UTF-16, which PowerShell writes."""
        try:
            if self.content[:2] in (b"\xff\xfe", b"\xfe\xff"):
                return self.content.decode("utf-16")
            encoding, _ = tokenize.detect_encoding(io.BytesIO(self.content).readline)
            return self.content.decode(encoding)
        except (SyntaxError, ValueError, LookupError):
            raise Failure("invalid", "It is not UTF-8 text. Save it as UTF-8.") from None


def bundled() -> dict[str, PluginFile]:
    """The plugins that come with the package. They are added, and granted, like any other."""
    return {p.stem: PluginFile(p.stem, "python", p.read_bytes()) for p in sorted(_BUNDLED.glob("*.py"))}
