import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holon_plugins import Manifest, foreign

KEYS = st.sampled_from(
    [
        "type",
        "properties",
        "required",
        "items",
        "anyOf",
        "enum",
        "const",
        "$ref",
        "$defs",
        "default",
        "a",
        "allOf",
        "oneOf",
        "then",
        "nullable",
        "additionalProperties",
        "dependentSchemas",
    ]
)
WORDS = st.sampled_from(
    ["string", "integer", "object", "array", "null", "#/$defs/a", "#", "a", 1, 1.5, True, None]
)
ANYTHING = st.recursive(
    WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4)
)


def typed(schema, **more):
    takes = {"type": "object", "properties": {"a": schema}, "required": ["a"], **more}
    return foreign.function_of("f", "", "once", takes, None)[0]


@settings(derandomize=True, max_examples=80, deadline=None)
@given(ANYTHING, ANYTHING)
def test_any_schema_makes_a_function_that_can_be_stored(schema, other):
    functions = (
        typed(schema, **{"$defs": {"a": other}}),
        foreign.function_of("g", "", "once", schema, other)[0],
    )
    stored = Manifest(functions=functions).model_dump_json(exclude_unset=True)
    assert Manifest.model_validate_json(stored).functions == functions


def test_a_type_takes_whatever_its_schema_does():
    for schema, value in (
        ({"type": ["string", "null"], "pattern": "a"}, None),
        ({"type": "array", "prefixItems": [{"type": "string"}], "items": {"type": "integer"}}, ["a", 1]),
        ({"oneOf": [{"const": 1.5}, {"type": "object", "properties": {"b": {"type": "integer"}}}]}, 1.5),
        ({"type": "object", "properties": {"b": True}}, {"c": 1}),
    ):
        assert jsonschema_rs.is_valid(schema, value) and typed(schema).bind({"a": value}) == {"a": value}


TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
A = {"type": "object", "properties": {"a": TEXT}, "required": ["a"]}
B = {"type": "object", "properties": {"b": NUMBER}, "required": ["b"]}


@pytest.mark.parametrize(
    ("takes", "parameters"),
    [
        ({}, "**more"),
        ({"type": "object", "properties": {}}, ""),
        ({"additionalProperties": False}, ""),
        (A | {"additionalProperties": TEXT}, "a: str, **more"),
        ({"$ref": "https://example.org/schema"}, "**more"),
        ({"$ref": "#"}, "**more"),
        ({"$ref": "#/definitions/x~1y%20z", "definitions": {"x/y z": A}}, "a: str"),
        ({"allOf": [A, B]}, "a: str, b: int"),
        ({"allOf": [{"required": ["a"]}, {"properties": {"a": TEXT}}]}, "a: str"),
        ({"anyOf": [A, B]}, "a: str = None, b: int = None"),
        ({"oneOf": [A, A | {"properties": {"a": NUMBER}}]}, "a: str | int"),
        (A | {"anyOf": [{"properties": {"a": {"const": "x"}}}, B]}, "a: str, b: int = None"),
        (A | {"if": A, "then": B}, "a: str, b: Any = None"),
        ({"required": ["a"]}, "a: Any, **more"),
        ({"properties": {"a": TEXT, "b": {"$ref": "#/properties/a"}}}, "a: str = None, b: str = None"),
        ({"properties": {"a": {"allOf": [A, B]}}}, "a: {a: str, b: int} = None"),
        ({"properties": {"a": {"allOf": [{"enum": ["x"]}], "default": "x"}}}, "a: 'x' = 'x'"),
        (A | {"properties": {"a": TEXT | {"nullable": True}}}, "a: str | None"),
    ],
)
def test_a_composed_schema_gives_the_parameters_of_all_its_parts(takes, parameters):
    assert foreign.function_of("f", "", "once", takes, None)[0].signature == f"f({parameters}) -> Any"


def test_parameters_beyond_the_limit_can_still_be_given():
    takes = {"properties": {f"p{number}": NUMBER for number in range(40)}}
    function = foreign.function_of("f", "", "once", takes, None)[0]
    assert function.bind({"p39": 1}) == {"p39": 1} and "p39" in function.doc


def test_a_schema_that_refers_to_itself_stays_small():
    node = {"type": "object", "properties": {f"k{n}": {"$ref": "#/$defs/a"} for n in range(60)}}
    assert (
        len(typed({"$ref": "#/$defs/a"}, **{"$defs": {"a": node}}).model_dump_json(exclude_unset=True))
        < 20_000
    )


def test_every_name_becomes_one_that_code_can_write():
    takes = {"properties": dict.fromkeys(["from", "a-b", "a.b", "2nd", "_x", "é"], True)}
    assert list(foreign.function_of("f", "", "once", takes, None)[1]) == [
        "from_",
        "a_b",
        "a_b_2",
        "x2nd",
        "x",
        "x_2",
    ]
