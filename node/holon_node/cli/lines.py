"""Cuts standard input into batches of lines: as many as have come, so a slow pipe never waits."""

import codecs
import os
import select
from collections.abc import Iterator

from holon_node.core.errors import HolonError

BATCH_LINES = 500
BATCH_CHARACTERS = 256 * 1024
LINE_CHARACTERS = 2 * 1024 * 1024

_READ_BYTES = 1024 * 1024


def batches(descriptor: int) -> Iterator[list[str]]:
    """Every line before a bad one is yielded first, so that the count of those sent is exact."""
    batch: list[str] = []
    characters = 0
    try:
        for line in _lines(descriptor):
            size = 0 if line is None else len(line)
            if batch and (line is None or len(batch) >= BATCH_LINES or characters + size > BATCH_CHARACTERS):
                yield batch
                batch, characters = [], 0
            if line is not None:
                batch.append(line)
                characters += size
    except HolonError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def _lines(descriptor: int) -> Iterator[str | None]:
    """None means that the next line has not come yet."""
    data = os.read(descriptor, _READ_BYTES)
    # PowerShell redirects as UTF-16.
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16" if utf16 else "utf-8-sig")("surrogateescape")
    rest, number = "", 0
    while True:
        try:
            *lines, rest = (rest + decoder.decode(data, final=not data)).split("\n")
        except UnicodeError:
            raise _bad_line(number + 1, "is not valid UTF-16") from None
        if rest and (not data or len(rest) > LINE_CHARACTERS):
            lines.append(rest)
        for line in lines:
            number += 1
            yield _checked(line.removesuffix("\r"), number)
        if not data:
            return
        if not select.select([descriptor], [], [], 0)[0]:
            yield None
        data = os.read(descriptor, _READ_BYTES)


def _checked(line: str, number: int) -> str:
    if len(line) > LINE_CHARACTERS:
        raise _bad_line(number, f"is longer than {LINE_CHARACTERS >> 20} MiB")
    try:
        line.encode()
    except UnicodeEncodeError:
        raise _bad_line(number, "is not UTF-8 text") from None
    return line


def _bad_line(number: int, problem: str) -> HolonError:
    return HolonError("invalid", f"Line {number} {problem}.", "Mend it, and send from that line on.")
