import jsonschema_rs
from hypothesis import given, settings
from hypothesis import strategies as st

from holon_plugins import Manifest, foreign

KEYS = st.sampled_from(
    ["type", "properties", "required", "items", "anyOf", "enum", "const", "$ref", "$defs", "default", "a"]
)
WORDS = st.sampled_from(
    ["string", "integer", "object", "array", "null", "#/$defs/a", "a", 1, 1.5, True, None]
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
