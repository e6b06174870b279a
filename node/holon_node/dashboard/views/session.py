"""Who is logged in, and the long poll that tells the page when to load again."""

from datetime import datetime

import trio

from holon_node.core import history
from holon_node.core.config import CONFIGS
from holon_node.core.operations import Role
from holon_node.core.reports import Report, as_time
from holon_node.core.steps import Scope
from holon_node.dashboard import logins, operations, surfaces
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.dashboard.views import inbox

# The poll also ends after this long, since uncommitted readings and other nodes change with no event here.
POLL_S = 4.0


class HolonSummary(Report):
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
    holons: tuple[HolonSummary, ...]
    surfaces: tuple[surfaces.Surface, ...]


def _summary(call: PageCall, scope: Scope) -> HolonSummary:
    config, is_person = scope.get(CONFIGS), logins.is_person(scope.holon)
    is_theirs = scope.id == call.login.person or (call.login.has("own") and not is_person)
    return HolonSummary(
        id=scope.id,
        name=scope.holon.name,
        is_person=is_person,
        groups=len(config.values.get("groups", ())) if config else 0,
        waiting=inbox.count_waiting(scope) if is_theirs else 0,
    )


@view("me", role="view", holons="any")
async def me(call: PageCall) -> Me:
    scopes = call.scopes()
    return Me(
        id=call.login.person,
        name=call.name,
        role=call.login.role,
        time=as_time(call.runtime.clock.time_ms()),
        holons=tuple(_summary(call, each) for each in scopes),
        surfaces=tuple(surfaces.visible_to(call)),
    )


@view("changes", role="view", holons="any")
async def changes(call: PageCall, seen: int | None = None) -> int:
    """Returns once there are events that the page has not `seen`, or after POLL_S."""
    with trio.move_on_after(POLL_S):
        while _count_events(scopes := call.scopes()) == seen:
            await call.runtime.signals.wait(*(history.topic(each.id) for each in scopes))
    return _count_events(call.scopes())


def _count_events(scopes: list[Scope]) -> int:
    return sum(history.head(each).seq for each in scopes)


@view("logout", role="view", holons="any")
async def logout(call: PageCall) -> None:
    await operations.revoke.run(call, {"login": call.login.id})
