"""Who is in a team. These take the team's own step."""

from holon_node.automation.teams import parts, records
from holon_node.automation.teams.records import MEMBERS, STREAM, Member
from holon_node.core import history
from holon_node.core.steps import Entry, Step
from holon_node.peering.connections import disconnection, peer_updates, peers
from holon_protocol.teams import Invitation


def enrol(team: Step, peer_id: str, agreed: Invitation) -> None:
    member = Member(
        id=peer_id, role=agreed.role, domain=agreed.domain, price=agreed.price, time_ms=team.time_ms
    )
    team.put(MEMBERS, records.role_key(peer_id, agreed.role), member)
    held = [each for each in records.members(team) if each.id == peer_id]
    expected = {
        "purpose": ", ".join(each.role for each in held),
        "domains": sorted({each.domain for each in held}),
    }
    peer_updates.role.within(team, {"peer": peer_id, "accountabilities": agreed.accountabilities, **expected})
    _record(team, "member_added", member, price=agreed.price)


def dismiss(team: Step, peer_id: str, role: str | None, why: str) -> bool:
    """False if it had no such role. With its last role the connection ends, unless it is the founder's."""
    gone = [each for each in records.members(team, role) if each.id == peer_id]
    for member in gone:
        team.put(MEMBERS, records.role_key(member.id, member.role), None)
        _record(team, "member_removed", member, text=why)
    if gone and peer_id != team.holon.parent and all(each.id != peer_id for each in records.members(team)):
        disconnection.turn_away(team, peers.peer_or_new(team, peer_id), block=False)
    return bool(gone)


def connection_ended(team: Step, entry: Entry) -> None:
    dismiss(team, entry.data["peer"], None, "the connection ended")


def _record(team: Step, what: str, member: Member, **more: object) -> None:
    data = {"peer": member.id, "name": peers.name_of(team, member.id), "role": member.role, **more}
    history.record(team, Entry(f"team.{what}", data, (STREAM,)))
    parts.stir_all(team)
