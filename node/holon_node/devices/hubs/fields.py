"""The kinds of value that `[mqtt]`, `[sensors]` and `[outputs]` share."""

import keyword
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from holon_node.core.errors import quoted
from holon_node.core.problems import Problem
from holon_node.core.reports import clean_lower


def _check_topic(topic: str) -> str:
    if not topic or not topic.isprintable() or re.search("[+#]", topic):
        raise ValueError("name one topic, with no + or # in it")
    return topic


def _not_a_flag(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("this must be a number")
    return given


Trimmed = BeforeValidator(lambda given: given.strip() if isinstance(given, str) else given)
Topic = Annotated[str, Field(max_length=200), Trimmed, AfterValidator(_check_topic)]
FieldPath = Annotated[str, Field(min_length=1, max_length=200), Trimmed]
Number = Annotated[float, BeforeValidator(_not_a_flag)]
Whole = Annotated[int, BeforeValidator(_not_a_flag)]
Named = Annotated[str, Field(min_length=1, max_length=100), BeforeValidator(clean_lower)]


def name_problems(tables: Mapping[str, Any], most: int) -> Iterator[Problem]:
    if len(tables) > most:
        yield Problem((), f"a holon may have {most} of these; move some to another holon")
    for name in tables:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
            rule = "code says it, so use up to 40 of a to z, digits and _, and start with a letter"
            yield Problem((name,), f"{quoted(name)} cannot be a name: {rule}")
        elif name == "list" or keyword.iskeyword(name):
            yield Problem((name,), f"the name {name} is reserved; choose another")
