"""`sensors --scan`: lets each dialect look at the broker's messages and at its own hubs and buses."""

from collections.abc import Mapping
from typing import Annotated, Any

import trio
from pydantic import Field

from holon_node.core.durations import duration_ms
from holon_node.core.equipment import MqttMessage, MqttSession
from holon_node.core.errors import HolonError
from holon_node.core.holons import all_holons
from holon_node.core.operations import Call, procedure
from holon_node.core.ports import Unreachable
from holon_node.core.reports import Duration, Report
from holon_node.core.setting_types import Secret
from holon_node.devices.dialects import all_dialects
from holon_node.devices.hubs.broker import Broker, Host, Port
from holon_node.devices.hubs.finds import FINDS, Find, Finds
from holon_node.devices.hubs.interface import Scanner, Site, Tables
from holon_node.devices.sections import tables_of
from holon_protocol.values import Text

TOPICS = 1000

_LONGEST_MS = 600_000
_QUESTIONS = 2000

Credential = Annotated[Text, Field(min_length=1, max_length=1000)]


class Scan(Report):
    finds: tuple[Find, ...]
    problems: tuple[str, ...]
    other_topics: tuple[str, ...] = ()  # heard, with nothing in them that a dialect could use


class _BrokerScan:
    def __init__(self, scanners: list[Scanner], finds: Finds) -> None:
        self._scanners = sorted(scanners, key=lambda each: each.is_last_resort)
        self._finds = finds
        self._asked: set[MqttMessage] = set()
        self._useful: set[str] = set()
        self.others: set[str] = set()

    async def listen(self, session: MqttSession, listen_s: float) -> None:
        await session.subscribe(["#"])
        with trio.move_on_after(listen_s):
            while True:
                for question in self._look(await session.receive()):
                    if question not in self._asked and len(self._asked) < _QUESTIONS:
                        self._asked.add(question)
                        await session.publish(question.topic, question.payload)

    def _look(self, message: MqttMessage) -> list[MqttMessage]:
        if message in self._asked:
            return []
        questions: list[MqttMessage] = []
        sightings = self._finds.sightings
        for scanner in self._scanners:
            if scanner.look(message, questions.append):
                break
        if self._finds.sightings > sightings:
            self.others.discard(message.topic)
            if len(self._useful) < FINDS:
                self._useful.add(message.topic)
        elif message.topic not in self._useful and len(self.others) < TOPICS:
            self.others.add(message.topic)
        return questions


@procedure("sensors.scan", offline=True, creates_home=True)
async def scan(
    call: Call,
    *,
    listen: Duration = 5,
    host: Host | None = None,
    port: Port | None = None,
    username: Credential | None = None,
    password: Credential | None = None,
    tls: bool = False,
) -> Scan:
    """What the broker, other hubs and this machine's buses show in that time, with tables for holon.toml.

    It goes by the holon's configuration, unless there is no holon yet or a broker is described here.
    """
    if (listen_ms := duration_ms(listen)) > _LONGEST_MS:
        raise HolonError("invalid", "A scan lasts at most 10 minutes.")
    runtime, finds = call.runtime, Finds()
    is_described = bool(host or port or username or tls or not all_holons(runtime.view))
    login = {"username": username, "password": {"secret": "typed"} if username and password else None}
    mqtt: Mapping[str, Any] = {"host": host or "127.0.0.1", "port": port, "tls": tls, **login}
    tables = Tables({"mqtt": mqtt}) if is_described else tables_of(call.scope())

    def reveal(secret: Secret) -> str:
        return password or "" if is_described else secret.reveal(call.scope())

    site = Site(tables, runtime.equipment, runtime.clock, reveal, f"holon-{runtime.random(6).hex()}")
    scanners = [each.scanner(site, finds) for each in all_dialects() if each.scanner]
    broker, heard = Broker.of(tables), _BrokerScan(scanners, finds)
    async with trio.open_nursery() as nursery:
        for scanner in scanners:
            nursery.start_soon(scanner.search)
        try:
            async with broker.connect(site) as session:
                await heard.listen(session, listen_ms / 1000)
        except Unreachable as error:
            fix = "Name it with --broker and --username, or in [mqtt] of holon.toml."
            finds.problems.append(f"The broker {broker.place} is out of reach: {error}. {fix}")
        except HolonError as error:
            finds.problems.append(str(error))
    if len(finds.found) >= FINDS:
        finds.problems.append(f"Only the first {FINDS} are listed.")
    if len(heard.others) >= TOPICS:
        finds.problems.append(f"Only the first {TOPICS} other topics are named.")
    ordered = sorted(finds.found.values(), key=lambda each: (each.table != "sensors", each.name))
    others = tuple(sorted(each[:200] for each in heard.others))
    return Scan(finds=tuple(ordered), problems=tuple(finds.problems), other_topics=others)
