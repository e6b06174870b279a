"""Skills: this holon's own, which its card outlines, and the copies that it keeps of its peers'."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import ValidationError

from holon_node.core import history
from holon_node.core.envelope_kinds import Arrival, EnvelopeKind, Postpone
from holon_node.core.errors import HolonError, quoted
from holon_node.core.holons import CHARTER_CHANGED, all_holons
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope, Step
from holon_node.core.tables import often_read, table_of
from holon_node.core.transaction import Transaction
from holon_node.peering.channels import outbox
from holon_node.peering.connections import peers
from holon_node.work.tasks import records, schemas
from holon_protocol.cards import issue_card
from holon_protocol.connections import State
from holon_protocol.errors import NotAllowed
from holon_protocol.skills import ALL_BYTES, ASK, SKILLS, TELL, Skill, Skills, outline_of
from holon_protocol.values import Items, Value

# A function's schemas only describe it. It checks its own input, and takes more than they do: "3" for 3.
Source = Literal["group", "owner", "program", "function"]


class OwnSkill(Value):
    skill: Skill
    source: Source


class Learned(Value):
    outline: bytes | None = None  # the hash in the peer's card when it told us
    skills: Items[Skill] = ()


class Told(Value):
    outline: bytes | None = None
    place: int  # of our latest answer, in the outbox


OWN = often_read(table_of("skills", OwnSkill))
LEARNED = often_read(table_of("peer_skills", Learned))
TOLD = table_of("skills_told", Told)


def own(scope: Scope) -> tuple[Skill, ...]:
    return tuple(each.skill for _, each in scope.scan(OWN))


def own_skill(scope: Scope, domain: str) -> Skill | None:
    return None if (row := scope.get(OWN, domain.encode())) is None else row.skill


def source_of(scope: Scope, domain: str) -> Source | None:
    return None if (row := scope.get(OWN, domain.encode())) is None else row.source


def of_peer(scope: Scope, peer_id: str) -> tuple[Skill, ...]:
    """There are none while the peer's card shows that our copy is out of date."""
    if (row := scope.get(LEARNED, peer_id.encode())) is None:
        return ()
    return row.skills if row.outline == _outline_hash(peers.peer_or_new(scope, peer_id)) else ()


def publish(step: Step, skill: Skill, source: Source) -> None:
    step.put(OWN, skill.domain.encode(), OwnSkill(skill=skill, source=source))
    _update_card(step)


def withdraw(step: Step, domain: str) -> None:
    step.put(OWN, domain.encode(), None)
    _update_card(step)


def publish_for_groups(step: Step, skills: Sequence[Skill]) -> None:
    """Replaces all that groups supply."""
    earlier = [each.skill for _, each in step.scan(OWN) if each.source == "group"]
    for skill in earlier:
        step.put(OWN, skill.domain.encode(), None)
    for skill in skills:
        step.put(OWN, skill.domain.encode(), OwnSkill(skill=skill, source="group"))
    if earlier or skills:
        _update_card(step)


def _update_card(step: Step) -> None:
    holon, fix = step.holon, "`holon-node skill list` shows them, and `skill remove` makes room."
    try:
        outline = outline_of(Skills(skills=own(step)).skills)
    except ValidationError:
        problem = f"A holon may have {SKILLS} skills, which take {ALL_BYTES >> 10} KiB together."
        raise HolonError("refused", problem, fix) from None
    if outline == holon.card.profile.skills:
        return
    try:
        profile = holon.card.profile.changed(skills=outline)
        card = issue_card(step.signing_key, holon.seat, profile, holon.card.revision + 1)
    except NotAllowed as error:
        problem = f"There is no room for the skills: {error}."
        raise HolonError("refused", problem, "Shorten the charter, or remove a skill.") from None
    step.save_holon(holon.changed(signed_card=card.signed))
    data = {
        "charter": profile.charter.model_dump(mode="json"),
        "published": profile.published,
        "revision": card.revision,
        "skills": [each.domain for each in outline.summaries] if outline else [],
    }
    history.record(step, Entry(CHARTER_CHANGED, data, ("config",)))


def check_input(step: Step, peer_id: str, domain: str, input: Any) -> None:
    """Raises if the peer has said that it takes something else."""
    is_unattended = step.source.startswith(("group:", "plugin:"))
    for skill in of_peer(step, peer_id):
        # A function's skill appears unasked, and code that handles its rejections would not expect an error.
        if skill.domain != domain or (is_unattended and skill.accepted_schema is not None):
            continue
        if wrong := schemas.input_mismatch(skill.checked_schema, input):
            raise HolonError(
                "invalid",
                f"The input does not fit the skill {quoted(domain)} of "
                f"{quoted(peers.name_of(step, peer_id))}, at {wrong}.",
                "Nothing was sent. `holon-node skill list PEER` shows what it takes, "
                "and --anyway sends this as it is.",
            )


