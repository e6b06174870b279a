"""Makes Home Assistant look like every other hub. Each entity has these topics:

ENTITY/value          a `Value`, for a sensor
ENTITY/state          a `Status`, for an output. It is retained unless Home Assistant has just seen it change
ENTITY/availability   online or offline
ENTITY/call           takes a `Call` of one of the services of its domain
ENTITY/age            takes nothing, and causes a `Value` that says when the entity last reported
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec
import trio

from holon_node.core.equipment import Answer, MqttMessage, Refusal
from holon_node.core.errors import quoted
from holon_node.core.ports import Unreachable
from holon_node.devices.dialects.home_assistant.api import Api, Reply, parsed
from holon_node.devices.dialects.home_assistant.entities import Changes, Entity, domain_of

_UNREAD = 64

# No event tells of a report that changes nothing, and the node's clock may differ from Home Assistant's.
_TIMES = (
    "{% set s = states[entity] %}"
    "{{ [as_timestamp(now()), as_timestamp(s.last_reported | default(s.last_updated))] if s else [] }}"
)


class Value(msgspec.Struct):
    entity: Entity
    reported_s: float
    now_s: float | None = None  # None if nothing says how long ago that was
    follows_value: bool = False  # it has just replaced another, so it was not restored from anywhere


class Source(msgspec.Struct):
    """What feeds an entity, as far as Home Assistant's registry tells."""

    platform: str = ""
    unique_id: Any = None
    options: dict[str, dict[str, Any]] | None = None
    is_assumed: bool = False


class Status(msgspec.Struct):
    entity: Entity
    source: Source | None  # None only while it is not available


class Call(msgspec.Struct):
    service: str
    data: dict[str, int] = {}


class _Rendered(msgspec.Struct):
    result: Any = None


