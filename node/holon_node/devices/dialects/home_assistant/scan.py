"""Home Assistant's part in `sensors --scan`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import trio

from holon_node.core.errors import HolonError, unwrapped
from holon_node.core.ports import Unreachable
from holon_node.devices.dialects.home_assistant.api import Api, parsed
from holon_node.devices.dialects.home_assistant.entities import Entity, domain_of, is_entity_id
from holon_node.devices.dialects.home_assistant.hub import HomeAssistant
from holon_node.devices.dialects.home_assistant.outputs import DOMAINS, TRAVELLING_DOMAINS, takes_position
from holon_node.devices.dialects.home_assistant.sensors import sample_of
from holon_node.devices.hubs.interface import Scanner
from holon_node.devices.hubs.payloads import Fault

LISTED = 300  # which leaves room for what the other dialects find

_MEASURING_DOMAINS = ("sensor", "binary_sensor", "number", "input_number", "counter", "schedule", "sun")
_FIELDS = {
    "weather": ("temperature", "humidity", "dew_point", "pressure", "wind_speed", "wind_gust_speed"),
    "climate": ("current_temperature", "current_humidity"),
}
# A house has thousands of entities. These domains and device classes are listed first.
_FOR_GROWING = {
    *("valve", "cover", "weather", "temperature", "humidity", "moisture", "illuminance", "irradiance"),
    *("precipitation", "precipitation_intensity", "wind_speed", "carbon_dioxide", "ph", "conductivity"),
    *("water", "volume", "volume_storage", "volume_flow_rate"),
}


class _Listing(msgspec.Struct):
    """Each is decoded by itself, so that no guard waits for all of them."""

    added: dict[str, msgspec.Raw] = msgspec.field(name="a", default_factory=dict)


class _Sighting(NamedTuple):
    rank: int
    table: str
    value: float | str | None
    unit: Any
    keys: dict[str, Any]


class EntityScanner(Scanner):
    async def search(self) -> None:
        if (hub := HomeAssistant.of(self.site.tables)) is None:
            return
        sightings: list[_Sighting] = []
        try:
            async with hub.api(self.site) as api:
                listing = await _listing(api)
            for entity_id, raw in listing.added.items():
                await trio.lowlevel.checkpoint()
                if is_entity_id(entity_id):
                    sightings.extend(_sightings(entity_id, parsed(raw, Entity)))
        except Unreachable as error:
            self.finds.problems.append(f"Home Assistant at {hub.place} is out of reach: {error}. {hub.fix}")
        except HolonError as error:
            self.finds.problems.append(str(error))
        for each in sorted(sightings, key=lambda each: (each.rank, each.keys["home_assistant"]))[:LISTED]:
            words = f"{each.keys['home_assistant'].partition('.')[2]} {each.keys.get('field', '')}"
            self.finds.add(each.table, words, each.value, True, each.unit, **each.keys)
        if len(sightings) > LISTED:
            self.finds.problems.append(
                f"Only {LISTED} of Home Assistant's {len(sightings)} sensors and outputs are listed. "
                "Its page of entities has the ids of the rest."
            )


async def _listing(api: Api) -> _Listing:
    with unwrapped():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(api.listen)
            reply = await api.ask({"type": "subscribe_entities"}, is_subscription=True)
            nursery.cancel_scope.cancel()
    if reply.type != "event":
        raise Unreachable("it refused to list its entities")
    return parsed(reply.event, _Listing)


def _sightings(entity_id: str, entity: Entity) -> Iterator[_Sighting]:
    domain, keys = domain_of(entity_id), {"home_assistant": entity_id}
    is_wanted = domain in _FOR_GROWING or str(entity.attributes.get("device_class")) in _FOR_GROWING
    rank, word = 0 if is_wanted else 1 if domain == "switch" else 2, str(entity.state)[:20]
    unit = entity.attributes.get("unit_of_measurement")
    if domain in DOMAINS:
        more = {"position": True} if domain in TRAVELLING_DOMAINS and takes_position(entity) else {}
        yield _Sighting(rank, "outputs", word, None, keys | more)
    elif domain in _MEASURING_DOMAINS and not entity.is_known and (unit or domain == "binary_sensor"):
        yield _Sighting(rank, "sensors", word, unit, keys)
    for field in (None,) if domain in _MEASURING_DOMAINS else _FIELDS.get(domain, ()):
        with suppress(Fault):
            sample = sample_of(entity_id, entity, field)
            yield _Sighting(
                rank, "sensors", sample.value, sample.unit, keys | ({"field": field} if field else {})
            )
