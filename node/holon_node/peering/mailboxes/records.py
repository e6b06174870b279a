"""What a keeper stores: a box for each holon that it keeps mail for, and the sealed parcels in it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from holon_node.core.tables import View, bytes_table, number_key, number_table, of_node, table_of, tuple_table
from holon_node.core.transaction import Transaction
from holon_protocol.values import Items, Value

PARCELS_IN_A_BOX = 4096
STRANGERS_PARCELS = 32
LEAST_BYTES = 1024  # that a parcel counts for


class Box(Value):
    keeper: str
    senders: Items[str]  # the nodes of its holon's peers


class Label(NamedTuple):
    node: str
    tag: bytes
    size_bytes: int
    stamp: Sequence[Any]  # a Stamp


# They are the node's: when a keeper moves, its clients open new boxes and their peers deposit again.
BOXES = of_node(table_of("mailboxes", Box))
LABELS = of_node(tuple_table("parcels", Label))
CONTENTS = of_node(bytes_table("parcel_contents"))
NUMBERS = of_node(number_table("parcel_numbers"))  # the latest that each box has given out


def parcel_key(box: str, number: int) -> bytes:
    return box.encode() + number_key(number)


def labels(view: View, box: str) -> dict[int, Label]:
    """Oldest first."""
    return {int.from_bytes(key): label for key, label in view.scan(LABELS, box.encode())}


def drop(transaction: Transaction, box: str, numbers: Sequence[int]) -> None:
    for number in numbers:
        transaction.put(LABELS, parcel_key(box, number), None)
        transaction.put(CONTENTS, parcel_key(box, number), None)


def remove(transaction: Transaction, box: str) -> None:
    drop(transaction, box, list(labels(transaction, box)))
    transaction.put(BOXES, box.encode(), None)
    transaction.put(NUMBERS, box.encode(), None)


def next_number(transaction: Transaction, box: str) -> int:
    number = (transaction.get(NUMBERS, box.encode()) or 0) + 1
    transaction.put(NUMBERS, box.encode(), number)
    return number


def fit(held: Sequence[Label], quota_bytes: int, share: int = 1) -> bool:
    """Whether they stay within one `share`-th of the box."""
    size_bytes = sum(max(each.size_bytes, LEAST_BYTES) for each in held)
    return size_bytes * share <= quota_bytes and len(held) * share <= PARCELS_IN_A_BOX
