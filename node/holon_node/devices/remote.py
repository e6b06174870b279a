"""`observe` and `stop_all`: questions to peers that pass any backlog, and need no disk at either end."""

import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

import trio
from pydantic import Field

from holon_node.core.config import zone_of
from holon_node.core.damage import Damaged
from holon_node.core.durations import duration_ms
from holon_node.core.envelope_kinds import Arrival, unstored_kind
from holon_node.core.errors import HolonError, quoted
from holon_node.core.features import accountabilities_of
from holon_node.core.grants import permits
from holon_node.core.holons import HOLONS, all_holons
from holon_node.core.operations import Call, Exposure, procedure
from holon_node.core.reports import Duration, Reference, Report
from holon_node.core.runtime import Runtime
from holon_node.core.steps import OWNER, Entry, Scope, Step
from holon_node.devices import span_statistics
from holon_node.devices.outputs import last_stop, latch, limits
from holon_node.devices.outputs.safety import Doubts, Safety
from holon_node.devices.outputs.settings import DAY_MS
from holon_node.devices.stations import Stations, station_of
from holon_node.devices.statistics import recent
from holon_node.devices.switching import safety_of
from holon_node.peering.channels import Links, direct, outbox, routes
from holon_node.peering.connections import peers
from holon_node.upkeep.health import observers, parts
from holon_protocol import devices
from holon_protocol.connections import State
from holon_protocol.devices import (
    NOT_ALLOWED,
    AccountabilityStatus,
    Asking,
    Bucket,
    DeviceName,
    ObserveContent,
    ObservedContent,
    OutputStatus,
    SensorStatus,
    Statistics,
    StopContent,
    StoppedContent,
)
from holon_protocol.values import Value

A = TypeVar("A", bound=Value)

_AGAIN_S = 0.5
_LONGEST_TRIP_S = 2.5
_LATCH_S = 1.0
_BY_LENGTH_MS = {length_ms: by for by, length_ms in span_statistics.LENGTHS_MS.items()}
_LONGEST_S = 1e10  # of a span that a peer asks for


class Sight(Report):
    """A peer's own account of itself, as of now."""

    peer: str
    name: str
    health: str
    sensors: tuple[SensorStatus, ...]
    outputs: tuple[OutputStatus, ...]
    series: tuple[Bucket, ...]
    accountabilities: tuple[AccountabilityStatus, ...] | None = None  # if asked for, and its node can tell


class Stop(Report):
    name: str
    id: str
    node: str | None
    outcome: Literal["safe", "unconfirmed", "no-answer", "not-allowed"]
    safe: tuple[str, ...] = ()
    unconfirmed: tuple[str, ...] = ()
    doubts: Doubts = ()


class Stopped(Report):
    ok: bool  # every holon here, and every peer that allows `stop`, has confirmed
    holons: tuple[Stop, ...]
    warnings: Annotated[tuple[str, ...], Field(exclude_if=operator.not_)] = ()


class _Questions:
    def __init__(self, runtime: Runtime) -> None:
        self.answers: dict[tuple[str, str, bytes], Value | None] = {}  # by kind, peer and question
        self.last_stops: dict[tuple[str, str], bytes] = {}  # by holon and peer
        self.stoppable: dict[tuple[str, str], None] = {}  # each holon, with a peer that has allowed it `stop`


async def _ask(
    scope: Scope,
    peer: str,
    kinds: tuple[str, str],
    content: Value,
    patience_s: float,
    is_final: Callable[[A], bool],
) -> A | None:
    """Repeats the question until the answer is final, and returns the latest."""
    runtime, asking = scope.runtime, Asking(question=scope.runtime.random(16))
    answers: dict[Any, Any] = runtime.part(_Questions).answers
    answers[key := (kinds[1], peer, asking.question)] = None
    try:
        with trio.move_on_after(patience_s):
            while True:
                direct.send(Scope(runtime, runtime.view, scope.id), peer, kinds[0], content, asking)
                with trio.move_on_after(_AGAIN_S + _round_trip_s(scope, peer)):
                    while answers[key] is None or not is_final(answers[key]):
                        await runtime.signals.wait(key)
                    break
        answer: A | None = answers[key]
        return answer
    finally:
        del answers[key]


