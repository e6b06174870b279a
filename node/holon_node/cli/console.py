"""Reading and printing. All that the CLI prints passes through here, which escapes control characters."""

import getpass
import io
import json
import logging
import os
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, TextIO

from holon_node.core.durations import clean_duration
from holon_node.core.errors import HolonError
from holon_node.core.printable import clean as clean

# By its heading: the key of a column's field, or a function that gives its cell.
Columns = dict[str, str | Callable[[Any], object]]

BOLD, DIM, RED, GREEN, YELLOW = "1", "2", "31", "32", "33"


def prepare() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def say(text: str = "", style: str | None = None, *, to: TextIO | None = None) -> None:
    stream = to or sys.stdout
    line = clean(text)
    if style and stream.isatty() and not os.environ.get("NO_COLOR"):
        line = f"\x1b[{style}m{line}\x1b[0m"
    print(line, file=stream)


def say_lines(text: str, to: TextIO | None = None) -> None:
    for line in text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else ():
        say(line.expandtabs(), to=to)


def hint(text: str) -> None:
    """On stderr, so that a script which captures stdout gets only the result."""
    sys.stdout.flush()
    say(text, DIM, to=sys.stderr)


def warn(text: str) -> None:
    sys.stdout.flush()
    say(f"Warning: {text}", YELLOW, to=sys.stderr)


def complain(error: HolonError) -> None:
    sys.stdout.flush()
    for number, line in enumerate(error.problem.split("\n")):
        say(f"{'       ' if number else 'Error: '}{line}", RED, to=sys.stderr)
    if error.fix:
        say(f"       {error.fix}", to=sys.stderr)


def ask_hidden(prompt: str) -> str:
    try:
        return getpass.getpass(prompt)
    except UnicodeDecodeError:  # also when Backspace took away half of an accented letter
        fix = "Type it again, and check that the terminal is set to UTF-8."
        raise HolonError("invalid", "What was typed is not valid text.", fix) from None


def decoded(raw: bytes, errors: str = "replace") -> str:
    """UTF-8, or UTF-16 with a byte order mark, which is what PowerShell redirects to a file."""
    return raw.decode(encoding_of(raw), errors)


def encoding_of(start: bytes) -> str:
    return "utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"


def read_stdin(most_bytes: int, what: str) -> str:
    if len(raw := sys.stdin.buffer.read(most_bytes + 1)) > most_bytes:
        raise HolonError(
            "invalid", f"{what} is longer than {most_bytes >> 10:,} KiB.", "Is it the right file?"
        )
    try:
        return decoded(raw, "strict")
    except UnicodeDecodeError:
        raise HolonError("invalid", f"{what} is not UTF-8 text.", "Save it as UTF-8.") from None


def print_json(value: Any) -> None:
    print(json.dumps(value))  # ASCII only, so C1 controls and bidi overrides are escaped too


def show(value: Any, as_json: bool, in_words: str | Callable[[Any], object]) -> None:
    """Prints a result as JSON, or else `in_words`, which is one line or a function that prints."""
    if as_json:
        print_json(value)
    elif isinstance(in_words, str):
        say(in_words)
    else:
        in_words(value)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    cells = [[clean(str(cell)) for cell in row] for row in rows]
    if not cells:
        say(empty)
        return
    widths = [max(map(_width, column)) for column in zip(headings, *cells, strict=True)]
    for row in (headings, *cells):
        line = "  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        say(line.rstrip(), BOLD if row is headings else None)


def further_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Below an empty line, and only if it has rows."""
    if rows := list(rows):
        say()
        table(headings, rows, "")


def table_of(items: Iterable[Any], columns: Columns, empty: str = "") -> None:
    rows = (
        [each[cell] if isinstance(cell, str) else cell(each) for cell in columns.values()] for each in items
    )
    table(list(columns), rows, empty)


def fields(rows: Iterable[tuple[str, object]], indent: str = "  ") -> None:
    """Leaves out what is empty. A value's further lines are marked, so none can pass for a field."""
    shown = [(label, as_text(value)) for label, value in rows if value not in (None, "")]
    width = max((len(label) for label, _ in shown), default=0)
    for label, text in shown:
        first, *rest = text.replace("\r\n", "\n").split("\n")
        say(f"{indent}{label:<{width}}  {first}")
        for line in rest:
            say(f"{indent}{'|':>{width}}  {line}")


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def brief(value: object, length: int = 60) -> str:
    text = as_text(value)
    return text if len(text) <= length else text[: length - 3] + "..."


def listed(words: Iterable[str], empty: str = "nothing") -> str:
    return ", ".join(words) or empty


def size(count_bytes: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count_bytes >> shift:
            return f"{count_bytes / (1 << shift):.1f} {unit}"
    return f"{count_bytes} B"


def span(seconds: float) -> str:
    return clean_duration(round(seconds)) if round(seconds) else "0s"


def local_time(rfc3339: str | None) -> str | None:
    return None if rfc3339 is None else f"{datetime.fromisoformat(rfc3339).astimezone():%Y-%m-%d %H:%M:%S}"


def short(identifier: str) -> str:
    """The end of an id, which commands take in place of the whole."""
    return identifier[-8:]


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text
    )


class LogFormat(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        lines = [f"{self.formatTime(record, '%H:%M:%S')} {level}{record.getMessage()}"]
        if record.exc_info:
            lines += [f"  {line}" for line in self.formatException(record.exc_info).split("\n")]
        return "\n".join(map(clean, lines))
