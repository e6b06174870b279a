"""The end of the connection, what holds after it, and the target as the one that asks."""

from holon_node.conformance import stranger_requests, task_steps
from holon_node.conformance.checks import worker
from holon_node.conformance.findings import check, require
from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.personas import Draft, Map
from holon_node.conformance.visits import ALLOWING, Visit
from holon_protocol.cards import open_card
from holon_protocol.connections import ANSWER, CLOSED, REQUEST
from holon_protocol.messages import MESSAGE
from holon_protocol.tasks import OPEN, Move


async def _apart(visit: Visit) -> None:
    if visit.connected:
        await visit.part()


async def _is_accepted(visit: Visit, what: str) -> bool:
    """A request that is no newer is accepted only from a peer that is still connected."""
    request = stranger_requests.request(visit, visit.me, visit.round, allowed=ALLOWING)
    return bool(
        (await stranger_requests.answers(visit, what, visit.me, request)).fields["outcome"] == "accepted"
    )


async def _asked(visit: Visit) -> Heard:
    """The target's open request."""
    visit.cues.need()
    if visit.asking is None:
        await _apart(visit)
        start = len(visit.link.heard)
        visit.asking = await visit.cue(lambda: visit.first(REQUEST, start), "connect", node=visit.here.node)
    return visit.asking


async def _repeated(visit: Visit) -> Heard:
    """The request on a new link, once all that was sent on the old one has been read."""
    await visit.resumed()
    await visit.relink()
    visit.asking = await visit.links.until(lambda: visit.first(REQUEST), "request on a new link", visit.link)
    return visit.asking


def _answer(visit: Visit, round: int, outcome: str, **fields: object) -> Draft:
    content: Map = {"card": visit.me.card(), "allowed": ALLOWING} if outcome == "accepted" else {}
    return visit.unnumbered(ANSWER, {"round": round, "outcome": outcome, **fields}, content)


async def _accept(visit: Visit) -> None:
    asking = await _asked(visit)
    answer = _answer(visit, asking.fields["round"], "accepted")
    visit.trying("an acceptance of its request", answer)
    await visit.resumed(answer)
    visit.round, visit.asking, visit.connected = asking.fields["round"], None, True
    visit.granted = asking.content.get("allowed", ())


@check("CONN-CLOSED", "It ignores a goodbye with a lower round than its own.")
async def ignores_a_late_goodbye(visit: Visit) -> None:
    await visit.send("a connection.closed", visit.numbered(CLOSED, {"round": visit.round - 1}))
    visit.connected = await _is_accepted(visit, "a connection.closed with a lower round, and then a request")
    require(visit.connected, "a decline, so the connection had ended")


@check(
    "TASK-RECEIVE", "A task can still end after the connection has.", ignores_a_late_goodbye, worker.withdraws
)
async def ends_a_task_while_apart(visit: Visit) -> None:
    task = await task_steps.offered(visit)
    await _apart(visit)
    (await task_steps.move(visit, task, Move.CANCEL, "a connection.closed, and then a cancel")).taken()
    require(task.state not in OPEN, "an acknowledgement, and no answer to the cancel")


@check("CONN-CLOSED", "A goodbye with the present round ends the connection, and gets no goodbye in return.")
async def takes_a_goodbye(visit: Visit) -> None:
    await _apart(visit)
    visit.connected = await _is_accepted(visit, "a connection.closed, and then a request with a false ticket")
    require(not visit.connected, "an acceptance, so the connection had not ended")
    require(all(each.kind != CLOSED for each in visit.taken), "a connection.closed in return")


@check("CONN-PERMIT", "It refuses as `not-connected` what needs a permission, once apart.", takes_a_goodbye)
async def refuses_while_apart(visit: Visit) -> None:
    await visit.refuses("a message, after a connection.closed", visit.numbered(MESSAGE), "not-connected")


@check("CONN-REQUEST", "It declines a replayed request, which cannot undo a disconnection.", takes_a_goodbye)
async def declines_a_replay(visit: Visit) -> None:
    request = stranger_requests.request(visit, visit.me, visit.round, secret=None)
    answer = await stranger_requests.answers(
        visit, "a request with the old round, after a connection.closed", visit.me, request
    )
    visit.connected = answer.fields["outcome"] == "accepted"
    require((answer.fields["outcome"], answer.fields.get("reason")) == ("declined", "declined"), f"{answer}")


@check("CHAN-TAKE", "It keeps its cursor through a disconnection and a new link.", takes_a_goodbye)
async def keeps_its_cursor(visit: Visit) -> None:
    await visit.settle()
    before = visit.me.position
    visit.trying("a connection.closed, and on a new link a resume from 0")
    await visit.link.close()
    visit.link = await visit.links.greeted(visit.here)
    ack = await visit.resumed(claim={"n": 0})
    visit.me.position = before
    require(ack.stated == before, f"{ack}, when it had acknowledged envelope {before.n}")


@check("CONN-ASK", "It asks with its own card, and a round one above the highest so far.", takes_a_goodbye)
async def asks(visit: Visit) -> None:
    request = await _asked(visit)
    require(request.fields["round"] == visit.round + 1, f"{request}, when the highest was {visit.round}")
    require(
        open_card(request.content["card"]).seat.hash == request.header["seat"], "a request with another card"
    )


@check("CONN-REPEAT", "It repeats an open request on each new link, with the same round.", takes_a_goodbye)
async def asks_again(visit: Visit) -> None:
    round = (await _asked(visit)).fields["round"]
    visit.trying("no answer to its request, and then a new link")
    request = await _repeated(visit)
    require(request.fields["round"] == round, f"{request}, after round {round}")


@check(
    "CONN-ANSWERED",
    "It drops an answer to an older round, leaps past `latest`, and takes an acceptance.",
    asks_again,
)
async def reads_answers(visit: Visit) -> None:
    round = (await _asked(visit)).fields["round"]
    visit.trying("an acceptance and a decline of an older round, `pending`, and then a new link")
    stale = (_answer(visit, round - 1, outcome) for outcome in ("accepted", "declined"))
    await visit.links.say(visit.link, *stale, _answer(visit, round, "pending"))
    await _repeated(visit)
    visit.trying(f"a decline whose `latest` is {round + 5}, and then a new link")
    await visit.links.say(visit.link, _answer(visit, round, "declined", reason="declined", latest=round + 5))
    request = await _repeated(visit)
    require(request.fields["round"] == round + 6, f"{request}")
    await _accept(visit)
    # It postpones this kind for as long as it is `requested`.
    await visit.takes("an acceptance of its request, and then a connection.allowed", visit.idle())


@check(
    "CONN-CLOSE", "It ends a connection with `connection.closed`, which has its highest round.", reads_answers
)
async def says_goodbye(visit: Visit) -> None:
    start = len(visit.taken)
    closed = await visit.cue(
        lambda: next((each for each in visit.taken[start:] if each.kind == CLOSED), None), "disconnect"
    )
    visit.connected = False
    require(closed.fields["round"] == visit.round, f"{closed}, when the highest was {visit.round}")
