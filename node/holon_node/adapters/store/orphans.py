"""Finds the leaves that are whole, but that a lost branch has cut off from their table.

LMDB lists each page as free or has it in a tree. So a page that is in neither place, and still matches its
checksum, is one of those.
"""

import struct
from collections.abc import Iterable
from contextlib import suppress

from holon_node.adapters.store.pages import Pages, Tree
from holon_node.core.damage import Damaged

_LEAF = b"\2\0"  # in a page's head


def orphaned_leaves(pages: Pages, tables: Iterable[Tree]) -> dict[Tree, list[int]]:
    """A leaf does not name its table, so none is found unless just one table has lost a branch."""
    free_pages, list_of_tables = pages.own_trees()
    is_placed = bytearray(pages.commit.last_page + 1)
    broken = [tree for tree in tables if not _mark(pages, tree.depth, tree.root, is_placed)]
    if len(broken) != 1 or not _mark(pages, list_of_tables.depth, list_of_tables.root, is_placed):
        return {}
    try:
        _mark_free(pages, free_pages.depth, free_pages.root, is_placed)
    except (Damaged, IndexError, struct.error):  # any page might then be a stale one
        return {}
    found: dict[int, bytes] = {}
    for number in range(2, len(is_placed)):
        data = b"" if is_placed[number] else pages.file.as_stored(number)
        if data[10:12] == _LEAF and pages.file.checksums.matches(number, data):
            with suppress(Damaged):
                leaf = pages.load(number, 1)
                found[number] = leaf.key(leaf.offsets[0])
                _mark_overflow(pages, number, is_placed)
    # A part of a large value can look like a leaf.
    return {broken[0]: sorted((each for each in found if not is_placed[each]), key=found.__getitem__)}


def _mark(pages: Pages, depth: int, number: int, is_placed: bytearray) -> bool:
    """Returns whether every branch could be read."""
    if not depth or number >= len(is_placed):
        return True
    is_placed[number] = True
    try:
        if depth == 1:
            _mark_overflow(pages, number, is_placed)
            return True
        children = pages.load(number, depth).children()
    except Damaged:
        return depth == 1
    marked = [_mark(pages, depth - 1, each, is_placed) for each in children]
    return all(marked)


def _mark_overflow(pages: Pages, number: int, is_placed: bytearray) -> None:
    leaf = pages.load(number, 1)
    for offset in leaf.with_overflow():
        for each in pages.overflow_span(leaf, offset):
            is_placed[each] = True


def _mark_free(pages: Pages, depth: int, number: int, is_placed: bytearray) -> None:
    """Each value in that tree is a count, and then so many page numbers."""
    if not depth:
        return
    is_placed[number] = True
    page = pages.load(number, depth)
    for child in page.children() if depth > 1 else ():
        _mark_free(pages, depth - 1, child, is_placed)
    for value in (pages.value(page, offset) for offset in page.offsets if depth == 1):
        for each in struct.unpack_from(f"<{int.from_bytes(value[:8], 'little')}Q", value, 8):
            is_placed[each] = True
