"""From the dial to the first refusal. No other check can run without these."""

from holon_node.conformance import stranger_requests
from holon_node.conformance.results import RuleBroken, Untested, require, shown
from holon_node.conformance.tester import MARKER, Tester, check, refusals
from holon_node.core.errors import HolonError
from holon_node.core.ports import Unreachable
from holon_protocol.channels import RESUME

_NEW_TICKET = "Make a new one on the target: each run needs its own."
_BAD_TICKET = {
    "ticket-used": "That ticket has already been used.",
    "ticket-expired": "That ticket has expired.",
    "ticket-unknown": "The target does not know that ticket.",
}


@check("LINK-HELLO", "It sends `hello` first, and answers a `hello` with a `pong`.", vital=True)
async def greets(tester: Tester) -> None:
    try:
        tester.link = link = await tester.links.dial(tester.here)
    except Unreachable as error:
        fix = "Check that it is running, and that this machine can reach it."
        raise HolonError("unreachable", f"Cannot reach the ticket's node: {error}.", fix) from None
    tester.trying("a hello", link.hello())
    await tester.links.say(link, link.hello())
    await tester.links.until(lambda: link.of_type("hello") and link.of_type("pong"), "hello and pong", link)
    require(link.frames[0]["t"] == "hello", f"a {shown(link.frames[0]['t'])} ahead of its hello")


@check("CONN-REQUEST", "It accepts a request that has the secret of a good ticket.", vital=True)
async def accepts_its_ticket(tester: Tester) -> None:
    what = "a request with the ticket's secret"
    answer = await stranger_requests.answers_us(tester, what, secret=tester.ticket.secret)
    if answer.fields["outcome"] == "declined":
        reason = answer.fields.get("reason")
        if reason in _BAD_TICKET:
            raise HolonError("refused", _BAD_TICKET[reason], _NEW_TICKET)
        if reason == "busy":
            raise HolonError("refused", "The target has no room for another peer.", "Test a new holon.")
    require(answer.fields["outcome"] == "accepted", f"{answer}")
    tester.connected, tester.granted = True, answer.content.get("allowed", ())


@check("CONN-OPEN", "Once connected, it resumes its channel.", vital=True)
async def opens_its_channel(tester: Tester) -> None:
    await tester.links.until(lambda: tester.first(RESUME), RESUME, tester.link)


@check("CHAN-GAP", "It answers a resume with its cursor and `resumed` true.", vital=True)
async def answers_a_resume(tester: Tester) -> None:
    tester.trying("a resume of a channel that has carried nothing")
    ack = await tester.resumed()
    require(ack.stated == (0, None), f"{ack}")


@check("CHAN-FIT", "It takes the envelope that follows its cursor.", vital=True)
async def takes_what_fits(tester: Tester) -> None:
    first = tester.idle(by=tester.me)
    tester.trying("envelope 1, a connection.allowed", first)
    await tester.deliver(first)
    if tester.me.position.n == 0:
        raise Untested("The target takes no envelope, or postpones each (CHAN-POSTPONE).")
    require(tester.me.position.n == 1, f"an acknowledgement of envelope {tester.me.position.n}")


@check("WIRE-HASH", "It names an envelope by the hash of the encoded header.", vital=True)
async def hashes_the_header(tester: Tester) -> None:
    draft = tester.idle(by=tester.me)
    tester.trying(f"an envelope whose header has the hash {shown(draft.hash)}", draft)
    await tester.deliver(draft)
    n, named = tester.me.position
    require(tester.me.position == draft.position, f"an acknowledgement of envelope {n} as {shown(named)}")


@check(
    "WIRE-SEAT", "It stores a peer's seat, and takes a numbered envelope that comes without it.", vital=True
)
async def remembers_a_seat(tester: Tester) -> None:
    draft = tester.idle()
    tester.trying("a numbered envelope with no seat in its frame", draft)
    require(await tester.deliver(draft), "no acknowledgement of it")


@check("VER-UNKNOWN", "It refuses a numbered kind that it does not know as `unknown-kind`.", vital=True)
async def refuses_an_unknown_kind(tester: Tester) -> None:
    marker = tester.numbered(MARKER)
    tester.trying(f"an envelope of the kind {MARKER}", marker)
    if not await tester.deliver(marker):
        raise RuleBroken("no acknowledgement of it")
    [refusal, *_] = await tester.links.until(lambda: refusals(tester.taken, marker), "refusal", tester.link)
    require(refusal.fields["reason"] == "unknown-kind", f"{refusal}")


@check("CONN-REQUEST", "It declines a secret that it does not know.", vital=True)
async def declines_a_false_ticket(tester: Tester) -> None:
    answer = await stranger_requests.answers(tester, "a stranger's request with a random secret")
    if answer.fields["outcome"] != "declined":
        tester.leftovers.append("a stranger that it did not decline")
    require(answer.fields["outcome"] == "declined", f"{answer}")
