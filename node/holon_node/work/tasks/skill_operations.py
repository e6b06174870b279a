"""The `skill` operations."""

from typing import Any

from holon_node.core.errors import HolonError, quoted
from holon_node.core.grants import permits
from holon_node.core.operations import Exposure, command, query
from holon_node.core.reports import Reference, Report, TypedDomain
from holon_node.core.steps import Scope, Step
from holon_node.peering.channels import outbox
from holon_node.peering.connections import peers
from holon_node.work.tasks import schemas, skills, task_servers
from holon_node.work.tasks.exposure import BY_DOMAIN
from holon_protocol import skills as wire
from holon_protocol.charters import Purpose
from holon_protocol.connections import State
from holon_protocol.skills import Schema
from holon_protocol.values import check_data


class Skill(Report):
    domain: str
    description: str
    input_schema: dict[str, Any] | None
    result_schema: dict[str, Any] | None
    peer: str | None  # None for this holon's own
    name: str  # of the holon that has it
    may_offer: bool  # the peer lets us offer tasks in this domain


def _report(scope: Scope, skill: wire.Skill, peer: peers.PeerRecord | None = None) -> Skill:
    is_connected = peer is not None and peer.state is State.CONNECTED
    return Skill(
        domain=skill.domain,
        description=skill.description,
        input_schema=check_data(skill.input_schema),  # a copy, since the row is shared
        result_schema=check_data(skill.result_schema),
        peer=peer.id if peer else None,
        name=peer.name if peer else scope.holon.name,
        may_offer=is_connected and peer is not None and permits(peer.granted, "task", skill.domain),
    )


@query("skill.list", role="operate", code=Exposure("read", agent_action=True))
def list_skills(scope: Scope, peer: Reference | None = None, *, of_peers: bool = False) -> list[Skill]:
    """What a peer takes and gives in each domain. With no peer it is this holon's own, or all its peers'."""
    if peer is not None:
        found = peers.find_peer(scope, peer)
        return [_report(scope, each, found) for each in skills.of_peer(scope, found.id)]
    return of_every_peer(scope) if of_peers else [_report(scope, each) for each in skills.own(scope)]


def of_every_peer(scope: Scope) -> list[Skill]:
    wanted = (each for each in peers.all_peers(scope) if each.state is State.CONNECTED)
    return [_report(scope, skill, each) for each in wanted for skill in skills.of_peer(scope, each.id)]


@command("skill.set")
def set_skill(
    step: Step,
    domain: TypedDomain,
    description: Purpose = "",
    *,
    input_schema: Schema | None = None,
    result_schema: Schema | None = None,
) -> Skill:
    """Publishes what this holon takes and gives in a domain. Its programs and results are held to that."""
    skill = wire.Skill(
        domain=domain, description=description, input_schema=input_schema, result_schema=result_schema
    )
    _publish_checked(step, skill, "owner")
    return _report(step, skill)


@command("skill.serve", has_method=False, token=Exposure("idempotent", "task.serve", BY_DOMAIN))
def serve(
    step: Step,
    domain: TypedDomain,
    description: Purpose = "",
    *,
    input_schema: Schema | None = None,
    result_schema: Schema | None = None,
    accepted_schema: Schema | None = None,
    derived: bool = False,
) -> None:
    """For the domain's server: publishes its skill. A `derived` one gives way to the owner's or a group's."""
    skill = wire.Skill(
        domain=domain,
        description=description,
        input_schema=input_schema,
        result_schema=result_schema,
        accepted_schema=accepted_schema,
    )
    task_servers.note_skill(step, domain)
    if not derived:
        _publish_checked(step, skill, "program")
    elif skills.source_of(step, domain) not in ("owner", "group") and step.holon.hold is None:
        try:
            step.transaction.attempt(skills.publish, step, skill, "function")
        except HolonError:  # there is no room, and an earlier program's skill would now be wrong
            skills.withdraw(step, domain)


def _publish_checked(step: Step, skill: wire.Skill, source: skills.Source) -> None:
    _check_changeable(step, skill.domain)
    for what, schema in (("input", skill.checked_schema), ("result", skill.result_schema)):
        if schema is not None:
            schemas.check_schema(schema, what)
    skills.publish(step, skill, source)


@command("skill.remove")
def remove(step: Step, domain: TypedDomain) -> Skill:
    """Withdraws a skill. One that a program published stays after the program has ended, until this."""
    _check_changeable(step, domain)
    if (skill := skills.own_skill(step, domain)) is None:
        problem = f"{step.holon.name} has no skill {quoted(domain)}."
        raise HolonError("unknown", problem, "`holon-node skill list` shows them.")
    skills.withdraw(step, domain)
    return _report(step, skill)


def _check_changeable(step: Step, domain: str) -> None:
    outbox.check_not_held(step)
    if skills.source_of(step, domain) == "group":
        problem = f"A group supplies the skill {quoted(domain)}."
        raise HolonError("refused", problem, "Change it there, with `holon-node edit`.")
