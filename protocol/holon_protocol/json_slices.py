"""Reads large JSON in slices. It only follows the outer containers: `json` still reads every value."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from holon_protocol.slices import SLICE, Branch, Run, Sliced, descend

_SPACE = re.compile(r"[ \t\n\r]*")
_SEPARATOR = re.compile(r"[ \t\n\r]*([,\]}])[ \t\n\r]*")
_COLON = re.compile(r"[ \t\n\r]*:[ \t\n\r]*")
_JSON_LEVELS = 100  # of large containers within each other. No operation takes a third as many
_COUNTED = 64 * SLICE  # characters at a time
_scan = json.JSONDecoder().raw_decode


def from_json(text: str) -> Branch | None:
    """None unless it starts a list or an object. Reading raises NotJson wherever `json.loads` would.

    A key may come again in a later part. The last value then counts.
    """
    reader = _Json(text)
    if text[reader.at : reader.at + 1] not in ("[", "{"):
        return None
    branch = reader.branch(None, _JSON_LEVELS)
    return branch._replace(parts=chain(branch.parts, reader.end()))


def least_items(text: str) -> Sliced[int]:
    """Its lists have at least this many items in all. Counting is a hundred times as quick as reading."""
    text, total, is_quoted = text.replace("\\\\", "").replace('\\"', ""), 0, False
    for start in range(0, len(text), _COUNTED):
        pieces = text[start : start + _COUNTED].split('"')
        bare = "".join(pieces[is_quoted::2])
        total += bare.count(",") - bare.count(":")
        is_quoted ^= len(pieces) % 2 == 0
        yield SLICE
    return total


class NotJson(Exception):
    """Not a ValueError, so that it cannot be taken for a refusal of the data."""


class _Json:
    def __init__(self, text: str) -> None:
        self._text = text
        self.at = self._after_space(0)

    def end(self) -> Iterator[Run]:
        if self._after_space(self.at) != len(self._text):
            raise self._error("Extra data", self._after_space(self.at))
        yield from ()

    def branch(self, key: Any, levels: int) -> Branch:
        if not levels:
            raise self._error("Nested too deeply", self.at)
        kind = list if self._text[self.at] == "[" else dict
        self.at = self._after_space(self.at + 1)
        return Branch(kind, self._parts(kind, levels), key)

    def _parts(self, kind: type, levels: int) -> Iterator[Run | Branch]:
        closing = "]" if kind is list else "}"
        if is_closed := self._text.startswith(closing, self.at):
            self.at += 1
        while not is_closed:
            run, is_closed = self._small_entries(kind, closing)
            if run:
                yield Run(kind(run))
                continue
            key = self._key() if kind is dict else None
            if self._text.startswith(("[", "{"), self.at):
                yield from descend(kind, self.branch(key, levels - 1))
            else:
                value = self._scalar()
                yield Run({key: value} if kind is dict else [value])
            found = _SEPARATOR.match(self._text, self.at)
            if found is None or found[1] not in (",", closing):
                raise self._error("Expecting ',' delimiter", self._after_space(self.at))
            self.at, is_closed = found.end(), found[1] == closing

    def _small_entries(self, kind: type, closing: str) -> tuple[list[Any], bool]:
        """Those that lie within a slice with their separators, and whether the last one was the end."""
        window, at, run, mark = self._text[self.at : self.at + SLICE], 0, [], ","
        try:
            while mark == ",":
                value, end = _scan(window, at)
                if kind is dict:
                    if type(value) is not str or (colon := _COLON.match(window, end)) is None:
                        break
                    inner, end = _scan(window, colon.end())
                    value = value, inner
                if (found := _SEPARATOR.match(window, end)) is None or found[1] not in (",", closing):
                    break
                run.append(value)
                at, mark = found.end(), found[1]
        except (ValueError, RecursionError):
            pass  # it is cut off by the window, or wrong, which the careful way will then report
        self.at = self._after_space(self.at + at)
        return run, mark == closing

    def _key(self) -> Any:
        if not self._text.startswith('"', self.at):
            raise self._error("Expecting property name enclosed in double quotes", self.at)
        key = self._scalar()
        if (colon := _COLON.match(self._text, self.at)) is None:
            raise self._error("Expecting ':' delimiter", self._after_space(self.at))
        self.at = colon.end()
        return key

    def _scalar(self) -> Any:
        try:
            value, self.at = _scan(self._text, self.at)
        except ValueError as error:
            raise NotJson(str(error)) from None
        return value

    def _after_space(self, at: int) -> int:
        found = _SPACE.match(self._text, at)
        assert found is not None
        return found.end()

    def _error(self, problem: str, at: int) -> NotJson:
        return NotJson(str(json.JSONDecodeError(problem, self._text, at)))
