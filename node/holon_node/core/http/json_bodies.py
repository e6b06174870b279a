"""Reads the JSON of a request. Large data passes in slices, and is packed on the way."""

import json
from typing import Any

from holon_node.core.large_data import in_slices, packing
from holon_protocol import limits, payloads
from holon_protocol.json_slices import from_json, least_items
from holon_protocol.slices import SLICE, Branch, Sliced
from holon_protocol.values import PAYLOAD

_AT_ONCE_BYTES = 16 * SLICE  # `json` takes a few milliseconds over these
_OTHER_ITEMS = 100  # in the arguments that do not go there, such as the names of streams


async def read(body: bytes, shape: payloads.Fields | None) -> Any:
    """As `json.loads`, except that it may also raise NotJson, and refuses data that is too large to keep."""
    body = body.strip() or b"{}"
    if len(body) <= _AT_ONCE_BYTES:
        return json.loads(body)
    text = body.decode(json.detect_encoding(body), "surrogatepass")
    if (branch := from_json(text)) is None:
        return json.loads(text)
    try:
        return await in_slices(packing(_gather(text, branch, shape)))
    except payloads.RepeatedKey:
        return await in_slices(payloads.gather(from_json(text), None))


def _gather(text: str, branch: Branch, shape: payloads.Fields | None) -> Sliced[Any]:
    if shape is not None and PAYLOAD in shape.shapes.values() and len(text) > 2 * limits.BODY_BYTES:
        # All of such a request goes into one envelope or event, where each item takes a byte or more.
        payloads.check_size((yield from least_items(text)) - _OTHER_ITEMS)
    return (yield from payloads.gather(branch, shape))
