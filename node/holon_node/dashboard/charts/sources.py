"""Reads the statistics of a holon of this node or of a peer, and puts them into a grid."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from pydantic import Field

from holon_node.core.config import zone_of
from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS
from holon_node.core.operations import Call
from holon_node.core.reports import Report
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.core.typed import units
from holon_node.core.typed.zones import read_zone
from holon_node.dashboard import roles
from holon_node.dashboard.charts.grids import Grid
from holon_node.dashboard.page_calls import PageCall
from holon_node.devices import remote, span_statistics
from holon_node.peering.connections import peer_list, peers
from holon_protocol import devices
from holon_protocol.connections import State
from holon_protocol.devices import ObserveContent, ObservedContent, Statistics

T = TypeVar("T")

PEERS = 50
PATIENCE_S = 3.0  # for each question to a peer

_EARLIER_VERSION = (
    "{} runs an earlier version, which tells only its last 24 hours, and not when its outputs ran."
)


class Point(NamedTuple):
    cell: int
    readings: int
    mean: float
    low: float
    high: float

    def merged(self, other: "Point") -> "Point":
        readings = self.readings + other.readings
        share = other.readings / readings
        mean = self.mean * (1 - share) + other.mean * share
        return Point(self.cell, readings, mean, min(self.low, other.low), max(self.high, other.high))


class Total(NamedTuple):
    cell: int
    on_s: float
    unconfirmed_s: float
    runs: int
    litres: float | None
    unknown_s: float

    def merged(self, other: "Total") -> "Total":
        return Total(
            self.cell,
            self.on_s + other.on_s,
            self.unconfirmed_s + other.unconfirmed_s,
            self.runs + other.runs,
            None if self.litres is None or other.litres is None else self.litres + other.litres,
            self.unknown_s + other.unknown_s,
        )


class Usage(Report):
    name: str
    is_meter: bool  # then its litres are measured. An output's are estimated
    totals: tuple[Total, ...]
    # By cell, from when until when it ran, where that is known.
    times: dict[int, tuple[tuple[int, int], ...]] = Field(default_factory=dict)


@dataclass(frozen=True)
class Told:
    """What a source said of one span. Its ages count back from `time_ms`."""

    statistics: Statistics
    time_ms: int
    length_ms: int  # of each period of its series
    notes: tuple[str, ...] = ()
    problem: str | None = None  # why it said nothing

    @property
    def first_ms(self) -> int | None:
        age_s = self.statistics.first_age_s
        return None if age_s is None else round(self.time_ms - 1000 * min(age_s, self.time_ms / 1000))

    def points(self, grid: Grid, unit: str) -> tuple[Point, ...]:
        """In `unit`, which must be one that its own converts to."""
        way = None if unit == self.statistics.unit else units.conversion(self.statistics.unit, unit)
        found: dict[int, Point] = {}
        for each in self.statistics.series:
            if (cell := grid.cell_at(self.time_ms - 1000 * each.age_s + self.length_ms / 2)) is not None:
                values = (each.mean, each.low, each.high)
                point = Point(cell, max(1, each.count), *(map(way.of, values) if way else values))
                found[cell] = found[cell].merged(point) if cell in found else point
        return tuple(sorted(found.values()))

    def usage(self, grid: Grid) -> Iterator[Usage]:
        half_ms = max(self.length_ms, span_statistics.LENGTHS_MS["hour"]) / 2
        for usage in (each for each in self.statistics.usage if each.kind in ("output", "meter")):
            found: dict[int, Total] = {}
            for each in usage.totals:
                if (cell := grid.cell_at(self.time_ms - 1000 * each.age_s + half_ms)) is not None:
                    total = Total(cell, each.on_s, each.unconfirmed_s, each.runs, each.litres, each.unknown_s)
                    found[cell] = found[cell].merged(total) if cell in found else total
            totals = tuple(found[cell] for cell in sorted(found))
            yield Usage(name=usage.name, is_meter=usage.kind == "meter", totals=totals)


class _PeerZones:
    """Each peer's time zone, as it last told it. It saves a second question."""

    def __init__(self, runtime: Runtime) -> None:
        self.of: dict[str, str] = {}


