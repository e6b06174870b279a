"""Checksums, spare pages and a redo log as they were first written still mean the same.

The fixture is a store that was killed after twenty commits of one row each. Never write it again.
"""

import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from holon_node.adapters.store.database import Database

PAGE_BYTES = 4096  # the fixture's, on any machine


@pytest.mark.parametrize("is_damaged", [False, True])
async def test_they_are_read_and_recover_a_wiped_page(tmp_path, is_damaged):
    with tarfile.open(Path(__file__).with_name("checksums-1.tar.xz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    whole = (file := tmp_path / "store/data.mdb").read_bytes()
    pages = (whole[start : start + PAGE_BYTES] for start in range(0, len(whole), PAGE_BYTES))
    file.write_bytes(
        b"".join(bytes(PAGE_BYTES) if is_damaged and b"kale" in each else each for each in pages)
    )
    with closing(Database(file.parent, ["beds"])) as store:
        await store.inspect(is_gentle=False)
        assert list(store.scan("beds", b"", b"z", False)) == [
            (b"%02d" % n, b"kale %d" % n) for n in range(20)
        ]
        assert len(store.damage()) == is_damaged
