"""Sizes as people write them."""

import re
from typing import Annotated

from pydantic import BeforeValidator

from holon_node.core.errors import quoted

_UNITS = {"kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
_UNITS |= {"kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40}


def size_bytes(size: str, otherwise: str = "") -> int:
    written = re.fullmatch(r"(\d{1,6}(?:\.\d{1,3})?) ?([a-z]+)", size.lower())
    if written is None or written[2] not in _UNITS:
        raise ValueError(f'{quoted(size)} is not a size; write it like "500MB" or "2GiB"{otherwise}')
    return round(float(written[1]) * _UNITS[written[2]])


def clean_size(size: object, *, otherwise: str = "") -> str:
    if not isinstance(size, str):
        raise ValueError('write it in quotes and with its unit, like "500MB"')
    size = " ".join(size.split())
    if size_bytes(size, otherwise) < 64 * 1024:
        raise ValueError('the least size is "64KiB"')
    return size


WrittenSize = Annotated[str, BeforeValidator(lambda size: clean_size(size))]