@dataclass(frozen=True)
class Source:
    scope: Scope
    peer: peers.PeerRecord | None = None  # on another node, which the scope's holon observes

    @property
    def name(self) -> str:
        return self.peer.name if self.peer else self.scope.holon.name

    @property
    def zone(self) -> str:
        told = self.peer and self.scope.runtime.part(_PeerZones).of.get(self.peer.id)
        return told or zone_of(self.scope)

    async def in_its_zone(self, read: Callable[[str], Awaitable[T]], instead_of_utc: str | None) -> T:
        """A peer's zone is known only from its answer, so it may have to be asked again."""

        def chosen() -> str:
            return instead_of_utc if instead_of_utc and self.zone == "UTC" else self.zone

        found = await read(assumed := chosen())
        return found if chosen() == assumed else await read(chosen())

    async def observe(self, question: ObserveContent) -> ObservedContent:
        assert self.peer is not None
        out_of_reach = f"{self.name} is out of reach, and its readings and runs are kept on its own node."
        if not peer_list.report(self.scope, self.peer).online:
            raise HolonError("unreachable", out_of_reach)
        try:
            return (await remote.ask_to_observe(self.scope, self.peer.id, question, PATIENCE_S))[1]
        except HolonError as error:
            raise HolonError("unreachable", out_of_reach) if error.code == "unreachable" else error from None

    async def tell(self, grid: Grid, *, sensor: str | None = None, only: str | None = None) -> Told:
        try:
            told = await (self._ask(grid, sensor, only) if self.peer else self._read(grid, sensor, only))
        except HolonError as error:
            return Told(Statistics(timezone=self.zone), self.scope.time_ms, 0, problem=error.problem)
        return Told(told.statistics, told.time_ms, told.length_ms, (*told.notes, *self._caveats(told, grid)))

    def _caveats(self, told: Told, grid: Grid) -> Iterator[str]:
        if told.statistics.unconverted:
            yield f"Readings that {self.name} took in another unit are left out."
        if told.statistics.incomplete:
            yield f"Some of {self.name}'s readings and runs could not be read, or are still being counted."
        if left_out := told.statistics.usage_left_out:
            yield f"{self.name} has {left_out} more outputs or meters. Each output has a chart of its own."
        if grid.by == "day" and self.zone != grid.zone:
            yield f"The days of {self.name} begin at midnight in {self.zone}."

    async def _read(self, grid: Grid, sensor: str | None, only: str | None) -> Told:
        await self.scope.runtime.writer.catch_up()
        scope = Call(self.scope.runtime, self.scope.id).scope()
        if sensor and sensor not in span_statistics.sensors_of(scope):
            raise self._lacks("sensor", sensor)
        start_ms, end_ms = grid.edges[0], grid.edges[-1]
        found = span_statistics.statistics_of(scope, grid.by, start_ms, end_ms, sensor=sensor, only=only)
        if only and not found.usage:
            raise self._lacks("output", only)
        return Told(found, scope.time_ms, span_statistics.LENGTHS_MS[grid.by])

    async def _ask(self, grid: Grid, sensor: str | None, only: str | None) -> Told:
        assert self.peer is not None
        runtime, start_ms, end_ms = self.scope.runtime, grid.edges[0], grid.edges[-1]
        age_s = max(0, runtime.clock.time_ms() - start_ms) / 1000
        by_s = span_statistics.LENGTHS_MS[grid.by] // 1000
        span = devices.Span(by_s=by_s, age_s=age_s, length_s=(end_ms - start_ms) / 1000, only=only)
        seen = await self.observe(ObserveContent(series=sensor, statistics=span))
        now_ms, found = runtime.clock.time_ms(), seen.statistics
        status = next((each for each in seen.sensors if each.name == sensor), None)
        if sensor and not status and not (found and (found.series or found.unit)):
            raise self._lacks("sensor", sensor)
        if found is None:
            found = Statistics(timezone=self.zone, unit=status.unit if status else "", series=seen.series)
            ran = [
                f"Its {each.name} ran for {round(min(each.used_s, 86_400) / 60, 1):g} min in that time."
                for each in seen.outputs[: devices.USAGES]
                if only in (None, each.name)
            ]
            notes = (" ".join([_EARLIER_VERSION.format(self.name), *ran]),) if sensor or ran else ()
            return Told(found, now_ms, span_statistics.LENGTHS_MS["5m"], notes)
        if only and not found.usage:
            raise self._lacks("output", only)
        try:
            runtime.part(_PeerZones).of[self.peer.id] = read_zone(found.timezone)
        except ValueError:  # this machine's list of zones lacks it
            runtime.part(_PeerZones).of[self.peer.id] = "UTC"
        return Told(found, now_ms, span_statistics.LENGTHS_MS[grid.by])

    def _lacks(self, what: str, name: str) -> HolonError:
        return HolonError("unknown", f"{self.name} has no {what} called {name}.")


def source_of(call: PageCall, holon: str | None, peer: str | None) -> Source:
    """`holon` is the id of one that the login may look at, or None for the one that the call acts as."""
    scope = call.scope() if holon is None else _shared(call, holon)
    if peer is None:
        return Source(scope)
    found = peers.connected_peer(scope, peer)
    is_here = call.runtime.view.get(HOLONS, found.id.encode()) is not None
    return Source(_shared(call, found.id)) if is_here else Source(scope, found)


def _shared(call: PageCall, holon_id: str) -> Scope:
    holon = call.runtime.view.get(HOLONS, holon_id.encode())
    if holon is None or not holon.is_listed or not roles.is_shared_with(call.login, holon):
        raise HolonError("unknown", "That holon is not on this node, or this login may not see it.")
    return Scope(call.runtime, call.runtime.view, holon_id)


def all_sources(call: PageCall) -> list[Source]:
    """The holons that the login may look at, and the peers on other nodes that they may observe, by name."""
    scopes = call.scopes()
    observed = {
        peer.id: Source(scope, peer)
        for scope in scopes
        for peer in peers.all_peers(scope)
        if peer.state is State.CONNECTED
        and "observe" in peer.granted
        and call.runtime.view.get(HOLONS, peer.id.encode()) is None
    }
    return sorted([*map(Source, scopes), *list(observed.values())[:PEERS]], key=lambda each: each.name)
