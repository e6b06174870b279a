"""The end of the connection, what holds after it, and the target as the one that asks."""

from holon_node.conformance import stranger_requests, task_steps
from holon_node.conformance.checks import worker
from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.personas import Draft, Map
from holon_node.conformance.results import require
from holon_node.conformance.tester import ALLOWING, Tester, check
from holon_protocol.cards import open_card
from holon_protocol.connections import ANSWER, CLOSED, REQUEST
from holon_protocol.messages import MESSAGE
from holon_protocol.tasks import OPEN, Move


async def _apart(tester: Tester) -> None:
    if tester.connected:
        await tester.part()


async def _is_accepted(tester: Tester, what: str) -> bool:
    """A request that is no newer is accepted only from a peer that is still connected."""
    return bool((await stranger_requests.answers_us(tester, what)).fields["outcome"] == "accepted")


async def _asked(tester: Tester) -> Heard:
    """The target's open request."""
    tester.cues.need()
    if tester.asking is None:
        await _apart(tester)
        start = len(tester.link.heard)
        tester.asking = await tester.cue(
            lambda: tester.first(REQUEST, start), "connect", node=tester.here.node
        )
    return tester.asking


async def _repeated(tester: Tester) -> Heard:
    """The request on a new link, once all that was sent on the old one has been read."""
    await tester.resumed()
    await tester.relink()
    tester.asking = await tester.links.until(
        lambda: tester.first(REQUEST), "request on a new link", tester.link
    )
    return tester.asking


def _answer(tester: Tester, round: int, outcome: str, **fields: object) -> Draft:
    content: Map = {"card": tester.me.card(), "allowed": ALLOWING} if outcome == "accepted" else {}
    return tester.unnumbered(ANSWER, {"round": round, "outcome": outcome, **fields}, content)


async def _accept(tester: Tester) -> None:
    asking = await _asked(tester)
    answer = _answer(tester, asking.fields["round"], "accepted")
    tester.trying("an acceptance of its request", answer)
    await tester.resumed(answer)
    tester.round, tester.asking, tester.connected = asking.fields["round"], None, True
    tester.granted = asking.content.get("allowed", ())


@check("CONN-CLOSED", "It ignores a goodbye with a lower round than its own.")
async def ignores_a_late_goodbye(tester: Tester) -> None:
    await tester.send("a connection.closed", tester.numbered(CLOSED, {"round": tester.round - 1}))
    tester.connected = await _is_accepted(
        tester, "a connection.closed with a lower round, and then a request"
    )
    require(tester.connected, "a decline, so the connection had ended")


@check(
    "TASK-RECEIVE", "A task can still end after the connection has.", ignores_a_late_goodbye, worker.withdraws
)
async def ends_a_task_while_apart(tester: Tester) -> None:
    task = await task_steps.offered(tester)
    await _apart(tester)
    await task_steps.takes(tester, task, Move.CANCEL, "a connection.closed, and then a cancel")
    require(task.state not in OPEN, "an acknowledgement, and no answer to the cancel")


@check("CONN-CLOSED", "A goodbye with the present round ends the connection, and gets no goodbye in return.")
async def takes_a_goodbye(tester: Tester) -> None:
    await _apart(tester)
    tester.connected = await _is_accepted(
        tester, "a connection.closed, and then a request with a false ticket"
    )
    require(not tester.connected, "an acceptance, so the connection had not ended")
    require(all(each.kind != CLOSED for each in tester.taken), "a connection.closed in return")


@check("CONN-PERMIT", "It refuses as `not-connected` what needs a permission, once apart.", takes_a_goodbye)
async def refuses_while_apart(tester: Tester) -> None:
    await tester.refuses("a message, after a connection.closed", tester.numbered(MESSAGE), "not-connected")


@check("CONN-REQUEST", "It declines a replayed request, which cannot undo a disconnection.", takes_a_goodbye)
async def declines_a_replay(tester: Tester) -> None:
    what = "a request with the old round, after a connection.closed"
    answer = await stranger_requests.answers(tester, what, tester.me, round=tester.round, secret=None)
    tester.connected = answer.fields["outcome"] == "accepted"
    require((answer.fields["outcome"], answer.fields.get("reason")) == ("declined", "declined"), f"{answer}")


@check("CHAN-TAKE", "It keeps its cursor through a disconnection and a new link.", takes_a_goodbye)
async def keeps_its_cursor(tester: Tester) -> None:
    await tester.settle()
    before = tester.me.position
    tester.trying("a connection.closed, and on a new link a resume from 0")
    await tester.link.close()
    tester.link = await tester.links.greeted(tester.here)
    ack = await tester.resumed(claim={"n": 0})
    tester.me.position = before
    require(ack.stated == before, f"{ack}, when it had acknowledged envelope {before.n}")


@check("CONN-ASK", "It asks with its own card, and a round one above the highest so far.", takes_a_goodbye)
async def asks(tester: Tester) -> None:
    request = await _asked(tester)
    require(request.fields["round"] == tester.round + 1, f"{request}, when the highest was {tester.round}")
    require(
        open_card(request.content["card"]).seat.hash == request.header["seat"], "a request with another card"
    )


@check("CONN-REPEAT", "It repeats an open request on each new link, with the same round.", takes_a_goodbye)
async def asks_again(tester: Tester) -> None:
    round = (await _asked(tester)).fields["round"]
    tester.trying("no answer to its request, and then a new link")
    request = await _repeated(tester)
    require(request.fields["round"] == round, f"{request}, after round {round}")


@check(
    "CONN-ANSWERED",
    "It drops an answer to an older round, leaps past `latest`, and takes an acceptance.",
    asks_again,
)
async def reads_answers(tester: Tester) -> None:
    round = (await _asked(tester)).fields["round"]
    tester.trying("an acceptance and a decline of an older round, `pending`, and then a new link")
    stale = (_answer(tester, round - 1, outcome) for outcome in ("accepted", "declined"))
    await tester.links.say(tester.link, *stale, _answer(tester, round, "pending"))
    await _repeated(tester)
    tester.trying(f"a decline whose `latest` is {round + 5}, and then a new link")
    await tester.links.say(
        tester.link, _answer(tester, round, "declined", reason="declined", latest=round + 5)
    )
    request = await _repeated(tester)
    require(request.fields["round"] == round + 6, f"{request}")
    await _accept(tester)
    # It postpones this kind for as long as it is `requested`.
    await tester.takes("an acceptance of its request, and then a connection.allowed", tester.idle())


@check(
    "CONN-CLOSE", "It ends a connection with `connection.closed`, which has its highest round.", reads_answers
)
async def says_goodbye(tester: Tester) -> None:
    start = len(tester.taken)
    closed = await tester.cue(lambda: tester.first_taken(CLOSED, start), "disconnect")
    tester.connected = False
    require(closed.fields["round"] == tester.round, f"{closed}, when the highest was {tester.round}")