class EntitySession:
    def __init__(self, api: Api, nursery: trio.Nursery) -> None:
        self._api = api
        self._nursery = nursery
        self._inlet, self._outlet = trio.open_memory_channel[MqttMessage | Callable[[], None]](_UNREAD)
        self._failure = "it hung up"
        self._topics: set[str] = set()
        self._subscription = 0  # the newest that has begun
        self._entities: dict[str, Entity] = {}
        self._sources: dict[str, Source | None] = {}  # None while it is being looked up
        self._start(api.listen)

    async def subscribe(self, filters: list[str], refused: Refusal | None = None) -> None:
        self._topics = set(filters)
        ids = sorted({topic.partition("/")[0] for topic in filters})
        command = {"type": "subscribe_entities", "entity_ids": ids}
        await self._api.send(command, partial(self._hear, ids), is_subscription=True)

    async def publish(
        self, topic: str, payload: bytes, retain: bool = False, answered: Answer | None = None
    ) -> None:
        entity_id, _, kind = topic.partition("/")
        if kind == "age":
            self._start(partial(self._tell_age, entity_id))
            return
        call = parsed(payload, Call)

        async def tell(reply: Reply) -> None:
            if answered is not None:
                refusal = f"Home Assistant refused {call.service} for {entity_id}{_reason(reply)}"
                await self._inlet.send(partial(answered, None if reply.success else refusal))

        service = {"domain": domain_of(entity_id), "service": call.service, "service_data": call.data}
        await self._api.send({"type": "call_service", **service, "target": {"entity_id": entity_id}}, tell)

    async def receive(self) -> MqttMessage:
        async for arrival in self._outlet:
            if isinstance(arrival, MqttMessage):
                return arrival
            arrival()
        raise Unreachable(self._failure)

    def _start(self, work: Callable[[], Awaitable[None]]) -> None:
        async def until_broken() -> None:
            try:
                await work()
            except Unreachable as error:
                self._failure = str(error)
                self._inlet.close()
            except trio.ClosedResourceError:  # another task has found it broken
                pass

        self._nursery.start_soon(until_broken)

    async def _hear(self, ids: list[str], reply: Reply) -> None:
        if reply.type != "event":
            if not reply.success:
                raise Unreachable(f"it refused to tell its entities' states{_reason(reply)}")
            return
        assert reply.id is not None
        changes = parsed(reply.event, Changes)
        if reply.id > self._subscription:
            # The earlier one goes only now, so that no change falls between the two.
            earlier, self._subscription = self._subscription, reply.id
            if earlier:
                await self._api.unsubscribe(earlier)
            self._entities = {each: changes.added.get(each, Entity()) for each in ids}
            for entity_id, entity in self._entities.items():
                await self._tell(entity_id, entity, None)
            return
        for entity_id in sorted(self._entities.keys() & {*changes.added, *changes.changed, *changes.removed}):
            before = self._entities[entity_id]
            change = changes.changed.get(entity_id)
            entity = changes.added.get(entity_id, Entity()) if change is None else before.after(change)
            self._entities[entity_id] = entity
            await self._tell(entity_id, entity, before)

    async def _tell(self, entity_id: str, entity: Entity, before: Entity | None) -> None:
        """The order matters. A sensor that is online again stands on its value, which must be the new one."""
        set_s = max(entity.changed_s, entity.updated_s)
        value = Value(entity, set_s) if before is None else Value(entity, set_s, set_s, before.is_known)
        await self._put(f"{entity_id}/value", msgspec.json.encode(value))
        if before is None or before.is_available != entity.is_available:
            word = b"online" if entity.is_available else b"offline"
            await self._put(f"{entity_id}/availability", word, retained=before is None)
        if f"{entity_id}/state" not in self._topics:
            return
        if entity.is_available and entity_id not in self._sources:
            self._sources[entity_id] = None
            self._start(partial(self._find_source, entity_id))
        elif not entity.is_available or self._sources[entity_id] is not None:
            # An entity that is available again may show only what Home Assistant remembers of it.
            await self._tell_status(entity_id, retained=before is None or not before.is_available)
        if entity.state is None and self._sources.get(entity_id) is not None:
            del self._sources[entity_id]  # another may come in its name

    async def _tell_status(self, entity_id: str, *, retained: bool) -> None:
        status = Status(self._entities.get(entity_id, Entity()), self._sources.get(entity_id))
        await self._put(f"{entity_id}/state", msgspec.json.encode(status), retained=retained)

    async def _put(self, topic: str, payload: bytes, *, retained: bool = False) -> None:
        if topic in self._topics:
            await self._inlet.send(MqttMessage(topic, payload, retained))

    async def _find_source(self, entity_id: str) -> None:
        source = await self._registered(entity_id)
        # A switch that is shown as a valve or a cover loses its `assumed_state` on the way.
        if isinstance(switch := (source.options or {}).get("switch_as_x", {}).get("entity_id"), str):
            source = await self._registered(switch)
            command = {"type": "subscribe_entities", "entity_ids": [switch]}
            if (reply := await self._api.ask(command, is_subscription=True)).type == "event":
                source.is_assumed = parsed(reply.event, Changes).added.get(switch, Entity()).is_assumed
        self._sources[entity_id] = source
        await self._tell_status(entity_id, retained=True)

    async def _registered(self, entity_id: str) -> Source:
        reply = await self._api.ask({"type": "config/entity_registry/get", "entity_id": entity_id})
        return parsed(reply.result, Source) if reply.success else Source()

    async def _tell_age(self, entity_id: str) -> None:
        command = {"type": "render_template", "template": _TIMES, "variables": {"entity": entity_id}}
        reply = await self._api.ask(command, is_subscription=True)
        times = parsed(reply.event, _Rendered).result if reply.type == "event" else None
        match times, self._entities.get(entity_id):
            case [float() | int() as now_s, float() | int() as reported_s], Entity() as entity:
                value = Value(entity, max(reported_s, entity.changed_s, entity.updated_s), now_s)
                await self._put(f"{entity_id}/value", msgspec.json.encode(value))


def _reason(reply: Reply) -> str:
    return f": {quoted(reply.error.message.removeprefix('Validation error: '))}" if reply.error else ""