def _round_trip_s(scope: Scope, peer: str) -> float:
    """Repeats that come faster than this would only crowd a slow link."""
    link = direct.link_to(scope, peer)
    return min(link.sighting.round_trip_ms / 1000, _LONGEST_TRIP_S) if link and link.sighting else 0.0


def _answered(scope: Scope, arrival: Arrival[Asking, Any]) -> None:
    answers = scope.runtime.part(_Questions).answers
    if (key := (arrival.envelope.header.kind, arrival.sender, arrival.fields.question)) in answers:
        answers[key] = arrival.content
        scope.runtime.signals.fire(key)


def _heard(scope: Scope, arrival: Arrival[Asking, ObservedContent]) -> None:
    _answered(scope, arrival)
    parts.hear(scope, arrival)


def _may(scope: Scope, sender: str, permission: str) -> bool:
    peer = peers.peer_or_new(scope, sender)
    return peer.state is State.CONNECTED and permits(peer.allowed, permission)


@procedure("observe", code=Exposure("read"))
async def observe(
    call: Call,
    peer: Reference,
    *,
    series: DeviceName | None = None,
    accountabilities: bool = False,
    timeout: Duration = 5,
) -> Sight:
    """The readings, outputs and health of a peer that allows that. `series` adds a sensor's 24 hours."""
    question = ObserveContent(series=series, accountabilities=accountabilities or None)
    found, seen = await ask_to_observe(call.scope(), peer, question, duration_ms(timeout) / 1000)
    return Sight(
        peer=found.id,
        name=found.name,
        health=seen.health or "unknown",
        sensors=seen.sensors,
        outputs=seen.outputs,
        series=seen.series,
        accountabilities=seen.accountabilities,
    )


async def ask_to_observe(
    scope: Scope, peer: str, question: ObserveContent, patience_s: float
) -> tuple[peers.PeerRecord, ObservedContent]:
    outbox.check_not_held(scope)
    found = peers.connected_peer(scope, peer)
    seen = await _ask(scope, found.id, (devices.OBSERVE, devices.OBSERVED), question, patience_s, _is_whole)
    if seen is None:
        raise HolonError("unreachable", f"{quoted(found.name)} does not answer.", "See `holon-node doctor`.")
    if seen.refused:
        fix = "Its owner can allow that with `holon-node allow PEER --add observe`."
        raise HolonError("refused", f"{quoted(found.name)} does not let {scope.holon.name} observe it.", fix)
    return found, seen


def _is_whole(answer: ObservedContent) -> bool:
    return True


def _observed(scope: Scope, arrival: Arrival[Asking, ObserveContent]) -> None:
    is_allowed = _may(scope, arrival.sender, "observe")
    if is_allowed and arrival.content.concerns:
        observers.answer(scope, arrival.sender, arrival.fields)
        return
    content = _account(scope, arrival.content) if is_allowed else ObservedContent(refused=NOT_ALLOWED)
    if is_allowed and arrival.content.accountabilities:
        content = content.changed(accountabilities=accountabilities_of(scope))
    direct.send(scope, arrival.sender, devices.OBSERVED, content, arrival.fields)


def _statistics(scope: Scope, asked: ObserveContent) -> Statistics | None:
    if (span := asked.statistics) is None or (by := _BY_LENGTH_MS.get(span.by_s * 1000)) is None:
        return None
    start_ms = scope.time_ms - round(min(span.age_s, _LONGEST_S) * 1000)
    end_ms = start_ms + round(min(span.length_s, _LONGEST_S) * 1000)
    try:
        return span_statistics.statistics_of(scope, by, start_ms, end_ms, sensor=asked.series, only=span.only)
    except Damaged:  # the rest of the answer needs no store
        return Statistics(timezone=zone_of(scope), incomplete=True)


