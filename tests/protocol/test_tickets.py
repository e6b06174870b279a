import textwrap

import pytest

from holon_protocol import limits
from holon_protocol.tickets import Ticket, read_ticket, write_ticket
from tests.protocol.examples import ADA, invalid

TICKET = Ticket(
    key=ADA.identity.public, node=ADA.seat.node, addresses=("/ip4/192.0.2.7/tcp/1",), secret=b"s" * 16
)
TEXT = write_ticket(TICKET)


@pytest.mark.parametrize(
    "pasted",
    [TEXT, TEXT.upper(), f"\ufeff\u201c{TEXT}\u201d.\r\n", f"`{TEXT}`", "\n> ".join(textwrap.wrap(TEXT, 60))],
)
def test_a_ticket_survives_being_pasted(pasted):
    assert read_ticket(pasted) == TICKET
    assert read_ticket(pasted).holon == ADA.id


def test_a_typo_or_a_cut_at_any_place_is_caught():
    for place, character in enumerate(TEXT):
        for typed in ("b" if character == "a" else "a", "0", "\u00e9", ""):
            with invalid("checksum", "malformed"):
                read_ticket(TEXT[:place] + typed + TEXT[place + 1 :])
        with invalid("checksum", "malformed"):
            read_ticket(TEXT[:place])


def test_the_longest_ticket_can_be_read_and_a_flood_is_not():
    longest = TICKET.changed(node="z" * 128, addresses=("/" + "a" * 255,) * limits.ADDRESSES)
    assert read_ticket(write_ticket(longest)) == longest
    with invalid("oversized"):
        read_ticket(TEXT + " " * 10_000)
