"""Where packed data lies in a stored row, so that the rest of the row can be read without decoding that.

CBOR gives no container's length in bytes, so nothing else could step over one.
"""

import zlib
from contextlib import suppress
from typing import Any

import cbor2

from holon_protocol.encoding import MAP, head
from holon_protocol.packed import Packed, Span, load_around

# A shorter row is as quickly decoded whole.
LEAST_BYTES = 4096

_KEY = cbor2.dumps("spans")


def dump(row: dict[str, Any]) -> tuple[bytes, bytes | None]:
    """Just what `cbor2.dumps` gives for the row once it is unpacked, and its spans if it needs any."""
    try:
        return cbor2.dumps(row), None
    except cbor2.CBOREncodeError:  # which spares every other row a search for packed data
        encoded, spans = bytearray(), list[Span]()
        _splice(row, encoded, spans)
    return bytes(encoded), None if len(encoded) < LEAST_BYTES else _listed(spans, encoded)


def _listed(spans: list[Span], encoded: bytes | bytearray) -> bytes:
    """The checksum ties them to the row."""
    return cbor2.dumps([zlib.crc32(encoded, zlib.crc32(cbor2.dumps(spans))), spans])


def _splice(value: Any, encoded: bytearray, spans: list[Span], levels: int = 2) -> None:
    if type(value) is Packed:
        spans.append((len(encoded), len(encoded) + len(value.stored), value.spans))
        encoded += value.stored
    elif type(value) is dict and levels:
        encoded += head(MAP, len(value))
        for key, each in value.items():
            encoded += cbor2.dumps(key)
            _splice(each, encoded, spans, levels - 1)
    else:
        encoded += cbor2.dumps(value)


def load(encoded: bytes, spans: bytes | None) -> Any:
    """Decodes a row, and leaves its spans packed. If they or the row are damaged, it is decoded whole."""
    if spans is not None:
        with suppress(cbor2.CBORError, ValueError, TypeError):
            _, places = cbor2.loads(spans)
            if spans == _listed(places, encoded):
                return load_around(encoded, places)
    return cbor2.loads(encoded)


def dump_with_spans(row: dict[str, Any]) -> bytes:
    """For a row of under 23 keys that nothing hashes. Its spans are one more key, which readers ignore."""
    encoded, spans = dump(row)
    return encoded if spans is None else head(MAP, len(row) + 1) + _KEY + cbor2.dumps(spans) + encoded[1:]


def load_with_spans(raw: bytes) -> Any:
    if not raw.startswith(_KEY, 1):
        return cbor2.loads(raw)
    spans = cbor2.loads(raw[1 + len(_KEY) :])  # which reads only the first item
    return load(bytes([raw[0] - 1]) + raw[1 + len(_KEY) + len(cbor2.dumps(spans)) :], spans)
