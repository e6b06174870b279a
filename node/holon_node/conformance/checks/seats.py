"""The tester moves, changes its key, and turns out to have been acknowledged more than the target holds."""

from typing import Any

from holon_node.conformance import stranger_requests
from holon_node.conformance.findings import Broken, check, require, shown
from holon_node.conformance.frame_monitor import Heard, hash_in
from holon_node.conformance.personas import Persona, Position
from holon_node.conformance.visits import Visit
from holon_protocol.channels import ACK, RESUME, SUPERSEDED
from holon_protocol.connections import CARD


def _seat(visit: Visit, rise: int = 1, **seat: Any) -> Persona:
    """Another seat of the tester's holon."""
    return stranger_requests.stranger(
        visit, **{"identity": visit.me.identity, "epoch": visit.me.epoch + rise, **seat}
    )


async def _take(visit: Visit, seat: Persona) -> Persona:
    """Returns the seat that it leaves."""
    old, visit.me = visit.me, seat
    visit.trying(f"a resume under a new seat, of epoch {seat.epoch}")
    try:
        await visit.resumed()
    except Broken:
        visit.me = old
        raise
    return old


async def _notices(visit: Visit, by: Persona, kind: str = RESUME) -> list[Heard]:
    """What the target answers to an unnumbered envelope under another seat."""
    start = len(visit.link.heard)
    fields, content = ({"channel": by.channel}, None) if kind == RESUME else (None, {"seat": by.seat})
    draft = visit.unnumbered(kind, fields, content, by=by)
    visit.links.trail.frame = draft.on_link(visit.link.opened_s)
    await visit.settle(draft)
    came = visit.link.heard[start:]
    for heard in came:
        require(
            heard.kind != ACK or heard.fields["channel"] != by.channel or not heard.fields.get("resumed"),
            f"{heard}",
        )
    return [each for each in came if each.kind == SUPERSEDED]


async def _is_superseded(visit: Visit, what: str, lower: Persona) -> None:
    visit.trying(what)
    notices = await _notices(visit, lower)
    require(notices, "no channel.superseded")
    named = hash_in(notices[0].content["seat"])
    require(
        named == visit.me.channel,
        f"a channel.superseded with the seat {shown(named)}, which is not the highest",
    )


async def _is_dropped(visit: Visit, what: str, by: Persona) -> None:
    draft = visit.idle(by=by)
    visit.trying(what, draft)
    await visit.settle(draft)
    await visit.resumed(of=by)
    require(by.position != draft.position, "an acknowledgement of it")


@check(
    "CHAN-SEAT", "It follows a higher seat to its node, where its own channel goes on with the same numbers."
)
async def follows_a_move(visit: Visit) -> None:
    await visit.settle()
    left = visit.link, visit.here, visit.elsewhere, visit.me
    visit.link = await visit.links.greeted(visit.elsewhere)
    visit.here, visit.elsewhere = visit.elsewhere, visit.here
    try:
        await _take(visit, _seat(visit))
    except Broken:
        visit.link, visit.here, visit.elsewhere, visit.me = left
        raise
    await visit.settle()


@check(
    "CHAN-SEAT", "It answers a lower seat with `channel.superseded`, but never such a notice.", follows_a_move
)
async def tells_an_old_copy(visit: Visit) -> None:
    old = await _take(visit, _seat(visit))
    await _is_superseded(visit, "a resume under the seat before", old)
    visit.trying("a channel.superseded under the seat before")
    require(not await _notices(visit, old, SUPERSEDED), "a channel.superseded in answer")


@check("ID-RANK", "At equal epochs the seat with the greater hash is higher.", tells_an_old_copy)
async def ranks_by_hash(visit: Visit) -> None:
    lesser, middle, greater = sorted((_seat(visit) for _ in range(3)), key=lambda each: each.channel)
    await _take(visit, middle)
    await _is_superseded(visit, "a resume under a seat of the same epoch, with a lesser hash", lesser)
    await _take(visit, greater)
    await _is_superseded(
        visit, "a resume under a seat with a greater hash, and then under the one before", middle
    )


@check("ID-NEWER", "A card under a lower seat replaces nothing, whatever its `revision`.", tells_an_old_copy)
async def keeps_the_newer_card(visit: Visit) -> None:
    old = await _take(visit, _seat(visit))
    await visit.send("the new seat's card", visit.numbered(CARD, None, {"card": visit.me.card()}))
    await visit.send("the old seat's card", visit.numbered(CARD, None, {"card": old.card(revision=99)}))
    await _is_superseded(
        visit, "the old seat's card with a higher revision, and a resume under that seat", old
    )


@check(
    "CHAN-SOURCE",
    "It takes what is left under a lower seat, and drops what is under a higher.",
    follows_a_move,
)
async def takes_an_earlier_channel(visit: Visit) -> None:
    await _is_dropped(visit, "a numbered envelope under a higher seat than it knows", _seat(visit))
    await visit.settle()
    old = await _take(visit, _seat(visit, 2))
    draft = visit.idle(by=old)
    visit.trying("the next envelope of the seat before, while the new channel is empty", draft)
    if not await visit.deliver(draft, of=old):
        await visit.settle()
        raise Broken("no acknowledgement of it, though the new channel was then open")


@check(
    "CHAN-CLOSED",
    "It drops a lower seat's envelope once the new channel is used, or if stolen.",
    follows_a_move,
)
async def closes_an_earlier_channel(visit: Visit) -> None:
    old = await _take(visit, _seat(visit, 2))
    await visit.settle()
    await _is_dropped(visit, "the next envelope of the seat before, after one of the new seat's", old)
    old = await _take(visit, _seat(visit, stolen=visit.me.epoch))
    draft = visit.idle(by=old)
    visit.trying("the next envelope of a seat that is marked stolen, while the new channel is empty", draft)
    await visit.resumed(draft, of=old)
    require(old.position != draft.position, "an acknowledgement of it")
    await visit.settle()


@check("CHAN-GAP", "It moves its cursor to a resume's position that is ahead, with no `last`.")
async def skips_a_gap(visit: Visit) -> None:
    ahead = Position(visit.me.position.n + 2, visit.random(32))
    visit.trying(f"a resume at {ahead.n}, when its cursor was at {ahead.n - 2}")
    ack = await visit.resumed(claim=ahead.fields)
    require(ack.stated == ahead, f"{ack}")
    visit.strays.append("a gap in that peer's channel, which the target may report as a restore")
    require(ack.content.get("last") is None, "an acknowledgement with a `last`")
    await visit.takes("the envelope after the gap", visit.idle())
