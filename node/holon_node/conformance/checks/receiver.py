"""The target as a channel's receiver."""

from holon_node.conformance import stranger_requests
from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.personas import Draft
from holon_node.conformance.results import RuleBroken, Silence, Untested, require, shown
from holon_node.conformance.tester import MARKER, Tester, check, refusals
from holon_protocol.channels import ACK, REFUSAL, RESUME
from holon_protocol.connections import ALLOWED, REQUEST
from holon_protocol.recalls import COMPARE, COMPARED


async def _acknowledged(tester: Tester, draft: Draft, patience_s: float | None = None) -> Heard:
    """The acknowledgement that comes unasked."""
    link, start = tester.link, len(tester.link.heard)
    await tester.links.say(link, draft)

    def found() -> Heard | None:
        acks = (each for each in link.heard[start:] if each.kind == ACK and each.to == tester.me.id)
        return next((each for each in acks if each.stated.n >= least), None)

    least = tester.me.position.n + (draft.n == tester.me.position.n + 1)
    return await tester.links.until(found, ACK, link, patience_s)


@check("CHAN-ACK", "It acknowledges unasked, with its cursor and in `last` the signed header there.")
async def acknowledges(tester: Tester) -> None:
    draft = tester.idle()
    tester.trying("the next envelope, and no resume", draft)
    try:
        ack = await _acknowledged(tester, draft)
    except Silence:
        if not tester.link.closed and (await tester.resumed()).stated != draft.position:
            raise Untested("The target postponed the envelope (CHAN-POSTPONE).") from None
        raise
    await tester.resumed()
    require(ack.stated == draft.position and ack.fields["channel"] == tester.me.channel, f"{ack}")
    require(
        ack.content.get("last") == draft.signed,
        f"an acknowledgement whose `last` is {shown(ack.content.get('last'))}",
    )


@check("CHAN-FIT", "It does not act again on a duplicate.")
async def ignores_a_duplicate(tester: Tester) -> None:
    nothing = {"after": "", "through": "", "tasks": {}}
    for kind, content in ((MARKER, None), (COMPARE, nothing)):
        draft, start = tester.numbered(kind, None, content), len(tester.taken)
        tester.trying(f"one {kind}, twice", draft)
        await tester.deliver(draft)
        await tester.settle(draft)
        came = tester.taken[start:]
        answers = [*refusals(came, draft), *(each for each in came if each.kind == COMPARED)]
        require(len(answers) <= 1, f"{len(answers)} answers: {', '.join(each.kind for each in answers)}")


@check(
    "CHAN-FIT",
    "It neither takes nor keeps an envelope that comes early or extends another, but acknowledges.",
)
async def ignores_what_does_not_fit(tester: Tester) -> None:
    await tester.drops("the next number, with another `prev`", tester.idle(prev=tester.random(32)))
    await tester.drops(
        "the next number but one, with the cursor's hash", tester.idle(n=tester.me.position.n + 2)
    )
    await tester.resumed()
    await tester.links.pause(0.06)  # for an acknowledgement that was waiting
    first = tester.idle()
    early = tester.idle(behind=first.position)
    tester.trying("the next envelope but one", early)
    try:
        await _acknowledged(tester, early, 1.0)
    except Silence:  # it may have been postponed
        await _acknowledged(tester, early)
    tester.trying("the next envelope but one, and then the next", early)
    await tester.deliver(first)
    require(tester.me.position == first.position, "an acknowledgement of both, so the early one was kept")


@check("CHAN-REFUSE", "It refuses content that lacks its kind's shape as `malformed`, and goes on.")
async def refuses_the_malformed(tester: Tester) -> None:
    draft = tester.numbered(ALLOWED, None, {"allowed": "message"})
    await tester.refuses("a connection.allowed whose list is text", draft, "malformed")
    numbered = tester.numbered(REQUEST, {"round": 1}, {"card": tester.me.card()})
    await tester.refuses("a connection.request with a number", numbered, "unknown-kind")


@check("CHAN-NO-LOOP", "It never refuses a refusal, whether malformed or expired.")
async def takes_any_refusal(tester: Tester) -> None:
    await tester.takes("a refusal with no fields and no content", tester.numbered(REFUSAL))
    content = {"refused": tester.idle().signed}
    old = tester.numbered(REFUSAL, {"reason": "conform"}, content, **tester.lasting(1000)).aged(60)
    await tester.takes("an expired refusal, of a header that is not the target's", old)


@check("CHAN-STRANGER", "It gives a stranger no cursor, refusal or acknowledgement.")
async def ignores_a_stranger(tester: Tester) -> None:
    nobody = tester.stranger()
    await stranger_requests.ignores(
        tester, "a stranger's envelope 1", nobody, tester.numbered(MARKER, by=nobody)
    )
    resume = tester.unnumbered(RESUME, {"channel": nobody.channel}, by=nobody)
    await stranger_requests.ignores(tester, "a stranger's resume", nobody, resume)


@check("CHAN-SOURCE", "It drops a numbered envelope that comes from a node where its sender does not sit.")
async def drops_from_another_node(tester: Tester) -> None:
    link, draft = await tester.links.greeted(tester.elsewhere), tester.idle()
    tester.trying("a peer's next envelope, on the link of another node", draft)
    await stranger_requests.flush(tester, link, draft)
    await tester.resumed()
    require(tester.me.position != draft.position, "an acknowledgement of it")
    await tester.settle()


@check("CHAN-DIRECT", "It drops an unnumbered envelope that a third node delivers.")
async def drops_what_is_passed_on(tester: Tester) -> None:
    link = await tester.links.greeted(tester.elsewhere)
    what = "a request, on the link of a node other than its seat's"
    await stranger_requests.ignores(tester, what, tester.stranger(), link=link)


@check(
    "CHAN-GAP", "It drops a resume of a channel that is not its sender's, and no gap comes without a `hash`."
)
async def doubts_a_resume(tester: Tester) -> None:
    other, start = tester.stranger(), len(tester.link.heard)
    resume = tester.unnumbered(RESUME, {"channel": other.channel}, {"seat": other.seat})
    await tester.drops("a resume of another holon's channel", resume)
    for heard in tester.link.heard[start:]:
        if heard.kind == ACK and heard.fields["channel"] == other.channel:
            raise RuleBroken(f"{heard}")
    before = tester.me.position
    tester.trying("a resume that is ahead of the cursor, with no `hash`")
    ack = await tester.resumed(claim={"n": before.n + 5})
    require(ack.stated == before, f"{ack}")
