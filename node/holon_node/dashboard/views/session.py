"""Who is logged in, and when to look again."""

from datetime import datetime

import trio

from holon_node.core import history
from holon_node.core.config import CONFIGS
from holon_node.core.operations import Role
from holon_node.core.reports import Report, as_time
from holon_node.core.steps import Scope
from holon_node.dashboard import logins, operations, surfaces
from holon_node.dashboard.page_calls import Visit, view
from holon_node.dashboard.views import inbox

# Readings that wait for a commit, and other nodes, change with no event here.
BEAT_S = 4.0


class Resident(Report):
    id: str
    name: str
    is_person: bool
    groups: int
    waiting: int  # for this person to answer


class Me(Report):
    id: str
    name: str
    role: Role
    time: datetime
    holons: tuple[Resident, ...]
    surfaces: tuple[surfaces.Listed, ...]
    last_message: int


def _resident(visit: Visit, scope: Scope) -> Resident:
    config, is_person = scope.get(CONFIGS), logins.is_person(scope.holon)
    is_theirs = scope.id == visit.login.person or (visit.login.has("own") and not is_person)
    return Resident(
        id=scope.id,
        name=scope.holon.name,
        is_person=is_person,
        groups=len(config.values.get("groups", ())) if config else 0,
        waiting=inbox.count_waiting(scope) if is_theirs else 0,
    )


@view("me", role="view", holons="any")
async def me(visit: Visit) -> Me:
    scopes = visit.scopes()
    return Me(
        id=visit.login.person,
        name=visit.name,
        role=visit.login.role,
        time=as_time(visit.runtime.clock.time_ms()),
        holons=tuple(_resident(visit, each) for each in scopes),
        surfaces=tuple(surfaces.open_to(visit)),
        last_message=inbox.last_message(scopes[0]),
    )


@view("changes", role="view", holons="any")
async def changes(visit: Visit, seen: int | None = None) -> int:
    """Returns once there are events that the page has not `seen`, or after a beat."""
    with trio.move_on_after(BEAT_S):
        while _events(scopes := visit.scopes()) == seen:
            await visit.runtime.signals.wait(*(history.topic(each.id) for each in scopes))
    return _events(visit.scopes())


def _events(scopes: list[Scope]) -> int:
    return sum(history.head(each).seq for each in scopes)


@view("logout", role="view", holons="any")
async def logout(visit: Visit) -> None:
    await operations.revoke.run(visit, {"login": visit.login.id})
