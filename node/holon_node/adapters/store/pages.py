"""Reads LMDB's data file page by page, and checks each page before it is believed.

LMDB trusts its file. A cursor that steps onto a damaged page fails an assertion, which aborts the process; a
sector that cannot be read raises SIGBUS in the map; and an error that LMDB does notice spoils its whole
transaction. A check beforehand would not do, since a card can fail between two reads. So LMDB only writes,
and its read transaction only keeps these pages from being reused.

The layout is LMDB's data format 1, on a 64-bit little-endian machine:

    pages 0 and 1   the last two commits: each names the tree of free pages, and the tree of tables
    a page          its own number, its kind, where its free space begins and ends, then its nodes' offsets
    a branch node   a child's page number, and a key that no key under that child is below
    a leaf node     a key and its value, or the number of the first overflow page that holds the value

Pages have no checksums. A changed byte in a key or value is not noticed here, unless it breaks the order.
"""

import os
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from holon_node.adapters.store import failures
from holon_node.core.damage import log_once
from holon_node.core.errors import HolonError

FILE = "data.mdb"

_CACHED_BYTES = 1024 * 1024
_BRANCH, _LEAF, _OVERFLOW = 1, 2, 4  # kinds of page
_IN_OVERFLOW, _IS_TABLE = 1, 2  # flags of a leaf node
_MAGIC_AND_FORMAT = struct.pack("<II", 0xBEEFC0DE, 1)
_DEEPEST = 32

_HEAD = struct.Struct("<Q2xHHH")
_OVERFLOW_HEAD = struct.Struct("<Q2xHI")
_NODE = struct.Struct("<IHH")
_TREE = struct.Struct("<6xH32xQ")
_COMMIT = struct.Struct("<16x8s16x48s48sQQ")

# A deletion can leave a page too empty, and LMDB then takes rows from the pages beside it, or merges them.
_NEIGHBOURS = 3

Rows = Iterator[tuple[bytes, bytes]]


class Tree(NamedTuple):
    depth: int  # 0 if it is empty
    root: int


class _Page:
    __slots__ = ("data", "number", "offsets")

    def __init__(self, number: int, data: bytes, offsets: Sequence[int]) -> None:
        self.number = number
        self.data = data
        self.offsets = offsets

    def key(self, offset: int) -> bytes:
        data = self.data
        return data[offset + 8 : offset + 8 + data[offset + 6] + 256 * data[offset + 7]]

    def place_of(self, key: bytes) -> int:
        """In a branch: the child that the key belongs under. The first node's key is never used."""
        return bisect_right(self.offsets, key, 1, key=self.key) - 1

    def child(self, place: int) -> int:
        offset = self.offsets[place]
        return int.from_bytes(self.data[offset : offset + 6], "little")


def open_file(folder: Path) -> int:
    """Noting the time of a read would be a write, which could wait for the disk."""
    with suppress(PermissionError):  # only the file's owner may ask for that
        return os.open(folder / FILE, os.O_RDONLY | getattr(os, "O_NOATIME", 0))
    return os.open(folder / FILE, os.O_RDONLY)