def _account(scope: Scope, asked: ObserveContent) -> ObservedContent:
    health = "cannot-store" if scope.runtime.writer.failure else "ok"
    statistics = _statistics(scope, asked)
    if (station := station_of(scope)) is None:
        return ObservedContent(health=health, statistics=statistics)
    sensor = None if statistics else station.sensors.get(asked.series or "")
    return ObservedContent(
        health=health,
        statistics=statistics,
        sensors=tuple(sensor.status() for sensor in station.sensors.values()),
        outputs=tuple(limits.status_of(station, guard) for guard in station.guards.values()),
        series=tuple(
            Bucket(
                age_s=(scope.time_ms - start_ms) / 1000,
                count=each.number,
                mean=each.mean,
                low=each.low,
                high=each.high,
            )
            for start_ms, each in (recent.buckets(scope, sensor.name, sensor.unit, DAY_MS) if sensor else ())
        ),
    )


def _stopped(scope: Scope, arrival: Arrival[Asking, StopContent]) -> None:
    sender, question, station = arrival.sender, arrival.fields.question, station_of(scope)
    if not _may(scope, sender, "stop"):
        content = StoppedContent(refused=NOT_ALLOWED)
    elif holon := scope.runtime.part(Stations).unreadable.get(scope.id):
        content = StoppedContent(unconfirmed=tuple(holon.outputs(stops=True)))
    elif station is None:
        content = StoppedContent()
    else:
        last_stops = scope.runtime.part(_Questions).last_stops
        if last_stops.get((scope.id, sender)) != question:  # a repeat only asks how things stand
            last_stops[scope.id, sender] = question
            station.stop(sender, last_stop.by_peer(peers.name_of(scope, sender), arrival.content.person))
        safety = safety_of(station, list(station.guards.values()))
        content = StoppedContent(
            safe=safety.safe, unconfirmed=safety.unconfirmed, doubts=safety.doubts or None
        )
    direct.send(scope, sender, devices.STOPPED, content, arrival.fields)


@procedure(
    "stop_all",
    on_node=True,
    offline=True,
    role="operate",
    holons="shared",
    audit="after",
    verb="stop everything",
)
async def stop_all(call: Call, *, timeout: Duration = 10) -> Stopped:
    """Makes safe and disarms every output on this node, and at each peer of its holons that allows `stop`."""
    stations, patience_s = call.runtime.part(Stations), duration_ms(timeout) / 1000
    async with stations.at_work():
        ours = [station for station in stations.of.values() if station.guards]
        for station in ours:
            station.stop(OWNER, call.person or last_stop.THE_OWNER, person=call.person)
        theirs: dict[str, Stop] = {}
        warnings = []
        try:
            elsewhere = _peers_elsewhere(call.runtime)
        except Damaged as error:
            elsewhere = _peers_in_memory(call.runtime)
            warnings.append(f"Only the peers in memory were asked, so one may be missing. {error.problem}")
        async with trio.open_nursery() as nursery:
            for scope, peer in elsewhere.values():
                nursery.start_soon(_stop_peer, scope, peer, StopContent(by=call.person), patience_s, theirs)
            from_file = await stations.settle(patience_s, stops=True)
        with trio.move_on_after(_LATCH_S):
            for station in ours:
                if cause := await latch.written(call.runtime, station.holon, flushed=False):
                    warnings.append(latch.not_lasting(cause))
        stops = [_stop(found.holon, holon, call.runtime.node, found) for holon, found in from_file.items()]
        for station in ours:
            found = safety_of(station, list(station.guards.values()))
            stops.append(_stop(found.holon, station.holon, call.runtime.node, found))
    stops += sorted(theirs.values(), key=lambda each: each.name)
    ok = all(each.outcome in ("safe", "not-allowed") for each in stops)
    return Stopped(ok=ok, holons=tuple(stops), warnings=tuple(warnings))


