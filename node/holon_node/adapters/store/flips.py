"""Finds the one byte whose change explains why a CRC-32 does not match."""

from functools import lru_cache

_POLYNOMIAL = 0xEDB88320


def _table_entry(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ (_POLYNOMIAL if value & 1 else 0)
    return value


# One step of the CRC, backwards: an entry's top byte tells which byte value selected it.
_UNDO = {(entry := _table_entry(byte)) >> 24: (entry << 8 & 0xFFFFFFFF) | byte for byte in range(256)}


@lru_cache(maxsize=256)
def candidates(difference: int, length: int) -> tuple[tuple[int, int], ...]:
    """Each offset, with the bits to flip there, that changes the CRC-32 of `length` bytes by `difference`.

    A CRC is linear, so the difference depends only on the error. Run backwards, it shrinks to one byte at
    the error's offset. Other damage can look like that by chance, so the caller needs a second check.
    """
    found = []
    for offset in reversed(range(length)):
        difference = _UNDO[difference >> 24] ^ (difference << 8 & 0xFFFFFFFF)
        if 0 < difference < 256:
            found.append((offset, difference))
    return tuple(found)


def flipped(data: bytes, offset: int, bits: int) -> bytes:
    return data[:offset] + bytes([data[offset] ^ bits]) + data[offset + 1 :]
