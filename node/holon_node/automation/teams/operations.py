"""The `team` operations, which a team's founder calls."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from holon_node.automation.sandbox import Grants
from holon_node.automation.teams import lifecycle, parts, records, recruitment, team_reports
from holon_node.automation.teams.children import created_holons
from holon_node.automation.teams.children import records as children
from holon_node.automation.teams.children.created_holons import Within
from holon_node.automation.teams.records import RECRUITING, Blueprint, Founded
from holon_node.automation.teams.settings import MEMBERS, TEAM, Role, Roles, TeamSettings
from holon_node.automation.templates import Answers, Files, plans
from holon_node.automation.workflows import Name, task_duties
from holon_node.core import residence
from holon_node.core.config_text import FILE_NAME
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError, quoted
from holon_node.core.operations import Exposure, command
from holon_node.core.reports import Reference, TypedDomain, TypedName
from holon_node.core.steps import OWNER, Step
from holon_node.core.timers import defer
from holon_node.peering.channels import check_not_held
from holon_node.peering.connections import peers
from holon_protocol.charters import Accountabilities, Purpose
from holon_protocol.values import Count, Text

TEAMS = 32  # that one holon has founded, and that have not ended

Remark = Annotated[Text, Field(max_length=500)]


@command("team.new", code=Exposure("once"))
def new(
    step: Step,
    name: TypedName,
    *,
    purpose: Purpose = "",
    roles: Roles | None = None,
    publish: bool = False,
    template: Reference | None = None,
    answers: Answers | None = None,
    sources: Files | None = None,
    allowed: Grants | None = None,
    recruit: bool = False,
    within: Within = None,
) -> team_reports.Team:
    """Founds a team, from a purpose and roles or from a template. It is a holon of its own, on this node.

    With `recruit`, this holon first finds a peer for each role, and later replaces those that fail.
    """
    _check_room(step, name)
    if is_plain := template is None and sources is None:
        sources = {FILE_NAME: lifecycle.plain_config(purpose, roles or {}, publish)}
    elif purpose or roles or publish:
        raise HolonError("invalid", "The template holds the charter and the roles.", "Set them there.")
    drafted = plans.draft(step.runtime, template, sources, answers)
    created_holons.check_draft(drafted, within)
    if drafted.secrets:
        raise HolonError(
            "refused", "A team is founded without secrets.", "Use `holon-node secret set` after."
        )
    settings = TeamSettings.model_validate(drafted.parsed.values.get(TEAM.name, {}))
    if recruit and not settings.roles:
        raise HolonError("invalid", "There is no role to recruit for.", "Name at least one.")
    is_bounded = within is not None or allowed is not None
    blueprint = Blueprint(
        files={**drafted.parsed.files, FILE_NAME: drafted.parsed.text},
        ceiling=created_holons.ceiling_for(drafted, allowed, (), within) if is_bounded else None,
    )
    team = Founded(
        name=name,
        purpose=drafted.parsed.charter.purpose,
        state="forming" if recruit else "active",
        recruits=recruit,
        is_plain=is_plain,
        answer_within_ms=duration_ms(settings.answer_within),
        blueprint=blueprint,
        time_ms=step.time_ms,
    )
    if not recruit:
        return team_reports.report(step, lifecycle.found(step, team))
    places = [
        lifecycle.place_for(team, key, role)
        for key, role in settings.roles.items()
        for _ in range(role.count)
    ]
    defer(step, RECRUITING, team.key)
    team = records.announce(step, team.changed(places=tuple(places)), "forming", roles=list(settings.roles))
    return team_reports.report(step, team)


def _check_room(step: Step, name: str) -> None:
    check_not_held(step)
    residence.check_room(step.view, name)
    fix = "Found it --as the holon that made this one, and add it as a member."
    if step.holon.parent is not None and step.holon.card.profile.kind != records.KIND:
        raise HolonError("refused", f"{step.holon.name} is a child, with no peers to make a team of.", fix)
    if step.get(children.LINEAGE) is not None and children.limits_of(step).depth < 1:
        raise HolonError("refused", f"{step.holon.name} may found no team (depth in [children]).", fix)
    live = lifecycle.live(step)
    if any(each.name.casefold() == name.casefold() for each in live):
        raise HolonError("refused", f"There is already a team called {quoted(name)}.", "Choose another name.")
    if len(live) >= TEAMS:
        raise HolonError("refused", f"A holon may have founded {TEAMS} teams at a time.", "Dissolve one.")


def _active(step: Step, reference: str) -> tuple[Founded, Step]:
    team = records.find(step, reference)
    if team.state != "active":
        raise HolonError("refused", f"{team.name} is {team.state}.", "`holon-node team show` says more.")
    if (own := created_holons.step_of(step, team.id)) is None:
        raise HolonError("refused", f"{team.name} is no longer on this node.", "Move it back to change it.")
    return team, own


@command("team.add", code=Exposure("once"))
def add(
    step: Step,
    team: Reference,
    peer: Reference | None = None,
    *,
    role: Name,
    domain: TypedDomain | None = None,
    accountabilities: Accountabilities | None = None,
    price: Count | None = None,
) -> team_reports.Team:
    """Offers a peer a role. It is a member once it has accepted. With no peer, the best is looked for."""
    check_not_held(step)
    found, own = _active(step, team)
    known = TEAM.of(own).roles.get(role)
    given = {"domain": domain, "accountabilities": accountabilities, "price": price}
    wanted = (known or Role()).model_copy(
        update={key: each for key, each in given.items() if each is not None}
    )
    if known is not None and wanted.domain_as(role) != known.domain_as(role):
        raise HolonError("invalid", f"The role {role} is for {known.domain_as(role)}.", "Name another role.")
    if known is None and not found.is_plain:
        fix = f"Its roles are: {', '.join(TEAM.of(own).roles) or 'none'}. Its holon.toml names them."
        raise HolonError("unknown", f"{found.name} has no role {role}.", fix)
    if len(records.members(own)) + len(found.places) >= MEMBERS:
        raise HolonError("refused", f"A team has at most {MEMBERS} places.", "Make a team of teams.")
    chosen = None if peer is None else _chosen(step, own, found, peer, role, wanted.domain_as(role))
    if known is None:
        lifecycle.add_role(own, role, wanted)
    place = lifecycle.place_for(found, role, wanted, chosen=chosen)
    records.save(step, found.changed(places=(*found.places, place), text=""))
    recruitment.evaluate(step, found.name)
    return team_reports.report(step, records.find(step, found.name))


def _chosen(step: Step, own: Step, team: Founded, reference: str, role: str, domain: str) -> str:
    peer = peers.connected_peer(step, reference)
    if peer.id == own.id or records.memberships(own, peer.id):
        raise HolonError("invalid", "A team cannot be a part of itself.", "Name another peer.")
    holders: Sequence[str | None] = [each.id for each in records.members(own, role)]
    if peer.id in (*holders, *(each.peer for each in team.places if each.invitation.role == role)):
        raise HolonError("refused", f"{peer.name} has that role, or has been offered it.")
    why = recruitment.obstacle(step, peer, domain)
    if why is None and step.source != OWNER:  # only the owner can overrule the trust policy
        why = recruitment.distrust(step, peer.id, domain)
    if why:
        raise HolonError("refused", f"{peer.name} cannot be offered the role: {why}.")
    return peer.id


@command("team.remove", code=Exposure("once"))
def remove(
    step: Step, team: Reference, peer: Reference, *, role: Name | None = None, text: Remark = ""
) -> team_reports.Team:
    """Takes a member out of one role or all, or withdraws the offer. Its parts go to other members."""
    found, own = _active(step, team)
    peer_id = peers.find_peer(step if peers.matching(step, peer) else own, peer).id
    offered = [each for each in found.places if each.peer == peer_id and role in (None, each.invitation.role)]
    for place in offered:
        task_duties.cancel(step, place.task or "", text or "the offer is withdrawn")
    if not lifecycle.dismiss(own, peer_id, role, text or "its founder removed it") and not offered:
        fix = f"`holon-node team show {found.name}` lists its members."
        raise HolonError(
            "unknown", f"{quoted(peer)} is not {f'a {role}' if role else 'a member'} of {found.name}.", fix
        )
    parts.reevaluate_all(own)
    if found.asked:
        defer(step, RECRUITING, found.key)
    found = records.save(
        step, found.changed(places=tuple(each for each in found.places if each not in offered))
    )
    return team_reports.report(step, found)


@command("team.dissolve", code=Exposure("once"))
def dissolve(step: Step, team: Reference, text: Remark = "") -> team_reports.Team:
    """Ends a team. Its open tasks fail, its members are released, and its name is free."""
    found = records.find(step, team)
    if found.state not in ("forming", "active"):
        raise HolonError("refused", f"{found.name} is {found.state} already.")
    if found.state == "active":
        _active(step, team)
    return team_reports.report(step, lifecycle.end(step, found, "dissolved", text))
