"""Blanks tickets, login links and tokens. People paste them anywhere, and whoever reads one can use it."""

import re

TOKEN_PREFIX = "holontoken1"

_TICKET = re.compile(rb"(?:holon|parts|holonmove)1(?:(?:\\[nrt]|[ -])*[a-z2-7]){60,}", re.IGNORECASE)
_TOKEN = re.compile(rb"(?<=#login=)[\w-]+|(?i:holontoken1(?:(?:\\[nrt]|[ -])*[a-z2-7]){52})")
_MARKS = (b"holon1", b"parts1", b"holonmove1", b"#login=", TOKEN_PREFIX.encode())


def without_credentials(json: bytes) -> bytes:
    lower = json.lower()
    if not any(mark in lower for mark in _MARKS):  # much quicker than the patterns
        return json
    return _TOKEN.sub(b"[a token]", _TICKET.sub(b"[a ticket]", json))
