"""The keeper's side: it opens boxes for peers that may have one, takes parcels, and hands them over."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import takewhile
from weakref import WeakKeyDictionary

import trio

from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.grants import permits
from holon_node.core.holons import HOLONS
from holon_node.core.runtime import Runtime
from holon_node.core.setting_types import size_bytes
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import View
from holon_node.core.transaction import Transaction
from holon_node.peering.channels import Link, Links, routes
from holon_node.peering.connections import peers
from holon_node.peering.mailboxes import records
from holon_node.peering.mailboxes.records import BOXES, CONTENTS, LABELS, Box, Label
from holon_node.peering.mailboxes.settings import KEEPER
from holon_protocol.connections import State
from holon_protocol.expiry import Stamp, age_ms
from holon_protocol.frames import PIECE_BYTES, MailAnswer, MailCollect, MailDeposit, MailOpen, MailWaiting
from holon_protocol.parcels import PARCEL_BYTES

PERMISSION = "mailbox"
SWEEP_S = 3600.0


def _keeper(runtime: Runtime, view: View, keeper: str, box: str) -> Scope | None:
    """The keeper, if it lives here and allows that holon a box."""
    if (holon := view.get(HOLONS, keeper.encode())) is None or holon.hold is not None:
        return None
    scope = Scope(runtime, view, keeper)
    peer = peers.peer_or_new(scope, box)
    return scope if peer.state is State.CONNECTED and permits(peer.allowed, PERMISSION) else None


def _node_of(keeper: Scope | None, box: str) -> str | None:
    route = None if keeper is None else routes.route_to(keeper, box)
    return None if route is None else route.node


async def _answer(
    runtime: Runtime, link: Link, query: int, decide: Callable[[Transaction], str | MailAnswer]
) -> None:
    try:
        answer = await runtime.writer.decide(decide)
    except HolonError:
        answer = "storage"
    link.post(MailAnswer(query=query, outcome=answer) if isinstance(answer, str) else answer)


async def open_box(runtime: Runtime, link: Link, frame: MailOpen) -> None:
    def decide(transaction: Transaction) -> str:
        if _node_of(_keeper(runtime, transaction, frame.keeper, frame.box), frame.box) != link.node:
            return "not-allowed"
        box = Box(keeper=frame.keeper, senders=frame.senders)
        if frame.close:
            records.remove(transaction, frame.box)
        elif transaction.get(BOXES, frame.box.encode()) != box:
            transaction.put(BOXES, frame.box.encode(), box)
            transaction.after_commit(BOXES, partial(runtime.signals.fire, BOXES))
        return "ok"

    await _answer(runtime, link, frame.query, decide)


async def collect(runtime: Runtime, link: Link, frame: MailCollect) -> None:
    def decide(transaction: Transaction) -> str | MailAnswer:
        if (box := transaction.get(BOXES, frame.box.encode())) is None:
            return "no-box"
        if _node_of(_keeper(runtime, transaction, box.keeper, frame.box), frame.box) != link.node:
            return "not-allowed"
        numbers = (int.from_bytes(key) for key, _ in transaction.scan(LABELS, frame.box.encode()))
        records.drop(transaction, frame.box, list(takewhile(lambda number: number <= frame.done, numbers)))
        first = next(transaction.scan(LABELS, frame.box.encode()), None)
        if first is None or frame.id not in (None, int.from_bytes(first[0])):
            return "empty" if frame.id is None else "gone"
        number, end = int.from_bytes(first[0]), frame.offset + PIECE_BYTES
        sealed = transaction.get(CONTENTS, records.parcel_key(frame.box, number)) or b""
        return MailAnswer(
            query=frame.query,
            outcome="ok",
            id=number,
            piece=sealed[frame.offset : end],
            more=end < len(sealed),
            held=age_ms(Stamp(*first[1].stamp), runtime.clock.stamp()),
        )

    await _answer(runtime, link, frame.query, decide)


class _Arriving:
    """The pieces so far of the one parcel that each link may be in the middle of."""

    def __init__(self, runtime: Runtime) -> None:
        self.pieces: WeakKeyDictionary[Link, bytes] = WeakKeyDictionary()


async def deposit(runtime: Runtime, link: Link, frame: MailDeposit) -> None:
    arriving = runtime.part(_Arriving).pieces
    earlier = arriving.pop(link, b"")
    sealed = (earlier if frame.offset else b"") + frame.piece
    box = runtime.view.get(BOXES, frame.box.encode())
    if box is None:
        outcome = "no-box"
    elif len(sealed) != frame.offset + len(frame.piece) or len(sealed) > PARCEL_BYTES:
        outcome = "malformed"
    elif not frame.more:
        await _answer(runtime, link, frame.query, partial(_store, runtime, link.node, frame, sealed))
        return
    elif link.node in box.senders:
        arriving[link], outcome = sealed, "ok"
    else:
        outcome = "full"
    link.post(MailAnswer(query=frame.query, outcome=outcome))


def _store(
    runtime: Runtime, node: str, frame: MailDeposit, sealed: bytes, transaction: Transaction
) -> str | MailAnswer:
    box = transaction.get(BOXES, frame.box.encode())
    keeper = None if box is None else _keeper(runtime, transaction, box.keeper, frame.box)
    if box is None or keeper is None:
        return "no-box"
    quota_bytes, senders = size_bytes(KEEPER.of(keeper).quota), set(box.senders)
    held = records.labels(transaction, frame.box)
    label = Label(node, frame.tag, len(sealed), list(runtime.clock.stamp()))
    gone = [number for number, each in held.items() if frame.afresh and each[:2] == label[:2]]
    kept = {number: held[number] for number in sorted(held.keys() - set(gone))}
    if node in senders:
        # No one node gets more than half, and strangers' parcels never count against a peer's.
        listed = [each for each in (*kept.values(), label) if each.node in senders]
        own = [each for each in listed if each.node == node]
        if not (records.fit(listed, quota_bytes) and records.fit(own, quota_bytes, 2)):
            return "full"
    else:
        strangers = [number for number, each in kept.items() if each.node not in senders]
        gone += strangers[: 1 - records.STRANGERS_PARCELS]
    records.drop(transaction, frame.box, gone)
    key = records.parcel_key(frame.box, records.next_number(transaction, frame.box))
    transaction.put(LABELS, key, label)
    transaction.put(CONTENTS, key, sealed)
    transaction.after_commit(
        (MailWaiting, frame.box), partial(_nudge, runtime, _node_of(keeper, frame.box), frame.box)
    )
    route = routes.route_to(keeper, frame.box)
    return MailAnswer(query=frame.query, outcome="ok", seat=None if route is None else route.signed_seat)


def _nudge(runtime: Runtime, node: str | None, box: str) -> None:
    if line := runtime.part(Links).up.get(node or ""):
        line.link.post(MailWaiting(box=box))


def reconsider(step: Step, entry: Entry) -> None:
    """Removes a peer's box when the peer loses the permission for it."""
    holon = entry.data["peer"]
    box = step.view.get(BOXES, holon.encode())
    if box is not None and box.keeper == step.id and not _keeper(step.runtime, step.view, step.id, holon):
        records.remove(step.transaction, holon)


async def run_sweeping(runtime: Runtime) -> None:
    while True:
        while not (kept := [key.decode() for key, _ in runtime.view.scan(BOXES)]):
            await runtime.signals.wait(BOXES)
        for holon in kept:
            with suppress(HolonError):
                await runtime.writer.decide(partial(_sweep, runtime, holon))
        await trio.sleep(SWEEP_S)


def _sweep(runtime: Runtime, holon: str, transaction: Transaction) -> None:
    """Drops old parcels. Nothing is lost: a sender keeps each envelope until it is acknowledged."""
    if (box := transaction.get(BOXES, holon.encode())) is None:
        return
    if (keeper := _keeper(runtime, transaction, box.keeper, holon)) is None:
        records.remove(transaction, holon)
        return
    oldest_ms = keeper.time_ms - duration_ms(KEEPER.of(keeper).keep)
    held = records.labels(transaction, holon)
    records.drop(
        transaction, holon, [n for n, each in held.items() if Stamp(*each.stamp).time_ms < oldest_ms]
    )
