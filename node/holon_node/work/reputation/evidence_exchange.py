"""Spreads evidence between peers that each allow the other `evidence`, a little at a time."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import trio

from holon_node.core.envelope_kinds import Arrival, EnvelopeKind
from holon_node.core.errors import HolonError, quoted
from holon_node.core.grants import permits
from holon_node.core.holons import HOLONS
from holon_node.core.hooks import Finding
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope, Step, all_scopes
from holon_node.core.tables import View, number_key, table_of
from holon_node.core.transaction import Transaction
from holon_node.peering.channels import links, outbox, routes
from holon_node.peering.connections import peers
from holon_node.work.reputation import evidence_store, receipt_intake, thefts, trimming
from holon_protocol import evidence
from holon_protocol.connections import State
from holon_protocol.errors import Invalid
from holon_protocol.evidence import ReceiptsContent, Relayed, VouchesContent
from holon_protocol.seats import open_seat
from holon_protocol.values import Value
from holon_trust.receipts import open_receipt

# Evidence waits while this many envelopes do, so that it never fills an outbox or holds up work.
BACKLOG = 8

_PAUSE_S = 0.1  # gathers a burst into one envelope, and caps a flood at 640 receipts a second
_EXAMINED = 1000


class SharingCursor(Value):
    """How much of our evidence one peer has been sent."""

    holon: str
    peer: str
    number: int = 0
    vouches_revision: int = 0


SHARES = table_of("evidence_shares", SharingCursor)


def is_sharing(peer: peers.PeerRecord) -> bool:
    return (
        peer.state is State.CONNECTED
        and not peer.outside
        and permits(peer.allowed, "evidence")
        and permits(peer.granted, "evidence")
    )


def reconsider(step: Step, entry: Entry) -> None:
    """Starts or stops sharing with a peer. A start resends everything, in case some was refused."""
    peer = peers.peer_or_new(step, entry.data["peer"])
    if entry.type == "connection.established":
        thefts.follow(step, peer.id)
    share = step.get(SHARES, peer.id.encode())
    if is_sharing(peer) and (share is None or entry.type == "connection.established"):
        step.put(SHARES, peer.id.encode(), SharingCursor(holon=step.id, peer=peer.id))
        evidence_store.note_news(step)
    elif share is not None and not is_sharing(peer):
        step.put(SHARES, peer.id.encode(), None)
        evidence_store.put_vouches(step, peer.id, None)


def start_over(step: Step, entry: Entry) -> None:
    """`recover` has dropped what was undelivered."""
    for key, share in list(step.scan(SHARES)):
        step.put(SHARES, key, SharingCursor(holon=share.holon, peer=share.peer))
    evidence_store.note_news(step)


async def run_sharing(runtime: Runtime) -> None:
    while True:
        with_news = runtime.part(evidence_store.HolonsWithNews)
        for holon_id in [each for each in with_news if not any(_lagging(runtime, runtime.view, each))]:
            del with_news[holon_id]
        if not any(_behind(runtime, runtime.view)):
            await runtime.signals.wait(evidence_store.CHANGED, links.CHANGED)
            continue
        commits = runtime.writer.commits
        with suppress(HolonError):
            await runtime.writer.decide(partial(_send_all, runtime))
        await trio.sleep(_PAUSE_S if runtime.writer.commits > commits else 10 * _PAUSE_S)


def _lagging(runtime: Runtime, view: View, holon_id: str) -> Iterator[SharingCursor]:
    if (holon := view.get(HOLONS, holon_id.encode())) is not None and not holon.is_sealed:
        scope = Scope(runtime, view, holon_id)
        latest = (
            scope.get(evidence_store.COUNTS, b"log") or 0,
            evidence_store.vouches_of(scope, holon_id).revision,
        )
        yield from (each for _, each in scope.scan(SHARES) if (each.number, each.vouches_revision) != latest)


def _behind(runtime: Runtime, view: View) -> Iterator[SharingCursor]:
    """The peers that lack some of our evidence, and that have a link now."""
    for holon_id in runtime.part(evidence_store.HolonsWithNews):
        for share in list(_lagging(runtime, view, holon_id)):
            scope = Scope(runtime, view, holon_id)
            route = routes.route_to(scope, share.peer)
            if route is not None and route.node in runtime.part(links.Links).up and scope.holon.hold is None:
                yield share


def _send_all(runtime: Runtime, transaction: Transaction) -> None:
    for share in _behind(runtime, transaction):
        step = Step(runtime, transaction, share.holon, NODE)
        if outbox.sending(step, share.peer).undelivered < BACKLOG:
            step.put(SHARES, share.peer.encode(), _send(step, share))


def _send(step: Step, share: SharingCursor) -> SharingCursor:
    vouches = evidence_store.vouches_of(step, step.id)
    if vouches.revision != share.vouches_revision:
        outbox.post(step, share.peer, evidence.VOUCHES, VouchesContent(vouches=vouches.vouches))
    batch: list[Relayed] = []
    number = step.get(evidence_store.COUNTS, b"log") or 0
    rows = list(islice(step.scan(evidence_store.LOG, after=number_key(share.number)), _EXAMINED))
    for examined, (place, key) in enumerate(rows, start=1):
        batch += _relayed(step, key, share.peer)
        if len(batch) > evidence.BATCH - 5 or examined == _EXAMINED:  # one entry makes up to five
            number = int.from_bytes(place)
            break
    if batch:
        outbox.post(step, share.peer, evidence.RECEIPTS, ReceiptsContent(receipts=tuple(batch)))
    return share.changed(number=number, vouches_revision=vouches.revision)


def _relayed(scope: Scope, key: bytes, to: str) -> list[Relayed]:
    testimony, receipt = scope.get(evidence_store.TESTIMONIES, key), scope.get(evidence_store.RECEIPTS, key)
    assert testimony is not None and receipt is not None
    if any(peers.is_outside(scope, side) for side in (testimony.witness, testimony.subject)):
        return []
    proofs = receipt_intake.proofs_of(scope, key, testimony)
    # What a witness says of a holon also goes to that holon, which may have been told otherwise.
    has_it = to in (testimony.supplier, testimony.witness) or (to == testimony.subject and not testimony.hops)
    marks = [thefts.marking_seat(scope, side) for side in (testimony.witness, testimony.subject)]
    seats = tuple(each.signed for each in marks if each)
    if testimony.hops >= evidence.HOPS or (has_it and not proofs and not seats):
        return []
    receipts = dict.fromkeys((*(each for proof in proofs for each in proof.receipts), receipt))
    return [Relayed(receipt=each, hops=testimony.hops + 1, seats=seats or None) for each in receipts]


def _receipts_came(step: Step, arrival: Arrival[Value, ReceiptsContent]) -> None:
    peers.require(step, arrival.sender, "evidence")
    trimming.check_room(step)
    robbed: set[str] = set()
    for relayed in arrival.content.receipts:
        try:
            receipt = open_receipt(relayed.receipt)
            seats = [open_seat(each) for each in relayed.seats or ()]
        except Invalid:
            step.runtime.refused["bad-evidence"] += 1
        else:
            receipt_intake.keep(step, receipt, arrival.sender, relayed.hops)
            key = receipt_intake.key_of(receipt.agreement, receipt.witness)
            if seats and step.get(evidence_store.TESTIMONIES, key) is not None:
                robbed |= thefts.note(
                    step, (e for e in seats if e.holon in (receipt.witness, receipt.subject))
                )
    receipt_intake.spread_again(step, robbed)
    trimming.trim_if_full(step)


def card_changed(step: Step, entry: Entry) -> None:
    card = peers.peer_or_new(step, entry.data["peer"]).card
    receipt_intake.spread_again(step, thefts.note(step, [card.seat] if card else []))


def _vouches_came(step: Step, arrival: Arrival[Value, VouchesContent]) -> None:
    peers.require(step, arrival.sender, "evidence")
    evidence_store.put_vouches(step, arrival.sender, evidence_store.Vouches(vouches=arrival.content.vouches))


def check_sharing(runtime: Runtime) -> Iterator[Finding]:
    for scope in all_scopes(runtime):
        for peer in peers.all_peers(scope):
            is_willing = peer.state is State.CONNECTED and permits(peer.allowed, "evidence")
            if is_willing and not peer.outside and not is_sharing(peer):
                text = f"{scope.holon.name}: {quoted(peer.name)} has not allowed evidence, so none is shared."
                fix = "Its owner can run `holon-node allow PEER --add evidence`."
                yield Finding(level="warning", text=text, fix=fix)


KINDS = (
    EnvelopeKind(evidence.RECEIPTS, Value, ReceiptsContent, _receipts_came),
    EnvelopeKind(evidence.VOUCHES, Value, VouchesContent, _vouches_came),
)
