"""Seats: the tester moves, changes its key, and claims acknowledgements beyond what the target holds."""

from typing import Any

from holon_node.conformance.frame_monitor import Heard, hash_in
from holon_node.conformance.personas import Persona, Position
from holon_node.conformance.results import RuleBroken, require, shown
from holon_node.conformance.tester import Tester, check
from holon_protocol.channels import ACK, RESUME, SUPERSEDED
from holon_protocol.connections import CARD


def _seat(tester: Tester, rise: int = 1, **seat: Any) -> Persona:
    """Another seat of the tester's holon."""
    return tester.stranger(**{"identity": tester.me.identity, "epoch": tester.me.epoch + rise, **seat})


async def _take(tester: Tester, seat: Persona) -> Persona:
    """Returns the seat that it leaves."""
    old, tester.me = tester.me, seat
    tester.trying(f"a resume under a new seat, of epoch {seat.epoch}")
    try:
        await tester.resumed()
    except RuleBroken:
        tester.me = old
        raise
    return old


async def _notices(tester: Tester, by: Persona, kind: str = RESUME) -> list[Heard]:
    """What the target answers to an unnumbered envelope under another seat."""
    start = len(tester.link.heard)
    fields, content = ({"channel": by.channel}, None) if kind == RESUME else (None, {"seat": by.seat})
    draft = tester.unnumbered(kind, fields, content, by=by)
    tester.links.last_sent.frame = draft.on_link(tester.link.opened_s)
    await tester.settle(draft)
    came = tester.link.heard[start:]
    for heard in came:
        require(
            heard.kind != ACK or heard.fields["channel"] != by.channel or not heard.fields.get("resumed"),
            f"{heard}",
        )
    return [each for each in came if each.kind == SUPERSEDED]


async def _is_superseded(tester: Tester, what: str, lower: Persona) -> None:
    tester.trying(what)
    notices = await _notices(tester, lower)
    require(notices, "no channel.superseded")
    named = hash_in(notices[0].content["seat"])
    require(
        named == tester.me.channel,
        f"a channel.superseded with the seat {shown(named)}, which is not the highest",
    )


async def _is_dropped(tester: Tester, what: str, by: Persona) -> None:
    draft = tester.idle(by=by)
    tester.trying(what, draft)
    await tester.settle(draft)
    await tester.resumed(of=by)
    require(by.position != draft.position, "an acknowledgement of it")


@check(
    "CHAN-SEAT", "It follows a higher seat to its node, where its own channel goes on with the same numbers."
)
async def follows_a_move(tester: Tester) -> None:
    await tester.settle()
    left = tester.link, tester.here, tester.elsewhere, tester.me
    tester.link = await tester.links.greeted(tester.elsewhere)
    tester.here, tester.elsewhere = tester.elsewhere, tester.here
    try:
        await _take(tester, _seat(tester))
    except RuleBroken:
        tester.link, tester.here, tester.elsewhere, tester.me = left
        raise
    await tester.settle()


@check(
    "CHAN-SEAT", "It answers a lower seat with `channel.superseded`, but never such a notice.", follows_a_move
)
async def tells_an_old_copy(tester: Tester) -> None:
    old = await _take(tester, _seat(tester))
    await _is_superseded(tester, "a resume under the seat before", old)
    tester.trying("a channel.superseded under the seat before")
    require(not await _notices(tester, old, SUPERSEDED), "a channel.superseded in answer")


@check("ID-RANK", "At equal epochs the seat with the greater hash is higher.", tells_an_old_copy)
async def ranks_by_hash(tester: Tester) -> None:
    lesser, middle, greater = sorted((_seat(tester) for _ in range(3)), key=lambda each: each.channel)
    await _take(tester, middle)
    await _is_superseded(tester, "a resume under a seat of the same epoch, with a lesser hash", lesser)
    await _take(tester, greater)
    await _is_superseded(
        tester, "a resume under a seat with a greater hash, and then under the one before", middle
    )


@check("ID-NEWER", "A card under a lower seat replaces nothing, whatever its `revision`.", tells_an_old_copy)
async def keeps_the_newer_card(tester: Tester) -> None:
    old = await _take(tester, _seat(tester))
    await tester.send("the new seat's card", tester.numbered(CARD, None, {"card": tester.me.card()}))
    await tester.send("the old seat's card", tester.numbered(CARD, None, {"card": old.card(revision=99)}))
    await _is_superseded(
        tester, "the old seat's card with a higher revision, and a resume under that seat", old
    )


@check(
    "CHAN-SOURCE",
    "It takes what is left under a lower seat, and drops what is under a higher.",
    follows_a_move,
)
async def takes_an_earlier_channel(tester: Tester) -> None:
    await _is_dropped(tester, "a numbered envelope under a higher seat than it knows", _seat(tester))
    await tester.settle()
    old = await _take(tester, _seat(tester, 2))
    draft = tester.idle(by=old)
    tester.trying("the next envelope of the seat before, while the new channel is empty", draft)
    if not await tester.deliver(draft, of=old):
        await tester.settle()
        raise RuleBroken("no acknowledgement of it, though the new channel was then open")


@check(
    "CHAN-CLOSED",
    "It drops a lower seat's envelope once the new channel is used, or if stolen.",
    follows_a_move,
)
async def closes_an_earlier_channel(tester: Tester) -> None:
    old = await _take(tester, _seat(tester, 2))
    await tester.settle()
    await _is_dropped(tester, "the next envelope of the seat before, after one of the new seat's", old)
    old = await _take(tester, _seat(tester, stolen=tester.me.epoch))
    draft = tester.idle(by=old)
    tester.trying("the next envelope of a seat that is marked stolen, while the new channel is empty", draft)
    await tester.resumed(draft, of=old)
    require(old.position != draft.position, "an acknowledgement of it")
    await tester.settle()


@check("CHAN-GAP", "It moves its cursor to a resume's position that is ahead, with no `last`.")
async def skips_a_gap(tester: Tester) -> None:
    ahead = Position(tester.me.position.n + 2, tester.random(32))
    tester.trying(f"a resume at {ahead.n}, when its cursor was at {ahead.n - 2}")
    ack = await tester.resumed(claim=ahead.fields)
    require(ack.stated == ahead, f"{ack}")
    tester.leftovers.append("a gap in that peer's channel, which the target may report as a restore")
    require(ack.content.get("last") is None, "an acknowledgement with a `last`")
    await tester.takes("the envelope after the gap", tester.idle())
