"""Types that several sections of holon.toml share: a secret's name, a size and a service's URL."""

import re
from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from holon_node.core.config import Settings
from holon_node.core.errors import HolonError, quoted
from holon_node.core.steps import Scope
from holon_node.core.typed.amounts import read_number
from holon_node.core.typed.numbers import DIGITS, tidy
from holon_node.core.typed.urls import read_url

_UNITS = {"kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
_UNITS |= {"kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40}


def check_secret_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError("a secret's name is up to 64 letters, digits and _ . -, like WEATHER_KEY")
    return name


SecretName = Annotated[str, AfterValidator(check_secret_name)]


class Secret(Settings):
    """A reference to a secret by its name, because the text of holon.toml enters the history."""

    secret: SecretName

    @model_validator(mode="before")
    @classmethod
    def _is_not_the_value(cls, given: Any) -> Any:
        if not isinstance(given, dict | Secret):
            raise ValueError(
                'keep it out of the file: run `holon-node secret set NAME`, and write { secret = "NAME" }'
            )
        return given

    def reveal(self, scope: Scope) -> str:
        return self.among(scope.runtime.keys.secrets(scope.id), scope.holon.name)

    def among(self, secrets: Mapping[str, str], holon: str) -> str:
        if (value := secrets.get(self.secret)) is None:
            fix = f"Set it with `holon-node secret set {self.secret}`."
            raise HolonError("unknown", f"{holon} has no secret called {self.secret}.", fix)
        return value


def size_bytes(size: str, otherwise: str = "") -> int:
    written = re.fullmatch(rf"({DIGITS}) ?([a-z]+)", tidy(size[:100]).lower())
    if written is None or written[2] not in _UNITS or read_number(written[1]) >= 1e6:
        raise ValueError(f'{quoted(size)} is not a size; write it like "500MB" or "2GiB"{otherwise}')
    return round(read_number(written[1]) * _UNITS[written[2]])


def clean_size(size: object, *, otherwise: str = "") -> str:
    if not isinstance(size, str):
        raise ValueError('write it in quotes and with its unit, like "500MB"')
    size = " ".join(size.split())
    if size_bytes(size, otherwise) < 64 * 1024:
        raise ValueError('the least size is "64KiB"')
    return size


WrittenSize = Annotated[str, BeforeValidator(lambda size: clean_size(size))]


def _check_url(typed: str) -> str:
    url = urlsplit(text := read_url(typed, '"http://127.0.0.1:8080/v1"'))
    if url.username or url.password or url.query or url.fragment:
        raise ValueError(
            'leave out any login or query, which would enter the history. Use key = { secret = "NAME" }'
        )
    return text


ServiceUrl = Annotated[str, Field(max_length=2000), AfterValidator(_check_url)]
