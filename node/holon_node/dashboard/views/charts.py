"""What the charts show. It comes from the statistics, so a long history does not slow it."""

from contextlib import suppress
from datetime import date
from typing import Annotated

import trio
from pydantic import Field

from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.core.reports import Reference, Report
from holon_node.dashboard.charts import reports, spreadsheets
from holon_node.dashboard.charts.grids import Span
from holon_node.dashboard.charts.sources import Source, all_sources, source_of
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.devices import series, span_statistics
from holon_protocol.devices import DeviceName, ObserveContent

PARTS = 24  # whose usage is shown together

ReadersZone = Annotated[str | None, Field(max_length=64)]  # for a holon that has no time zone of its own


class Choices(Report):
    part: str
    holon: str
    peer: str | None
    sensors: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    answers: bool = True


class Other(Report):
    holon: Reference
    peer: Reference | None = None
    sensor: DeviceName


class Usages(Report):
    parts: tuple[reports.PartUsage, ...]
    left_out: int


@view("chart", role="view", holons="shared")
async def chart(call: PageCall, sensor: DeviceName, peer: Reference | None = None) -> list[tuple[float, ...]]:
    """For a tile, each five minutes of a day: its start's age in seconds, its mean, its low and its high."""
    source = source_of(call, None, peer)
    if source.peer:
        seen = await source.observe(ObserveContent(series=sensor))
        return [(each.age_s, each.mean, each.low, each.high) for each in seen.series]
    points = (await series.series_of.run(Call(call.runtime, source.scope.id), {"name": sensor})).points
    now_s = call.scope().time_ms / 1000
    return [(now_s - each.time.timestamp(), each.mean, each.low, each.high) for each in points]


async def _choices_of(source: Source) -> Choices:
    named = Choices(part=source.name, holon=source.scope.id, peer=source.peer.id if source.peer else None)
    with suppress(HolonError):
        if source.peer:
            seen = await source.observe(ObserveContent())
            sensors, outputs = [each.name for each in seen.sensors], [each.name for each in seen.outputs]
        else:
            sensors, outputs = (
                span_statistics.sensors_of(source.scope),
                span_statistics.outputs_of(source.scope),
            )
        return named.model_copy(update={"sensors": tuple(sensors), "outputs": tuple(outputs)})
    return named.model_copy(update={"answers": False})


@view("chart_choices", role="view", holons="any")
async def chart_choices(call: PageCall) -> list[Choices]:
    """All that can be charted, by part."""
    found: dict[int, Choices] = {}

    async def find(place: int, source: Source) -> None:
        found[place] = await _choices_of(source)

    async with trio.open_nursery() as nursery:
        for place, source in enumerate(all_sources(call)):
            nursery.start_soon(find, place, source)
            await trio.lowlevel.checkpoint()
    return [each for _, each in sorted(found.items()) if each.sensors or each.outputs or not each.answers]


@view("sensor_chart", role="view", holons="shared")
async def sensor_chart(
    call: PageCall,
    sensor: DeviceName,
    *,
    peer: Reference | None = None,
    span: Span = "day",
    until: date | None = None,
    before: bool = False,
    other: Other | None = None,
    zone: ReadersZone = None,
    as_csv: bool = False,
) -> reports.Chart | str:
    """One sensor over the period that ends with the day `until`, beside another or the period before."""
    source = source_of(call, None, peer)
    second = (source_of(call, other.holon, other.peer), other.sensor) if other else None
    found = await reports.chart_of(
        call.login, source, sensor, span, until, before=before, other=second, reader=zone
    )
    return spreadsheets.of_chart(found) if as_csv else found


@view("usage_chart", role="view", holons="shared")
async def usage_chart(
    call: PageCall,
    *,
    output: DeviceName | None = None,
    peer: Reference | None = None,
    span: Span = "week",
    until: date | None = None,
    zone: ReadersZone = None,
    as_csv: bool = False,
) -> Usages | str:
    """Water and run time: of one output, or else of every part."""
    if output:
        sources = [source_of(call, None, peer)]
    else:
        sources = [each for each in all_sources(call) if each.peer or span_statistics.has_usage(each.scope)]
    found: dict[int, reports.PartUsage] = {}

    async def find(place: int, source: Source) -> None:
        found[place] = await reports.usage_of(source, span, until, output, zone)

    async with trio.open_nursery() as nursery:
        for place, source in enumerate(sources[:PARTS]):
            if source.peer:
                nursery.start_soon(find, place, source)
            else:  # one at a time, so that the node's other tasks run between them
                await find(place, source)
                await trio.lowlevel.checkpoint()
    parts = [each for _, each in sorted(found.items()) if each.usage or each.notes or each.problem]
    if as_csv:
        return await trio.to_thread.run_sync(spreadsheets.of_usage, parts)
    return Usages(parts=tuple(parts), left_out=len(sources[PARTS:]))
