"""Requests, tickets, permissions and introductions, while the tester is connected."""

from contextlib import suppress

from holon_node.conformance import stranger_requests, task_steps
from holon_node.conformance.findings import Broken, Untested, check, require
from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.personas import Draft, Persona, spoiled
from holon_node.conformance.visits import ALLOWING, Visit
from holon_protocol.cards import open_card
from holon_protocol.connections import ALLOWED, ANSWER, CARD, CLOSED, INTRODUCTION
from holon_protocol.messages import MESSAGE
from holon_protocol.tasks import Move

_NEEDING = ("introduce", "message", "task")


def _needing(visit: Visit, permission: str) -> Draft:
    if permission == "message":
        return visit.numbered(MESSAGE)
    if permission == "task":
        fields = {"task": task_steps.new_task(visit).id, "domain": f"conform-{visit.random(4).hex()}"}
        return visit.numbered(Move.OFFER.value, fields, {"goal": task_steps.GOAL})
    return visit.numbered(INTRODUCTION, None, {"card": _own_card(visit)})  # which would have no effect


def _own_card(visit: Visit) -> bytes:
    answers = (each for each in visit.links.heard if each.kind == ANSWER and each.to == visit.me.id)
    if (card := next(answers).content.get("card")) is None:
        raise Untested("The target's answer had no card.")
    return bytes(card)


async def _is_refused_what_it_lacks(visit: Visit, context: str = "") -> None:
    lacking = [each for each in _NEEDING if each not in visit.granted]
    if not lacking:
        raise Untested("The ticket allows message, task and introduce, so nothing is left to refuse.")
    for permission in lacking:
        draft = _needing(visit, permission)
        await visit.refuses(
            f"{context}an envelope that needs `{permission}`, which it has not allowed", draft, "not-allowed"
        )


async def _allowed(visit: Visit, allow: list[str]) -> Heard:
    visit.cues.need()
    start = len(visit.taken)
    return await visit.cue(
        lambda: next((each for each in visit.taken[start:] if each.kind == ALLOWED), None),
        "allow",
        allow=allow,
    )


async def _turn_away(visit: Visit, guest: Persona, round: int) -> None:
    """Ends a connection that should never have been made."""
    with suppress(Broken):
        await visit.links.say(visit.link, visit.numbered(CLOSED, {"round": round}, by=guest))
        await visit.resumed()
    visit.strays.append(f"a second peer ({guest.id}), which was told goodbye")


@check(
    "CONN-ANSWER",
    "An acceptance has its card and its highest round, and a decline the round asked and a reason.",
)
async def answers_in_full(visit: Visit) -> None:
    lower = stranger_requests.request(visit, visit.me, visit.round - 1, secret=None, allowed=ALLOWING)
    answer = await stranger_requests.answers(
        visit, "a connected peer's request, with a lower round", visit.me, lower
    )
    if answer.fields["outcome"] == "accepted":
        require(answer.fields["round"] == visit.round, f"{answer}, when it had taken round {visit.round}")
        card = answer.content.get("card")
        require(
            card and open_card(card).seat.hash == answer.header["seat"], "an acceptance without its own card"
        )
    asker = stranger_requests.stranger(visit)
    answer = await stranger_requests.answers(
        visit, "a false ticket, in round 7", asker, stranger_requests.request(visit, asker, 7)
    )
    require(answer.fields["round"] == 7 and answer.fields.get("reason"), f"{answer}")


@check("CONN-REQUEST", "It accepts a connected peer's request again, whatever its secret.")
async def accepts_a_repeat(visit: Visit) -> None:
    repeat = stranger_requests.request(
        visit, visit.me, visit.round, secret=visit.ticket.secret, allowed=ALLOWING
    )
    answer = await stranger_requests.answers(visit, "the first request again", visit.me, repeat)
    require(answer.fields["outcome"] == "accepted", f"{answer}")


@check("CONN-TICKET", "It honours a ticket for one request only.")
async def uses_up_a_ticket(visit: Visit) -> None:
    guest = stranger_requests.stranger(visit)
    request = stranger_requests.request(visit, guest, secret=visit.ticket.secret)
    answer = await stranger_requests.answers(
        visit, "a second holon's request with the same ticket", guest, request
    )
    if answer.fields["outcome"] == "accepted":
        await _turn_away(visit, guest, 1)
    require(answer.fields["outcome"] == "declined", f"{answer}")


