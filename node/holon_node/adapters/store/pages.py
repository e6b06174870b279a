"""Reads the B-trees in LMDB's data file, and checks each page before it is believed.

LMDB trusts its file. A cursor that steps onto a damaged page fails an assertion, which aborts the process; a
sector that cannot be read raises SIGBUS in the map; and an error that LMDB does notice spoils its whole
transaction. A check beforehand would not do, since a card can fail between two reads. So LMDB only writes,
and its read transaction only keeps these pages from being reused.

The layout is LMDB's data format 1, on a 64-bit little-endian machine:

    a page          its own number, its kind, where its free space begins and ends, then its nodes' offsets
    a branch node   a child's page number, and a key that no key under that child is below
    a leaf node     a key and its value, or the number of the first overflow page that holds the value

A page must match its checksum. One that has none yet must be well formed, which a changed value still is.
"""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from holon_node.adapters.store.data_file import FILE, Commit, DataFile
from holon_node.core.errors import HolonError

_CACHED_BYTES = 1024 * 1024
_BRANCH, _LEAF, _OVERFLOW = 1, 2, 4  # kinds of page
_IN_OVERFLOW, _IS_TABLE = 1, 2  # flags of a leaf node
_DEEPEST = 32
_EMPTY_RANGES = 256

_HEAD = struct.Struct("<Q2xHHH")
_OVERFLOW_HEAD = struct.Struct("<Q2xHI")
_NODE = struct.Struct("<IHH")
_TREE = struct.Struct("<6xH8xQQQQ")

AFTER_EVERY_KEY = b"\xff" * 512

# A deletion can leave a page too empty, and LMDB then takes rows from the pages beside it, or merges them.
_NEIGHBOURS = 3

Rows = Iterator[tuple[bytes, bytes]]


class Tree(NamedTuple):
    depth: int  # 0 if it is empty
    leaf_pages: int
    overflow_pages: int
    rows: int
    root: int


NO_TREE = Tree(0, 0, 0, 0, 0)


class Page:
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

    def children(self) -> list[int]:
        return [self.child(place) for place in range(len(self.offsets))]

    def with_overflow(self) -> list[int]:
        """In a leaf: the offsets of the nodes whose values are in overflow pages."""
        data = self.data
        return [offset for offset in self.offsets if data[offset + 4] == _IN_OVERFLOW]


