"""A group and its tracks as holon.toml gives them, their order, and the `[workflows]` table."""

import json
import keyword
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from holon_node.automation.sandbox import GRANTS, Grant
from holon_node.automation.workflows import conditions
from holon_node.automation.workflows.conditions import Conditions
from holon_node.automation.workflows.events import DUE
from holon_node.automation.workflows.subscriptions import Subscription
from holon_node.automation.workflows.timetables import Schedule
from holon_node.core.config import Section, Settings, WrittenDuration
from holon_node.core.errors import HolonError
from holon_node.core.problems import Problem
from holon_node.core.reports import TypedDomain
from holon_node.core.strict_settings import OneOrMany, Strict, check_name, suggest
from holon_node.upkeep.audit import Label
from holon_node.work.tasks import schemas
from holon_protocol.charters import Purpose
from holon_protocol.skills import check_schema_size

GROUPS = 256
TRACKS = 64

_WORKERS_MOVES = ("accept", "reject", "counter", "progress", "ask", "complete", "fail", "show")


def _check_track_name(name: str) -> str:
    if check_name(name) == "event" or keyword.iskeyword(name):
        raise ValueError(f"the name {name} is reserved; choose another")
    return name


def as_subscription(given: Any) -> Any:
    return {"type": given} if isinstance(given, str) else given


class Trigger(Subscription):
    """One of a group's subscriptions. Its `rest` holds back no other, and counts from the start of a run."""

    rest: WrittenDuration | None = None


Name = Annotated[str, AfterValidator(check_name)]
Wanted = Annotated[Trigger, BeforeValidator(as_subscription)]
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


def _read_schema(given: Any) -> Any:
    """A schema is a TOML table, or JSON in a string, which is how other tools hand one over."""
    try:
        schema = check_schema_size(json.loads(given) if isinstance(given, str) else given)
        schemas.check_schema(schema, "skill's")
    except json.JSONDecodeError as error:
        raise ValueError(f"this is not JSON ({error}); write a table, or JSON in a string") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except HolonError as error:
        raise ValueError(str(error)) from None
    return schema


WrittenSchema = Annotated[dict[str, Any], BeforeValidator(_read_schema)]


class GroupSkill(Strict):
    """What peers are told about each domain that the group serves."""

    description: Purpose = ""
    input_schema: WrittenSchema | None = None
    result_schema: WrittenSchema | None = None


@lru_cache(maxsize=256)
def _when_due(group: str) -> Subscription:
    return Subscription(type=DUE, where={"group": group})


class Group(Strict):
    on: Annotated[tuple[Wanted, ...], Field(max_length=16), OneOrMany] = ()
    schedule: Schedule | None = None
    serves: Annotated[tuple[TypedDomain, ...], Field(max_length=32), OneOrMany] = ()
    skill: GroupSkill | None = None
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
    def graph(self) -> "Graph":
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
        wanted = [_when_due(name)] if self.schedule else []
        if self.serves:
            where = {"side": "worker", "domain": {"one_of": list(self.serves)}}
            wanted.append(Subscription(type="task.offered", where=where))
        return (*self.on, *wanted)


class WorkflowSettings(Settings):
    chain_depth: Annotated[int, Field(ge=1, le=10_000)] = 32
    chain_runs_per_hour: Annotated[int, Field(ge=1, le=1_000_000)] = 1000


SETTINGS = Section("workflows", WorkflowSettings)


