"""The target as a channel's sender."""

from holon_node.conformance.findings import HungUp, Silence, Untested, check, require
from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.personas import Draft, Position
from holon_node.conformance.redelivery import again, left_waiting
from holon_node.conformance.stranger_requests import stranger
from holon_node.conformance.visits import MARKER, Visit
from holon_protocol.channels import ACK, RESUME, SUPERSEDED

_RETRY_S = 10.0


def _ack(visit: Visit, channel: bytes, position: Position, last: Heard) -> Draft:
    return visit.unnumbered(ACK, {"channel": channel, **position.fields}, {"last": last.frame["signed"]})


async def _resume_on_a_new_link(visit: Visit) -> Heard:
    """It is left unanswered."""
    await visit.resumed()  # all that was acknowledged has then been read
    await visit.link.close()
    visit.resuming = False
    await visit.relink()
    return await visit.links.until(lambda: visit.first(RESUME), RESUME, visit.link)


@check("CHAN-RESUME", "On a new link it resumes from its acknowledged position, and waits for the answer.")
async def resumes_first(visit: Visit) -> None:
    await visit.settle()
    visit.trying("an acknowledgement of all that it had sent, and then a new link")
    least = len(visit.taken)
    resume = await _resume_on_a_new_link(visit)
    positions = [(each.n, each.hash) for each in visit.taken[least - 1 :]]
    require(resume.stated in positions, f"{resume}, when envelope {least} was acknowledged")
    visit.trying("an envelope that it must refuse, and no answer to its resume")
    await visit.deliver(visit.numbered(MARKER))
    await visit.links.pause(0.05)
    await visit.resumed()
    for heard in visit.link.heard:
        require(not heard.n, f"the numbered {heard}")
    visit.resuming = True
    await visit.links.say(visit.link, visit.acknowledgement(resumed=True))
    await visit.settle()


@check("CHAN-KEEP", "It keeps an envelope until it is acknowledged, and sends the same bytes again.")
async def sends_again(visit: Visit) -> None:
    waiting = await left_waiting(visit)
    repeated = await again(visit, waiting)
    require(repeated.frame["signed"] == waiting.frame["signed"], "the same header under another signature")


@check(
    "CHAN-READ",
    "An acknowledgement of another channel, or of another envelope, discards nothing.",
    sends_again,
)
async def doubts_an_acknowledgement(visit: Visit) -> None:
    waiting = await left_waiting(visit)
    channel = waiting.header["seat"]
    visit.trying(
        "acknowledgements of its waiting envelope with another `channel` and another `hash`, and a new link"
    )
    await visit.links.say(
        visit.link,
        visit.unnumbered(ACK, {"channel": visit.random(32), "n": waiting.n, "hash": waiting.hash}),
        visit.unnumbered(ACK, {"channel": channel, "n": waiting.n, "hash": visit.random(32)}),
    )
    resume = await _resume_on_a_new_link(visit)
    require(resume.stated.n < waiting.n, f"{resume}, so it took envelope {waiting.n} to be delivered")
    visit.resuming = True
    await again(visit, waiting)


@check("CHAN-RETRY", "When an envelope stays unacknowledged, it starts again from a resume.")
async def retries(visit: Visit) -> None:
    waiting, link = await left_waiting(visit), visit.link
    start = link.heard.index(waiting) + 1

    def found() -> Heard | None:
        return next(
            (each for each in link.heard[start:] if each.kind == RESUME or each.hash == waiting.hash), None
        )

    try:
        first = await visit.links.until(found, RESUME, link, _RETRY_S)
    except HungUp:
        raise Untested("The target ended the link, after which it must resume in any case.") from None
    except Silence:
        raise Untested(
            f"The target did not retry in {_RETRY_S:g} s, and how soon is only a SHOULD."
        ) from None
    require(first.kind == RESUME, f"envelope {waiting.n} again, with no resume before it")
    await again(visit, waiting)


@check("CHAN-PROOF", "Nothing but proof of a copy has it held: no replay of its own header or seat.")
async def is_not_held_by_a_replay(visit: Visit) -> None:
    await visit.settle()
    last, seat = visit.taken[-1], visit.links.watcher.seat
    assert seat is not None
    claims = {
        "an acknowledgement of an envelope not yet sent, whose `last` is an earlier one": _ack(
            visit, seat.hash, Position(last.n + 9, last.hash), last
        ),
        "a channel.superseded with its present seat": visit.unnumbered(
            SUPERSEDED, None, {"seat": seat.signed}
        ),
        "a channel.superseded with another holon's higher seat": visit.unnumbered(
            SUPERSEDED, None, {"seat": stranger(visit, epoch=2**53 - 1).seat}
        ),
        "a channel.superseded with a higher seat in its name, that another key signed": visit.unnumbered(
            SUPERSEDED, None, {"seat": stranger(visit, holon=seat.holon, epoch=2**53 - 1).seat}
        ),
    }
    for what, claim in claims.items():
        await visit.drops(what, claim)