def unfit_offer(scope: Scope, record: records.Record) -> str | None:
    """How an offer misses the schema that we published. Its requester need not have checked."""
    row = scope.get(OWN, record.conditions.domain.encode())
    if row is None or row.source == "function" or row.skill.checked_schema is None:
        return None
    work = scope.get(records.OFFERS, record.id.encode())
    wrong = schemas.own_input_mismatch(row.skill.checked_schema, work and work.input)
    return wrong and f"the input does not fit at {wrong}"


def check_result(scope: Scope, domain: str, result: Any) -> None:
    row = scope.get(OWN, domain.encode())
    if row is None or row.source == "function" or row.skill.result_schema is None:
        return
    if wrong := schemas.mismatch(row.skill.result_schema, result):
        problem = f"The result does not fit this holon's skill {quoted(domain)}, at {wrong}."
        raise HolonError("invalid", problem, "`holon-node skill list` shows what it promises.")


def _outline_hash(peer: peers.PeerRecord) -> bytes | None:
    # Most cards have no outline, and the search spares checking their signatures.
    if peer.signed_card is None or b"skills" not in peer.signed_card or (card := peer.card) is None:
        return None
    return card.profile.skills.hash if card.profile.skills else None


def learn(step: Step, peer_id: str, skills: Sequence[Skill]) -> None:
    peer, key = peers.peer_or_new(step, peer_id), peer_id.encode()
    row, old = Learned(outline=_outline_hash(peer), skills=tuple(skills)), step.get(LEARNED, key)
    if row != (old or Learned()):
        step.put(LEARNED, key, None if row == Learned() else row)
        peers.record(step, peer, "skills_learned", domains=[each.domain for each in skills])


def _is_behind(scope: Scope, peer: peers.PeerRecord) -> bool:
    known = scope.get(LEARNED, peer.id.encode()) or Learned()
    return peer.state is State.CONNECTED and known.outline != _outline_hash(peer)


def _catch_up(step: Step, peer: peers.PeerRecord) -> None:
    if not _is_behind(step, peer):
        return
    if _outline_hash(peer) is None:
        learn(step, peer.id, ())
    else:
        outbox.post(step, peer.id, ASK, Value())


def notice_card(step: Step, entry: Entry) -> None:
    _catch_up(step, peers.peer_or_new(step, entry.data["peer"]))


async def catch_up_at_start(runtime: Runtime) -> None:
    """An earlier version may have stored a card without understanding its outline."""

    def behind(view: Any) -> list[tuple[str, peers.PeerRecord]]:
        scopes = (Scope(runtime, view, each.id) for each in all_holons(view) if each.hold is None)
        return [
            (each.id, peer) for each in scopes for peer in peers.all_peers(each) if _is_behind(each, peer)
        ]

    def ask(transaction: Transaction) -> None:
        for holon_id, peer in behind(transaction):
            _catch_up(Step(runtime, transaction, holon_id, NODE), peer)

    with suppress(HolonError):  # on a full disk, inputs go unchecked until the next card or start
        if behind(runtime.view):
            await runtime.writer.decide(ask)


def _is_connected(step: Step, sender: str) -> bool:
    if (state := peers.peer_or_new(step, sender).state) is State.REQUESTED:
        raise Postpone  # its acceptance is still on its way
    return state is State.CONNECTED


def _asked(step: Step, arrival: Arrival[Value, Value]) -> None:
    if not _is_connected(step, peer_id := arrival.sender):
        return
    outline = step.holon.card.profile.skills
    channel, last = outbox.sending(step, peer_id), step.get(TOLD, peer_id.encode())
    told = Told(outline=outline.hash if outline else None, place=channel.n + 1)
    # Otherwise small questions could fill the outbox with large answers.
    if last is None or last.outline != told.outline or last.place <= channel.acknowledged_n:
        outbox.post(step, peer_id, TELL, Skills(skills=own(step)))
        step.put(TOLD, peer_id.encode(), told)


def _told(step: Step, arrival: Arrival[Value, Skills]) -> None:
    if _is_connected(step, arrival.sender) and _is_behind(step, peers.peer_or_new(step, arrival.sender)):
        learn(step, arrival.sender, arrival.content.skills)


KINDS = (EnvelopeKind(ASK, Value, Value, _asked), EnvelopeKind(TELL, Value, Skills, _told))
