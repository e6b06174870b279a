"""Puts secrets into what goes out, and takes them out of what comes back."""

import json
import re
from base64 import b64encode
from collections.abc import Sequence
from typing import Annotated, Protocol
from urllib.parse import quote, quote_plus

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from holon_node.core.errors import HolonError
from holon_node.core.setting_types import SecretName

HIDDEN = b"[secret]"


class _Secret(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)
    secret: SecretName


class _Raw(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)
    base64: Base64Bytes


class _Encoded(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)
    base64_of: Annotated[list[str | _Secret], Field(max_length=32)]


_Part = str | _Secret | _Raw | _Encoded
# A secret is a part of its own, and not a placeholder in the text, so that outside text cannot name one.
Parts = Annotated[list[_Part], Field(max_length=32)]


class SecretSource(Protocol):
    """The part of `policy.Caller` that gives out secrets."""

    def secret(self, name: str, destination: str) -> str: ...

    def secrets_for(self, destination: str) -> list[str]: ...


class SecretInserter:
    """Inserts and redacts the secrets of one destination: an origin, HOST:PORT or a program."""

    def __init__(self, destination: str) -> None:
        self._destination = destination
        self._spellings: list[bytes] = []

    def fill(self, caller: SecretSource, parts: Sequence[_Part], *, in_a_line: bool = False) -> bytes:
        """The guest cannot look into a secret, so `in_a_line` keeps one from ending the line it is in."""
        filled = b""
        for part in parts:
            if isinstance(part, _Encoded):
                self.remember(part := b64encode(self.fill(caller, part.base64_of)).decode())
            elif isinstance(part, _Secret):
                name, part = part.secret, caller.secret(part.secret, self._destination)
                self.remember(part)
                if in_a_line and re.search(r"[\r\n\0]", part):
                    fix = f"Set it again with: holon-node secret set {name}"
                    raise HolonError("invalid", f"The secret {name} holds a line break or a NUL.", fix)
            filled += part.encode() if isinstance(part, str) else part.base64
        return filled

    def remember(self, value: str) -> None:
        texts = {value, quote(value, safe=""), quote_plus(value), json.dumps(value)[1:-1]}
        spellings = {*self._spellings, b64encode(value.encode()), *map(str.encode, texts)}
        self._spellings = sorted(spellings, key=len, reverse=True)

    def watch_for_all(self, caller: SecretSource) -> None:
        """A destination may show in one answer the secret that it was sent in an earlier one."""
        for value in caller.secrets_for(self._destination):
            self.remember(value)

    def hide(self, data: bytes) -> bytes:
        """Covers a plain echo. A destination that means to leak a secret can always encode it."""
        return re.sub(b"|".join(map(re.escape, self._spellings)), HIDDEN, data) if self._spellings else data

    def hide_text(self, text: str) -> str:
        return self.hide(text.encode(errors="replace")).decode(errors="replace")

    def unfinished(self, data: bytes) -> int:
        """How many of the last bytes could be the start of a secret, whose rest is yet to arrive."""
        sizes = (
            size
            for each in self._spellings
            for size in range(1, min(len(each), len(data) + 1))
            if data[-size] == each[0] and data.endswith(each[:size])
        )
        return max(sizes, default=0)
