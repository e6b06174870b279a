"""What a kind of track is, and the `[groups]` table that a set of kinds makes.

A feature above adds a kind by passing it to `workflows()` in the assembly. Every problem that `check`
reports in `[groups]` is found from `groups_section`.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, create_model, model_validator

from holon_node.automation.sandbox import Caller
from holon_node.automation.workflows.faults import faults
from holon_node.automation.workflows.records import Wait
from holon_node.automation.workflows.settings import GROUPS, TRACKS, Group, Track
from holon_node.core.config import Section, Settings
from holon_node.core.errors import quoted
from holon_node.core.features import features_of
from holon_node.core.problems import Problem
from holon_node.core.steps import Scope, Step
from holon_node.core.strict_settings import NamedTables, misnamed, refuse

NAME = "groups"

_SETTABLE = (
    *(f"*.{key}" for key in ("rest", "max_age", "timeout", "concurrency", "runs_per_minute", "schedule.*")),
    "*.on.rest",
    *(f"*.tracks.{key}" for key in ("timeout", "retries", "retry_after", "repeat.times")),
    *(
        f"*.{key}.{test}"
        for key in ("on.where", "tracks.when", "tracks.repeat.until")
        for test in ("*", "*.*")
    ),
)


@dataclass(frozen=True)
class Done:
    value: Any = None
    output: str = ""
    event: int | None = None  # the one that it waited for


@dataclass(frozen=True)
class Failed:
    kind: str
    message: str
    line: int | None = None
    output: str = ""
    event: int | None = None


@dataclass(frozen=True)
class Suspended:
    """The track gives up its slot. When the wait ends it works again, with `memo` and `woken`."""

    memo: Any
    wait: Wait
    timeout_ms: int | None = None
    output: str = ""


@dataclass(frozen=True)
class Turn:
    """What a working track is handed for one execution."""

    group: Group
    track: Track
    setting: Any  # the value of its kind's key
    # It has the group's grants and the run's cause, and keeps the record of `once` calls.
    caller: Caller
    variables: dict[str, Any]
    # Stores a memo: JSON data that says how far the track has come. If it is cut short, it starts again
    # with that memo, and only the `once` calls that it made since are replayed.
    keep: Callable[[Any], Awaitable[None]]
    memo: Any = None
    woken: Done | Failed | None = None  # how the wait ended, if the memo is that of a Suspended


@dataclass(frozen=True)
class Opening:
    """What a waiting track is handed when its wait begins."""

    run: int
    track: Track
    setting: Any
    values: dict[str, Any]  # `event`, and the value of each track. Read them with `conditions.at`
    after: int  # an event later than this one may end the wait
    timeout_ms: int
    group: Group


@dataclass(frozen=True, eq=False, kw_only=True)
class TrackKind:
    """It either works, and holds one of its group's slots meanwhile, or waits and holds nothing."""

    key: str  # in a track's table
    setting: Any  # that key's type
    settable: tuple[str, ...] = ()  # its keys that may refer to a setting: see `Section`
    problems: Callable[[Group, Track, Any], Iterable[str]] = lambda group, track, setting: ()
    work: Callable[[Turn], Awaitable[Done | Failed | Suspended]] | None = None
    takes_packed: bool = False  # its work only hands the variables on, so large data can stay packed
    wait: Callable[[Step, Opening], Wait] | None = None  # a HolonError fails the track
    # A kind that waits may say itself how that ended, or None. It is asked at each event that the wait wants.
    poll: Callable[[Scope, Wait], Done | Failed | None] | None = None
    leave: Callable[[Step, Wait], None] | None = None  # the wait failed, or is no longer needed


@dataclass(frozen=True)
class GroupsSection(Section[Settings]):
    group: type[Group]
    kinds: tuple[TrackKind, ...]

    def kind_of(self, track: Track) -> TrackKind:
        return next(each for each in self.kinds if getattr(track, each.key) is not None)