class Pages:
    """The file as of one commit. Use it only while LMDB cannot reuse that commit's pages."""

    def __init__(self, file: DataFile, commit: Commit) -> None:
        self.file = file
        self.commit = commit
        self._page_bytes = file.page_bytes
        self._cached: dict[int, Page] = {}
        self._trees: dict[str, Tree] = {}
        # By table and a range's end: the key from which it is empty. Those who follow a history or a queue
        # scan such a range after each commit, and find its rows in the redo log.
        self._empty_from: dict[tuple[str, bytes], bytes] = {}
        self.is_stale = False
        self.is_outgrown = False  # it was a snapshot's, and LMDB has let go of that

    def own_trees(self) -> tuple[Tree, Tree]:
        """LMDB's lists of free pages and of tables."""
        return self.tree_from(self.commit.free_pages), self.tree_from(self.commit.tables)

    def tree(self, table: str) -> Tree:
        if (tree := self._trees.get(table)) is None:
            record = self.get(self.own_trees()[1], table.encode())
            tree = self._trees[table] = NO_TREE if record is None else self.tree_from(record)
        return tree

    def get(self, tree: Tree, key: bytes) -> bytes | None:
        depth, number = tree.depth, tree.root
        if not depth:
            return None
        for _ in range(depth - 1):
            branch = self._page(number, _BRANCH)
            number = branch.child(branch.place_of(key))
        leaf = self._page(number, _LEAF)
        place = bisect_left(leaf.offsets, key, key=leaf.key)
        if place == len(leaf.offsets) or leaf.key(offset := leaf.offsets[place]) != key:
            return None
        return self.value(leaf, offset)

    def scan(self, table: str, start: bytes, stop: bytes, reverse: bool) -> Rows:
        """It reads no page that lies wholly outside the range."""
        if start >= self._empty_from.get((table, stop), AFTER_EVERY_KEY):
            return iter(())
        return self._scan(table, start, stop, reverse)

    def _scan(self, table: str, start: bytes, stop: bytes, reverse: bool) -> Rows:
        previous, tree = None, self.tree(table)
        for leaf in self._leaves(tree.depth, tree.root, start, stop, reverse):
            data, offsets = leaf.data, leaf.offsets
            low = bisect_left(offsets, start, key=leaf.key) if reverse or previous is None else 0
            offsets = offsets[low : bisect_left(offsets, stop, low, key=leaf.key)]
            for offset in offsets[::-1] if reverse else offsets:
                size, flags, key_size = _NODE.unpack_from(data, offset)
                key = data[offset + 8 : (middle := offset + 8 + key_size)]
                is_in_order = previous is None or (key < previous if reverse else key > previous)
                if not (is_in_order and start <= key < stop):
                    raise self.file.damaged(leaf.number, "has keys out of order")
                previous, value = key, data[middle : middle + size]
                yield key, self.value(leaf, offset) if flags or len(value) != size else value
        if previous is None:
            if len(self._empty_from) >= _EMPTY_RANGES:
                self._empty_from.clear()
            self._empty_from[table, stop] = start

    def _leaves(self, depth: int, number: int, start: bytes, stop: bytes, reverse: bool) -> Iterator[Page]:
        if depth == 1:
            yield self._page(number, _LEAF)
        elif depth:
            branch = self._page(number, _BRANCH)
            first = branch.place_of(start)
            places = range(first, bisect_left(branch.offsets, stop, first + 1, key=branch.key))
            for place in reversed(places) if reverse else places:
                yield from self._leaves(depth - 1, branch.child(place), start, stop, reverse)

    def last_key(self, table: str) -> bytes:
        tree = self.tree(table)
        leaf = next(self._leaves(tree.depth, tree.root, b"", AFTER_EVERY_KEY, True), None)
        return b"" if leaf is None else leaf.key(leaf.offsets[-1])

    def check_own_trees(self) -> None:
        """Every write needs all of LMDB's lists of free pages and of tables."""
        for tree in self.own_trees():
            self._check_all(tree.depth, tree.root)

    def _check_all(self, depth: int, number: int) -> None:
        if depth == 1:
            leaf = self._for_lmdb(number, depth)
            for offset in leaf.with_overflow():
                for each in self.overflow_of(leaf, offset, restores=True):
                    self.read(each, restores=True)
        elif depth:
            for child in self._for_lmdb(number, depth).children():
                self._check_all(depth - 1, child)

    def unwritable(self, table: str, keys: Sequence[bytes], deleted: set[bytes]) -> list[bytes]:
        """Those of the sorted keys that LMDB could not write without touching a damaged page."""
        tree = self.tree(table)
        whole_page = lru_cache(maxsize=64)(self._for_lmdb)  # each is a neighbour of several
        return self._unwritable(whole_page, tree.depth, [tree.root], 0, keys, deleted) if tree.depth else []

    def _unwritable(
        self,
        whole_page: Callable[[int, int], Page],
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
        before: list[Page] = []
        after: list[Page] = []
        if not deleted.isdisjoint(keys):
            try:
                before = [whole_page(each, depth) for each in row[max(0, index - _NEIGHBOURS) : index]]
                after = [whole_page(each, depth) for each in row[index + 1 : index + 1 + _NEIGHBOURS]]
            except HolonError:
                found, keys = [key for key in keys if key in deleted], [k for k in keys if k not in deleted]
        if depth == 1:
            return found + self._with_damaged_values(page, keys)
        left = before[-1].children()[-_NEIGHBOURS:] if before else []
        below = [*left, *page.children(), *(after[0].children()[:_NEIGHBOURS] if after else ())]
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

    def _with_damaged_values(self, leaf: Page, keys: Sequence[bytes]) -> list[bytes]:
        found = []
        for offset in leaf.with_overflow():
            if (key := leaf.key(offset)) in keys:
                try:
                    self.overflow_of(leaf, offset, restores=True)
                except HolonError:
                    found.append(key)
        return found

    def tree_from(self, record: bytes) -> Tree:
        if len(record) != _TREE.size or (tree := Tree(*_TREE.unpack(record))).depth > _DEEPEST:
            raise self.file.found(f"the list of tables in {FILE} cannot be read")
        return tree

    def _page(self, number: int, kind: int) -> Page:
        page = self._cached.get(number)
        if page is None or page.data[10] != kind:
            page = self.load(number, 1 if kind == _LEAF else 2)
            if len(self._cached) * self._page_bytes >= _CACHED_BYTES:
                self._cached.clear()
            self._cached[number] = page
        return page

    def _for_lmdb(self, number: int, depth: int) -> Page:
        """It is read afresh, as LMDB will read it."""
        return self.load(number, depth, restores=True)

    def load(self, number: int, depth: int, *, restores: bool = False, is_trusted: bool = False) -> Page:
        """A leaf if `depth` is 1, or else a branch. `is_trusted` is for a page that LMDB has just written."""
        data = self.read(number, restores=restores)
        own_number, kind, lower, upper = _HEAD.unpack_from(data)
        is_in_place = (own_number, kind) == (number, _BRANCH if depth > 1 else _LEAF)
        if is_in_place and _HEAD.size + 2 <= lower <= upper <= len(data):
            offsets = struct.unpack_from(f"<{(lower - _HEAD.size) // 2}H", data, _HEAD.size)
            page = Page(number, data, offsets)
            if is_trusted or self.file.checksums.knows(number) or _is_well_formed(page, upper, depth):
                return page
        raise self.file.damaged(number)

    def value(self, leaf: Page, offset: int) -> bytes:
        size, flags, key_size = _NODE.unpack_from(leaf.data, offset)
        if flags == _IN_OVERFLOW:
            span = self.overflow_span(leaf, offset)
            data = b"".join(map(self.read, span))
            self._check_overflow(span, data)
            return data[_HEAD.size : _HEAD.size + size]
        return leaf.data[offset + 8 + key_size : offset + 8 + key_size + size]

    def overflow_span(self, leaf: Page, offset: int) -> range:
        """The pages that hold a node's value, as its leaf names them."""
        size, _, key_size = _NODE.unpack_from(leaf.data, offset)
        first = int.from_bytes(leaf.data[offset + 8 + key_size : offset + 16 + key_size], "little")
        span = range(first, first - (-(_HEAD.size + size) // self._page_bytes))
        if first < 2 or span.stop > self.commit.last_page + 1:
            raise self.file.damaged(leaf.number)
        return span

    def overflow_of(self, leaf: Page, offset: int, *, restores: bool = False) -> range:
        """The same, once the first has been checked. Later ones have no head."""
        span = self.overflow_span(leaf, offset)
        self._check_overflow(span, self.read(span.start, restores=restores))
        return span

    def _check_overflow(self, span: range, data: bytes) -> None:
        own_number, kind, count = _OVERFLOW_HEAD.unpack_from(data)
        fits = len(span) <= count <= self.commit.last_page + 1 - span.start
        if (own_number, kind) != (span.start, _OVERFLOW) or not fits:
            raise self.file.damaged(span.start)

    def check_current(self) -> None:
        if self.is_stale:
            raise RuntimeError("A scan of the store was kept open across a commit.")
        if self.is_outgrown:
            problem = "The store grew by more than 1 GiB while it was being copied."
            raise HolonError("storage", problem, "Try again when the node is less busy.")

    def read(self, number: int, *, restores: bool = False) -> bytes:
        self.check_current()
        if number > self.commit.last_page:
            raise self.file.damaged(number, "is missing")
        return self.file.read(number, restores=restores)


def _is_well_formed(page: Page, start: int, depth: int) -> bool:
    """LMDB keeps the nodes end to end, from `start` up to the page's end."""
    data, end = page.data, start
    for offset in sorted(page.offsets):
        if offset != end or offset + _NODE.size > len(data):
            return False
        size, flags, key_size = _NODE.unpack_from(data, offset)
        if flags > _IS_TABLE:
            return False
        end += (9 + key_size + (0 if depth > 1 else 8 if flags == _IN_OVERFLOW else size)) & ~1
    return end == len(data)
