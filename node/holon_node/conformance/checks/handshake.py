"""From the dial to the first refusal. No other check can run without these."""

from holon_node.conformance import stranger_requests
from holon_node.conformance.findings import Broken, Untested, check, require, shown
from holon_node.conformance.visits import ALLOWING, MARKER, Visit, refusals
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
async def greets(visit: Visit) -> None:
    try:
        visit.link = link = await visit.links.dial(visit.here)
    except Unreachable as error:
        fix = "Check that it is running, and that this machine can reach it."
        raise HolonError("unreachable", f"Cannot reach the ticket's node: {error}.", fix) from None
    visit.trying("a hello", link.hello())
    await visit.links.say(link, link.hello())
    await visit.links.until(lambda: link.of_type("hello") and link.of_type("pong"), "hello and pong", link)
    require(link.frames[0]["t"] == "hello", f"a {shown(link.frames[0]['t'])} ahead of its hello")


@check("CONN-REQUEST", "It accepts a request that has the secret of a good ticket.", vital=True)
async def accepts_its_ticket(visit: Visit) -> None:
    request = stranger_requests.request(
        visit, visit.me, visit.round, secret=visit.ticket.secret, allowed=ALLOWING
    )
    answer = await stranger_requests.answers(visit, "a request with the ticket's secret", visit.me, request)
    if answer.fields["outcome"] == "declined":
        reason = answer.fields.get("reason")
        if reason in _BAD_TICKET:
            raise HolonError("refused", _BAD_TICKET[reason], _NEW_TICKET)
        if reason == "busy":
            raise HolonError("refused", "The target has no room for another peer.", "Test a new holon.")
    require(answer.fields["outcome"] == "accepted", f"{answer}")
    visit.connected, visit.granted = True, answer.content.get("allowed", ())


@check("CONN-OPEN", "Once connected, it resumes its channel.", vital=True)
async def opens_its_channel(visit: Visit) -> None:
    await visit.links.until(lambda: visit.first(RESUME), RESUME, visit.link)


@check("CHAN-GAP", "It answers a resume with its cursor and `resumed` true.", vital=True)
async def answers_a_resume(visit: Visit) -> None:
    visit.trying("a resume of a channel that has carried nothing")
    ack = await visit.resumed()
    require(ack.stated == (0, None), f"{ack}")


@check("CHAN-FIT", "It takes the envelope that follows its cursor.", vital=True)
async def takes_what_fits(visit: Visit) -> None:
    first = visit.idle(by=visit.me)
    visit.trying("envelope 1, a connection.allowed", first)
    await visit.deliver(first)
    if visit.me.position.n == 0:
        raise Untested("The target takes no envelope, or postpones each (CHAN-POSTPONE).")
    require(visit.me.position.n == 1, f"an acknowledgement of envelope {visit.me.position.n}")


@check("WIRE-HASH", "It names an envelope by the hash of the encoded header.", vital=True)
async def hashes_the_header(visit: Visit) -> None:
    draft = visit.idle(by=visit.me)
    visit.trying(f"an envelope whose header has the hash {shown(draft.hash)}", draft)
    await visit.deliver(draft)
    n, named = visit.me.position
    require(visit.me.position == draft.position, f"an acknowledgement of envelope {n} as {shown(named)}")


@check(
    "WIRE-SEAT", "It stores a peer's seat, and takes a numbered envelope that comes without it.", vital=True
)
async def remembers_a_seat(visit: Visit) -> None:
    draft = visit.idle()
    visit.trying("a numbered envelope with no seat in its frame", draft)
    require(await visit.deliver(draft), "no acknowledgement of it")


@check("VER-UNKNOWN", "It refuses a numbered kind that it does not know as `unknown-kind`.", vital=True)
async def refuses_an_unknown_kind(visit: Visit) -> None:
    marker = visit.numbered(MARKER)
    visit.trying(f"an envelope of the kind {MARKER}", marker)
    if not await visit.deliver(marker):
        raise Broken("no acknowledgement of it")
    [refusal, *_] = await visit.links.until(lambda: refusals(visit.taken, marker), "refusal", visit.link)
    require(refusal.fields["reason"] == "unknown-kind", f"{refusal}")


@check("CONN-REQUEST", "It declines a secret that it does not know.", vital=True)
async def declines_a_false_ticket(visit: Visit) -> None:
    answer = await stranger_requests.answers(
        visit, "a stranger's request with a random secret", stranger_requests.stranger(visit)
    )
    if answer.fields["outcome"] != "declined":
        visit.strays.append("a stranger that it did not decline")
    require(answer.fields["outcome"] == "declined", f"{answer}")
