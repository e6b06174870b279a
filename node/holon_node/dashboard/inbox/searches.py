"""Matching words and dates, and walking through candidates in a step of bounded cost."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar

import trio
from pydantic import AwareDatetime, BaseModel, Field

from holon_node.core.credentials import without_credentials
from holon_node.core.reports import Report
from holon_node.dashboard.inbox import rows
from holon_protocol.packed import Packed

K = TypeVar("K")
T = TypeVar("T")

FOUND = 30
EXAMINED = 1000
EXAMINED_BYTES = 8 * 1024 * 1024
SEARCHED_CHARACTERS = 100_000  # of each text or piece of data
EXCERPT_CHARACTERS = 300

_ACCENTS = re.compile("[\u0300-\u036f]")


class Wanted(BaseModel):
    words: Annotated[str, Field(max_length=200)] = ""
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None  # the first moment that is too late


class Found(Report, Generic[T]):
    items: tuple[T, ...]
    before: str | None  # pass it to look further; None if all has been looked at
    examined: int


def folded(text: str) -> str:
    """So that `munchen` finds `München`."""
    return (
        text.lower() if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()
    )


def _texts(value: Any) -> Iterator[str]:
    """CBOR holds its strings as they are, so packed data can be searched without unpacking it."""
    if isinstance(value, Packed):
        yield value.stored[:SEARCHED_CHARACTERS].decode(errors="replace")
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _texts([key, each])
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _texts(each)
    elif value is not None:
        yield str(value)[:SEARCHED_CHARACTERS]


class Search:
    def __init__(self, wanted: Wanted, *, sees_credentials: bool) -> None:
        self.words = folded(wanted.words).split()
        self.is_narrow = bool(self.words or wanted.since or wanted.until)
        self._wanted = wanted
        self._sees_credentials = sees_credentials
        self.read_bytes = 0

    def is_in_time(self, time: datetime) -> bool:
        since, until = self._wanted.since, self._wanted.until
        return (since is None or since <= time) and (until is None or time < until)

    def has_words(self, *values: Any) -> bool:
        if not self.words:
            return True
        # Hidden before the search, or a match would reveal a ticket letter by letter.
        text = folded(self._shown("\n".join(_texts(values))))
        self.read_bytes += len(text)
        return all(word in text for word in self.words)

    def excerpt(self, text: str) -> str:
        """Its beginning, or the part around the first word."""
        text = self._shown(text[:SEARCHED_CHARACTERS])
        start = max(0, folded(text).find(self.words[0]) - 40) if self.words else 0
        return f"…{shortened(text[start:])}" if start else shortened(text)

    def _shown(self, text: str) -> str:
        if self._sees_credentials:
            return text
        # As the gate will see it, in JSON, where a ticket may run over a line break.
        return without_credentials(text.replace("\n", "\\n").encode()).decode().replace("\\n", "\n")

    async def step(self, keys: Sequence[K], judge: Callable[[K], T | None], most: int = FOUND) -> Found[T]:
        """`keys` are the next candidates. If there are more of them than this step takes, it says so."""
        items: list[T] = []
        limit, paused_at = EXAMINED if self.is_narrow else most, 0
        for count, key in enumerate(keys, start=1):
            if (item := judge(key)) is not None:
                items.append(item)
            is_spent = len(items) >= most or count >= limit or self.read_bytes >= EXAMINED_BYTES
            if is_spent and count < len(keys):
                return Found(items=tuple(items), before=str(key), examined=count)
            if count % (rows.SLICE_ROWS // 2) == 0 or self.read_bytes - paused_at >= rows.SLICE_BYTES:
                paused_at = self.read_bytes
                await trio.lowlevel.checkpoint()
        return Found(items=tuple(items), before=None, examined=len(keys))


def shortened(text: str) -> str:
    return text if len(text) <= EXCERPT_CHARACTERS else f"{text[:EXCERPT_CHARACTERS]}…"
