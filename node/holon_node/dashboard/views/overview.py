"""How everything is doing now. It reads current state only, so a long history does not slow it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from heapq import merge
from itertools import islice, repeat

import trio
from pydantic import Field

from holon_node.automation.agents import MODELS, spending
from holon_node.core import history
from holon_node.core.config import CONFIGS
from holon_node.core.damage import Damaged
from holon_node.core.events import Filter, kept_event, newest
from holon_node.core.grants import permits
from holon_node.core.holons import HOLONS
from holon_node.core.operations import Call
from holon_node.core.reports import Report, as_time
from holon_node.core.steps import NODE, OWNER, Event, Scope
from holon_node.dashboard import concerns, last_seen, logins
from holon_node.dashboard.lines import Line, brief, line_of
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.devices import last_stop, readings, station_of, switching
from holon_node.peering.channels import routes
from holon_node.peering.connections import peers
from holon_node.upkeep.health import ask_afresh, parts
from holon_protocol.connections import State
from holon_protocol.devices import OutputStatus, SensorStatus

ALERTS = 5
_ALERTS_READ = 100  # of each holon
OBSERVED = 50
_TIMEOUT_S = 2.0
_HOLDS_READ = 100


class Part(Report):
    id: str
    name: str
    purpose: str
    seen_by: str | None = None  # the holon here that observes it; None if it lives here
    answers: bool = True
    last_seen: datetime | None = None  # of one that does not: when its sensors and outputs were as given
    sensors: tuple[SensorStatus, ...] = ()
    outputs: tuple[OutputStatus, ...] = ()
    has_controls: bool = False
    # By output, who started its run or keeps it at rest.
    by_hand: dict[str, str] = Field(default_factory=dict)
    were_armed: tuple[str, ...] = ()  # until the stop that is in force


class Alert(Report):
    holon: str
    name: str
    event: Line


class Spent(Report):
    name: str
    today: spending.Cost
    budget: spending.Cost


class Overview(Report):
    as_of: datetime
    problems: tuple[concerns.Shown, ...]  # the worst first
    notices: tuple[concerns.Shown, ...]
    parts: tuple[Part, ...]
    out_of_sight: tuple[str, ...]  # while a stop is in force, peers that may have outputs and are not shown
    alerts: tuple[Alert, ...]
    free_bytes: int
    clock_is_synchronised: bool
    spent: tuple[Spent, ...]


async def _local_part(call: PageCall) -> Part:
    scope = call.scope()
    config, station = scope.get(CONFIGS), station_of(scope)
    outputs = await switching.list_outputs.run(call, {})
    return Part(
        id=scope.id,
        name=scope.holon.name,
        purpose=scope.holon.card.profile.charter.purpose,
        sensors=tuple(await readings.list_sensors.run(call, {})),
        outputs=tuple(outputs),
        has_controls=bool(config and config.values.get("controls")),
        by_hand={each.name: name for each in outputs if each.manual_s and (name := _person(call, each.name))},
        were_armed=station.last_stop.outputs if station and station.last_stop else (),
    )


def _person(call: PageCall, output: str) -> str | None:
    station = station_of(scope := call.scope())
    guard = station.guards.get(output) if station else None
    with suppress(Damaged):  # the tile's switch matters more than the name
        if guard and guard.lease and guard.lease.by == OWNER:
            event = kept_event(scope, guard.lease.event)
        else:
            holds = islice(newest(scope, Filter("output.overridden")), _HOLDS_READ)
            event = next((each for each in holds if each.data["output"] == output), None)
        return line_of(call, event).author if event else None
    return None


def _observed(scopes: list[Scope]) -> list[tuple[Scope, parts.Part]]:
    """Each part on another node once, with a holon here that observes it."""
    found = {
        part.id: (scope, part)
        for scope in scopes
        for part in parts.parts_of(scope)
        if scope.view.get(HOLONS, part.id.encode()) is None
    }
    return list(found.values())


def _distant_part(scope: Scope, part: parts.Part, answers: bool) -> Part:
    card, seen = peers.peer_or_new(scope, part.id).card, last_seen.last_seen(scope, part.id)
    return Part(
        id=part.id,
        name=part.name,
        purpose=card.profile.charter.purpose if card else "",
        seen_by=scope.id,
        answers=answers,
        last_seen=as_time(seen.time_ms) if seen and not answers else None,
        sensors=seen.sensors if seen else (),
        outputs=seen.outputs if seen else (),
    )


async def _parts(call: PageCall, scopes: list[Scope]) -> list[Part]:
    observed, answered = _observed(scopes)[:OBSERVED], dict[str, bool]()

    async def ask(scope: Scope, part: parts.Part) -> None:
        answered[part.id] = await last_seen.ask(call.runtime, scope.id, part.id, _TIMEOUT_S)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask_afresh, call.runtime, [each.id for each in scopes], _TIMEOUT_S)
        for scope, part in observed:
            nursery.start_soon(ask, scope, part)
    found = []
    for scope in call.scopes():  # after the wait, so that a countdown is not late by it
        here = await _local_part(replace(call, acting=scope.id))
        if here.sensors or here.outputs or not logins.is_person(scope.holon):
            found.append(here)
    return [*found, *(_distant_part(scope, part, answered[part.id]) for scope, part in observed)]


def _out_of_sight(scopes: list[Scope], shown: list[Part]) -> list[str]:
    """Those that allow only `stop`, and the parts beyond this page's limit."""
    found = {
        peer.id: peer.name
        for scope in scopes
        for peer in peers.all_peers(scope)
        if peer.state is State.CONNECTED
        and (permits(peer.granted, "stop") or permits(peer.granted, "observe"))
        and scope.view.get(HOLONS, peer.id.encode()) is None
    }
    return sorted(found[each] for each in found.keys() - {part.id for part in shown})


