"""The target as a channel's receiver."""

from holon_node.conformance import stranger_requests
from holon_node.conformance.findings import Broken, Silence, Untested, check, require, shown
from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.personas import Draft
from holon_node.conformance.visits import MARKER, Visit, refusals
from holon_protocol.channels import ACK, REFUSAL, RESUME
from holon_protocol.connections import ALLOWED, REQUEST
from holon_protocol.recalls import COMPARE, COMPARED


async def _acknowledged(visit: Visit, draft: Draft, patience_s: float | None = None) -> Heard:
    """The acknowledgement that comes unasked."""
    link, start = visit.link, len(visit.link.heard)
    await visit.links.say(link, draft)

    def found() -> Heard | None:
        acks = (each for each in link.heard[start:] if each.kind == ACK and each.to == visit.me.id)
        return next((each for each in acks if each.stated.n >= least), None)

    least = visit.me.position.n + (draft.n == visit.me.position.n + 1)
    return await visit.links.until(found, ACK, link, patience_s)


@check("CHAN-ACK", "It acknowledges unasked, with its cursor and in `last` the signed header there.")
async def acknowledges(visit: Visit) -> None:
    draft = visit.idle()
    visit.trying("the next envelope, and no resume", draft)
    try:
        ack = await _acknowledged(visit, draft)
    except Silence:
        if not visit.link.closed and (await visit.resumed()).stated != draft.position:
            raise Untested("The target postponed the envelope (CHAN-POSTPONE).") from None
        raise
    await visit.resumed()
    require(ack.stated == draft.position and ack.fields["channel"] == visit.me.channel, f"{ack}")
    require(
        ack.content.get("last") == draft.signed,
        f"an acknowledgement whose `last` is {shown(ack.content.get('last'))}",
    )


@check("CHAN-FIT", "It does not act again on a duplicate.")
async def ignores_a_duplicate(visit: Visit) -> None:
    nothing = {"after": "", "through": "", "tasks": {}}
    for kind, content in ((MARKER, None), (COMPARE, nothing)):
        draft, start = visit.numbered(kind, None, content), len(visit.taken)
        visit.trying(f"one {kind}, twice", draft)
        await visit.deliver(draft)
        await visit.settle(draft)
        came = visit.taken[start:]
        answers = [*refusals(came, draft), *(each for each in came if each.kind == COMPARED)]
        require(len(answers) <= 1, f"{len(answers)} answers: {', '.join(each.kind for each in answers)}")


@check(
    "CHAN-FIT",
    "It neither takes nor keeps an envelope that comes early or extends another, but acknowledges.",
)
async def ignores_what_does_not_fit(visit: Visit) -> None:
    await visit.drops("the next number, with another `prev`", visit.idle(prev=visit.random(32)))
    await visit.drops(
        "the next number but one, with the cursor's hash", visit.idle(n=visit.me.position.n + 2)
    )
    await visit.resumed()
    await visit.links.pause(0.06)  # for an acknowledgement that was waiting
    first = visit.idle()
    early = visit.idle(behind=first.position)
    visit.trying("the next envelope but one", early)
    try:
        await _acknowledged(visit, early, 1.0)
    except Silence:  # it may have been postponed
        await _acknowledged(visit, early)
    visit.trying("the next envelope but one, and then the next", early)
    await visit.deliver(first)
    require(visit.me.position == first.position, "an acknowledgement of both, so the early one was kept")


@check("CHAN-REFUSE", "It refuses content that lacks its kind's shape as `malformed`, and goes on.")
async def refuses_the_malformed(visit: Visit) -> None:
    draft = visit.numbered(ALLOWED, None, {"allowed": "message"})
    await visit.refuses("a connection.allowed whose list is text", draft, "malformed")
    numbered = visit.numbered(REQUEST, {"round": 1}, {"card": visit.me.card()})
    await visit.refuses("a connection.request with a number", numbered, "unknown-kind")


@check("CHAN-NO-LOOP", "It never refuses a refusal, whether malformed or expired.")
async def takes_any_refusal(visit: Visit) -> None:
    await visit.takes("a refusal with no fields and no content", visit.numbered(REFUSAL))
    content = {"refused": visit.idle().signed}
    old = visit.numbered(REFUSAL, {"reason": "conform"}, content, **visit.lasting(1000)).aged(60)
    await visit.takes("an expired refusal, of a header that is not the target's", old)


@check("CHAN-STRANGER", "It gives a stranger no cursor, refusal or acknowledgement.")
async def ignores_a_stranger(visit: Visit) -> None:
    nobody = stranger_requests.stranger(visit)
    await stranger_requests.ignores(
        visit, "a stranger's envelope 1", nobody, visit.numbered(MARKER, by=nobody)
    )
    resume = visit.unnumbered(RESUME, {"channel": nobody.channel}, by=nobody)
    await stranger_requests.ignores(visit, "a stranger's resume", nobody, resume)


@check("CHAN-SOURCE", "It drops a numbered envelope that comes from a node where its sender does not sit.")
async def drops_from_another_node(visit: Visit) -> None:
    link, draft = await visit.links.greeted(visit.elsewhere), visit.idle()
    visit.trying("a peer's next envelope, on the link of another node", draft)
    await stranger_requests.flush(visit, link, draft)
    await visit.resumed()
    require(visit.me.position != draft.position, "an acknowledgement of it")
    await visit.settle()


@check("CHAN-DIRECT", "It drops an unnumbered envelope that a third node delivers.")
async def drops_what_is_passed_on(visit: Visit) -> None:
    link = await visit.links.greeted(visit.elsewhere)
    what = "a request, on the link of a node other than its seat's"
    await stranger_requests.ignores(visit, what, stranger_requests.stranger(visit), link=link)


@check(
    "CHAN-GAP", "It drops a resume of a channel that is not its sender's, and no gap comes without a `hash`."
)
async def doubts_a_resume(visit: Visit) -> None:
    other, start = stranger_requests.stranger(visit), len(visit.link.heard)
    resume = visit.unnumbered(RESUME, {"channel": other.channel}, {"seat": other.seat})
    await visit.drops("a resume of another holon's channel", resume)
    for heard in visit.link.heard[start:]:
        if heard.kind == ACK and heard.fields["channel"] == other.channel:
            raise Broken(f"{heard}")
    before = visit.me.position
    visit.trying("a resume that is ahead of the cursor, with no `hash`")
    ack = await visit.resumed(claim={"n": before.n + 5})
    require(ack.stated == before, f"{ack}")
