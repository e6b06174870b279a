"""What a kind of track is. A feature above adds one by passing it to `workflows()` in the assembly."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from holon_node.automation.sandbox import Caller
    from holon_node.automation.workflows.records import Wait
    from holon_node.automation.workflows.settings import Group, Track
    from holon_node.core.steps import Scope, Step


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
    """One attempt at a track, or at what is left of it."""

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
    """A track that is about to wait."""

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
    problems: Callable[[Group, Track, Any], Iterable[str]] = lambda group, track, setting: ()
    work: Callable[[Turn], Awaitable[Done | Failed | Suspended]] | None = None
    takes_packed: bool = False  # its work only hands the variables on, so large data can stay packed
    wait: Callable[[Step, Opening], Wait] | None = None  # a HolonError fails the track
    # A kind that waits may say itself how that ended, or None. It is asked at each event that the wait wants.
    look: Callable[[Scope, Wait], Done | Failed | None] | None = None
    leave: Callable[[Step, Wait], None] | None = None  # the wait failed, or is no longer needed
