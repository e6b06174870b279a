"""Requests, tickets, permissions and introductions, while the tester is connected."""

from contextlib import suppress

from holon_node.conformance import stranger_requests, task_steps
from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.personas import Draft, Persona, spoiled
from holon_node.conformance.results import RuleBroken, Untested, require
from holon_node.conformance.tester import ALLOWING, Tester, check
from holon_protocol.cards import open_card
from holon_protocol.connections import ALLOWED, ANSWER, CARD, CLOSED, INTRODUCTION
from holon_protocol.messages import MESSAGE
from holon_protocol.tasks import Move

_NEEDING = ("introduce", "message", "task")


def _needing(tester: Tester, permission: str) -> Draft:
    if permission == "message":
        return tester.numbered(MESSAGE)
    if permission == "task":
        fields = {"task": task_steps.new_task(tester).id, "domain": f"conform-{tester.random(4).hex()}"}
        return tester.numbered(Move.OFFER.value, fields, {"goal": task_steps.GOAL})
    return tester.numbered(INTRODUCTION, None, {"card": _own_card(tester)})  # which would have no effect


def _own_card(tester: Tester) -> bytes:
    answers = (each for each in tester.links.heard if each.kind == ANSWER and each.to == tester.me.id)
    if (card := next(answers).content.get("card")) is None:
        raise Untested("The target's answer had no card.")
    return bytes(card)


async def _is_refused_what_it_lacks(tester: Tester, context: str = "") -> None:
    lacking = [each for each in _NEEDING if each not in tester.granted]
    if not lacking:
        raise Untested("The ticket allows message, task and introduce, so nothing is left to refuse.")
    for permission in lacking:
        draft = _needing(tester, permission)
        await tester.refuses(
            f"{context}an envelope that needs `{permission}`, which it has not allowed", draft, "not-allowed"
        )


async def _allowed(tester: Tester, allow: list[str]) -> Heard:
    tester.cues.need()
    start = len(tester.taken)
    return await tester.cue(
        lambda: tester.first_taken(ALLOWED, start),
        "allow",
        allow=allow,
    )


async def _turn_away(tester: Tester, guest: Persona, round: int) -> None:
    """Ends a connection that should never have been made."""
    with suppress(RuleBroken):
        await tester.links.say(tester.link, tester.numbered(CLOSED, {"round": round}, by=guest))
        await tester.resumed()
    tester.leftovers.append(f"a second peer ({guest.id}), which was told goodbye")


@check(
    "CONN-ANSWER",
    "An acceptance has its card and its highest round, and a decline the round asked and a reason.",
)
async def answers_in_full(tester: Tester) -> None:
    what = "a connected peer's request, with a lower round"
    answer = await stranger_requests.answers_us(tester, what, round=tester.round - 1, secret=None)
    if answer.fields["outcome"] == "accepted":
        require(answer.fields["round"] == tester.round, f"{answer}, when it had taken round {tester.round}")
        card = answer.content.get("card")
        require(
            card and open_card(card).seat.hash == answer.header["seat"], "an acceptance without its own card"
        )
    answer = await stranger_requests.answers(tester, "a false ticket, in round 7", round=7)
    require(answer.fields["round"] == 7 and answer.fields.get("reason"), f"{answer}")


@check("CONN-REQUEST", "It accepts a connected peer's request again, whatever its secret.")
async def accepts_a_repeat(tester: Tester) -> None:
    answer = await stranger_requests.answers_us(
        tester, "the first request again", secret=tester.ticket.secret
    )
    require(answer.fields["outcome"] == "accepted", f"{answer}")


@check("CONN-TICKET", "It honours a ticket for one request only.")
async def uses_up_a_ticket(tester: Tester) -> None:
    guest = tester.stranger()
    what = "a second holon's request with the same ticket"
    answer = await stranger_requests.answers(tester, what, guest, secret=tester.ticket.secret)
    if answer.fields["outcome"] == "accepted":
        await _turn_away(tester, guest, 1)
    require(answer.fields["outcome"] == "declined", f"{answer}")


