"""A file that travels: an envelope names it by its hash, and the receiver then asks for its chunks."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from holon_protocol.values import Count, Hash, Items, Text, Value

WANT = "attachment.want"
CHUNK = "attachment.chunk"
GONE = "attachment.gone"

CHUNK_BYTES = 256 * 1024
FILES = 32  # with one envelope
NAME_BYTES = 255


def check_file_name(name: str) -> str:
    if name in ("", ".", "..") or len(name.encode()) > NAME_BYTES or re.search(r"[\x00-\x1f\x7f/\\]", name):
        raise ValueError(f"a file's name has 1 to {NAME_BYTES} bytes, and no slash or control character")
    return name


FileName = Annotated[Text, AfterValidator(check_file_name)]


class File(Value):
    name: FileName
    size: Count
    hash: Hash


Files = Annotated[Items[File], Field(max_length=FILES)]


class Named(Value):
    """The content of `attachment.gone`."""

    hash: Hash


class Want(Named):
    index: Count


class Chunk(Want):
    data: Annotated[bytes, Field(max_length=CHUNK_BYTES)]


def chunk_count(size: int) -> int:
    return -(-size // CHUNK_BYTES)


def chunk_length(size: int, index: int) -> int:
    return min(CHUNK_BYTES, size - index * CHUNK_BYTES)
