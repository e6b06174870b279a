"""Makes other people's text safe for a terminal or a spreadsheet."""

import csv
import io
import unicodedata
from collections.abc import Iterable

# Controls, format characters such as bidi overrides, lone surrogates, and line and paragraph separators.
_UNSAFE = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
_JOINERS = "\u200c\u200d"  # Persian and emoji need them


def clean(text: str) -> str:
    """One line, with control characters escaped, so that a peer's text cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(
        each.encode("unicode_escape").decode()
        if unicodedata.category(each) in _UNSAFE and each not in _JOINERS
        else each
        for each in text
    )


def inert(text: str) -> str:
    """For a cell of CSV. A spreadsheet would run one that starts like a formula."""
    text = clean(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Each text is made inert. A negative number stays a number, and None is an empty cell."""
    writer = csv.writer(written := io.StringIO(), lineterminator="\n")
    writer.writerows([inert(each) if isinstance(each, str) else each for each in row] for row in rows)
    return written.getvalue()
