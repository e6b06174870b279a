"""What the charts show. It comes from the statistics, so a long history does not slow it."""

from holon_node.core.reports import Reference
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.devices import remote, series
from holon_protocol.devices import DeviceName

_TIMEOUT_S = 2.0


@view("chart", role="view", holons="shared")
async def chart(call: PageCall, sensor: DeviceName, peer: Reference | None = None) -> list[tuple[float, ...]]:
    """For a tile, each five minutes of a day: its start's age in seconds, its mean, its low and its high."""
    if peer is not None:
        sight = await remote.observe.run(call, {"peer": peer, "series": sensor, "timeout": _TIMEOUT_S})
        return [(each.age_s, each.mean, each.low, each.high) for each in sight.series]
    points = (await series.series_of.run(call, {"name": sensor})).points
    now_s = call.scope().time_ms / 1000
    return [(now_s - each.time.timestamp(), each.mean, each.low, each.high) for each in points]
