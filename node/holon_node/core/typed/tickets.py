"""A ticket in a mail or a chat: after a greeting or a command, quoted, wrapped, and before a signature."""

import re
from collections.abc import Callable
from typing import TypeVar

from holon_node.core.errors import HolonError

HOLON, MACHINE, MOVE, BACKUP = "holon1", "parts1", "holonmove1", "holonbackup1"
# A ticket is a map whose first key is "key" or "node". That tells it from a sentence about holon1.
FIRST_KEYS = ("rwwzlz", "sg433e")
LONGEST = 65_536

_MOST = 64
_COMMANDS = {HOLON: "join", MACHINE: "parts connect", MOVE: "move", BACKUP: "restore --from"}
# A line break as HTML, quoted-printable or JSON writes it, and whatever else is not a letter or a digit.
_BETWEEN = re.compile(r"</?(?:w?br|p|div|span) ?/?>|&(?:gt|nbsp|shy);|=(?:20|0d|0a)|\\[nrt]|[\W_]")
_START = re.compile(f"({'|'.join(_COMMANDS)})(?=[a-z2-7]{{2}}(?:{'|'.join(FIRST_KEYS)}))")

T = TypeVar("T")


def pieces(text: str, prefix: str) -> list[str]:
    """Each ticket of that kind, with whatever follows it up to the next ticket. It checks none of them."""
    _, *parts = _START.split(_BETWEEN.sub("", text[:LONGEST].lower()), _MOST)
    return [kind + rest for kind, rest in zip(parts[::2], parts[1::2], strict=True) if kind == prefix]


def _whole(found: list[str], prefix: str) -> list[str]:
    """The distinct tickets with a good checksum, each cut off at its end."""
    # Imported late, because the protocol loads pydantic, which the CLI's `join` does without.
    from holon_protocol.tickets import ticket_digits

    counts = ((each, ticket_digits(re.split("[^a-z2-7]", each[len(prefix) :])[0])) for each in found)
    return list(dict.fromkeys(each[: len(prefix) + count] for each, count in counts if count))


def split_pasted(text: str, prefix: str) -> list[str]:
    """Each ticket of several, and then each remnant of a damaged one, so that none is dropped in silence."""
    found = pieces(text, prefix)
    whole = _whole(found, prefix)
    damaged = [each for each in found if not each.startswith(tuple(whole))]
    words = re.findall(f"(?:{prefix})?[a-z2-7]{{40,}}", text[:LONGEST].lower())
    remnants = [word for word in words if not any(word in each for each in whole)]
    return [*whole, *(damaged or remnants)] or ([text] if text.strip() else [])


def read_pasted(text: str, prefix: str, read: Callable[[str], T], what: str, fix: str) -> T:
    """Finds the one ticket in the text, and gives it to the protocol's reader. Raises HolonError."""
    from holon_protocol.errors import Invalid

    whole = _whole(found := pieces(text, prefix), prefix)
    if len(whole) > 1:
        raise HolonError("ambiguous", f"That text holds {len(whole)} different tickets.", "Paste only one.")
    for other, command in () if found else _COMMANDS.items():
        if pieces(text, other):
            raise HolonError("invalid", f"That is not {what}.", f"It is one for `holon-node {command}`.")
    try:
        return read((whole or found or [text])[0])
    except Invalid as error:
        raise HolonError("invalid", f"That is not {what}: {error}.", fix) from None
