"""Reads all that is left of a store, for `repair`. It changes nothing there, and never calls LMDB."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from holon_node.adapters.store import checksums, orphans, redo, trees, walks
from holon_node.adapters.store.data_file import FILE, DataFile, Standing, commits_in
from holon_node.adapters.store.pages import AFTER_EVERY_KEY, NO_TREE, Pages, Tree
from holon_node.adapters.store.walks import Hole as Hole
from holon_node.core.damage import LOST_COMMITS, Damaged
from holon_node.core.ports import Changes


class Salvage:
    def __init__(self, folder: Path) -> None:
        self._file = file = DataFile(folder, is_read_only=True)
        self._trees: dict[str, Tree] = {}
        self._has_every_table = False
        self._orphans: dict[Tree, list[int]] = {}
        self._later: defaultdict[str, dict[bytes, bytes | None]] = defaultdict(dict)
        try:
            file.open()
            self._pages = self._latest_commit()
            if self._pages is not None:
                self._trees, self._has_every_table = walks.tables_of(self._pages)
                with suppress(Damaged):  # the list of tables, which has been noted
                    walks.Inspection().advance(self._pages)
                    if self._has_every_table and self.damage():
                        self._orphans = orphans.orphaned_leaves(self._pages, self._trees.values())
            for changes in self._later_commits():
                for table, rows in changes.items():
                    self._later[table].update(rows)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def _latest_commit(self) -> Pages | None:
        file = self._file
        standing = file.standing(records := file.records())
        if standing is Standing.DAMAGED and file.checksums.commits is not None:
            file.damage.note(f"the start of {FILE} is not what was written there, but a copy of it was found")
            records, standing = file.checksums.commits, Standing.SAME
        elif standing is Standing.LOST:
            file.damage.note(f"the start of {FILE} cannot be read, so {LOST_COMMITS}")
        elif standing is Standing.OTHER:
            file.damage.note(f"{FILE} is older than {checksums.FILE}, so {LOST_COMMITS}")
        if not (commits := commits_in(records)):
            return None
        walks.catch_up(file, records, standing)
        return Pages(file, commits[0])

    def _later_commits(self) -> Iterator[Changes]:
        """What is newer than the trees: the rows that were set aside, and the redo log."""
        mark, damage = None, self._file.damage
        if (pages := self._pages) is not None:
            with suppress(Damaged):
                own = pages.tree(trees.FORMAT_TABLE)
                found = pages.get(own, trees.FORMAT_KEY)
                if found and found.isdigit() and int(found) > trees.FORMAT:
                    raise trees.other_format(self._file.folder, found)
                if found not in (None, b"%d" % trees.FORMAT):
                    damage.note("its record of its own format cannot be read")
                mark = redo.Mark.decode(self._file.folder, pages.get(own, trees.MARK_KEY))
            try:
                yield trees.set_aside_in(pages)
            except Damaged:
                damage.note(f"any rows that were set aside cannot be read, so {LOST_COMMITS}")
        yield from redo.salvage(self._file.folder, mark, damage)

    def damage(self) -> list[str]:
        return self._file.damage.found()

    @property
    def may_lack_commits(self) -> bool:
        return any(each.endswith(LOST_COMMITS) for each in self.damage())

    @property
    def tables(self) -> set[str]:
        return (self._trees.keys() | self._later.keys()) - {trees.FORMAT_TABLE}

    @property
    def used_bytes(self) -> int:
        pages = sum(tree.leaf_pages + tree.overflow_pages for tree in self._trees.values())
        return min(pages, self._file.size_pages()) * self._file.page_bytes

    def count(self, table: str) -> int | None:
        """How many rows `rows` would give if none were lost. None if that is lost too."""
        return self._trees[table].rows if table in self._trees else 0 if self._has_every_table else None

    def rows(self, table: str) -> Iterator[tuple[bytes, bytes] | Hole]:
        """Without the changes that `later` gives. Rows that were found in a hole come last."""
        if self._pages is None or self.count(table) is None:
            return iter([Hole(b"", AFTER_EVERY_KEY)])
        tree = self._trees.get(table, NO_TREE)
        return chain(
            walks.rows_of(self._pages, tree), walks.rows_in(self._pages, self._orphans.get(tree, []))
        )

    def later(self, table: str) -> dict[bytes, bytes | None]:
        return self._later[table]
