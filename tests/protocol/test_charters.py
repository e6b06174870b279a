import pytest

from holon_protocol.charters import Charter, check_domain, check_name
from tests.protocol.examples import invalid


@pytest.mark.parametrize("name", ["A", "Bed 7, north", "\u6e29\u5ba4", "x" * 64, "a-b/c"])
def test_ordinary_names_pass_unchanged(name):
    assert check_name(name) == name


@pytest.mark.parametrize("name", ["", "x" * 65, " a", "a ", "a\n", "a\x7f", "a\x9b", "did:x", "/ip4", "-f"])
def test_a_name_cannot_drive_a_terminal_or_pass_for_something_else(name):
    with pytest.raises(ValueError):
        check_name(name)


@pytest.mark.parametrize("domain", ["Water", "a,b", "", "-a"])
def test_a_domain_is_one_lower_case_name(domain):
    with pytest.raises(ValueError):
        check_domain(domain)


@pytest.mark.parametrize(
    ("at_the_limit", "beyond"),
    [
        ({"purpose": "\u00e9" * 2000}, {"purpose": "x" * 2001}),
        ({"domains": ["a"] * 32}, {"domains": ["a"] * 33}),
        ({"accountabilities": ["a"] * 32}, {"accountabilities": ["a"] * 33}),
        ({"accountabilities": ["a" * 500]}, {"accountabilities": ["a" * 501]}),
    ],
)
def test_each_part_of_a_charter_is_bounded(at_the_limit, beyond):
    Charter.parse(at_the_limit)
    with invalid("malformed"):
        Charter.parse(beyond)
