"""What a holon keeps about each peer, and finding a peer by what the owner typed."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from holon_node.core import history
from holon_node.core.envelope_kinds import Postpone, Refuse
from holon_node.core.errors import HolonError, quoted
from holon_node.core.grants import permits
from holon_node.core.holons import HOLONS, name_key
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import bytes_table, often_read, table_of, text_table
from holon_protocol.cards import Card, open_card
from holon_protocol.charters import Charter
from holon_protocol.connections import State
from holon_protocol.envelopes import Envelope
from holon_protocol.errors import Invalid
from holon_protocol.identity import key_of
from holon_protocol.tickets import Drop
from holon_protocol.values import Items, Value

STREAM = "connections"
SHORT_ID = 8


class Asking(Value):
    """Our request, which is repeated until it is accepted or declined."""

    allowed: Items[str]
    secret: bytes | None = None
    note: str = ""
    by_policy: bool = False
    pending: bool = False  # their owner has been asked
    mailbox: Drop | None = None  # from their ticket


class PeerRecord(Value):
    id: str
    name: str  # our own label
    state: Annotated[State, Field(strict=False)] = State.DISCONNECTED
    round: int = 0  # of the latest request that was answered, theirs or ours
    asked_round: int = 0  # of our latest request
    asking: Asking | None = None
    declined: str | None = None  # why they declined our latest request
    by_policy: bool = False  # a rule let it in, and no owner has looked at it
    turned_away: bool = False  # our owner declined or disconnected it
    signed_card: bytes | None = None
    addresses: Items[str] = ()  # kept here while pending, so that a stranger never enters the address book
    role: Charter | None = None
    allowed: Items[str] = ()  # what they may do here
    granted: Items[str] = ()  # what they last said that we may do there
    outside: bool = False  # it is a stand-in for an outside party. We found that here: no card can claim it

    @property
    def card(self) -> Card | None:
        return None if self.signed_card is None else open_card(self.signed_card)

    @property
    def latest_round(self) -> int:
        return max(self.round, self.asked_round)

    def with_card(self, card: Card) -> "PeerRecord":
        """The label stays when a card changes its name, so that no peer can slip into another's place."""
        if self.card is None:
            return self.changed(signed_card=card.signed, name=card.profile.name)
        return self.changed(signed_card=card.signed) if card.supersedes(self.card) else self


PEERS = often_read(table_of("peers", PeerRecord))
NAMES = bytes_table("peer_names")
SHORT_IDS = bytes_table("peer_short_ids")  # the short id, then the id
ASKING = text_table("asking")  # the holon's id, for each peer that it is asking
SILENT = text_table("silent_outsiders")  # a stand-in's one row: why its outside party does not answer


def short_id(holon_id: str) -> str:
    return holon_id[-SHORT_ID:]


def get_peer(scope: Scope, peer_id: str) -> PeerRecord | None:
    return scope.get(PEERS, peer_id.encode())


def peer_or_new(scope: Scope, peer_id: str) -> PeerRecord:
    return get_peer(scope, peer_id) or PeerRecord(id=peer_id, name=short_id(peer_id))


def name_of(scope: Scope, peer_id: str) -> str:
    return peer_or_new(scope, peer_id).name


def is_outside(scope: Scope, holon_id: str) -> bool:
    """Whether that holon is, or was, a stand-in. Its signatures are our own, and convince nobody else."""
    if (here := scope.view.get(HOLONS, holon_id.encode())) is not None:
        return here.stands_in
    return (peer := get_peer(scope, holon_id)) is not None and peer.outside


def why_silent(scope: Scope, peer: PeerRecord) -> str | None:
    """What went wrong with the latest request to an outside peer."""
    is_here = peer.outside and scope.view.get(HOLONS, peer.id.encode()) is not None
    return Scope(scope.runtime, scope.view, peer.id).get(SILENT) if is_here else None


def all_peers(scope: Scope) -> list[PeerRecord]:
    return [peer for _, peer in scope.scan(PEERS)]


