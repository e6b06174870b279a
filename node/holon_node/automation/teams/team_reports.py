"""Teams as their founder and members see them, the node's holarchy, and which alerts are resolved."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Literal

import trio

from holon_node.automation.teams import availability, parts, records
from holon_node.automation.teams.children import created_holons
from holon_node.automation.teams.children import records as children
from holon_node.automation.teams.records import Founded, TeamState
from holon_node.automation.teams.settings import TEAM
from holon_node.automation.workflows import task_duties
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.holons import all_holons
from holon_node.core.operations import Call, Exposure, procedure, query
from holon_node.core.reports import Duration, Reference, Report, as_time
from holon_node.core.steps import Event, Scope
from holon_node.peering.connections import peer_list, peers
from holon_node.work.reputation import evidence_store
from holon_node.work.tasks import records as tasks
from holon_protocol.tasks import Side, State


class Member(Report):
    id: str
    name: str
    kind: str | None
    role: str
    domain: str
    price: int  # for each task
    online: bool
    free: int | None  # how many more tasks it last said that it would take
    parts: int  # that it holds now
    score: float  # the team's own trust in it
    since: datetime


class Vacancy(Report):
    role: str
    state: str  # vacant, seeking, asking, offered, countered, agreed or joining
    peer: str | None
    name: str | None
    task: str | None  # the founder's offer of the role


class Team(Report):
    name: str
    id: str | None  # None until its roles are agreed
    state: TeamState
    text: str  # why it failed, or why a place stayed empty
    purpose: str
    domains: tuple[str, ...]
    recruits: bool
    members: tuple[Member, ...]
    vacancies: tuple[Vacancy, ...]
    tasks: tuple[str, ...]  # that it works on now


class Membership(Report):
    team: str
    name: str  # the team's
    founder: str  # by name
    role: str
    domain: str
    price: int


class Teams(Report):
    founded: tuple[Team, ...]
    member_of: tuple[Membership, ...]


class Unit(Report):
    id: str
    name: str
    kind: str | None
    local: bool
    online: bool


class Tie(Report):
    whole: str
    part: str
    relation: Literal["member", "founded", "child", "named"]
    role: str | None = None


class Holarchy(Report):
    units: tuple[Unit, ...]
    ties: tuple[Tie, ...]


def _member(own: Scope, member: records.Member, held: list[parts.Part]) -> Member:
    peer = peer_list.report(own, peers.peer_or_new(own, member.id))
    return Member(
        **peer.model_dump(include={"id", "name", "kind", "online"}),
        **member.model_dump(include={"role", "domain", "price"}),
        free=availability.of(own, member.id, member.domain).free,
        parts=sum(each.member == member.id and each.role == member.role for each in held),
        score=evidence_store.assess(own, member.id, member.domain).score,
        since=as_time(member.time_ms),
    )


def _vacancy(scope: Scope, place: records.Place) -> Vacancy:
    state = "countered" if task_duties.state_of(scope, place.task) is State.COUNTERED else place.state
    name = place.peer and peers.name_of(scope, place.peer)
    return Vacancy(role=place.invitation.role, state=state, peer=place.peer, name=name, task=place.task)


def report(scope: Scope, team: Founded) -> Team:
    own = created_holons.scope_of(scope, team.id) if team.state in ("forming", "active") else None
    held = parts.open_parts(own) if own else []
    members = [_member(own, each, held) for each in records.members(own)] if own else []
    vacancies = [_vacancy(scope, each) for each in team.places]
    taken = [each.role for each in members] + [each.role for each in vacancies]
    for name, role in TEAM.of(own).roles.items() if own else ():
        vacancies += [Vacancy(role=name, state="vacant", peer=None, name=None, task=None)] * (
            role.count - taken.count(name)
        )
    return Team(
        **team.model_dump(include={"name", "id", "state", "text", "recruits"}),
        purpose=own.holon.card.profile.charter.purpose if own else team.purpose,
        domains=own.holon.card.profile.charter.domains if own else (),
        members=tuple(sorted(members, key=lambda each: (each.role, each.name))),
        vacancies=tuple(vacancies),
        tasks=tuple(each.id for each in (tasks.open_tasks(own) if own else ()) if each.side is Side.WORKER),
    )


@query("team.show", code=Exposure("read"))
def show(scope: Scope, team: Reference) -> Team:
    """A team that this holon founded: its members, its empty places and its open tasks."""
    return report(scope, records.find(scope, team))


def _joined(scope: Scope) -> list[records.Membership]:
    return [
        each
        for each in records.memberships(scope)
        if task_duties.state_of(scope, each.task) is State.COMPLETED
    ]


@query("team.list", code=Exposure("read"))
def list_teams(scope: Scope) -> Teams:
    """The teams that this holon has founded, and its roles in any."""
    return Teams(
        founded=tuple(report(scope, each) for each in records.founded(scope)),
        member_of=tuple(
            Membership(
                **each.model_dump(include={"team", "role", "domain", "price"}),
                name=peers.name_of(scope, each.team),
                founder=peers.name_of(scope, each.founder),
            )
            for each in _joined(scope)
        ),
    )


@procedure("team.wait", code=Exposure("read"))
async def wait(call: Call, team: Reference, *, timeout: Duration | None = None) -> Team:
    """Returns once the founder has stopped looking: each place is filled, or was given up."""
    with trio.move_on_after(float("inf") if timeout is None else duration_ms(timeout) / 1000):
        while (found := records.find(call.scope(), team)).places:
            await call.runtime.signals.wait(records.topic(call.holon_id))
        return report(call.scope(), found)
    raise HolonError("timeout", "Some places are still being filled.", "`holon-node team show` says which.")


@procedure("holarchy", on_node=True)
async def holarchy(call: Call) -> Holarchy:
    """Each holon of this node, and each that is a member or a team of one, with what ties them."""
    runtime, units, ties = call.runtime, {}, []
    local = [each for each in all_holons(runtime.view) if each.is_listed]
    for holon in local:
        units[holon.id] = Unit(
            id=holon.id, name=holon.name, kind=holon.card.profile.kind, local=True, online=True
        )
    for scope in (Scope(runtime, runtime.view, each.id) for each in local):
        found = [
            Tie(whole=scope.id, part=e.id, relation="member", role=e.role) for e in records.members(scope)
        ]
        found += [Tie(whole=e.team, part=scope.id, relation="member", role=e.role) for e in _joined(scope)]
        for peer_id in sorted({end for tie in found for end in (tie.whole, tie.part)} - set(units)):
            peer = peer_list.report(scope, peers.peer_or_new(scope, peer_id))
            units[peer_id] = Unit(**peer.model_dump(include={"id", "name", "kind", "online"}), local=False)
        found += [Tie(whole=scope.id, part=e.id, relation="founded") for e in records.founded(scope) if e.id]
        found += [
            Tie(whole=scope.id, part=e.id, relation="child") for e in children.listed(scope, children.LIVE)
        ]
        found += [
            Tie(whole=scope.id, part=e.id, relation="named") for e in children.listed(scope, children.NAMED)
        ]
        ties += [each for each in found if each.part in units]
    return Holarchy(units=tuple(units.values()), ties=tuple(dict.fromkeys(ties)))


def _is_answered(scope: Scope, alert: Event) -> bool:
    offer = tasks.get(scope, alert.data["offer"])
    return offer is None or offer.state is not State.OFFERED


def _is_filled(scope: Scope, alert: Event) -> bool:
    team = records.get(scope, alert.data["team"])
    is_active = team is not None and (team.id, team.state) == (alert.data["id"], "active")
    if not is_active or (own := created_holons.scope_of(scope, alert.data["id"])) is None:
        return True
    return any(as_time(each.time_ms) > alert.time for each in records.members(own, alert.data["role"]))


def _is_tried_again(scope: Scope, alert: Event) -> bool:
    team = records.get(scope, alert.data["team"])
    return team is None or team.last_event != alert.seq


SETTLED: Mapping[str, Callable[[Scope, Event], bool]] = {
    "team.invited": _is_answered,
    "team.unfilled": _is_filled,
    "team.failed": _is_tried_again,
}
