"""A team's beginning, its changes of members, and its end.

A parameter called `step` is the founder's. A Step called `team` or `own` is the team's.
"""

import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

from holon_node.automation.agents import sponsors
from holon_node.automation.sandbox import workspaces
from holon_node.automation.teams import parts, records, strangers
from holon_node.automation.teams.children import created_holons, supervisor
from holon_node.automation.teams.children import records as children
from holon_node.automation.teams.records import (
    KIND,
    MEMBERS,
    STREAM,
    TEAMS,
    Founded,
    Member,
    Place,
    TeamState,
)
from holon_node.automation.teams.settings import Role
from holon_node.automation.templates import plans, toml_value
from holon_node.automation.workflows import task_duties
from holon_node.core import history
from holon_node.core.config import config_of
from holon_node.core.steps import Entry, Scope, Step
from holon_node.peering.connections import disconnection, peers
from holon_node.peering.connections import operations as connection_operations
from holon_node.upkeep.holons import operations as holon_operations
from holon_protocol.teams import Invitation

ENDED_KEPT = 100

_PASSING_ON = """
[groups.{name}]
serves = {domain}
concurrency = 8
may = ["task.offer", "attachment.read"]

[[groups.{name}.tracks]]
name = "work"
delegate = {{ role = "{name}" }}

[[groups.{name}.tracks]]
name = "answer"
code = "task.complete(offer.id, results.work.result, files=results.work.files).state"
"""


def plain_config(purpose: str, roles: Mapping[str, Role], publish: bool) -> str:
    text = f"[charter]\npurpose = {toml_value(purpose)}\ndomains = []\npublish = {toml_value(publish)}\n"
    for name, role in roles.items():
        text = with_role(text, name, role)
    return text


def with_role(text: str, name: str, role: Role) -> str:
    """The team then takes tasks in the role's domain, and passes each to one of those members."""
    import tomlkit

    document: Any = tomlkit.parse(text)
    domain, groups = role.domain_as(name), tomllib.loads(text).get("groups", {})
    charter = document.setdefault("charter", {})
    known = charter.get("domains", [])
    is_new = domain not in (known := [known] if isinstance(known, str) else list(known))
    charter["domains"] = [*known, domain] if is_new else known
    written = {"domain": domain, **role.model_dump(mode="json", exclude_defaults=True)}
    text = f"{tomlkit.dumps(document)}\n[team.roles.{name}]\n"
    text += "".join(f"{key} = {toml_value(value)}\n" for key, value in written.items())
    return text + (
        _PASSING_ON.format(name=name, domain=toml_value(domain)) if is_new and name not in groups else ""
    )


def add_role(team: Step, name: str, role: Role) -> None:
    config = config_of(team)
    holon_operations.apply.within(team, {"text": with_role(config.text, name, role), "files": config.files})


def place_for(team: Founded, name: str, role: Role, **more: Any) -> Place:
    invitation = Invitation(
        team=team.name,
        purpose=team.purpose,
        role=name,
        domain=role.domain_as(name),
        accountabilities=tuple(role.accountabilities),
        price=role.price,
    )
    return Place(invitation=invitation, most_price=role.most_price, **more)


def found(step: Step, team: Founded) -> Founded:
    assert team.blueprint is not None
    drafted = plans.draft(step.runtime, None, team.blueprint.files)
    own = created_holons.create(step, team.name, KIND, drafted, team.blueprint.ceiling, private=True)
    limits = children.limits_of(step)
    own.put(
        children.LINEAGE,
        b"",
        children.Lineage(settings={**limits.model_dump(), "depth": max(0, limits.depth - 1)}),
    )
    sponsors.sponsor(own, payer=step.id)
    return records.announce(step, team.changed(id=own.id, blueprint=None), "founded")


def end(step: Step, team: Founded, state: TeamState, text: str) -> Founded:
    for task_id in (each.task for each in team.places if each.task):
        task_duties.cancel(
            step, task_id, f"the team {'is dissolved' if state == 'dissolved' else 'did not come about'}"
        )
    if (own := created_holons.step_of(step, team.id)) is not None:
        for inner in live(own):
            end(own, inner, "dissolved", f"{team.name}, which founded it, is dissolved")
        for member in records.members(own):
            dismiss(own, member.id, None, "the team is dissolved")
        history.record(
            own, Entry("team.dissolved", {"team": team.name, "id": team.id, "text": text}, (STREAM,))
        )
        supervisor.shut_down(own, "The team is dissolved.")
        sponsors.release(own)
        own.put(workspaces.WORKSPACES, b"", None)
        created_holons.remember_retired(step, own.id, "team")
    team = strangers.withdraw(step, team).changed(state=state, text=text, places=(), blueprint=None)
    team = records.announce(step, team, state, alert=state == "failed", text=text)
    ended = [each for each in records.founded(step) if each.state in ("failed", "dissolved")]
    for each in sorted(ended, key=lambda each: each.last_event)[:-ENDED_KEPT]:
        step.put(TEAMS, each.key.encode(), None)
    return team


def founder_of(team: Step) -> tuple[Step, Founded] | None:
    """None unless both are on this node."""
    founder = created_holons.step_of(team, team.holon.parent)
    found = None if founder is None else records.by_id(founder, team.id)
    return None if founder is None or found is None else (founder, found)


def live(scope: Scope) -> Sequence[Founded]:
    return [each for each in records.founded(scope) if each.state in ("forming", "active")]


def busy(scope: Scope) -> str | None:
    """A founder recruits for its team by reaching into it, which works only on one node."""
    forming = [each.name for each in live(scope) if each.places]
    return f"it is finding members for {forming[0]}" if forming else None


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
    connection_operations.role.within(
        team, {"peer": peer_id, "accountabilities": agreed.accountabilities, **expected}
    )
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
    parts.reevaluate_all(team)