def save(step: Step, peer: PeerRecord) -> PeerRecord:
    key = peer.id.encode()
    old = get_peer(step, peer.id)
    if old == peer:
        return peer
    if old is None:
        step.put(SHORT_IDS, short_id(peer.id).encode() + key, b"")
    else:
        step.put(NAMES, name_key(old.name) + b"\0" + key, None)
    step.put(NAMES, name_key(peer.name) + b"\0" + key, b"")
    step.put(ASKING, key, step.id if peer.asking else None)
    step.put(PEERS, key, peer)
    step.signal((PEERS, step.id, peer.id))
    if peer.asking:
        step.signal(ASKING)
    return peer


def record(step: Step, peer: PeerRecord, what: str, envelope: Envelope | None = None, **data: Any) -> int:
    entry = Entry(f"connection.{what}", {"peer": peer.id, "name": peer.name, **data}, (STREAM,))
    return history.record(step, entry, envelope)


def abbreviates(reference: str, holon_id: str) -> bool:
    return len(reference) >= SHORT_ID and holon_id.endswith(reference)


def matching(scope: Scope, reference: str) -> list[PeerRecord]:
    """An id wins over a name that imitates it, and a connected peer over a stranger that took its name."""
    if len(name_key(reference)) > 400:
        return []
    if reference.startswith("did:"):
        return [peer] if (peer := get_peer(scope, reference)) else []
    by_name = [peer_or_new(scope, key.decode()) for key, _ in scope.scan(NAMES, name_key(reference) + b"\0")]
    by_id = []
    if len(reference) >= SHORT_ID and reference.isalnum():
        ids = (key.decode() for key, _ in scope.scan(SHORT_IDS, short_id(reference).encode()))
        by_id = [peer_or_new(scope, each) for each in ids if abbreviates(reference, each)]
    for candidates in (by_id, by_name):
        if connected := [peer for peer in candidates if peer.state is State.CONNECTED]:
            return connected
    return by_id or by_name


def choose(reference: str, ids: Sequence[str]) -> None:
    if len(ids) > 1:
        raise HolonError(
            "ambiguous",
            f"{len(ids)} holons are called {quoted(reference)}.",
            f"Say which by its id: {', '.join(ids[:10])}. `holon-node rename` tells them apart.",
        )


def find_peer(scope: Scope, reference: str) -> PeerRecord:
    found = matching(scope, reference)
    choose(reference, [peer.id for peer in found])
    if not found:
        raise HolonError(
            "unknown",
            f"{scope.holon.name} has no peer called {quoted(reference)}.",
            "`holon-node peers` lists them. To add one, run `holon-node invite`.",
        )
    return found[0]


def connected_peer(scope: Scope, reference: str) -> PeerRecord:
    peer = find_peer(scope, reference)
    if peer.state is State.CONNECTED:
        return peer
    fix = {
        State.REQUESTED: "Its owner has yet to run `holon-node approve`.",
        State.PENDING: "It has asked to connect: run `holon-node approve`.",
        State.BLOCKED: "Run `holon-node unblock`. Then run `holon-node connect`.",
    }.get(peer.state, "Run `holon-node connect` first.")
    raise HolonError("refused", f"{quoted(peer.name)} is not connected.", fix)


def require(scope: Scope, sender: str, permission: str, within: str | None = None) -> PeerRecord:
    """The permission check: returns the sender of an envelope, or raises Refuse or Postpone."""
    peer = peer_or_new(scope, sender)
    if peer.state is State.REQUESTED:  # their acceptance is still on its way
        raise Postpone
    if peer.state is not State.CONNECTED:
        raise Refuse("not-connected", "the holons are not connected")
    if not permits(peer.allowed, permission, within):
        needed = permission if within is None else f"{permission}:{within}"
        raise Refuse("not-allowed", f"the sender does not have the permission {needed}")
    return peer


def check_id(reference: str) -> str:
    try:
        key_of(reference)
    except Invalid:
        raise HolonError(
            "invalid", f"{quoted(reference)} is not a holon's id.", "Copy it again, whole."
        ) from None
    return reference
