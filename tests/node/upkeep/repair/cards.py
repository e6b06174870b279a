"""Damage to a real home's data file, aimed by what a page holds."""

import os

PAGE_BYTES = os.sysconf("SC_PAGESIZE")


def zero_pages_with(home, needle):
    """Every copy, since a page that LMDB has freed looks like one in use."""
    whole = (file := home / "store/data.mdb").read_bytes()
    pages = [whole[start : start + PAGE_BYTES] for start in range(0, len(whole), PAGE_BYTES)]
    assert needle in whole
    with file.open("r+b") as opened:
        opened.write(b"".join(bytes(PAGE_BYTES) if needle in page else page for page in pages))


def flip_bits_in(home, needle):
    whole = (file := home / "store/data.mdb").read_bytes()
    assert needle in whole
    with file.open("r+b") as opened:
        opened.write(whole.replace(needle, bytes([needle[0] ^ 1]) + needle[1:]))


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
