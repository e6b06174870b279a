"""Widens a founder's choice, if its owner allows that: finds strangers, and asks them to connect.

This only makes peers. Whether one connects, and what it allows the founder, is its own policy's business, and
`recruitment.py` then treats it like any other peer. The founder allows it nothing in return.
"""

from collections.abc import Callable
from functools import partial

from holon_node.automation.teams import records, settings
from holon_node.automation.teams.records import RECRUITING, Founded, Place
from holon_node.automation.workflows import Countdown, is_over
from holon_node.core.features import objection_to
from holon_node.core.hooks import Proposal
from holon_node.core.operations import Call
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.timers import add_job, defer
from holon_node.peering.connections import disconnection, discovery, handshake, known_cards, peers
from holon_node.work.reputation import evidence_store, policy
from holon_protocol.connections import State

SEARCHING = "team.searching"  # a kind of job
FOR_ONE_PLACE = 8
NEXT_AFTER_MS = 10_000  # a stranger whose owner has to be asked does not hold up the next


def advance(step: Step, team: Founded, place: Place) -> tuple[Founded, Place] | None:
    """The next step for a place that no peer can fill, or None if there is nothing left to try or await."""
    domain = place.invitation.domain
    if place.chosen is not None or not settings.RECRUITING.of(step).takes_strangers(domain):
        return None
    if place.state != "seeking":
        place = place.changed(state="seeking", limit=None)
    if place.strangers is None:
        add_job(step, SEARCHING, _subject(team, domain))
        return team, place
    is_awaited = any(each.state is State.REQUESTED for each in _asked(step, team, domain))
    if is_awaited and place.limit is not None and not is_over(step, place.limit):
        return team, place
    for index, stranger in enumerate(place.strangers):
        if stranger not in team.asked and _ask(step, team, place, stranger):
            return team.changed(asked=(*team.asked, stranger)), place.changed(
                strangers=place.strangers[index + 1 :],
                limit=Countdown.start(step, NEXT_AFTER_MS),
                until=Countdown.start(step, team.answer_within_ms),
            )
    until = place.until or Countdown.start(step, team.answer_within_ms)
    if is_awaited and not is_over(step, until):
        return team, place.changed(strangers=(), limit=until, until=until)
    return None


def reasons(scope: Scope, team: Founded, place: Place) -> list[str]:
    """In words, why no stranger became a candidate."""
    if place.strangers is None:
        return []
    told = [
        f"{each.name}: it {'did not answer' if each.state is State.REQUESTED else 'declined to connect'}"
        for each in _asked(scope, team, place.invitation.domain)
        if each.state is not State.CONNECTED
    ]
    if not handshake.has_room(scope):
        return [*told[:10], "this holon has too many peers to ask another stranger"]
    return [*told[:10], "a search found no other stranger that may be asked"]


def _subject(team: Founded, domain: str) -> str:
    return f"{team.key}\n{domain}"


def _asked(scope: Scope, team: Founded, domain: str) -> list[peers.PeerRecord]:
    found = (peers.peer_or_new(scope, each) for each in team.asked)
    return [each for each in found if each.card and domain in each.card.profile.charter.domains]


def _is_ours(peer: peers.PeerRecord) -> bool:
    """Whether it has an open request that no owner made."""
    return peer.state is State.REQUESTED and peer.asking is not None and peer.asking.by_policy


def _may_ask(scope: Scope, stranger: str, domain: str) -> bool:
    """No rule answers for the owner: one that was turned away, or whose own request waits, is left alone."""
    peer = peers.peer_or_new(scope, stranger)
    return (
        (peer.state is State.DISCONNECTED or _is_ours(peer))
        and not peer.turned_away
        and objection_to(scope, Proposal("connection", stranger)) is None
        and policy.obstacle_to_picking(scope, stranger, domain) is None
    )


def _ask(step: Step, team: Founded, place: Place, stranger: str) -> bool:
    if not _may_ask(step, stranger, domain := place.invitation.domain):
        return False
    if _is_ours(peer := peers.peer_or_new(step, stranger)):  # for another team
        return True
    if (known := known_cards.get(step, stranger)) is None or not handshake.has_room(step):
        return False
    note = f"To offer the role {place.invitation.role} in the team {team.name}. "
    note += f"That needs the permissions task:membership and task:{domain}."
    asking = peers.Asking(allowed=(), note=note, by_policy=True)
    handshake.ask(step, peer.with_card(known.card), known.card.seat.node, known.addresses, asking)
    return True


async def search(call: Call, subject: str) -> Callable[[Step], object]:
    key, _, domain = subject.partition("\n")
    found = await discovery.candidates(call, domain, None)
    await evidence_store.loaded_index(call.scope())
    serving = [each.id for each in found if not each.connected and domain in each.charter.domains]
    return partial(_found, key, domain, serving[: known_cards.KEPT])


def _found(key: str, domain: str, found: list[str], step: Step) -> None:
    if (team := records.get(step, key)) is None:
        return
    ranked = sorted(
        (each for each in found if each != team.id and _may_ask(step, each, domain)),
        key=lambda each: policy.standing_of(step, each, domain).order,
    )
    waiting = [each for each in team.places if each.invitation.domain == domain and each.strangers is None]
    best = tuple(ranked[: FOR_ONE_PLACE * len(waiting)])
    places = tuple(each.changed(strangers=best) if each in waiting else each for each in team.places)
    records.save(step, team.changed(places=places))
    defer(step, RECRUITING, key)


def answered(step: Step, entry: Entry) -> None:
    """A connection has begun or ended, which a team may have been waiting for."""
    for team in records.founded(step):
        if entry.data["peer"] in team.asked:
            defer(step, RECRUITING, team.key)


def withdraw(step: Step, team: Founded) -> Founded:
    """Takes back the requests that are still open, unless another team waits for them too."""
    needed = {stranger for each in records.founded(step) if each.key != team.key for stranger in each.asked}
    for stranger in team.asked:
        if stranger not in needed and _is_ours(peer := peers.peer_or_new(step, stranger)):
            # Not the owner's no, so it may be asked again for another team.
            peers.save(step, disconnection.turn_away(step, peer, block=False).changed(turned_away=False))
    return team.changed(asked=())
