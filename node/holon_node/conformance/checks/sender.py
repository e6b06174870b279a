"""The target as a channel's sender."""

from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.personas import Draft, Position
from holon_node.conformance.results import HungUp, RuleBroken, Silence, Untested, require
from holon_node.conformance.tester import MARKER, POSTPONES, Tester, check, refusals
from holon_protocol.channels import ACK, RESUME, SUPERSEDED

_RETRY_S = 10.0


async def left_waiting(tester: Tester) -> Heard:
    """Makes the target hold an undelivered envelope: its refusal of a marker, which we do not acknowledge."""
    tester.taking = False
    start, marker = len(tester.link.heard), tester.numbered(MARKER)
    tester.trying("an envelope of an unknown kind, whose refusal was then left unacknowledged", marker)
    if not await tester.deliver(marker):
        raise Untested(POSTPONES)
    link = tester.link
    return (await tester.links.until(lambda: refusals(link.heard[start:], marker), "refusal", link))[0]


async def again(tester: Tester, waiting: Heard) -> Heard:
    """The same envelope, as it comes on a new link."""
    await tester.link.close()
    tester.taking = True
    await tester.relink()
    await tester.settle()
    for heard in tester.link.heard:
        if heard.hash == waiting.hash:
            return heard
    raise RuleBroken(f"no envelope {waiting.n} on the new link")


def _ack(tester: Tester, channel: bytes, position: Position, last: Heard) -> Draft:
    return tester.unnumbered(ACK, {"channel": channel, **position.fields}, {"last": last.frame["signed"]})


async def _resume_on_a_new_link(tester: Tester) -> Heard:
    """It is left unanswered."""
    await tester.resumed()  # all that was acknowledged has then been read
    await tester.link.close()
    tester.resuming = False
    await tester.relink()
    return await tester.links.until(lambda: tester.first(RESUME), RESUME, tester.link)


@check("CHAN-RESUME", "On a new link it resumes from its acknowledged position, and waits for the answer.")
async def resumes_first(tester: Tester) -> None:
    await tester.settle()
    tester.trying("an acknowledgement of all that it had sent, and then a new link")
    least = len(tester.taken)
    resume = await _resume_on_a_new_link(tester)
    positions = [(each.n, each.hash) for each in tester.taken[least - 1 :]]
    require(resume.stated in positions, f"{resume}, when envelope {least} was acknowledged")
    tester.trying("an envelope that it must refuse, and no answer to its resume")
    await tester.deliver(tester.numbered(MARKER))
    await tester.links.pause(0.05)
    await tester.resumed()
    for heard in tester.link.heard:
        require(not heard.n, f"the numbered {heard}")
    tester.resuming = True
    await tester.links.say(tester.link, tester.acknowledgement(resumed=True))
    await tester.settle()


@check("CHAN-KEEP", "It keeps an envelope until it is acknowledged, and sends the same bytes again.")
async def sends_again(tester: Tester) -> None:
    waiting = await left_waiting(tester)
    repeated = await again(tester, waiting)
    require(repeated.frame["signed"] == waiting.frame["signed"], "the same header under another signature")


@check(
    "CHAN-READ",
    "An acknowledgement of another channel, or of another envelope, discards nothing.",
    sends_again,
)
async def doubts_an_acknowledgement(tester: Tester) -> None:
    waiting = await left_waiting(tester)
    channel = waiting.header["seat"]
    tester.trying(
        "acknowledgements of its waiting envelope with another `channel` and another `hash`, and a new link"
    )
    await tester.links.say(
        tester.link,
        tester.unnumbered(ACK, {"channel": tester.random(32), "n": waiting.n, "hash": waiting.hash}),
        tester.unnumbered(ACK, {"channel": channel, "n": waiting.n, "hash": tester.random(32)}),
    )
    resume = await _resume_on_a_new_link(tester)
    require(resume.stated.n < waiting.n, f"{resume}, so it took envelope {waiting.n} to be delivered")
    tester.resuming = True
    await again(tester, waiting)


@check("CHAN-RETRY", "When an envelope stays unacknowledged, it starts again from a resume.")
async def retries(tester: Tester) -> None:
    waiting, link = await left_waiting(tester), tester.link
    start = link.heard.index(waiting) + 1

    def found() -> Heard | None:
        return next(
            (each for each in link.heard[start:] if each.kind == RESUME or each.hash == waiting.hash), None
        )

    try:
        first = await tester.links.until(found, RESUME, link, _RETRY_S)
    except HungUp:
        raise Untested("The target ended the link, after which it must resume in any case.") from None
    except Silence:
        raise Untested(
            f"The target did not retry in {_RETRY_S:g} s, and how soon is only a SHOULD."
        ) from None
    require(first.kind == RESUME, f"envelope {waiting.n} again, with no resume before it")
    await again(tester, waiting)


@check("CHAN-PROOF", "Nothing but proof of a copy has it held: no replay of its own header or seat.")
async def is_not_held_by_a_replay(tester: Tester) -> None:
    await tester.settle()
    last, seat = tester.taken[-1], tester.links.monitor.seat
    assert seat is not None
    claims = {
        "an acknowledgement of an envelope not yet sent, whose `last` is an earlier one": _ack(
            tester, seat.hash, Position(last.n + 9, last.hash), last
        ),
        "a channel.superseded with its present seat": tester.unnumbered(
            SUPERSEDED, None, {"seat": seat.signed}
        ),
        "a channel.superseded with another holon's higher seat": tester.unnumbered(
            SUPERSEDED, None, {"seat": tester.stranger(epoch=2**53 - 1).seat}
        ),
        "a channel.superseded with a higher seat in its name, that another key signed": tester.unnumbered(
            SUPERSEDED, None, {"seat": tester.stranger(holon=seat.holon, epoch=2**53 - 1).seat}
        ),
    }
    for what, claim in claims.items():
        await tester.drops(what, claim)
