"""Finds tickets, login links, tokens and secrets in text. Whoever reads one can use it."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from itertools import islice
from json import dumps
from urllib.parse import quote, quote_plus

from holon_node.core.typed.tickets import BACKUP, FIRST_KEYS, HOLON, MACHINE, MOVE
from holon_protocol.tickets import ticket_digits

TOKEN_PREFIX = "holontoken1"
SHORTEST_SECRET = 4  # characters. Hiding a shorter one would garble every text, and so give it away

_GAP = r"(?:\\[nrt]|[ >-])*"  # where a mail or a chat has broken the line
_PREFIX = f"(?:{HOLON}|{MACHINE}|{MOVE}|{BACKUP})"
_DIGIT = f"(?:{_GAP}(?!{_PREFIX}|{TOKEN_PREFIX})[a-z2-7])"  # it stops where the next credential starts
_DIGITS = re.compile(f"(?i){_GAP}([a-z2-7])".encode())
_FIRST_KEY = "|".join(_GAP.join(("", *each)) for each in FIRST_KEYS)
_TICKET = re.compile(rf"(?i){_PREFIX}({_DIGIT}{{2}}(?:{_FIRST_KEY}){_DIGIT}{{52,}})".encode())
_TOKEN = re.compile(rf"(?<=#login=)[\w-]+|(?i:{TOKEN_PREFIX}{_DIGIT}{{52}})".encode())
_MARKS = [each.encode() for each in (HOLON, MACHINE, MOVE, BACKUP, "#login=", TOKEN_PREFIX)]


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


def spellings_of(secrets: Iterable[str]) -> list[str]:
    """How the secrets may stand in a text. The longest come first, since one may contain another."""
    parts = {part for each in secrets for part in (each, each.strip(), _without_scheme(each))}
    found = {each for part in parts if len(part) >= SHORTEST_SECRET for each in _spellings(part)}
    return sorted(found, key=lambda each: (-len(each), each))


def _without_scheme(secret: str) -> str:
    """A server that is sent "Bearer TOKEN" echoes only the token."""
    words = secret.split()
    return words[1] if len(words) == 2 and words[0].lower() in ("bearer", "basic", "token") else ""


def _spellings(secret: str) -> Iterator[str]:
    yield from (secret, quote(secret, safe=""), quote_plus(secret), b64encode(secret.encode()).decode())
    escaped = {secret}
    for _ in range(3):  # a string in a program, in a tool's arguments, in a request
        escaped = {dumps(each, ensure_ascii=is_ascii)[1:-1] for each in escaped for is_ascii in (True, False)}
        yield from escaped
