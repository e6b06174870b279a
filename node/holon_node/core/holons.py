"""The holons that live on this node."""

from functools import cached_property
from itertools import islice
from typing import Literal

from holon_node.core.errors import HolonError, quoted
from holon_node.core.tables import View, bytes_table, of_node, often_read, table_of, text_table
from holon_node.core.typed.names import clean_name
from holon_protocol.cards import Card, open_card
from holon_protocol.envelopes import Envelope, open_envelope
from holon_protocol.identity import key_of
from holon_protocol.seats import Seat, open_seat
from holon_protocol.values import Value


class Hold(Value):
    """Why a holon is *held*: it may neither send nor acknowledge, since another copy may be running."""

    why: Literal["copy", "restored", "moving"] = "copy"
    reason: str
    epoch: int  # the highest epoch among its own seats that it has seen
    stolen: int = 0  # that seat's `stolen`
    sealed: bool = False  # it is being copied away, so nothing of it may change


class Holon(Value):
    prefix: bytes  # starts each of its keys in the store
    id: str
    name: str
    signed_seat: bytes
    signed_card: bytes
    hold: Hold | None = None
    parent: str | None = None  # the holon that made it, as a private child or a team
    retired: bool = False  # a child that has ended or a team that was dissolved, kept for its history
    stands_in: bool = False  # the node runs it in place of an outside party that deals with its parent

    @property
    def is_listed(self) -> bool:
        """Whether the owner sees it among the node's holons."""
        return not (self.retired or self.stands_in)

    @property
    def is_sealed(self) -> bool:
        return self.hold is not None and self.hold.sealed

    @property
    def identity(self) -> bytes:
        """The public identity key."""
        return key_of(self.id)

    @cached_property
    def seat(self) -> Seat:
        return open_seat(self.signed_seat)

    @property
    def card(self) -> Card:
        return open_card(self.signed_card)


CHARTER_CHANGED = "charter.changed"
MAILBOX_CHANGED = "mailbox.changed"

HOLONS = of_node(often_read(table_of("holons", Holon)))
NAMES = of_node(often_read(text_table("holon_names")))
# Each seat that has signed something in a history here, by its hash.
SEATS = of_node(often_read(bytes_table("seats")))


def find_seat(view: View, seat_hash: bytes) -> Seat | None:
    signed = view.get(SEATS, seat_hash)
    return None if signed is None else open_seat(signed)


def open_known(view: View, signed: bytes) -> Envelope:
    """Verifies a signed header against the seats that this node has stored."""
    return open_envelope(signed, None, lambda seat_hash: find_seat(view, seat_hash))


def name_key(name: str) -> bytes:
    return name.casefold().encode(errors="replace")


def all_holons(view: View, *, sealed_too: bool = False) -> list[Holon]:
    found = (holon for _, holon in view.scan(HOLONS) if sealed_too or not holon.is_sealed)
    return sorted(found, key=lambda holon: holon.prefix)


def held_error(holon: Holon) -> HolonError:
    assert holon.hold is not None
    fix = "Stop every other copy of this home, then run `holon-node recover`."
    if holon.hold.why == "moving":
        fix = "`holon-node doctor` shows how far the move has come."
    return HolonError("refused", f"{holon.name} is held: {holon.hold.reason}.", fix)


def find_holon(view: View, reference: str | None) -> str:
    """The id of the holon with that name or id. None picks the only one."""
    if reference is not None and 0 < len(key := name_key(clean_name(reference))) <= 400:
        if view.get(HOLONS, reference.encode(errors="replace")) is not None:
            return reference
        if (holon := view.get(NAMES, key)) is not None:
            return holon
    named = (view.get(HOLONS, holon.encode()) for _, holon in view.scan(NAMES))
    some = list(islice((holon for holon in named if holon and not holon.stands_in), 11))
    if not some:
        raise HolonError("unknown", "This node has no holon yet.", "Create one with `holon-node new NAME`.")
    if reference is None and len(some) == 1:
        return some[0].id
    if reference is None:  # what a holon makes for itself must not break its owner's commands
        own = list(
            islice(
                (holon.id for _, holon in view.scan(HOLONS) if holon.parent is None and not holon.retired), 2
            )
        )
        if len(own) == 1:
            return own[0]
    names = [holon.name for holon in some[:10]]
    choose = f"Choose with --as: {', '.join(names)}{', ...' if len(some) > 10 else ''}."
    if reference is None:
        raise HolonError("ambiguous", "This node has several holons.", choose)
    raise HolonError("unknown", f"This node has no holon called {quoted(reference)}.", choose)
