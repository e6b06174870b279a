"""A ticket: a connection request approved in advance, as text that survives being pasted or typed."""

import base64
import binascii
import re

from holon_protocol.connections import Secret
from holon_protocol.encoding import decode, digest, encode
from holon_protocol.errors import Invalid
from holon_protocol.identity import id_of
from holon_protocol.values import Addresses, Hash, NodeId, Value

_PREFIX = "holon1"
_CHECKSUM_BYTES = 4
_LIMIT_CHARACTERS = 8192
# What mail and chat programs wrap around a long word, or put inside it.
_DECORATION = re.compile(r"[\s\u00ad\u200b-\u200d\u2060\ufeff\"'`<>\u2018\u2019\u201c\u201d.-]")


class Ticket(Value):
    key: Hash  # the inviter's identity key, which is shorter than its id
    node: NodeId
    addresses: Addresses
    secret: Secret

    @property
    def holon(self) -> str:
        return id_of(self.key)


def write_ticket(ticket: Ticket) -> str:
    encoded = encode(ticket.plain())
    return _PREFIX + _base32(encoded + digest(encoded)[:_CHECKSUM_BYTES])


def read_ticket(text: str) -> Ticket:
    if len(text) > _LIMIT_CHARACTERS:
        raise Invalid("oversized", "it is far too long to be a ticket")
    compact = _DECORATION.sub("", text).lower()
    if not compact.startswith(_PREFIX):
        raise Invalid("malformed", f"a ticket starts with '{_PREFIX}'")
    digits = compact.removeprefix(_PREFIX)
    try:
        raw = base64.b32decode(digits + "=" * (-len(digits) % 8), casefold=True)
    except (binascii.Error, ValueError):
        raw = b""
    encoded, checksum = raw[:-_CHECKSUM_BYTES], raw[-_CHECKSUM_BYTES:]
    # Encoding again catches a typo in the last character's spare bits.
    if digest(encoded)[:_CHECKSUM_BYTES] != checksum or _base32(raw) != digits:
        raise Invalid("checksum", "its checksum fails, so it has a typo or is cut short")
    return Ticket.parse(decode(encoded))


def _base32(raw: bytes) -> str:
    return base64.b32encode(raw).decode().rstrip("=").lower()
