"""One holon's connections to its hubs, and which sensor or output hears which message."""

import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Protocol

from holon_node.core.equipment import MqttMessage, matches
from holon_node.devices.hubs.connection import HubConnection
from holon_node.devices.hubs.interface import Hub, Site

log = logging.getLogger(__name__)


class Listener(Protocol):
    @property
    def connection(self) -> HubConnection | None: ...

    @property
    def topics(self) -> Sequence[str]: ...

    def hear(self, message: MqttMessage) -> None: ...

    def connection_changed(self) -> None:
        """It has come up or gone down, or the listener is new to it."""


class _Routes:
    def __init__(self, listeners: list[Listener]) -> None:
        self.listeners = listeners
        self.by_topic: dict[str, list[Listener]] = defaultdict(list)
        for listener in listeners:
            for topic in listener.topics:
                self.by_topic[topic].append(listener)
        self._patterns = [topic for topic in self.by_topic if "+" in topic or "#" in topic]

    def wanting(self, topic: str) -> Iterable[Listener]:
        filters = (topic, *(each for each in self._patterns if matches(each, topic)))
        return dict.fromkeys(listener for each in filters for listener in self.by_topic.get(each, ()))


class Switchboard:
    def __init__(
        self,
        site: Site,
        start_soon: Callable[[Callable[[], Awaitable[None]]], None],
        wake: Callable[[], None],
    ) -> None:
        """`wake` is called whenever a listener may have something new to do."""
        self.site = site
        self.connections: dict[Hub, HubConnection] = {}
        self._start_soon = start_soon
        self._stir = wake
        self._routes: dict[HubConnection, _Routes] = {}
        site.topics_changed = self._reroute

    def connection(self, hub: Hub) -> HubConnection:
        if hub not in self.connections:
            self.connections[hub] = connection = HubConnection(hub, self.site)
            connection.on_message = partial(self._hear, connection)
            connection.on_change = partial(self._connection_changed, connection)
            connection.on_answer = self._stir
            self._start_soon(connection.run)
        return self.connections[hub]

    def attach(self, listeners: Sequence[Listener]) -> None:
        """From now on these listen, and no others. A hub that none of them needs is left."""
        earlier = {listener for routes in self._routes.values() for listener in routes.listeners}
        self._routes = {}
        for hub, connection in list(self.connections.items()):
            if not (ours := [each for each in listeners if each.connection is connection]):
                self.connections.pop(hub).leave()
                continue
            self._routes[connection] = routes = _Routes(ours)
            connection.refused_publishes.clear()
            connection.subscribe(list(routes.by_topic))
            for listener in ours:
                if listener not in earlier:
                    listener.connection_changed()
        self._stir()

    def _reroute(self) -> None:
        for connection, earlier in list(self._routes.items()):
            self._routes[connection] = routes = _Routes(earlier.listeners)
            if routes.by_topic.keys() - earlier.by_topic.keys():
                connection.subscribe(list(routes.by_topic))

    def _connection_changed(self, connection: HubConnection) -> None:
        if routes := self._routes.get(connection):
            connection.subscribe(list(routes.by_topic))
            for listener in routes.listeners:
                listener.connection_changed()
        self._stir()

    def _hear(self, connection: HubConnection, message: MqttMessage) -> None:
        self._stir()
        routes = self._routes.get(connection)
        for listener in routes.wanting(message.topic) if routes else ():
            try:
                listener.hear(message)
            except Exception:  # no message may end the guard, or keep another listener from hearing it
                log.exception("A message on %r could not be handled", message.topic)
