import pytest

from holon_node.cli.parts import tickets_in


@pytest.mark.parametrize(
    ("words", "tickets"),
    [
        ([], []),
        (["parts1aa", "bb\n cc", "PARTS1DD"], ["parts1aabbcc", "parts1dd"]),
        (["<parts1aa>"], ["parts1aa>"]),
        (["ts1aa", "parts1bb"], ["ts1aa", "parts1bb"]),
    ],
)
def test_no_pasted_ticket_is_dropped_in_silence(words, tickets):
    assert tickets_in(words) == tickets
