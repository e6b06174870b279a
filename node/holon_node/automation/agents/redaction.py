"""Takes secrets out of what is recorded of a model. A person may have pasted one, or a server echoed it."""

import json
from base64 import b64encode
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from holon_node.automation.agents import sponsors
from holon_node.core.credentials import without_credentials
from holon_node.core.steps import Scope

LEAST_CHARACTERS = 4  # anything shorter is part of most texts


class Redactor:
    def __init__(self, scope: Scope) -> None:
        holons = [scope.id, *(payer.id for _, _, payer in sponsors.chain(scope))]
        secrets = [value for each in holons for value in scope.runtime.keys.secrets(each).values()]
        parts = {part for each in secrets for part in (each.strip(), _without_scheme(each))}
        spellings = {each for part in parts if len(part) >= LEAST_CHARACTERS for each in _spellings(part)}
        self._spellings = sorted(map(str.encode, spellings), key=lambda each: (-len(each), each))

    def in_bytes(self, text: bytes) -> bytes:
        for spelling in self._spellings:
            text = text.replace(spelling, b"[secret]")
        return without_credentials(text)

    def in_text(self, text: str) -> str:
        return self.in_bytes(text.encode(errors="replace")).decode(errors="replace")

    def in_data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.in_data(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.in_data(each) for each in value]
        return self.in_text(value) if isinstance(value, str) else value


def _without_scheme(secret: str) -> str:
    """A server that is sent "Bearer TOKEN" echoes only the token."""
    words = secret.split()
    return words[1] if len(words) == 2 and words[0].lower() in ("bearer", "basic", "token") else ""


def _spellings(secret: str) -> Iterator[str]:
    yield from (secret, quote(secret, safe=""), b64encode(secret.encode()).decode())
    escaped = {secret}
    for _ in range(3):  # a string in a program, in a tool's arguments, in a request
        escaped = {
            json.dumps(each, ensure_ascii=is_ascii)[1:-1] for each in escaped for is_ascii in (True, False)
        }
        yield from escaped
