"""Age and expiry, on both sides of a channel."""

from holon_node.conformance import stranger_requests
from holon_node.conformance.findings import Untested, check, require
from holon_node.conformance.personas import ABSENT, Draft
from holon_node.conformance.redelivery import again, left_waiting
from holon_node.conformance.visits import MARKER, Visit
from holon_protocol.connections import ALLOWED, REQUEST
from holon_protocol.messages import MESSAGE

_HOUR_MS = 3_600_000
_LIFETIME_MS = 1000
_LONGEST_WAIT_MS = 10_000


def _message(visit: Visit, time_ms: int | None = None) -> Draft:
    """It lasts an hour."""
    visit.need("message")
    lasting = visit.lasting(_HOUR_MS) if time_ms is None else {"time": time_ms, "expires": time_ms + _HOUR_MS}
    return visit.numbered(MESSAGE, None, {"text": "A conformance test."}, **lasting)


@check(
    "AGE-EXPIRED", "It refuses as `expired` an envelope with no body, no `at`, or an age past its lifetime."
)
async def refuses_the_expired(visit: Visit) -> None:
    await visit.refuses(
        "a message that lasts an hour, without its body", _message(visit).but(body=ABSENT), "expired"
    )
    await visit.refuses(
        "a message that lasts an hour, with no `at`", _message(visit).but(at=ABSENT), "expired"
    )
    await visit.refuses("a message that lasts an hour, two hours old", _message(visit).aged(7200), "expired")


@check(
    "AGE-EXPIRED", "It takes age from the link, not the wall clock, and ignores `expires` when unnumbered."
)
async def takes_the_fresh(visit: Visit) -> None:
    await visit.takes("a message that lasts an hour, half an hour old", _message(visit).aged(1800))
    await visit.takes("a new message that lasts an hour, dated 1970", _message(visit, 0))
    asker = stranger_requests.stranger(visit)
    content = {"card": asker.card(), "secret": visit.random(16)}
    request = visit.unnumbered(REQUEST, {"round": 1}, content, by=asker, time=1, expires=1)
    await stranger_requests.answers(visit, "a request with a lifetime of 0", asker, request)


@check(
    "AGE-LIFETIME",
    "`expires` on another kind is not malformed, and applies all the same.",
    refuses_the_expired,
)
async def lets_any_kind_expire(visit: Visit) -> None:
    await visit.takes("a new connection.allowed that lasts an hour", visit.idle(**visit.lasting(_HOUR_MS)))
    old = visit.idle(**visit.lasting(_HOUR_MS)).aged(7200)
    await visit.refuses("a connection.allowed that lasts an hour, two hours old", old, "expired")


@check(
    "CHAN-REFUSE", "`unknown-kind` goes before `expired`, and that before `malformed`.", refuses_the_expired
)
async def refuses_in_order(visit: Visit) -> None:
    unknown = visit.numbered(MARKER, **visit.lasting(_HOUR_MS)).aged(7200)
    await visit.refuses("an expired envelope of an unknown kind", unknown, "unknown-kind")
    malformed = visit.numbered(ALLOWED, None, {"allowed": 1}, **visit.lasting(_HOUR_MS)).aged(7200)
    await visit.refuses("an expired envelope with malformed content", malformed, "expired")


@check("AGE-AT", "A numbered envelope comes with `at`, which is negative if it is older than the link.")
async def tells_the_age(visit: Visit) -> None:
    waiting = await left_waiting(visit)
    require(waiting.frame.get("at") is not None, f"a new {waiting.kind} with no `at`")
    await visit.links.pause(0.1)
    at = (await again(visit, waiting)).frame.get("at")
    require(at is not None and at < 0, f"`at` {at} on an envelope that was 0.1 s older than the link")


@check("AGE-WITHHOLD", "It sends the header alone once an envelope's age has reached its lifetime.")
async def withholds_a_stale_body(visit: Visit) -> None:
    visit.cues.need()
    visit.taking, start = False, len(visit.link.heard)
    waiting = await visit.cue(lambda: visit.first(MESSAGE, start), "send", lifetime_ms=_LIFETIME_MS)
    expires = waiting.header.get("expires")
    if expires is None or expires - waiting.header["time"] > _LONGEST_WAIT_MS:
        raise Untested("The cued message did not have the short lifetime that was asked for.")
    await visit.links.pause(max(0, expires - waiting.header["time"]) / 1000 + 0.05)
    require((await again(visit, waiting)).frame.get("body") is None, "the expired message, with its body")
