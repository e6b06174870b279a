"""A requester's check passes every input that the served function takes, and stops the plainly wrong."""

import enum
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired
from uuid import UUID

import pydantic
import pytest
from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field
from typing_extensions import TypedDict

from holon_node import HolonError, Job
from holon_node.api.served_function import ServedFunction
from holon_node.work.tasks import schema_cost, schemas
from tests.kit.cluster import settle
from tests.node.work.tasks.test_task_servers import outcome, start, water

Side = enum.Enum("Side", {"NORTH": "north"})
Level = enum.IntEnum("Level", {"LOW": 1})


class Forgiving(enum.StrEnum):
    NORTH = "north"

    @classmethod
    def _missing_(cls, value):
        return cls.NORTH


class Named(BaseModel, extra="forbid", populate_by_name=True):
    a: int = Field(alias="A")


class Nested(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    a: str = Field(validation_alias=AliasChoices("A", AliasPath("b", 0)))
    c: str = ""


class Parsed(BaseModel):
    a: int

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_anything(cls, value):
        return {"a": len(str(value))}


class Converted(BaseModel):
    a: int = 0

    @pydantic.field_validator("a", mode="before")
    @classmethod
    def _counted(cls, value):
        return len(str(value))


class Initialised(BaseModel):
    z: int

    def __init__(self, **given):
        super().__init__(z=1)


class Tree(BaseModel):
    a: int
    b: list["Tree"] = []


class Cat(BaseModel):
    a: Literal["north"]


class Dog(BaseModel):
    a: Literal["3"]


@dataclass
class Plain:
    a: int
    b: list[int] = field(default_factory=list)


class Keys(TypedDict):
    a: int
    b: NotRequired[int]


class Pair(NamedTuple):
    a: int
    b: int = 0


TYPES = [
    *(int, float, bool, str, bytes, None, Decimal, date, time, datetime, timedelta, UUID, Path),
    *(Side, Level, Forgiving, Literal[1], Literal[True], Literal["north"], Literal[Forgiving.NORTH]),
    *(Named, Nested, Parsed, Converted, Initialised, Tree, Plain, Keys, Pair, pydantic.RootModel[int]),
    *(list[int], set[int], tuple[int, ...], tuple[int, str], Sequence[int], Iterable[str], dict[int, bool]),
    *(int | None, int | list[Tree], Annotated[Cat | Dog, Field(discriminator="a")], pydantic.Json[int]),
    *(pydantic.PositiveInt, list[pydantic.OnErrorOmit[int]], pydantic.SkipValidation[int]),
    Annotated[int, BeforeValidator(lambda value: len(str(value))), Field(gt=3)],
    Annotated[str, pydantic.StringConstraints(strip_whitespace=True, max_length=1)],
]
SCALARS = [
    *(
        None,
        True,
        False,
        0,
        1,
        3,
        -2,
        1.0,
        2.5,
        1_700_006_400,
        "",
        "3",
        " 3\n",
        "+1_000",
        "3.0",
        "1",
        "-.5E3",
    ),
    *("Infinity", "nan", "TRUE", "off", "y", "north", "٣", "2026-01-02", "2026-01-02 03:04Z", "03:04", "P1D"),
    "0" * 32,
]
VALUES = [*SCALARS, [], {}, {"1": "no"}, {"b": [3]}, {"A": 1, "c": 2}, {"a": 1, "b": [{"a": "2"}]}] + [
    shape for each in SCALARS for shape in ([each], [each, each], {"a": each}, {"A": each})
]


def served_with(kind):
    def function(value: kind):
        pass

    return ServedFunction(function, Job, has_own_schema=False)


@pytest.mark.parametrize("kind", TYPES, ids=lambda kind: str(kind).partition(" at 0x")[0])
def test_whatever_the_function_takes_passes_the_check(kind):
    served, taken = served_with(kind), 0
    schemas.check_schema(schema := served.accepted_schema())
    for input in ({"value": each} for each in VALUES):
        try:
            served.arguments(input, [])
        except (ValueError, TypeError):
            continue
        taken += 1
        assert schema_cost.is_quick(schema, input)
        assert schemas.input_mismatch(schema, input) is None, input
    assert taken


PLAIN = [
    int,
    float,
    bool,
    str,
    None,
    Any,
    list,
    dict,
    Literal["north"],
    int | None,
    list[int],
    dict[str, str | float],
]


@pytest.mark.parametrize("kind", [*PLAIN, *TYPES], ids=lambda kind: str(kind).partition(" at 0x")[0])
def test_the_function_takes_whatever_the_node_would_accept_for_it(kind):
    served = served_with(kind)
    is_sure = schemas.checker(json.loads(served.sure_inputs() or "false"))
    inputs = [{}, {"other": 1}, 3, *({"value": each} for each in (*VALUES, 1e30, 2**64 - 1))]
    sure = list(filter(is_sure, inputs))
    for input in sure:
        served.arguments(input, [])
    assert sure or kind not in PLAIN


@pytest.mark.parametrize(
    ("kind", "value", "complaint"),
    [
        (int, "north", '$.value: "north" is not an integer'),
        (int, 2.5, "2.5 is not an integer"),
        (float | None, "3 litres", '"3 litres" is not a number'),
        (bool, "maybe", "is not a boolean"),
        (datetime, "soon", "is not a datetime"),
        (pydantic.PositiveInt, 0, "minimum"),
        (str, 3, "string"),
        (Side, "up", "north"),
        (Named, {"b": 1}, "'b' was unexpected"),
        (Plain, {}, '"a" is a required'),
        (Tree, {"a": 1, "b": [{"a": "x"}]}, '$.value.b[0].a: "x" is not an integer'),
    ],
)
def test_a_wrong_value_does_not(kind, value, complaint):
    assert complaint in schemas.input_mismatch(served_with(kind).accepted_schema(), {"value": value})


@pytest.mark.parametrize("options", [{}, {"result_schema": {"type": "object"}}])
async def test_a_number_as_text_is_sent_and_done(cluster, options):
    a, b = await cluster.pair()
    await start(cluster, b, water, **options)
    await settle()
    assert (await a.skill.list("birch"))[0].input_schema["properties"]["bed"] == {"type": "integer"}
    assert (await outcome(a, {"bed": "3", "litres": "2.5"})).result == {"litres": 2.5}
    for wrong in ({"bed": "north"}, None, {"bed": 1, "liters": 2}):
        with pytest.raises(HolonError, match="does not fit"):
            await outcome(a, wrong)
    assert len(await b.history("task.offered")) == 1


ASKING = """
[groups.ask]
on = "go"
may = ["task.offer"]

[[groups.ask.tracks]]
name = "offer"
code = 'task.offer("birch", "Water", domain="water", input={"bed": "north"})'
"""


async def test_a_group_still_gets_the_functions_rejection(cluster):
    a, b = await cluster.holon("alder", config=ASKING), await cluster.holon("birch")
    await cluster.connect(a, b)
    await start(cluster, b, water)
    await settle()
    assert await a.skill.list("birch")
    await a.emit("go")
    (rejected,) = (await a.events(type="task.rejected", wait="1h")).events
    assert "valid integer" in rejected.data["text"]
