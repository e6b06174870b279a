"""Good errors for settings nested in lists and named tables, whose keys `problems.describe` cannot see."""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, Generic, Self, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from holon_node.core.config import Settings
from holon_node.core.errors import quoted
from holon_node.core.problems import Problem

T = TypeVar("T")


def refuse(problems: Iterable[Problem]) -> None:
    """From inside a validator: reports each problem at its own key, below the value being checked."""
    errors = [
        InitErrorDetails(
            type=PydanticCustomError("workflow", "{text}", {"text": each.text}), loc=each.path, input=None
        )
        for each in problems
    ]
    if errors:
        raise ValidationError.from_exception_data("groups", errors)


def suggest(typed: str, known: Collection[str], what: str) -> str:
    near = difflib.get_close_matches(typed[:100].lower(), known, n=1)
    return f"Did you mean {near[0]}?" if near else f"The {what} are: {', '.join(known) or 'none'}"


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", name):
        rule = "use up to 40 letters from A to Z, digits, _ and -, and start with a letter"
        raise ValueError(f"{quoted(name)} cannot be a name; {rule}")
    return name


def misnamed(name: str, check: Callable[[str], object] = check_name) -> Iterator[Problem]:
    """What the check has against a table's name, as a problem at that table."""
    try:
        check(name)
    except ValueError as error:
        yield Problem((name,), str(error))


class Strict(Settings):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            unknown = (key for key in given if key not in cls.model_fields)
            refuse(
                Problem((key,), f"unknown key. {suggest(key, cls.model_fields, 'keys here')}")
                for key in unknown
            )
        return given

    def exactly_one(self, *keys: str) -> str:
        given = [key for key in keys if getattr(self, key) is not None]
        if len(given) != 1:
            found = f", not {' and '.join(given)}" if given else ""
            raise ValueError(f"give exactly one of {', '.join(keys)}{found}")
        return given[0]


class NamedTables(Settings, Generic[T]):
    """A table of tables, each under a name that the owner chooses."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, T] = Field(init=False)

    @property
    def named(self) -> dict[str, T]:
        return self.__pydantic_extra__

    @model_validator(mode="after")
    def _agree(self) -> Self:
        refuse(self._problems())
        return self

    def _problems(self) -> Iterable[Problem]:
        return ()


OneOrMany = BeforeValidator(lambda given: [given] if isinstance(given, str | dict) else given)
