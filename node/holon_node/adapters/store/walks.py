"""Walks over whole trees, which go on past a damaged page: to take checksums, to check, and to salvage."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from holon_node.adapters.store import checksums
from holon_node.adapters.store.data_file import DataFile, Records, Standing, commits_in
from holon_node.adapters.store.pages import AFTER_EVERY_KEY, NO_TREE, Page, Pages, Tree
from holon_node.core.damage import Damaged
from holon_node.core.ports import Row

# A table up to this size has a spare copy of each page. One page can be all of such a table, and they hold
# what a node cannot do without, such as its holons, their peers and their configurations.
SMALL_TABLE_BYTES = 128 * 1024

# A larger store that has no checksums gets those of its vital pages at the start, and the rest later.
_TAKEN_AT_ONCE_BYTES = 32 * 1024 * 1024


class Hole(NamedTuple):
    """The keys from `start` up to `stop`, whose rows cannot be read."""

    start: bytes
    stop: bytes


def rows_of(pages: Pages, tree: Tree) -> Iterator[tuple[bytes, bytes] | Hole]:
    previous = b""
    for leaf, start, stop in _leaves_of(pages, tree.depth, tree.root, b"", AFTER_EVERY_KEY):
        if leaf is None:
            yield Hole(start, stop)
            continue
        for offset in leaf.offsets:
            key = leaf.key(offset)
            try:
                if not (previous < key and start <= key < stop):
                    raise pages.file.damaged(leaf.number, "has keys out of order")
                yield key, pages.value(leaf, offset)
                previous = key
            except Damaged:
                yield Hole(key, key + b"\0") if start <= key < stop else Hole(start, stop)


def _leaves_of(
    pages: Pages, depth: int, number: int, start: bytes, stop: bytes
) -> Iterator[tuple[Page | None, bytes, bytes]]:
    """Each leaf with the range of its keys. None stands for a damaged page, and all below it."""
    if not depth:
        return
    try:
        page = pages.load(number, depth)
    except Damaged:
        yield None, start, stop
        return
    if depth == 1:
        yield page, start, stop
        return
    bounds = [start, *map(page.key, page.offsets[1:]), stop]
    for place, child in enumerate(page.children()):
        yield from _leaves_of(pages, depth - 1, child, *bounds[place : place + 2])


def rows_in(pages: Pages, leaves: list[int]) -> Iterator[tuple[bytes, bytes]]:
    """Those that are readable, in leaves that are no longer in a tree."""
    for number in leaves:
        yield from (
            row for row in rows_of(pages, NO_TREE._replace(depth=1, root=number)) if not isinstance(row, Hole)
        )


def tables_of(pages: Pages) -> tuple[dict[str, Tree], bool]:
    """The tables that can be found, and whether those are all."""
    found, is_whole = {}, True
    for row in rows_of(pages, pages.own_trees()[1]):
        try:
            if isinstance(row, Hole):
                is_whole = False
            else:
                found[row[0].decode(errors="replace")] = pages.tree_from(row[1])
        except Damaged:
            is_whole = False
    return found, is_whole


class Inspection:
    """Reads every page that is in use, and its spare copy. The file notes the damage.

    It goes in turns, each of which may be on a later commit. So no snapshot is held for long, which would
    make the file grow. A page that has no checksum yet gets one.
    """

    def __init__(self, *, from_disk: bool = False) -> None:
        self.recovered: list[Row] = []  # the first damaged row of each page that could be recovered
        self._from_disk = from_disk
        self._next = Row("", b"")
        self._read_pages = 0

    def advance(self, pages: Pages, most_pages: float = math.inf) -> bool:
        """Returns whether there is more."""
        self._read_pages = 0
        free_pages, tables = pages.own_trees()
        for name, tree in sorted({"": free_pages, " ": tables, **tables_of(pages)[0]}.items()):
            if tree.depth and Row(name, AFTER_EVERY_KEY) > self._next:
                start = self._next.key if name == self._next.table else b""
                for stop in self._check(pages, name, tree.depth, tree.root, start, AFTER_EVERY_KEY):
                    # The list of free pages has numbers for keys, which sort otherwise, so it takes one turn.
                    if (name or stop == AFTER_EVERY_KEY) and Row(name, stop) > self._next:
                        self._next = Row(name, stop)
                        if self._read_pages >= most_pages:
                            return True
        return False

    def _check(
        self, pages: Pages, table: str, depth: int, number: int, start: bytes, stop: bytes
    ) -> Iterator[bytes]:
        """After each leaf or damaged page, yields the key that it has come to."""
        try:
            self._before(pages, number)
            page = pages.load(number, depth)
        except Damaged:
            yield stop
            return
        _adopt(pages, number, page.data)
        if depth > 1:
            stops = [*map(page.key, page.offsets[1:]), stop]
            for place in range(page.place_of(start) if start else 0, len(stops)):
                yield from self._check(pages, table, depth - 1, page.child(place), start, stops[place])
            return
        if row := _first_changed(table, page, pages.file.as_stored(number)):
            self.recovered.append(row)
        for offset in page.with_overflow():
            with suppress(Damaged):
                for each in pages.overflow_of(page, offset):
                    self._before(pages, each)
                    _adopt(pages, each, data := pages.read(each))
                    if data != pages.file.as_stored(each):
                        self.recovered.append(Row(table, page.key(offset)))
        yield stop

    def _before(self, pages: Pages, number: int) -> None:
        self._read_pages += 1
        pages.file.check_spare(number)
        if self._from_disk:
            pages.file.uncache(number)


def _adopt(pages: Pages, number: int, data: bytes) -> None:
    if not (sums := pages.file.checksums).knows(number):
        with sums.changing:
            pages.check_current()
            sums.put(number, data, with_spare=False)


def _first_changed(table: str, leaf: Page, stored: bytes) -> Row | None:
    if stored == leaf.data:
        return None
    ends = dict(pairwise([*sorted(leaf.offsets), len(leaf.data)]))
    changed = (each for each in leaf.offsets if stored[each : ends[each]] != leaf.data[each : ends[each]])
    return next((Row(table, leaf.key(offset)) for offset in changed), None)


def catch_up(file: DataFile, records: Records, standing: Standing) -> None:
    """At the start: takes the checksums that are missing. The pages are believed if they are well formed."""
    sums, commit = file.checksums, commits_in(records)[0]
    is_patchy = sums.is_damaged and sums.commits is not None
    if sums.is_damaged:
        file.damage.record(f"{checksums.FILE} could not be read whole, so some checksums were taken anew")
    if standing is Standing.ONE_AHEAD:
        _take(Pages(file, commit), Pages(file, commits_in(records)[1]), is_trusted=False)
    elif standing is not Standing.SAME:
        sums.clear()
    if is_patchy or sums.commits is None:
        _take(Pages(file, commit), None, is_trusted=False)
    if sums.is_damaged or standing is not Standing.SAME:
        sums.save(records)


def note_commit(file: DataFile, records: Records) -> None:
    """Takes the checksums of the commit that LMDB has just written, from the system's cache."""
    latest, before = commits_in(records)
    with file.checksums.changing:
        _take(Pages(file, latest), Pages(file, before), is_trusted=True)
        file.checksums.save(records)


