"""Puts secrets into what goes out, and takes them out of what comes back."""

import json
import re
from base64 import b64encode
from typing import Annotated
from urllib.parse import quote, quote_plus

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from holon_node.core.errors import HolonError
from holon_node.core.secrets import SecretName
from holon_node.sandbox.callers import Caller

HIDDEN = b"[secret]"


class _Secret(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)
    secret: SecretName


class _Raw(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)
    base64: Base64Bytes


# Structure and not a placeholder in the text, so that no text from outside can name a secret.
Parts = Annotated[list[str | _Secret | _Raw], Field(max_length=32)]


class Inserter:
    """For one destination: an origin, HOST:PORT or a program."""

    def __init__(self, destination: str) -> None:
        self._destination = destination
        self._spellings: list[bytes] = []

    def fill(self, caller: Caller, parts: list[str | _Secret | _Raw]) -> bytes:
        filled = b""
        for part in parts:
            if isinstance(part, _Secret):
                part = self._value(caller, part.secret)
            filled += part.encode() if isinstance(part, str) else part.base64
        return filled

    def _value(self, caller: Caller, name: str) -> str:
        caller.require("secret", f"{name}@{self._destination}")
        value = caller.call.runtime.keys.secrets(caller.call.holon_id).get(name)
        if value is None:
            fix = f"Its owner can set it with: holon-node secret set {name}"
            raise HolonError("unknown", f"There is no secret called {name}.", fix)
        self.remember(value)
        return value

    def remember(self, value: str) -> None:
        texts = {value, quote(value, safe=""), quote_plus(value), json.dumps(value)[1:-1]}
        spellings = {*self._spellings, b64encode(value.encode()), *map(str.encode, texts)}
        self._spellings = sorted(spellings, key=len, reverse=True)

    def watch_for_all(self, caller: Caller) -> None:
        """A destination may show in one answer the secret that it was sent in an earlier one."""
        granted = caller.grants()
        if any(each.startswith("secret:") for each in granted):
            for name, value in caller.call.runtime.keys.secrets(caller.call.holon_id).items():
                if f"secret:{name}@{self._destination}" in granted:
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
