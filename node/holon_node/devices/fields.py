"""The kinds of value that `[mqtt]`, `[sensors]` and `[outputs]` share."""

import keyword
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from holon_node.core.errors import quoted
from holon_node.core.problems import Problem
from holon_node.core.reports import tidy_lower
from holon_node.workflows.strictness import Strict


def _check_topic(topic: str) -> str:
    if not topic or not topic.isprintable() or re.search("[+#]", topic):
        raise ValueError("name one topic, with no + or # in it")
    return topic


def _check_esphome(entity: str) -> str:
    if not re.fullmatch(r".+/[^/]+", entity):
        raise ValueError('give the node and the id, like "bed1/soil"; `holon-node sensors --scan` lists them')
    return entity


def _not_a_flag(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("this must be a number")
    return given


Trimmed = BeforeValidator(lambda given: given.strip() if isinstance(given, str) else given)
Topic = Annotated[str, Field(max_length=200), Trimmed, AfterValidator(_check_topic)]
Entity = Annotated[Topic, AfterValidator(_check_esphome)]
FieldPath = Annotated[str, Field(min_length=1, max_length=200), Trimmed]
Number = Annotated[float, BeforeValidator(_not_a_flag)]
Whole = Annotated[int, BeforeValidator(_not_a_flag)]
Named = Annotated[str, Field(min_length=1, max_length=100), BeforeValidator(tidy_lower)]


def name_problems(tables: Mapping[str, Any], most: int) -> Iterator[Problem]:
    if len(tables) > most:
        yield Problem((), f"a holon may have {most} of these; move some to another holon")
    for name in tables:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
            rule = "code says it, so use up to 40 of a to z, digits and _, and start with a letter"
            yield Problem((name,), f"{quoted(name)} cannot be a name: {rule}")
        elif name == "list" or keyword.iskeyword(name):
            yield Problem((name,), f"the name {name} is reserved; choose another")


def misplaced(table: Strict, source: str, belongs: Mapping[str, tuple[str, ...]]) -> Iterator[Problem]:
    """A key that would be ignored is an error: its writer believes that it does something."""
    for key, sources in belongs.items():
        if key in table.model_fields_set and source not in sources:
            yield Problem((key,), f"this goes only with {' or '.join(sources)}, not with {source}")
