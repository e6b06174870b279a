"""Answers a scrape. Every label's values come from a fixed set, or from the owner's own names."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from typing import get_args

import trio
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest
from prometheus_client.metrics_core import Metric
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from holon_node.core import history
from holon_node.core.holons import HOLONS, all_holons
from holon_node.core.http.errors import HttpError
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.devices import readings
from holon_node.gateways.tokens import authenticate, caller_for
from holon_node.peering.connections import operations as connections
from holon_node.upkeep.health import LEVELS, state_of, table
from holon_node.upkeep.health import operations as health
from holon_node.work.tasks import records as task_records
from holon_protocol.tasks import Side

MOST_HOLONS = 500

_FAMILIES = {
    "node_info": ("gauge", "Always 1. The label is the version of holon-node."),
    "node_holons": ("gauge", "Holons on this node, with children and teams."),
    "node_links": ("gauge", "Open links to other nodes."),
    "node_commits": ("counter", "Commits to the store since the node started."),
    "node_refused": ("counter", "Frames and envelopes of peers that were refused since the node started."),
    "health": ("gauge", "1 for the state that the holon is in, and 0 for the others."),
    "fine": ("gauge", "1 while the holon and its parts are known to have no concern."),
    "concerns": ("gauge", "Open concerns of the holon and its parts, by level."),
    "events": ("counter", "Events that the holon has ever recorded."),
    "undelivered_envelopes": ("gauge", "Envelopes that peers have not acknowledged."),
    "waiting_requests": ("gauge", "Requests that wait for the owner."),
    "peers": ("gauge", "Connected peers."),
    "peers_online": ("gauge", "Connected peers that are in reach."),
    "open_tasks": ("gauge", "Tasks that have not ended, by the holon's side in them."),
    "sensor_ok": ("gauge", "1 while the sensor has a value that is believed."),
    "sensor_value": ("gauge", "The sensor's value, while it is believed."),
}
_VERSION = version("holon-node")


class _Samples:
    def __init__(self) -> None:
        self._families = {
            name: Metric(f"holon_{name}", text, kind) for name, (kind, text) in _FAMILIES.items()
        }

    def add(self, name: str, value: float, **labels: str) -> None:
        family = self._families[name]
        family.add_sample(family.name + ("_total" if family.type == "counter" else ""), labels, value)

    def collect(self) -> Iterator[Metric]:
        yield from (each for each in self._families.values() if each.samples)
        yield from ProcessCollector(registry=None).collect()


async def answer(runtime: Runtime, scope: Scope, receive: Receive, send: Send) -> None:
    request, with_sensors = Request(scope, receive), None
    if request.method not in ("GET", "HEAD"):
        raise HttpError(405, "/metrics takes only GET.", headers={"allow": "GET, HEAD"})
    if not scope["is_owner"]:
        token = authenticate(runtime, request.headers.get("authorization"))
        if not (caller := caller_for(runtime, token)).holds("metrics"):
            raise HttpError(403, f"The token {token.name} lacks the grant metrics.", caller.how_to_grant)
        with_sensors = [token.holon] if caller.holds("sensors.list") else []
    samples = await _measure(runtime, with_sensors)
    text = await trio.to_thread.run_sync(generate_latest, samples)
    await Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)(scope, receive, send)


async def _measure(runtime: Runtime, with_sensors: list[str] | None) -> _Samples:
    """`with_sensors` lists the holons whose readings the caller may see, and None means all."""
    samples, status = _Samples(), await health.status.run(Call(runtime), {})
    samples.add("node_info", 1, version=_VERSION)
    samples.add("node_holons", len(status.holons))
    samples.add("node_links", len(status.links))
    samples.add("node_commits", status.commits)
    for reason, count in status.refused.items():
        samples.add("node_refused", count, reason=reason)
    # Code names the children and teams that it makes, so their names would grow without bound.
    owners_own = {each.id for each in all_holons(runtime.view, sealed_too=True) if each.parent is None}
    for holon in [each for each in status.holons if each.id in owners_own][:MOST_HOLONS]:
        await trio.lowlevel.checkpoint()
        if runtime.view.get(HOLONS, holon.id.encode()) is not None:
            await _measure_holon(
                samples, Call(runtime, holon.id), holon, with_sensors is None or holon.id in with_sensors
            )
    return samples


async def _measure_holon(
    samples: _Samples, call: Call, status: health.HolonStatus, with_sensors: bool
) -> None:
    scope, add = call.scope(), partial(samples.add, holon=status.name)
    for state in get_args(health.Health):
        add("health", status.health == state, state=state)
    concerns = table.of_holon(scope)
    add("fine", state_of(concerns) == "fine")
    for level in LEVELS:
        add("concerns", sum(each.level == level for each in concerns), level=level)
    add("events", history.head(scope).seq)
    add("undelivered_envelopes", status.undelivered)
    add("waiting_requests", status.requests)
    connected = await connections.list_peers.run(call, {})
    add("peers", len(connected))
    add("peers_online", sum(each.online for each in connected))
    sides = Counter[str]()
    for key, count in scope.scan(task_records.OPEN_COUNTS):
        sides[key.decode().rpartition(" ")[2]] += count
    for side in Side:
        add("open_tasks", sides[side], side=side)
    for sensor in await readings.list_sensors.run(call, {}) if with_sensors else ():
        add("sensor_ok", sensor.state == "ok", sensor=sensor.name)
        if sensor.value is not None:
            add("sensor_value", sensor.value, sensor=sensor.name, unit=sensor.unit)
