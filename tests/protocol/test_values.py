import pytest

from holon_protocol.errors import Invalid
from holon_protocol.values import Count, Items, Trusted, Value, check_data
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


def test_a_change_to_a_field_that_does_not_exist_is_refused():
    class Pair(Trusted, frozen=True):
        count: int

    for value in (Sample(count=1), Pair(1)):
        assert value.changed(count=2).count == 2
        with pytest.raises(TypeError, match="cuont"):
            value.changed(cuont=2)
