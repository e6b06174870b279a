"""What a move carries and a backup holds: length-prefixed records, told apart by `t`."""

from typing import Annotated, ClassVar

from pydantic import Field

from holon_protocol.encoding import decode, encode
from holon_protocol.errors import Invalid
from holon_protocol.identity import HolonId
from holon_protocol.values import Addresses, Count, Hash, Items, NodeId, Text, TimeMs, Value, Word

RECORD_BYTES = 256 * 1024 * 1024  # a row is never split, and a plugin is one row
# Names what the rows mean. Another implementation has its own, and refuses those that it cannot read.
LAYOUT = "holon-node.1"


class Record(Value):
    type: ClassVar[str]


class Begin(Record):
    type = "begin"
    layout: Word
    time: TimeMs


class Rows(Record):
    type = "rows"
    table: Word
    keys: Items[Annotated[bytes, Field(max_length=511)]]
    values: Items[bytes]


class PrivateKey(Record):
    type = "key"
    seed: Annotated[Hash, Field(repr=False)]
    of_node: bool = False


class Secrets(Record):
    type = "secrets"
    holon: HolonId
    secrets: Annotated[dict[Text, Text], Field(repr=False)]


class FilePiece(Record):
    type = "file"
    path: Annotated[Items[bytes], Field(min_length=1, max_length=64)]
    offset: Count = 0
    data: bytes


class Seats(Record):
    type = "seats"
    seats: Items[bytes]


class Whereabouts(Record):
    type = "addresses"
    node: NodeId
    addresses: Addresses


class End(Record):
    type = "end"


_BY_TYPE = {kind.type: kind for kind in Record.__subclasses__()}


def pack(record: Record) -> bytes:
    encoded = encode({"t": record.type, **record.plain()})
    return len(encoded).to_bytes(4) + encoded


def unpack(encoded: bytes) -> Record:
    """An unknown record is an error: to pass over one would lose what it holds."""
    match decode(encoded):
        case {"t": str(name)} as decoded if name in _BY_TYPE:
            return _BY_TYPE[name].parse(decoded)
    raise Invalid("unknown", "a record of an unknown type")