def _take(new: Pages, old: Pages | None, *, is_trusted: bool) -> None:
    """Takes the checksum of each page that `old` lacks. With no `old`, of each page that has none."""
    freed: list[int] = []
    earlier_own = (NO_TREE, NO_TREE) if old is None else old.own_trees()
    for tree, earlier in zip(new.own_trees(), earlier_own, strict=True):
        freed += _take_tree(new, tree, old, earlier, is_trusted, is_vital=True)
    earlier_tables = {} if old is None else tables_of(old)[0]
    for name, tree in tables_of(new)[0].items():
        if tree != (earlier := earlier_tables.get(name, NO_TREE)):
            is_small = (tree.leaf_pages + tree.overflow_pages) * new.file.page_bytes <= SMALL_TABLE_BYTES
            freed += _take_tree(new, tree, old, earlier, is_trusted, is_vital=is_small)
    for number in freed:  # last, so that no spare copy of the old commit is overwritten yet
        new.file.checksums.drop_spare(number)


def _take_tree(
    new: Pages, tree: Tree, old: Pages | None, earlier: Tree, is_trusted: bool, *, is_vital: bool
) -> list[int]:
    """Compares two trees level by level, and skips what they share. Returns the pages that were freed."""
    sums = new.file.checksums
    added: set[int] = set()
    gone: set[int] = set()
    freed: list[int] = []
    is_deferred = (
        old is None and not is_vital and new.commit.last_page * new.file.page_bytes > _TAKEN_AT_ONCE_BYTES
    )
    for depth in range(
        max(tree.depth, earlier.depth), 1 if is_deferred else -1, -1
    ):  # overflow pages are at depth 0
        added |= {tree.root} if depth == tree.depth > 0 else set()
        gone |= {earlier.root} if depth == earlier.depth > 0 else set()
        level, gone_level = sorted(added - gone), gone - added
        added, gone = set(), set()
        freed += gone_level
        # Most of a fold's pages are leaves that lead nowhere, and the writer waits while they are parsed.
        is_bare = is_trusted and depth == 1 and not tree.overflow_pages
        for number in level:
            if number > new.commit.last_page:
                continue
            if is_bare and len(data := new.file.as_stored(number)) == new.file.page_bytes:
                sums.drop_spare(number)
                sums.put(number, data, with_spare=is_vital or depth == tree.depth)
                continue
            if old is not None:
                sums.forget(number)
            with suppress(Damaged):
                page = new.load(number, depth, is_trusted=is_trusted) if depth else None
                if not sums.knows(number):
                    data = new.read(number) if page is None else page.data
                    sums.put(number, data, with_spare=is_vital or depth == tree.depth)
                if page is not None:
                    added.update(_below(new, tree, page, depth))
        for number in gone_level if depth > 1 or (depth and earlier.overflow_pages) else ():
            assert old is not None
            with suppress(Damaged):
                gone.update(_below(old, earlier, old.load(number, depth), depth))
    return freed


def _below(pages: Pages, tree: Tree, page: Page, depth: int) -> list[int]:
    if depth > 1:
        return page.children()
    offsets = page.with_overflow() if tree.overflow_pages else ()
    return [number for offset in offsets for number in pages.overflow_span(page, offset)]
