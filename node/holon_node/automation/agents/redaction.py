"""Takes secrets out of what is recorded of a model. A person may have pasted one, or a server echoed it."""

from typing import Any

from holon_node.automation.agents import sponsors
from holon_node.core.credentials import spellings_of, without_credentials
from holon_node.core.steps import Scope


class Redactor:
    def __init__(self, scope: Scope) -> None:
        holons = [scope.id, *(payer.id for _, _, payer in sponsors.chain(scope))]
        secrets = [value for each in holons for value in scope.runtime.keys.secrets(each).values()]
        self._spellings = [each.encode() for each in spellings_of(secrets)]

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
