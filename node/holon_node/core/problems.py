"""Turns pydantic's errors into words that name the key and the fix."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

_EXPECTED = {
    "string_type": "this must be text; put it in quotes",
    "bool_type": "this must be true or false, with no quotes",
    "bool_parsing": "this must be true or false",
    "int_type": "this must be a whole number, with no quotes",
    "list_type": 'this must be a list, like ["a", "b"]',
    "tuple_type": 'this must be a list, like ["a", "b"]',
    "model_type": "this must be a table of keys and values",
    "dict_type": "this must be a table of keys and values",
    "missing": "this is required",
    "string_unicode": "the text is not valid Unicode; save or send it as UTF-8",
}


@dataclass(frozen=True)
class Problem:
    path: tuple[str | int, ...]
    text: str

    @property
    def key(self) -> str:
        parts = (f"[{part}]" if isinstance(part, int) else f".{part[:60]}" for part in self.path)
        return "".join(parts).removeprefix(".") or "the input"

    @property
    def sentence(self) -> str:
        return self.text if self.text.endswith((".", "?")) else self.text + "."


class Doubt(Problem):
    """A fault that may be meant, such as a name for a device that is still to come. It is never refused."""


def describe(error: ValidationError, model: type[BaseModel]) -> list[Problem]:
    problems = []
    for each in error.errors(include_url=False, include_input=False):
        if each["type"] == "extra_forbidden":
            text = _unknown_key(each["loc"], model)
        else:
            text = _EXPECTED.get(each["type"]) or each["msg"].removeprefix("Value error, ")
        problems.append(Problem(each["loc"], text if text.endswith((".", "?")) else text + "."))
    return problems


def _unknown_key(path: Sequence[str | int], model: type[BaseModel]) -> str:
    typed = str(path[-1]).lower()
    known = list(_keys(model, ()))
    siblings = [key[-1] for key in known if key[:-1] == tuple(path[:-1])]
    if near := difflib.get_close_matches(typed, siblings, n=1):
        return f"unknown key. Did you mean {near[0]}?"
    for key in known:
        if key[-1] == typed:
            return f"this key belongs {f'under [{key[0]}]' if key[:-1] else 'at the top, above every table'}"
    return f"unknown key. The keys here are: {', '.join(siblings) or 'none'}"


def _keys(model: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for name, field in getattr(model, "model_fields", {}).items():
        yield (*path, field.alias or name)
        yield from _keys(field.annotation, (*path, name))
