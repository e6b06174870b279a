"""A group and its tracks, as holon.toml gives them, and the `[workflows]` table."""

import keyword
import re
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, JsonValue

from holon_node.automation.sandbox import GRANTS, Grant
from holon_node.automation.workflows.conditions import Conditions
from holon_node.automation.workflows.events import DUE
from holon_node.automation.workflows.graph import Graph
from holon_node.automation.workflows.subscriptions import Subscription
from holon_node.automation.workflows.timetables import Schedule
from holon_node.core.config import Section, Settings, WrittenDuration
from holon_node.core.errors import quoted
from holon_node.core.reports import TypedDomain
from holon_node.core.strict_settings import OneOrMany, Strict
from holon_node.upkeep.audit import Label

GROUPS = 256
TRACKS = 64

_WORKERS_MOVES = ("accept", "reject", "counter", "progress", "ask", "complete", "fail", "show")


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", name):
        rule = "use up to 40 letters from A to Z, digits, _ and -, and start with a letter"
        raise ValueError(f"{quoted(name)} cannot be a name; {rule}")
    return name


def _check_track_name(name: str) -> str:
    if check_name(name) == "event" or keyword.iskeyword(name):
        raise ValueError(f"the name {name} is reserved; choose another")
    return name


def as_subscription(given: Any) -> Any:
    return {"type": given} if isinstance(given, str) else given


Name = Annotated[str, AfterValidator(check_name)]
Wanted = Annotated[Subscription, BeforeValidator(as_subscription)]
Streams = Annotated[tuple[Label, ...], Field(max_length=32), OneOrMany]


class Repeat(Strict):
    times: Annotated[int, Field(ge=1, le=1000, strict=True)]
    back_to: Name | None = None
    until: Conditions | None = None


class Track(Strict):
    """Each kind of track adds the key that makes a track one of its kind."""

    name: Annotated[str, AfterValidator(_check_track_name)]
    after: Annotated[tuple[Name, ...], Field(max_length=TRACKS), OneOrMany] | None = None
    when: Conditions | None = None
    repeat: Repeat | None = None
    retries: Annotated[int, Field(ge=0, le=100, strict=True)] = 0
    retry_after: WrittenDuration = "10s"
    timeout: WrittenDuration | None = None
    on_failure: Name | None = None
    file: Annotated[str, Field(min_length=1, max_length=255)] | None = None


class Group(Strict):
    on: Annotated[tuple[Wanted, ...], Field(max_length=16), OneOrMany] = ()
    schedule: Schedule | None = None
    serves: Annotated[tuple[TypedDomain, ...], Field(max_length=32), OneOrMany] = ()
    newest_only: bool | None = None  # if not set, only readings give way to newer ones
    max_age: WrittenDuration | None = None
    rest: WrittenDuration | None = None
    concurrency: Annotated[int, Field(ge=1, le=64, strict=True)] = 1
    runs_per_minute: Annotated[int, Field(ge=1, le=1_000_000, strict=True)] = 600
    timeout: WrittenDuration | None = None
    reads: Streams = ()
    writes: Streams = ()
    may: Annotated[tuple[Grant, ...], Field(max_length=GRANTS), OneOrMany] = ()
    judge: Name | None = None
    on_failure: Name | None = None
    recovery: Name | None = None
    tracks: tuple[Track, ...]

    @cached_property
    def graph(self) -> Graph:
        return Graph(self)

    @cached_property
    def grants(self) -> frozenset[str]:
        return frozenset(
            (
                "saved",
                *self.may,
                *(f"events:{stream}" for stream in self.reads),
                *(f"emit:{stream}" for stream in self.writes),
                *(f"task.{move}:{domain}" for domain in self.serves for move in _WORKERS_MOVES),
            )
        )

    def subscriptions(self, name: str) -> tuple[Subscription, ...]:
        wanted = [Subscription(type=DUE, where={"group": name})] if self.schedule else []
        if self.serves:
            where = {"side": "worker", "domain": {"one_of": list(self.serves)}}
            wanted.append(Subscription(type="task.offered", where=where))
        return (*self.on, *wanted)


class WorkflowSettings(Settings):
    chain_depth: Annotated[int, Field(ge=1, le=10_000)] = 32
    chain_runs_per_hour: Annotated[int, Field(ge=1, le=1_000_000)] = 1000


SETTINGS = Section("workflows", WorkflowSettings)


class OwnSettings(Settings):
    """The owner's numbers and words, under any keys, which tracks read as `settings`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[Name, JsonValue] = Field(init=False)


OWN_SETTINGS = Section("settings", OwnSettings)
