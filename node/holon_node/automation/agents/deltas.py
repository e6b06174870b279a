"""Stores a text as its difference from earlier ones, since each request to a model repeats the one before.

Deflate alone looks back only 32 KiB, and a request may be a hundred times that. So long repeats first become
references, and deflate then packs what is left. Any bytes come back exactly, but repeats are found only in
JSON: the search starts at a quotation mark or an escaped line break.
"""

import re
import zlib
from collections.abc import Iterator

import cbor2

from holon_protocol.slices import Sliced

_ANCHOR = re.compile(rb'"|\\n')
_LEAST_BYTES = 24  # of a repeat that is worth a reference
_WINDOW_BYTES = 32 * 1024
_RAW_DEFLATE = -15


def pack(earlier: bytes, text: bytes) -> Sliced[bytes]:
    both, written = earlier + text, len(earlier)
    pieces: list[bytes | tuple[int, int]] = []  # new bytes, or how far back a repeat starts and its length
    seen: dict[bytes, int] = {}
    indexed = -_LEAST_BYTES
    for at in _anchors(both):
        yield 1
        key = both[at : at + _LEAST_BYTES]
        if at >= written and (source := seen.get(key)) is not None:
            start, distance = at, at - source
            while start > max(written, distance) and both[start - 1] == both[start - 1 - distance]:
                start -= 1
                yield 1
            length = _shared_length(both, start - distance, start)
            pieces += [both[written:start], (distance, length)]
            written = start + length
        if at >= indexed + _LEAST_BYTES:
            seen[key] = indexed = at
    plain = cbor2.dumps([*pieces, both[written:]])
    deflate = zlib.compressobj(wbits=_RAW_DEFLATE, zdict=earlier[-_WINDOW_BYTES:])
    packed = bytearray()
    for start in range(0, len(plain), _WINDOW_BYTES):
        packed += deflate.compress(plain[start : start + _WINDOW_BYTES])
        yield _WINDOW_BYTES // 16
    return bytes(packed + deflate.flush())


def unpack(earlier: bytes, packed: bytes) -> bytes:
    inflate = zlib.decompressobj(wbits=_RAW_DEFLATE, zdict=earlier[-_WINDOW_BYTES:])
    both = bytearray(earlier)
    for piece in cbor2.loads(inflate.decompress(packed)):
        if isinstance(piece, bytes):
            both += piece
        else:
            start = len(both) - piece[0]
            both += both[start : start + piece[1]]
    return bytes(both[len(earlier) :])


def _anchors(text: bytes) -> Iterator[int]:
    return (found.end() for found in _ANCHOR.finditer(text, endpos=len(text) - _LEAST_BYTES))


def _shared_length(text: bytes, source: int, start: int) -> int:
    """How far the text at `start` repeats that at `source`, without the two overlapping."""
    most, length, stride = min(start - source, len(text) - start), 0, _LEAST_BYTES
    while stride := min(stride, most - length):
        if text.startswith(text[source + length : source + length + stride], start + length):
            length, stride = length + stride, stride * 2
        else:
            stride //= 2
    return length
