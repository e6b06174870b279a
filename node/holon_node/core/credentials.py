"""Blanks tickets, login links and tokens. People paste them anywhere, and whoever reads one can use it."""

import re
from itertools import islice

from holon_protocol.tickets import ticket_digits

TOKEN_PREFIX = "holontoken1"

_GAP = r"(?:\\[nrt]|[ >-])*"  # where a mail or a chat has broken the line
_PREFIX = "(?:holon|parts|holonmove)1"
_DIGIT = f"(?:{_GAP}(?!{_PREFIX}|{TOKEN_PREFIX})[a-z2-7])"  # it stops where the next credential starts
_DIGITS = re.compile(f"(?i){_GAP}([a-z2-7])".encode())
# A ticket is a map whose first key is "key" or "node". Without this, a sentence about holon1 would be one.
_FIRST_KEY = "|".join(_GAP.join(("", *each)) for each in ("rwwzlz", "sg433e"))
_TICKET = re.compile(rf"(?i){_PREFIX}({_DIGIT}{{2}}(?:{_FIRST_KEY}){_DIGIT}{{52,}})".encode())
_TOKEN = re.compile(rf"(?<=#login=)[\w-]+|(?i:{TOKEN_PREFIX}{_DIGIT}{{52}})".encode())
_MARKS = (b"holon1", b"parts1", b"holonmove1", b"#login=", TOKEN_PREFIX.encode())


def without_credentials(json: bytes) -> bytes:
    lower = json.lower()
    if not any(mark in lower for mark in _MARKS):  # much quicker than the patterns
        return json
    return _TOKEN.sub(b"[a token]", _TICKET.sub(_blanked, json))


def _blanked(found: re.Match[bytes]) -> bytes:
    """Words after a ticket look like more of it. A damaged one has no known end, so it takes them along."""
    if (count := ticket_digits(b"".join(_DIGITS.findall(found[1])).decode())) is None:
        return b"[a ticket]"
    last = next(islice(_DIGITS.finditer(found[1]), count - 1, None))
    return b"[a ticket]" + found[1][last.end() :]
