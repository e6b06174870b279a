"""Whether a line of the History has the words that somebody typed."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from holon_node.dashboard.lines import Line, blanked, fields_of
from holon_node.dashboard.page_calls import PageCall

_TERM = re.compile(r'"([^"]+)"|([^\s"]+)')
_ACCENTS = re.compile("[\u0300-\u036f]")
_QUOTES = str.maketrans("“”„‘’", '"""\'\'')  # noqa: RUF001 (a phone's keyboard types these)
_SHORT = 3  # a word of so few letters must begin a word, or "on" would be found in "reason"


class Search:
    """All the words must occur, in any order and case. Words between quotes must occur together."""

    def __init__(self, typed: str) -> None:
        text = re.sub(r"(?<=\d),(?=\d\d?\b)", ".", _folded(typed))
        terms = (" ".join(phrase.split()) or word.strip(".,;:!?…·`") for phrase, word in _TERM.findall(text))
        self._patterns = [re.compile(_pattern(each)) for each in terms if each]

    def finds(self, call: PageCall, line: Line) -> bool:
        """The line is redacted already, and its data is blanked here, or a match would reveal hidden text."""
        if not self._patterns:
            return True
        by = f"{line.acted} by {line.acted.partition(' ')[2]}" if line.acted else ""  # "by" finds "as" too
        values = _values(blanked(call, fields_of(line)))
        text = _folded(" | ".join((line.headline, line.said, by, line.type, *values)))
        return all(each.search(text) for each in self._patterns)


def _pattern(term: str) -> str:
    """A decimal comma and a decimal point find each other."""
    pattern = r"\s+".join(re.sub(r"(?<=\d)\\\.(?=\d)", "[.,]", re.escape(each)) for each in term.split())
    return f"(?<![a-z0-9]){pattern}" if len(term) <= _SHORT and term.isascii() and term.isalnum() else pattern


def _folded(text: str) -> str:
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).translate(_QUOTES)
    return text.casefold().replace("`", "")


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _values(each)
    elif isinstance(data, str | int | float):
        yield str(data)