@check("CONN-OWN-CARD", "It drops a request with another seat's card, or with a round above 2^32.")
async def drops_a_borrowed_card(tester: Tester) -> None:
    asker = tester.stranger()
    twin = tester.stranger(identity=asker.identity, epoch=2)
    for what, card in (
        ("another holon's card", tester.stranger().card()),
        ("the card of another of its seats", twin.card()),
    ):
        await stranger_requests.ignores(tester, f"a request with {what}", asker, card=card)
    await stranger_requests.ignores(tester, "a request with the round 2^32 + 1", asker, round=2**32 + 1)
    await stranger_requests.answers(tester, "a request with the round 2^32", asker, round=2**32)


@check("CONN-PERMIT", "It refuses as `not-allowed` what needs a permission that it has not given.")
async def refuses_what_is_not_allowed(tester: Tester) -> None:
    await _is_refused_what_it_lacks(tester)


@check(
    "CONN-GRANT",
    "An `allowed` list that arrives changes nothing that it allows.",
    refuses_what_is_not_allowed,
)
async def takes_no_permission_from_a_peer(tester: Tester) -> None:
    await tester.takes("a connection.allowed", tester.numbered(ALLOWED, None, {"allowed": list(_NEEDING)}))
    await _is_refused_what_it_lacks(tester, "a connection.allowed with every permission, and then ")
    await tester.takes("the usual permissions again", tester.idle())


@check(
    "CONN-UPDATE", "It takes a peer's new card, and refuses one that is invalid or another's as `malformed`."
)
async def judges_a_new_card(tester: Tester) -> None:
    for what, card in (
        ("does not verify", spoiled(tester.me.card())),
        ("is another's", tester.stranger().card()),
    ):
        await tester.refuses(
            f"a connection.card that {what}", tester.numbered(CARD, None, {"card": card}), "malformed"
        )
    await tester.takes("a connection.card", tester.numbered(CARD, None, {"card": tester.me.card(revision=2)}))


@check("CONN-UPDATE", "It sends the whole list when a peer's permissions change.")
async def tells_of_new_permissions(tester: Tester) -> None:
    allow = list(_NEEDING) if set(tester.granted) != set(_NEEDING) else ALLOWING
    told = (await _allowed(tester, allow)).content["allowed"]
    require(
        set(told) >= set(allow), f"a connection.allowed that lacks {', '.join(sorted({*allow} - {*told}))}"
    )


@check(
    "CONN-INTRODUCED",
    "It refuses an invalid card as `malformed`, and takes its own or a peer's with no effect.",
)
async def judges_an_introduction(tester: Tester) -> None:
    if "introduce" not in tester.granted:
        await _allowed(tester, list(_NEEDING))
        tester.need("introduce")
    forged = tester.numbered(INTRODUCTION, None, {"card": spoiled(tester.stranger().card())})
    await tester.refuses("an introduction whose card does not verify", forged, "malformed")
    await tester.takes("an introduction to itself", _needing(tester, "introduce"))
    await tester.takes(
        "an introduction to the tester", tester.numbered(INTRODUCTION, None, {"card": tester.me.card()})
    )


@check("CONN-OWNER", "When its owner declines a pending request, it says so with that round.")
async def passes_on_a_decision(tester: Tester) -> None:
    tester.cues.need()
    asker, link = tester.stranger(), tester.link
    what, note = "a stranger's request with no ticket", "A conformance test. Decline it."
    answer = await stranger_requests.answers(tester, what, asker, round=4, secret=None, note=note)
    outcome = answer.fields["outcome"]
    if outcome == "accepted":
        await _turn_away(tester, asker, 4)
    if outcome != "pending":
        raise Untested("The target's policy does not leave a stranger's request to its owner.")
    tester.leftovers.append(f"a stranger's request ({asker.id}), for its owner to decline")

    def decided() -> Heard | None:
        answers = (each for each in link.heard if each.kind == ANSWER and each.to == asker.id)
        return next((each for each in answers if each.fields["outcome"] != "pending"), None)

    answer = await tester.cue(decided, "decline", peer=asker.id)
    tester.leftovers[-1] = f"a stranger's request ({asker.id}), which was declined"
    wanted = {"round": 4, "outcome": "declined", "reason": "declined"}
    require(all(answer.fields.get(key) == value for key, value in wanted.items()), f"{answer}")