class Pages:
    """The file as of one commit. Make it while nothing writes, and use it while a reader holds it."""

    def __init__(self, folder: Path, file: int, page_bytes: int, commit: int) -> None:
        self._folder = folder
        self._file = file
        self._page_bytes = page_bytes
        self._cached: dict[int, _Page] = {}
        self._trees: dict[str, Tree] = {}
        self._commit = commit
        self._last_page = 1
        self._records: tuple[bytes, bytes] | None = None
        self.is_stale = False
        with suppress(HolonError):  # each read then says so
            self._records, self._last_page = self._read_commit()

    def _read_commit(self) -> tuple[tuple[bytes, bytes], int]:
        start, free, tables, last_page, commit = _COMMIT.unpack(self._read(self._commit % 2, _COMMIT.size))
        if (start, commit) != (_MAGIC_AND_FORMAT, self._commit):
            raise self._damaged(self._commit % 2)
        return (free, tables), last_page

    def tree(self, table: str) -> Tree:
        if (tree := self._trees.get(table)) is None:
            record = self.get(self._own_trees()[1], table.encode())
            tree = self._trees[table] = self._tree_from(record or b"")
        return tree

    def get(self, tree: Tree, key: bytes) -> bytes | None:
        depth, number = tree
        if not depth:
            return None
        for _ in range(depth - 1):
            branch = self._page(number, _BRANCH)
            number = branch.child(branch.place_of(key))
        leaf = self._page(number, _LEAF)
        place = bisect_left(leaf.offsets, key, key=leaf.key)
        if place == len(leaf.offsets) or leaf.key(offset := leaf.offsets[place]) != key:
            return None
        return self._value(leaf, offset)

    def scan(self, table: str, start: bytes, stop: bytes, reverse: bool) -> Rows:
        """It reads no page that lies wholly outside the range."""
        previous = None
        for leaf in self._leaves(*self.tree(table), start, stop, reverse):
            data, offsets = leaf.data, leaf.offsets
            low = bisect_left(offsets, start, key=leaf.key) if reverse or previous is None else 0
            offsets = offsets[low : bisect_left(offsets, stop, low, key=leaf.key)]
            for offset in offsets[::-1] if reverse else offsets:
                size, flags, key_size = _NODE.unpack_from(data, offset)
                key = data[offset + 8 : (middle := offset + 8 + key_size)]
                is_in_order = previous is None or (key < previous if reverse else key > previous)
                if not (is_in_order and start <= key < stop):
                    raise self._damaged(leaf.number, "has keys out of order")
                previous, value = key, data[middle : middle + size]
                yield key, self._value(leaf, offset) if flags or len(value) != size else value

    def _leaves(self, depth: int, number: int, start: bytes, stop: bytes, reverse: bool) -> Iterator[_Page]:
        if depth == 1:
            yield self._page(number, _LEAF)
        elif depth:
            branch = self._page(number, _BRANCH)
            first = branch.place_of(start)
            places = range(first, bisect_left(branch.offsets, stop, first + 1, key=branch.key))
            for place in reversed(places) if reverse else places:
                yield from self._leaves(depth - 1, branch.child(place), start, stop, reverse)

    def last_key(self, table: str) -> bytes:
        leaf = next(self._leaves(*self.tree(table), b"", b"\xff" * self._page_bytes, True), None)
        return b"" if leaf is None else leaf.key(leaf.offsets[-1])

    def check_commit(self) -> None:
        """LMDB reads that page again as it begins any transaction."""
        if self._read_commit() != (self._records, self._last_page):
            raise self._damaged(self._commit % 2)

    def check_own_trees(self) -> None:
        """Every write needs the last commit's page, and LMDB's lists of free pages and of tables."""
        self.check_commit()
        for tree in self._own_trees():
            self._check_all(*tree)

    def _check_all(self, depth: int, number: int) -> None:
        if depth:
            page = self._whole_page(number, depth)
            for place, offset in enumerate(page.offsets):
                if depth > 1:
                    self._check_all(depth - 1, page.child(place))
                else:
                    self._check_overflow(page, offset)

    def unwritable(self, table: str, keys: Sequence[bytes], deleted: set[bytes]) -> list[bytes]:
        """Those of the sorted keys that LMDB could not write without touching a damaged page."""
        depth, root = self.tree(table)
        whole_page = lru_cache(maxsize=64)(self._whole_page)  # each is a neighbour of several
        return self._unwritable(whole_page, depth, [root], 0, keys, deleted) if depth else []

    def _unwritable(
        self,
        whole_page: Callable[[int, int], _Page],
        depth: int,
        row: list[int],
        index: int,
        keys: Sequence[bytes],
        deleted: set[bytes],
    ) -> list[bytes]:
        """The keys belong under the page `row[index]`. Its neighbours in the tree's level are around it."""
        try:
            page = whole_page(row[index], depth)
        except HolonError:
            return list(keys)
        found: list[bytes] = []
        before: list[_Page] = []
        after: list[_Page] = []
        if not deleted.isdisjoint(keys):
            try:
                before = [whole_page(each, depth) for each in row[max(0, index - _NEIGHBOURS) : index]]
                after = [whole_page(each, depth) for each in row[index + 1 : index + 1 + _NEIGHBOURS]]
            except HolonError:
                found, keys = [key for key in keys if key in deleted], [k for k in keys if k not in deleted]
        if depth == 1:
            return found + self._with_damaged_values(page, keys)
        left = _children(before[-1])[-_NEIGHBOURS:] if before else []
        below = [*left, *_children(page), *(_children(after[0])[:_NEIGHBOURS] if after else ())]
        first = 0
        while first < len(keys):
            place = page.place_of(keys[first])
            is_last = place + 1 == len(page.offsets)
            end = len(keys) if is_last else bisect_left(keys, page.key(page.offsets[place + 1]), first + 1)
            found += self._unwritable(
                whole_page, depth - 1, below, len(left) + place, keys[first:end], deleted
            )
            first = end
        return found

    def _with_damaged_values(self, leaf: _Page, keys: Sequence[bytes]) -> list[bytes]:
        found = []
        for offset in leaf.offsets:
            if leaf.data[offset + 4] == _IN_OVERFLOW and (key := leaf.key(offset)) in keys:
                try:
                    self._check_overflow(leaf, offset)
                except HolonError:
                    found.append(key)
        return found

    def _own_trees(self) -> tuple[Tree, Tree]:
        if self._records is None:
            raise self._damaged(self._commit % 2)
        return self._tree_from(self._records[0]), self._tree_from(self._records[1])

    def _tree_from(self, record: bytes) -> Tree:
        if len(record) != _TREE.size or (tree := Tree(*_TREE.unpack(record))).depth > _DEEPEST:
            raise self._found(f"the list of tables in {FILE} cannot be read")
        return tree

    def _page(self, number: int, kind: int) -> _Page:
        page = self._cached.get(number)
        if page is None or page.data[10] != kind:
            page = self._load(number, kind)
            if len(self._cached) * self._page_bytes >= _CACHED_BYTES:
                self._cached.clear()
            self._cached[number] = page
        return page

    def _load(self, number: int, kind: int) -> _Page:
        data = self._read(number, self._page_bytes)
        own_number, own_kind, lower, upper = _HEAD.unpack_from(data)
        if (own_number, own_kind) == (number, kind) and _HEAD.size + 2 <= lower <= upper <= len(data):
            offsets = struct.unpack_from(f"<{(lower - _HEAD.size) // 2}H", data, _HEAD.size)
            # LMDB keeps the nodes packed together at the page's end.
            if min(offsets) == upper and max(offsets) <= len(data) - _NODE.size:
                return _Page(number, data, offsets)
        raise self._damaged(number)

    def _whole_page(self, number: int, depth: int) -> _Page:
        """For a write: it is read afresh, as LMDB will read it, and its nodes must lie end to end."""
        page = self._load(number, _BRANCH if depth > 1 else _LEAF)
        data, end = page.data, min(page.offsets)
        for offset in sorted(page.offsets):
            size, flags, key_size = _NODE.unpack_from(data, offset)
            if offset != end or flags > _IS_TABLE:
                break
            end += (9 + key_size + (0 if depth > 1 else 8 if flags == _IN_OVERFLOW else size)) & ~1
        if end != len(data):
            raise self._damaged(number)
        return page

    def _value(self, leaf: _Page, offset: int) -> bytes:
        size, flags, key_size = _NODE.unpack_from(leaf.data, offset)
        start = offset + 8 + key_size
        if flags == _IN_OVERFLOW:
            return self._read(self._check_overflow(leaf, offset), size, _HEAD.size)
        if flags > _IS_TABLE or start + size > len(leaf.data):
            raise self._damaged(leaf.number)
        return leaf.data[start : start + size]

    def _check_overflow(self, leaf: _Page, offset: int) -> int:
        """The first page of the node's value, or 0 if the leaf holds it. Later pages have no head."""
        size, flags, key_size = _NODE.unpack_from(leaf.data, offset)
        if flags != _IN_OVERFLOW:
            return 0
        number = int.from_bytes(leaf.data[offset + 8 + key_size : offset + 16 + key_size], "little")
        own_number, kind, count = _OVERFLOW_HEAD.unpack(self._read(number, _OVERFLOW_HEAD.size))
        fits = _HEAD.size + size <= count * self._page_bytes and number + count <= self._last_page + 1
        if (own_number, kind) != (number, _OVERFLOW) or not fits:
            raise self._damaged(number)
        return number

    def _read(self, number: int, size: int, skip: int = 0) -> bytes:
        if self.is_stale:
            raise RuntimeError("A scan of the store was kept open across a commit.")
        try:
            is_inside = number <= self._last_page
            data = os.pread(self._file, size, number * self._page_bytes + skip) if is_inside else b""
        except OSError as error:
            raise self._damaged(number, f"cannot be read ({error.strerror})") from None
        if len(data) != size:
            raise self._damaged(number, "is missing")
        return data

    def _damaged(self, number: int, how: str = "is not what was written there") -> HolonError:
        return self._found(f"page {number:,} of {FILE} {how}")

    def _found(self, how: str) -> HolonError:
        error = failures.damaged(self._folder, how)
        log_once(error.problem)
        return error


def _children(branch: _Page) -> list[int]:
    return [branch.child(place) for place in range(len(branch.offsets))]
