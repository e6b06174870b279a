"""The digits of a number, in any country's way of writing them."""

import re
import unicodedata

LONGEST = 200

# Word processors turn a minus into a dash, and Arabic has separators of its own.
_SIGNS = str.maketrans("\u2212\u2010\u2011\u2012\u2013\u066b\u066c\u2019", "-----.''")
_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u201e": "\u201c", "\u2018": "'", "\u00ab": "\u00bb"}
_FRACTIONS = "\u00bc\u00bd\u00be\u2153\u2154\u215b"

# Finds where an unsigned number ends. `readings` decides whether it is one.
DIGITS = (
    rf"(?:[0-9]{{0,9}} ?[{_FRACTIONS}]"
    r"|[.,]?[0-9]+(?:[.,'_][0-9]+| [0-9]{3}(?![0-9]))*\.?(?:[eE][+-]?[0-9]+)?)"
)

_PLAIN = re.compile(r"(\d{1,15}([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,2})?")
_GROUPED = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<by>[.,'_ ])\d{3}(?:(?P=by)\d{3}){0,3})(?:(?!(?P=by))[.,](\d+))?"
)


def tidy(typed: str) -> str:
    """Gives ASCII digits and signs and single spaces, with no invisible marks and no quotes around it all."""
    text = " ".join("".join(map(_plain, typed)).translate(_SIGNS).split())
    return text[1:-1].strip() if len(text) > 2 and _QUOTES.get(text[0]) == text[-1] else text


def _plain(character: str) -> str:
    # NFKC on the whole text would turn 10² into 102, and 1½ into 11/2.
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    if "\uff01" <= character <= "\uff5e":
        return unicodedata.normalize("NFKC", character)
    return "" if unicodedata.category(character) == "Cf" else character


def readings(digits: str) -> list[int | float]:
    """What a match of `DIGITS` can mean: nothing, one number, or for `1,500` both 1.5 and 1500."""
    if digits[-1] in _FRACTIONS:
        return [int(digits[:-1].strip() or 0) + unicodedata.numeric(digits[-1])]
    found: list[int | float] = []
    if _PLAIN.fullmatch(digits):
        found.append(int(digits) if digits.isdecimal() else float(digits.replace(",", ".")))
    if grouped := _GROUPED.fullmatch(digits):
        whole = grouped["whole"].replace(grouped["by"], "")
        found.append(float(f"{whole}.{grouped[3]}") if grouped[3] else int(whole))
    return found


def plainly(number: float) -> str:
    """Writes a number so that it has only one reading."""
    return f"{number:.12g}"