def section_in(scope: Scope) -> GroupsSection:
    found = features_of(scope.runtime).sections[NAME]
    assert isinstance(found, GroupsSection)
    return found


def groups_section(kinds: Sequence[TrackKind]) -> GroupsSection:
    class AnyTrack(Track):
        @model_validator(mode="before")
        @classmethod
        def _with_file(cls, given: Any, info: ValidationInfo) -> Any:
            return given if info.context is None else _filled(given, info.context["files"])

        @model_validator(mode="after")
        def _is_of_one_kind(self) -> Self:
            self.exactly_one(*(each.key for each in kinds))
            return self

    class AnyGroup(Group):
        @model_validator(mode="before")
        @classmethod
        def _lists_its_tracks(cls, given: Any) -> Any:
            if isinstance(given, dict) and not isinstance(given.get("tracks"), list):
                refuse(
                    [
                        Problem(
                            ("tracks",),
                            "put each track under its own [[groups.NAME.tracks]], in double brackets",
                        )
                    ]
                )
            return given

        @model_validator(mode="after")
        def _has_no_problems(self, info: ValidationInfo) -> Self:
            if info.context is not None:  # what is read back from the store has been through this
                refuse([*_problems(self), *(self.graph.problems() or _track_problems(self, kinds))])
            return self

    keys: dict[str, Any] = {each.key: (each.setting | None, None) for each in kinds}
    track: Any = create_model("Track", __base__=AnyTrack, **keys)
    tracks = Annotated[tuple[track, ...], Field(max_length=TRACKS)]
    group: Any = create_model("Group", __base__=AnyGroup, tracks=(tracks, ...))

    class Groups(NamedTables[group]):
        def _problems(self) -> Iterator[Problem]:
            return _problems_between(self.named)

    settable = (*_SETTABLE, *(f"*.tracks.{kind.key}.{key}" for kind in kinds for key in kind.settable))
    worded = ("*.skill.description",)
    return GroupsSection(NAME, Groups, group, tuple(kinds), settable=settable, worded=worded, faults=faults)


def _filled(track: Any, files: dict[str, str]) -> Any:
    """The text of a track's file becomes its code, so that the stored values are whole."""
    if not isinstance(track, dict) or not isinstance(file := track.get("file"), str):
        return track
    if "code" in track:
        refuse([Problem(("file",), "give code or file, not both")])
    if file not in files:
        fix = "Put it in the folder of holon.toml, or below it; through the API, pass its text in `files`"
        refuse([Problem(("file",), f"there is no file {quoted(file)}. {fix}")])
    return {**track, "code": files[file]}


def _problems(group: Group) -> Iterator[Problem]:
    if not (group.on or group.schedule or group.serves):
        yield Problem((), 'nothing would wake this group. Give it `on = "TYPE"`, `schedule` or `serves`')
    if group.judge and not group.serves:
        yield Problem(("judge",), "only a group that `serves` a domain has offers to judge")
    if group.skill and not group.serves:
        yield Problem(("skill",), "only a group that `serves` a domain has a skill")
    if any(each.references() for each in group.on):
        yield Problem(("on",), "same_as is only for the event of a wait")


def _track_problems(group: Group, kinds: Sequence[TrackKind]) -> Iterator[Problem]:
    for index, track in enumerate(group.tracks):
        for kind in kinds:
            if (setting := getattr(track, kind.key)) is not None:
                place = ("tracks", index, "file" if track.file else kind.key)
                yield from (Problem(place, text) for text in kind.problems(group, track, setting))


def _problems_between(groups: dict[str, Group]) -> Iterator[Problem]:
    if len(groups) > GROUPS:
        yield Problem((), f"a holon may have {GROUPS} groups; move some to another holon")
    servers: dict[str, str] = {}
    for name, group in groups.items():
        yield from misnamed(name)
        for domain in group.serves:
            if servers.setdefault(domain, name) != name:
                yield Problem((name, "serves"), f"{servers[domain]} serves {domain} already; keep one")