class Graph:
    """Which of a group's tracks follows which, and what can be wrong with that."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self.tracks = {each.name: each for each in group.tracks}
        # The group's on_failure and recovery tracks, which are outside the order.
        self.handlers = {name for name in (group.on_failure, group.recovery) if name}
        self.catches: dict[str, list[str]] = {}
        for track in group.tracks:
            if track.on_failure:
                self.catches.setdefault(track.on_failure, []).append(track.name)
        self.before: dict[str, tuple[str, ...]] = {}
        self.first: set[str] = set()  # they may begin though all that they follow were skipped
        previous: tuple[str, ...] = ()
        for track in group.tracks:
            if track.name in self.catches:
                self.before[track.name] = tuple(self.catches[track.name])
            elif track.name not in self.handlers:
                usual = tuple(self._named(track.when or ())) or previous
                if track.when and track.after is None and not self._named(track.when) and previous:
                    usual = self._beside(track, self.tracks[previous[0]])
                self.before[track.name] = usual if track.after is None else track.after
                previous = (track.name,)

    def _beside(self, track: Track, above: Track) -> tuple[str, ...]:
        """Of two tracks that each test the event, the second does not depend on the first being chosen."""
        if not above.when:
            return (above.name,)
        if above.name in self.first or not self.before[above.name]:
            self.first.add(track.name)
        return (*self.before[above.name], above.name)

    def is_reached(self, name: str, states: Mapping[str, str]) -> bool:
        """Whether the track is to run, once all the tracks before it have settled."""
        before = self.before[name]
        failed = [each for each in before if states[each] == "failed"]
        if name in self.catches:
            return bool(failed)
        # Paths may join again, but a failure is passed only by way of its own failure path.
        handled = all(self.tracks[each].on_failure in self.ancestors[name] for each in failed)
        return handled and (
            name in self.first or not before or any(states[each] == "done" for each in before)
        )

    def _named(self, paths: Iterable[str]) -> list[str]:
        """`look.moisture` names the track `look`. `event`, `offer` and `result_files` need no track."""
        given = {"result_files", "event", *(("offer",) if self._group.serves else ())} - set(self.tracks)
        return [name for name in dict.fromkeys(path.partition(".")[0] for path in paths) if name not in given]

    @cached_property
    def order(self) -> tuple[str, ...]:
        return tuple(TopologicalSorter(self.before).static_order())

    @cached_property
    def ancestors(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {name: set(self.before) for name in self.handlers}
        for name in self.order:
            found[name] = {each for parent in self.before[name] for each in (parent, *found[parent])}
        return found

    def loop_of(self, track: Track) -> set[str]:
        """The tracks that its `repeat` runs again."""
        first = (track.repeat and track.repeat.back_to) or track.name
        return {first, track.name} | {
            each for each in self.ancestors[track.name] if first in self.ancestors[each]
        }

    def problems(self) -> list[Problem]:
        """Stops at the first stage that finds any, since the later ones assume that it found none."""
        return list(self._misnamed()) or list(self._cycle()) or list(self._misplaced())

    def unreadable(self, track: Track, paths: Iterable[str], *, own: bool = False) -> Iterator[str]:
        for name in self._named(paths):
            if name not in self.tracks:
                yield self._unknown(name)
            elif name not in self.ancestors[track.name] and not (own and name == track.name):
                yield f"{name} may not have run by then. Add it to `after`"

    def _unknown(self, name: str) -> str:
        if name == "offer" and not self._group.serves:
            return "there is no track offer, and only a group that `serves` a domain has an offer"
        return f"there is no track {name[:40]}. {suggest(name, self.tracks, 'tracks')}"

    def _misnamed(self) -> Iterator[Problem]:
        group = self._group
        for key in ("judge", "on_failure", "recovery"):
            if (name := getattr(group, key)) is not None and name not in self.tracks:
                yield Problem((key,), self._unknown(name))
        if group.recovery is not None and group.recovery == group.on_failure:
            yield Problem(("recovery",), "recovery and on_failure need a track each")
        if not self.before:
            yield Problem(("tracks",), "every track is for failure or recovery; add one that does the work")
        for index, track in enumerate(group.tracks):
            if self.tracks[track.name] is not track:
                yield Problem(("tracks", index, "name"), f"two tracks are called {track.name}; rename one")
            named = {
                "after": track.after or (),
                "when": self._named(track.when or ()),
                "on_failure": [track.on_failure],
                "repeat": [track.repeat.back_to if track.repeat else None],
            }
            for key, names in named.items():
                place = ("tracks", index, key)
                for name in filter(None, names):
                    if name not in self.tracks:
                        yield Problem(place, self._unknown(name))
                    elif name in self.handlers:
                        yield Problem(place, f"{name} is the group's on_failure or recovery; name another")
                if getattr(track, key) is not None and (
                    track.name in self.handlers or (key == "after" and track.name in self.catches)
                ):
                    yield Problem(place, f"{track.name} runs when something goes wrong, so leave {key} out")

    def _cycle(self) -> Iterator[Problem]:
        try:
            TopologicalSorter(self.before).prepare()
        except CycleError as error:
            cycle = error.args[1]
            fix = "Change `after`; for a loop, use `repeat`"
            place = ("tracks", list(self.tracks).index(cycle[0]), "after")
            yield Problem(place, f"these tracks form a cycle: {' > '.join(cycle)}. {fix}")

    def _misplaced(self) -> Iterator[Problem]:
        judge = self._group.judge
        for index, track in enumerate(self._group.tracks):
            until = (track.repeat and track.repeat.until) or {}
            for key, tests in (("when", track.when or {}), ("repeat", until)):
                for text in self.unreadable(track, tests, own=key == "repeat"):
                    yield Problem(("tracks", index, key), text)
                if conditions.references(tests):
                    yield Problem(("tracks", index, key), "same_as is only for the event of a wait")
            for text in self._loop_problems(track) if track.repeat else ():
                yield Problem(("tracks", index, "repeat"), text)
            if judge and judge != track.name and not self._in_line(judge, track.name):
                yield Problem(("tracks", index), f"it would run beside the judge. Put it after {judge}")
        if judge in self.handlers:
            yield Problem(("judge",), f"{judge} is the group's on_failure or recovery; name another")

    def _in_line(self, one: str, other: str) -> bool:
        return one in self.ancestors[other] or other in self.ancestors[one]

    def _loop_problems(self, last: Track) -> Iterator[str]:
        assert last.repeat is not None
        if last.repeat.back_to not in (None, last.name, *self.ancestors[last.name]):
            yield f"back_to must name a track that comes before {last.name}"
            return
        loop = self.loop_of(last)
        if self._group.judge in loop:
            yield "an offer is judged once, so the judge cannot be in a loop"
        for name, parents in self.before.items():
            outside = name not in loop and name not in self.catches and last.name not in self.ancestors[name]
            if outside and loop.intersection(parents):
                yield f"{name} branches off in the middle of this loop. Put it after {last.name}"
