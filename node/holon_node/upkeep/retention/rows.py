"""Stored events as pruning reads them: a damaged one is passed over, and never stops the rest."""

from collections.abc import Iterator
from typing import NamedTuple

import cbor2

from holon_node.core import history
from holon_node.core.events import fields_in
from holon_node.core.steps import Scope
from holon_node.core.tables import number_key
from holon_node.upkeep.retention.settings import SHARED


class Row(NamedTuple):
    seq: int
    stored: bytes
    type: str = ""
    streams: tuple[str, ...] = ()
    task: str | None = None
    signed: bytes | None = None


def row_at(scope: Scope, seq: int) -> Row | None:
    stored = scope.get(history.EVENTS, number_key(seq))
    return None if stored is None else _read(scope, seq, stored)


def rows_after(scope: Scope, seq: int, pool: str = SHARED) -> Iterator[Row]:
    """SHARED has no index, so it gives every event."""
    if pool == SHARED:
        for key, stored in scope.scan(history.EVENTS, after=number_key(seq)):
            yield _read(scope, int.from_bytes(key), stored)
    else:
        for key, _ in scope.scan(history.INDEX, history.by_stream(pool), after=number_key(seq)):
            if (row := row_at(scope, int.from_bytes(key))) is not None:
                yield row


def _read(scope: Scope, seq: int, stored: bytes) -> Row:
    try:
        fields = fields_in(scope, seq, stored)
        streams = tuple(map(str, fields["streams"]))
        return Row(seq, stored, str(fields["type"]), streams, fields.get("task"), fields.get("signed"))
    except (cbor2.CBORError, ValueError, TypeError, KeyError):
        return Row(seq, stored)
