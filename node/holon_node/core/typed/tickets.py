"""A ticket in a mail or a chat: after a greeting or a command, quoted, wrapped, and before a signature."""

import re
from collections.abc import Callable
from typing import TypeVar

from holon_node.core.errors import HolonError

HOLON, MACHINE, MOVE = "holon1", "parts1", "holonmove1"
LONGEST = 65_536

_MOST = 64
_COMMANDS = {HOLON: "join", MACHINE: "parts connect", MOVE: "move"}
# A line break as HTML, quoted-printable or JSON writes it, and whatever else is not a letter or a digit.
_BETWEEN = re.compile(r"</?(?:w?br|p|div|span) ?/?>|&(?:gt|nbsp|shy);|=(?:20|0d|0a)|\\[nrt]|[\W_]")
# A ticket is a map whose first key is "key" or "node". That tells it from a sentence about holon1.
_START = re.compile(f"({'|'.join(_COMMANDS)})(?=[a-z2-7]{{2}}(?:rwwzlz|sg433e))")

T = TypeVar("T")


def pieces(text: str, prefix: str) -> list[str]:
    """Each ticket of that kind, with whatever follows it up to the next ticket. It checks none of them."""
    _, *parts = _START.split(_BETWEEN.sub("", text[:LONGEST].lower()), _MOST)
    return [kind + rest for kind, rest in zip(parts[::2], parts[1::2], strict=True) if kind == prefix]


def read_pasted(text: str, prefix: str, read: Callable[[str], T], what: str, fix: str) -> T:
    """Finds the one ticket in the text, and gives it to the protocol's reader. Raises HolonError."""
    # Imported here, because the CLI needs only `pieces`, and these load pydantic.
    from holon_protocol.errors import Invalid
    from holon_protocol.tickets import ticket_digits

    found = pieces(text, prefix)
    counts = ((each, ticket_digits(re.split("[^a-z2-7]", each[len(prefix) :])[0])) for each in found)
    whole = list({each[: len(prefix) + count] for each, count in counts if count})
    if len(whole) > 1:
        raise HolonError("ambiguous", f"That text holds {len(whole)} different tickets.", "Paste only one.")
    for other, command in () if found else _COMMANDS.items():
        if pieces(text, other):
            raise HolonError("invalid", f"That is not {what}.", f"It is one for `holon-node {command}`.")
    try:
        return read((whole or found or [text])[0])
    except Invalid as error:
        raise HolonError("invalid", f"That is not {what}: {error}.", fix) from None