def _stop(name: str, holon: str, node: str | None, found: Safety | StoppedContent) -> Stop:
    return Stop(
        name=name,
        id=holon,
        node=node,
        outcome="unconfirmed" if found.unconfirmed else "safe",
        safe=found.safe,
        unconfirmed=found.unconfirmed,
        doubts=found.doubts or (),
    )


def _peers_elsewhere(runtime: Runtime) -> dict[str, tuple[Scope, peers.PeerRecord]]:
    """Each peer on another node once, with the local holon that is most likely to be obeyed."""
    known = [
        (scope, peer)
        for scope in (Scope(runtime, runtime.view, holon.id) for holon in all_holons(runtime.view))
        for peer in peers.all_peers(scope)
        if peer.state is State.CONNECTED and runtime.view.get(HOLONS, peer.id.encode()) is None
    ]
    known.sort(key=lambda each: (permits(each[1].granted, "stop"), each[0].holon.hold is None))
    return {peer.id: (scope, peer) for scope, peer in known}


def _peers_in_memory(runtime: Runtime) -> dict[str, tuple[Scope, peers.PeerRecord]]:
    """The peers to stop when their table is damaged. Their single rows are usually still cached."""
    found = {}
    for holon, peer_id in runtime.part(_Questions).stoppable:
        with suppress(HolonError):
            peer = peers.peer_or_new(scope := Scope(runtime, runtime.view, holon), peer_id)
            if peer.state is State.CONNECTED:
                found[peer_id] = scope, peer
    return found


def _remember(scope: Scope, peer_id: str) -> None:
    is_granted = permits(peers.peer_or_new(scope, peer_id).granted, "stop")
    if is_granted and scope.view.get(HOLONS, peer_id.encode()) is None:
        scope.runtime.part(_Questions).stoppable[scope.id, peer_id] = None


def remember_peer(step: Step, entry: Entry) -> None:
    _remember(step, entry.data["peer"])


async def remember_peers(runtime: Runtime) -> None:
    """Notes at the node's start whom `stop-all` must ask, and caches the rows that a stop needs."""
    for scope, peer in _peers_elsewhere(runtime).values():
        if permits(peer.granted, "stop") or permits(peer.allowed, "stop"):
            _remember(scope, peer.id)


async def _stop_peer(
    scope: Scope, peer: peers.PeerRecord, content: StopContent, patience_s: float, stops: dict[str, Stop]
) -> None:
    route, is_granted = None, permits(peer.granted, "stop")
    with suppress(Damaged):
        route = routes.route_to(scope, peer.id)
    answer: StoppedContent | None = None
    if scope.runtime.network is not None and (
        is_granted or (route and route.node in scope.runtime.part(Links).up)
    ):
        # A peer that has not allowed `stop` is asked too: its permission may be stuck behind a backlog.
        with suppress(HolonError):
            kinds = devices.STOP, devices.STOPPED
            answer = await _ask(scope, peer.id, kinds, content, patience_s, _is_settled)
    node = route.node if route else None
    if answer is not None and not answer.refused:
        stops[peer.id] = _stop(peer.name, peer.id, node, answer)
    elif answer is None and is_granted:
        stops[peer.id] = Stop(name=peer.name, id=peer.id, node=node, outcome="no-answer")
    else:
        stops[peer.id] = Stop(name=peer.name, id=peer.id, node=node, outcome="not-allowed")


def _is_settled(answer: StoppedContent) -> bool:
    return set(answer.unconfirmed) <= {each.name for each in answer.doubts or () if each.final}


KINDS = (
    unstored_kind(devices.OBSERVE, Asking, ObserveContent, _observed),
    unstored_kind(devices.OBSERVED, Asking, ObservedContent, _heard),
    unstored_kind(devices.STOP, Asking, StopContent, _stopped),
    unstored_kind(devices.STOPPED, Asking, StoppedContent, _answered),
)