def _latest_alerts(scopes: list[Scope]) -> Iterator[tuple[Scope, Event]]:
    """Newest first. Every observer of a part records that part's concerns, but each is given only once.

    A part in `scopes` has alerts of its own. For any other part, one observer speaks for all.
    """
    here, wanted = {scope.id for scope in scopes}, Filter(stream=history.ALERTS)
    speakers: dict[tuple[str, object], str] = {}
    lists = [zip(repeat(scope), islice(newest(scope, wanted), _ALERTS_READ)) for scope in scopes]
    for scope, event in merge(*lists, key=lambda each: each[1].time, reverse=True):
        is_concern = event.source == NODE and event.type.startswith("concern.")
        about = event.data.get("holon", scope.id) if is_concern else scope.id
        if about == scope.id:
            yield scope, event
        elif about not in here:
            speaker = speakers.setdefault((event.type, event.data.get("id")), scope.id)
            if speaker == scope.id:
                yield scope, event


def _alerts(call: PageCall, scopes: list[Scope]) -> list[Alert]:
    alerts = []
    with suppress(Damaged):  # the concerns tell of that, and the rest of the page is still needed
        for scope, event in islice(_latest_alerts(scopes), ALERTS):
            line = brief(line_of(replace(call, acting=scope.id), event))
            alerts.append(Alert(holon=scope.id, name=scope.holon.name, event=line))
    return alerts


@view("overview", role="view", holons="any")
async def overview(call: PageCall) -> Overview:
    runtime, spent = call.runtime, []
    shown_parts = await _parts(call, call.scopes())
    await (checks := runtime.part(concerns.Checks)).refresh()
    scopes = call.scopes()
    routed = (routes.route_to(scope, part.id) for scope, part in _observed(scopes))
    listed = concerns.listed_for(call, checks, {each.peer: each.node for each in routed if each})
    alerts, is_stopped = _alerts(call, scopes), any(each.key == last_stop.KEY for each in listed)
    for scope in (each for each in scopes if MODELS.of(each).named):
        cost = await spending.spending.run(Call(runtime, scope.id), {"days": 1})
        spent.append(Spent(name=scope.holon.name, today=cost.total, budget=cost.day_budget))
    return Overview(
        as_of=as_time(checks.time_ms),
        problems=tuple(each for each in listed if each.level != "notice"),
        notices=tuple(each for each in listed if each.level == "notice"),
        parts=tuple(shown_parts),
        out_of_sight=tuple(_out_of_sight(scopes, shown_parts)) if is_stopped else (),
        alerts=tuple(alerts),
        free_bytes=runtime.store.free_bytes(),
        clock_is_synchronised=runtime.clock.stamp().synchronised,
        spent=tuple(spent),
    )


@view("has_outputs", role="view", holons="any")
async def has_outputs(call: PageCall) -> dict[str, bool]:
    """For each part on another node of which that is known. It asks nobody, so it answers at once."""
    seen = {part.id: last_seen.last_seen(scope, part.id) for scope, part in _observed(call.scopes())}
    return {part: bool(each.outputs) for part, each in seen.items() if each}
