"""Sets a peer's words apart from the node's, in all that a model reads.

A mark is a JSON object, `{"from_peer": VALUE}`. The encoder escapes the peer's quotes and line breaks, so
nothing in VALUE can end the object. There is no mark for "trusted", so none is worth forging inside it.
Tags around plain text would not do, because a peer can write the closing tag, or one that looks like it.
"""

import json
import re
import unicodedata
from typing import Any

VALUE_CHARACTERS = 20_000

# Controls and format characters, among them the tags that spell text which a person cannot see.
_INVISIBLE = frozenset({"Cc", "Cf", "Cs", "Co", "Zl", "Zp"})
_NOT_ASCII = re.compile(r"[^\x20-\x7e]")
_DECEPTIVE = re.compile("[\uff02\U000e0100-\U000e01ef]")  # a wide quotation mark, and variation selectors


def as_text(value: Any) -> str:
    """JSON on one line, in which every character can be seen."""
    return _NOT_ASCII.sub(_visible, json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def from_peer(value: Any, limit: int = VALUE_CHARACTERS, offset: int = 0) -> Any:
    """For what a peer wrote. A value that is too long becomes a part of its text, or of its JSON."""
    return _marked("from_peer", value, limit, offset)


def may_quote_peer(value: Any, limit: int = VALUE_CHARACTERS) -> Any:
    """For the node's own sentences and for a task's terms, in which a peer's words can stand."""
    return _marked("may_quote_peer", value, limit, 0)


def _marked(mark: str, value: Any, limit: int, offset: int) -> Any:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    part = text[offset : offset + limit]
    while len(part) > 1 and (size := len(as_text(part))) > 2 * limit:  # escapes take up to 12 characters
        part = part[: max(1, len(part) * 2 * limit // size - 1)]
    if part == text:
        return {mark: value}
    return {mark: part, "cut": {"from": offset, "to": offset + len(part), "of": len(text)}}


def _visible(match: re.Match[str]) -> str:
    character = match[0]
    if unicodedata.category(character) in _INVISIBLE or _DECEPTIVE.match(character):
        return json.dumps(character)[1:-1]
    return character
