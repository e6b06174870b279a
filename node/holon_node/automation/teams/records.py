"""What a founder keeps about each team, a team about each member, and a member about each team."""

from typing import Any, Literal

from holon_node.automation.sandbox import Ceiling
from holon_node.automation.workflows import Countdown
from holon_node.core import history
from holon_node.core.errors import HolonError, quoted
from holon_node.core.holons import name_key
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import table_of
from holon_node.peering.connections import peers
from holon_protocol.teams import Invitation
from holon_protocol.values import Items, Value

STREAM = "teams"
KIND = "team"
RECRUITING = "team.recruiting"  # a kind of timer

TeamState = Literal["forming", "active", "failed", "dissolved"]


class Place(Value):
    """A role that the founder is finding a member for."""

    invitation: Invitation
    most_price: int = 0
    state: Literal["seeking", "asking", "offered", "agreed", "joining"] = "seeking"
    chosen: str | None = None  # by hand, and then nobody else is asked
    instead_of: str | None = None
    peer: str | None = None
    task: str | None = None
    haggled: bool = False
    limit: Countdown | None = None
    passed_over: Items[Items[str]] = ()  # each is an id, and why
    # Those that a search found, the most trusted first, and that are yet to be asked. None before a search.
    strangers: Items[str] | None = None
    until: Countdown | None = None  # for how long it waits for the strangers that were asked


class Blueprint(Value):
    """What the team will be made from, once its roles are agreed."""

    files: dict[str, str]
    ceiling: Ceiling | None = None


class Founded(Value):
    """A team, as its founder knows it."""

    name: str
    id: str | None = None  # None until its roles are agreed
    purpose: str
    state: TeamState
    text: str = ""
    recruits: bool  # the founder finds replacements by itself
    is_plain: bool  # it has no template, and passes each role's domain on to that role
    answer_within_ms: int
    blueprint: Blueprint | None = None
    places: Items[Place] = ()
    asked: Items[str] = ()  # the strangers that were asked to connect, for the places that are open
    time_ms: int
    last_event: int = 0

    @property
    def key(self) -> str:
        return name_key(self.name).decode()


class Member(Value):
    id: str
    role: str
    domain: str
    price: int
    time_ms: int


class Membership(Value):
    team: str
    founder: str
    role: str
    domain: str
    price: int
    task: str  # the agreement


TEAMS = table_of("teams", Founded)
MEMBERS = table_of("team_members", Member)
MEMBERSHIPS = table_of("team_memberships", Membership)


def get(scope: Scope, name: str) -> Founded | None:
    return scope.get(TEAMS, name_key(name)[:400])


def founded(scope: Scope) -> list[Founded]:
    return [each for _, each in scope.scan(TEAMS)]


def by_id(scope: Scope, team_id: str) -> Founded | None:
    return next((each for each in founded(scope) if each.id and peers.abbreviates(team_id, each.id)), None)


def find(scope: Scope, reference: str) -> Founded:
    if (team := get(scope, reference) or by_id(scope, reference)) is None:
        fix = "`holon-node team list` lists them. A team is looked after --as its founder."
        raise HolonError(
            "unknown", f"{scope.holon.name} has founded no team called {quoted(reference)}.", fix
        )
    return team


def save(step: Step, team: Founded) -> Founded:
    step.put(TEAMS, team.key.encode(), team)
    step.signal(topic(step.id))
    return team


def topic(holon_id: str) -> tuple[str, str]:
    return "teams", holon_id


def announce(step: Step, team: Founded, what: str, *, alert: bool = False, **data: Any) -> Founded:
    """Records team.WHAT in the founder's history, and saves the team."""
    streams = (STREAM, history.ALERTS) if alert else (STREAM,)
    entry = Entry(
        f"team.{what}", {"team": team.name, "id": team.id, **data}, streams, follows=team.last_event or None
    )
    return save(step, team.changed(last_event=history.record(step, entry)))


def members(scope: Scope, role: str | None = None) -> list[Member]:
    return [each for _, each in scope.scan(MEMBERS) if role in (None, each.role)]


def memberships(scope: Scope, team_id: str = "") -> list[Membership]:
    return [each for _, each in scope.scan(MEMBERSHIPS, team_id.encode())]


def role_key(holon_id: str, role: str) -> bytes:
    return f"{holon_id} {role}".encode()
