"""Names that look the same are the same, though a Mac writes `ä` as two code points and a keyboard as one."""

import unicodedata
from collections.abc import Iterable


def clean_name(typed: str) -> str:
    return " ".join(unicodedata.normalize("NFC", typed).split())


def matching(typed: str, names: Iterable[str]) -> list[str]:
    """The names that the text stands for: those equal to it, else in another form, else in another case."""
    names, wanted = list(names), clean_name(typed)
    return (
        [name for name in names if name == typed]
        or [name for name in names if clean_name(name) == wanted]
        or [name for name in names if clean_name(name).casefold() == wanted.casefold()]
    )
