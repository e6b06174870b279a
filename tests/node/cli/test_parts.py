import textwrap

import pytest

from holon_node.cli.parts import tickets_in
from holon_protocol.tickets import MachineTicket, write_machine_ticket

NODE = "12D3KooWQXkdMewixBV8sp8aGmHkrUcxs9FXyEyvzJNxKwZV9dKf"
ONE, TWO = (
    write_machine_ticket(MachineTicket(node=NODE, addresses=(), secret=bytes([each]) * 16, parts=()))
    for each in (1, 2)
)


@pytest.mark.parametrize(
    ("words", "tickets"),
    [
        ([], []),
        ([*textwrap.wrap(ONE, 50), TWO.upper()], [ONE, TWO]),
        (["Hi! Run holon-node parts connect", f"<{ONE}>", "and", TWO, "Bye"], [ONE, TWO]),
        ([ONE[3:], TWO], [TWO, ONE[3:].partition("1")[2]]),
        ([ONE, TWO[30:]], [ONE, TWO[30:]]),
        ([ONE[:-9], TWO], [TWO, ONE[:-9]]),
        (["nonsense"], ["nonsense"]),
    ],
    ids=range(7),
)
def test_no_pasted_ticket_is_dropped_in_silence(words, tickets):
    assert tickets_in(words) == tickets
