"""The address of a service that the owner names in holon.toml."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field


def _check(typed: str) -> str:
    url = urlsplit(text := typed.strip())
    if url.scheme not in ("http", "https") or not url.hostname or not text.isprintable() or " " in text:
        raise ValueError('write a whole address, like "http://127.0.0.1:8080/v1"')
    if url.username or url.password or url.query or url.fragment:
        raise ValueError(
            'leave out any login or query, which would enter the history. Use key = { secret = "NAME" }'
        )
    if url.port == 0:
        raise ValueError("give a port from 1 to 65535")
    return text


ServiceUrl = Annotated[str, Field(max_length=2000), AfterValidator(_check)]
