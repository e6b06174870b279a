import pytest

from holon_protocol.errors import Invalid
from holon_protocol.values import Count, Items, Value, check_data
from tests.protocol.examples import invalid


class Sample(Value):
    count: Count
    words: Items[str] = ()
    maybe: bytes | None = None


def test_unknown_keys_are_ignored_and_absent_ones_are_not_written():
    assert Sample.parse({"count": 1, "later": 2}).plain() == {"count": 1, "words": ()}


@pytest.mark.parametrize(
    "wrong",
    [{"count": True}, {"count": 1.0}, {"count": "1"}, {"words": "ab"}, {"words": [b"a"]}, {"maybe": "a"}],
)
def test_no_type_is_taken_for_another(wrong):
    with invalid("malformed"):
        Sample.parse({"count": 1} | wrong)


def test_an_error_names_the_place_but_never_repeats_the_input():
    with pytest.raises(Invalid, match="count") as caught:
        Sample.parse({"count": "secret"})
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "data", [b"", {1: 2}, float("nan"), [float("inf")], 2**64, -(2**64) - 1, "\ud800", {"\ud800": 1}, {1}]
)
def test_data_is_only_what_both_json_and_the_wire_can_hold(data):
    with pytest.raises(ValueError):
        check_data(data)