@check("CONN-OWN-CARD", "It drops a request with another seat's card, or with a round above 2^32.")
async def drops_a_borrowed_card(visit: Visit) -> None:
    asker = stranger_requests.stranger(visit)
    twin = stranger_requests.stranger(visit, identity=asker.identity, epoch=2)
    for what, request in (
        (
            "another holon's card",
            stranger_requests.request(visit, asker, card=stranger_requests.stranger(visit).card()),
        ),
        ("the card of another of its seats", stranger_requests.request(visit, asker, card=twin.card())),
        ("the round 2^32 + 1", stranger_requests.request(visit, asker, 2**32 + 1)),
    ):
        await stranger_requests.ignores(visit, f"a request with {what}", asker, request)
    await stranger_requests.answers(
        visit, "a request with the round 2^32", asker, stranger_requests.request(visit, asker, 2**32)
    )


@check("CONN-PERMIT", "It refuses as `not-allowed` what needs a permission that it has not given.")
async def refuses_what_is_not_allowed(visit: Visit) -> None:
    await _is_refused_what_it_lacks(visit)


@check(
    "CONN-GRANT",
    "An `allowed` list that arrives changes nothing that it allows.",
    refuses_what_is_not_allowed,
)
async def takes_no_permission_from_a_peer(visit: Visit) -> None:
    await visit.takes("a connection.allowed", visit.numbered(ALLOWED, None, {"allowed": list(_NEEDING)}))
    await _is_refused_what_it_lacks(visit, "a connection.allowed with every permission, and then ")
    await visit.takes("the usual permissions again", visit.idle())


@check(
    "CONN-UPDATE", "It takes a peer's new card, and refuses one that is invalid or another's as `malformed`."
)
async def judges_a_new_card(visit: Visit) -> None:
    for what, card in (
        ("does not verify", spoiled(visit.me.card())),
        ("is another's", stranger_requests.stranger(visit).card()),
    ):
        await visit.refuses(
            f"a connection.card that {what}", visit.numbered(CARD, None, {"card": card}), "malformed"
        )
    await visit.takes("a connection.card", visit.numbered(CARD, None, {"card": visit.me.card(revision=2)}))


@check("CONN-UPDATE", "It sends the whole list when a peer's permissions change.")
async def tells_of_new_permissions(visit: Visit) -> None:
    allow = list(_NEEDING) if set(visit.granted) != set(_NEEDING) else ALLOWING
    told = (await _allowed(visit, allow)).content["allowed"]
    require(
        set(told) >= set(allow), f"a connection.allowed that lacks {', '.join(sorted({*allow} - {*told}))}"
    )


@check(
    "CONN-INTRODUCED",
    "It refuses an invalid card as `malformed`, and takes its own or a peer's with no effect.",
)
async def judges_an_introduction(visit: Visit) -> None:
    if "introduce" not in visit.granted:
        await _allowed(visit, list(_NEEDING))
        visit.need("introduce")
    forged = visit.numbered(INTRODUCTION, None, {"card": spoiled(stranger_requests.stranger(visit).card())})
    await visit.refuses("an introduction whose card does not verify", forged, "malformed")
    await visit.takes("an introduction to itself", _needing(visit, "introduce"))
    await visit.takes(
        "an introduction to the tester", visit.numbered(INTRODUCTION, None, {"card": visit.me.card()})
    )


@check("CONN-OWNER", "When its owner declines a pending request, it says so with that round.")
async def passes_on_a_decision(visit: Visit) -> None:
    visit.cues.need()
    asker, link = stranger_requests.stranger(visit), visit.link
    request = stranger_requests.request(visit, asker, 4, secret=None, note="A conformance test. Decline it.")
    outcome = (
        await stranger_requests.answers(visit, "a stranger's request with no ticket", asker, request)
    ).fields["outcome"]
    if outcome == "accepted":
        await _turn_away(visit, asker, 4)
    if outcome != "pending":
        raise Untested("The target's policy does not leave a stranger's request to its owner.")
    visit.strays.append(f"a stranger's request ({asker.id}), for its owner to decline")

    def decided() -> Heard | None:
        answers = (each for each in link.heard if each.kind == ANSWER and each.to == asker.id)
        return next((each for each in answers if each.fields["outcome"] != "pending"), None)

    answer = await visit.cue(decided, "decline", peer=asker.id)
    visit.strays[-1] = f"a stranger's request ({asker.id}), which was declined"
    wanted = {"round": 4, "outcome": "declined", "reason": "declined"}
    require(all(answer.fields.get(key) == value for key, value in wanted.items()), f"{answer}")
