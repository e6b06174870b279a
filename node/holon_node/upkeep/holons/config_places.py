"""Finds where each key of a TOML text stands, since tomllib keeps no positions."""

import re
import tomllib
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

Path = tuple[str | int, ...]

_DEEPEST = 32  # keys in a path. The work grows with the square of that, and no setting lies so deep
_QUOTED = r""""(?:\\.|[^"\\\n])*"|'[^'\n]*'"""
_NAME = re.compile(rf"[\w-]+|{_QUOTED}")
_KEY = re.compile(rf"(?:{_NAME.pattern})(?:[ \t]*\.[ \t]*(?:{_NAME.pattern}))*")
_SCALAR = re.compile(rf'''"""(?:\\.|[^\\])*?"{{3,5}}|\'\'\'.*?\'{{3,5}}|{_QUOTED}|[^,\]}}#\n]+''', re.DOTALL)
_BETWEEN = re.compile(r"(?:[\s,=]+|#[^\n]*)*")


class Table(NamedTuple):
    """A header and the keys under it, by their offsets. The keys above every header have the path ()."""

    path: Path
    start: int
    header_end: int
    end: int  # of its last value


class Places:
    """The text must be valid TOML. A path has a position for each list on its way."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._line_ends = [found.start() for found in re.finditer("\n", text)]
        self._starts: dict[Path, int] = {}  # the first mention of each path
        self._entries = Counter[Path]()  # of each list of tables, so far
        self.values: dict[Path, slice] = {}
        self.tables = [Table((), 0, 0, 0)]
        at = 0
        while (at := self._skip(at)) < len(text):
            if text[at] == "[":
                at = self._header(at)
            else:
                at = self._assignment(self.tables[-1].path, at)
                self.tables[-1] = self.tables[-1]._replace(end=at)

    def line_of(self, path: Sequence[str | int], line_within: int | None = None) -> int | None:
        """The line that names most of the path, or that line of the string which it leads to."""
        found: Path = ()
        for key in path:
            if (*found, key) in self._starts:
                found = (*found, key)
            elif key != 0:  # a lone item may be written without its list
                break
        if not found:
            return None
        if line_within is None or (value := self.values.get(found)) is None:
            return self._line_at(self._starts[found])
        first = self._line_at(value.start) + self._text.startswith(('"""\n', "'''\n"), value.start)
        return min(first + line_within - 1, self._line_at(value.stop - 1))

    def _line_at(self, offset: int) -> int:
        return bisect_left(self._line_ends, offset) + 1

    def _skip(self, at: int) -> int:
        return self._end_of(_BETWEEN, at)

    def _end_of(self, pattern: re.Pattern[str], at: int) -> int:
        found = pattern.match(self._text, at)
        assert found is not None
        return found.end()

    def _key(self, at: int) -> tuple[list[str], int]:
        end = self._end_of(_KEY, at)
        names = _NAME.findall(self._text, at, end)[:_DEEPEST]
        return [tomllib.loads(f"a={each}")["a"] if each[0] in "\"'" else each for each in names], end

    def _mention(self, path: Path, at: int) -> None:
        for length in range(1, min(len(path), _DEEPEST) + 1):
            self._starts.setdefault(path[:length], at)

    def _header(self, start: int) -> int:
        brackets = 2 if self._text.startswith("[[", start) else 1
        names, at = self._key(self._skip(start + brackets))
        path: Path = ()
        for count, name in enumerate(names, start=1):
            path = (*path, name)
            self._entries[path] += brackets == 2 and count == len(names)
            path = (*path, self._entries[path] - 1) if self._entries[path] else path
        self._mention(path, start)
        end = self._skip(at) + brackets
        self.tables.append(Table(path, start, end, end))
        return end

    def _assignment(self, table: Path, start: int) -> int:
        names, at = self._key(start)
        self._mention(path := (*table, *names), start)
        return self._value(path, self._skip(at))

    def _value(self, path: Path, start: int) -> int:
        opening = self._text[start]
        if opening in "[{":
            at, position = start + 1, 0
            while self._text[at := self._skip(at)] not in "]}":
                if opening == "[":
                    self._mention((*path, position), at)
                    at, position = self._value((*path, position), at), position + 1
                else:
                    at = self._assignment(path, at)
            end = at + 1
        else:
            end = start + len(self._text[start : self._end_of(_SCALAR, start)].rstrip())
        self.values[path] = slice(start, end)
        return end
