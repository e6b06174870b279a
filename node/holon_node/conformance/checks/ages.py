"""Age and expiry, on both sides of a channel."""

from holon_node.conformance import stranger_requests
from holon_node.conformance.checks.sender import again, left_waiting
from holon_node.conformance.personas import ABSENT, Draft
from holon_node.conformance.results import Untested, require
from holon_node.conformance.tester import MARKER, Tester, check
from holon_protocol.connections import ALLOWED, REQUEST
from holon_protocol.messages import MESSAGE

_HOUR_MS = 3_600_000
_LIFETIME_MS = 1000
_LONGEST_WAIT_MS = 10_000


def _message(tester: Tester, time_ms: int | None = None) -> Draft:
    """It lasts an hour."""
    tester.need("message")
    lasting = (
        tester.lasting(_HOUR_MS) if time_ms is None else {"time": time_ms, "expires": time_ms + _HOUR_MS}
    )
    return tester.numbered(MESSAGE, None, {"text": "A conformance test."}, **lasting)


@check(
    "AGE-EXPIRED", "It refuses as `expired` an envelope with no body, no `at`, or an age past its lifetime."
)
async def refuses_the_expired(tester: Tester) -> None:
    await tester.refuses(
        "a message that lasts an hour, without its body", _message(tester).but(body=ABSENT), "expired"
    )
    await tester.refuses(
        "a message that lasts an hour, with no `at`", _message(tester).but(at=ABSENT), "expired"
    )
    await tester.refuses(
        "a message that lasts an hour, two hours old", _message(tester).aged(7200), "expired"
    )


@check(
    "AGE-EXPIRED", "It takes age from the link, not the wall clock, and ignores `expires` when unnumbered."
)
async def takes_the_fresh(tester: Tester) -> None:
    await tester.takes("a message that lasts an hour, half an hour old", _message(tester).aged(1800))
    await tester.takes("a new message that lasts an hour, dated 1970", _message(tester, 0))
    asker = tester.stranger()
    content = {"card": asker.card(), "secret": tester.random(16)}
    request = tester.unnumbered(REQUEST, {"round": 1}, content, by=asker, time=1, expires=1)
    tester.trying("a request with a lifetime of 0", request)
    await stranger_requests.answer(tester, asker, request)


@check(
    "AGE-LIFETIME",
    "`expires` on another kind is not malformed, and applies all the same.",
    refuses_the_expired,
)
async def lets_any_kind_expire(tester: Tester) -> None:
    await tester.takes("a new connection.allowed that lasts an hour", tester.idle(**tester.lasting(_HOUR_MS)))
    old = tester.idle(**tester.lasting(_HOUR_MS)).aged(7200)
    await tester.refuses("a connection.allowed that lasts an hour, two hours old", old, "expired")


@check(
    "CHAN-REFUSE", "`unknown-kind` goes before `expired`, and that before `malformed`.", refuses_the_expired
)
async def refuses_in_order(tester: Tester) -> None:
    unknown = tester.numbered(MARKER, **tester.lasting(_HOUR_MS)).aged(7200)
    await tester.refuses("an expired envelope of an unknown kind", unknown, "unknown-kind")
    malformed = tester.numbered(ALLOWED, None, {"allowed": 1}, **tester.lasting(_HOUR_MS)).aged(7200)
    await tester.refuses("an expired envelope with malformed content", malformed, "expired")


@check("AGE-AT", "A numbered envelope comes with `at`, which is negative if it is older than the link.")
async def tells_the_age(tester: Tester) -> None:
    waiting = await left_waiting(tester)
    require(waiting.frame.get("at") is not None, f"a new {waiting.kind} with no `at`")
    await tester.links.pause(0.1)
    at = (await again(tester, waiting)).frame.get("at")
    require(at is not None and at < 0, f"`at` {at} on an envelope that was 0.1 s older than the link")


@check("AGE-WITHHOLD", "It sends the header alone once an envelope's age has reached its lifetime.")
async def withholds_a_stale_body(tester: Tester) -> None:
    tester.cues.need()
    tester.taking, start = False, len(tester.link.heard)
    waiting = await tester.cue(lambda: tester.first(MESSAGE, start), "send", lifetime_ms=_LIFETIME_MS)
    expires = waiting.header.get("expires")
    if expires is None or expires - waiting.header["time"] > _LONGEST_WAIT_MS:
        raise Untested("The cued message did not have the short lifetime that was asked for.")
    await tester.links.pause(max(0, expires - waiting.header["time"]) / 1000 + 0.05)
    require((await again(tester, waiting)).frame.get("body") is None, "the expired message, with its body")
