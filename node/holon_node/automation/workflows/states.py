"""The states of runs and tracks. This file owns every transition.

A track that works usually goes pending, ready, running, done, and one that waits goes pending, ready,
waiting, done. A run's state sums up those of its tracks: `RunDriver.advance` works it out after each change.
"""

from collections.abc import Mapping
from typing import Literal, TypeVar, get_args

S = TypeVar("S", bound=str)
M = TypeVar("M", bound=str)

RunState = Literal["running", "queued", "waiting", "interrupted", "completed", "failed", "cancelled"]
RunMove = Literal["work", "queue", "wait", "interrupt", "complete", "fail", "cancel", "retry"]

UNDER_WAY: tuple[RunState, ...] = ("running", "queued", "waiting")
OPEN: tuple[RunState, ...] = (*UNDER_WAY, "interrupted")

# Each move, with the states that allow it and the state that it leads to. A run begins as queued.
RUN_TABLE: Mapping[RunMove, tuple[tuple[RunState, ...], RunState]] = {
    "work": (OPEN, "running"),  # a track is running, so the run holds one of its group's slots
    "queue": (OPEN, "queued"),  # a track is ready, and the group has no free slot
    "wait": (OPEN, "waiting"),  # its tracks only wait
    "interrupt": (UNDER_WAY, "interrupted"),  # only the owner can say how it goes on
    "complete": (OPEN, "completed"),
    "fail": (OPEN, "failed"),
    "cancel": (OPEN, "cancelled"),
    "retry": (("failed", "cancelled", "interrupted"), "queued"),
}

TrackState = Literal[
    "pending", "ready", "running", "waiting", "done", "skipped", "failed", "interrupted", "stopped"
]
TrackMove = Literal[
    "skip",
    "open",
    "start",
    "wait",
    "wake",
    "finish",
    "fail",
    "back_off",
    "interrupt",
    "stop",
    "retry",
    "reset",
]

ACTIVE: tuple[TrackState, ...] = ("running", "waiting", "ready", "interrupted")
SETTLED: tuple[TrackState, ...] = ("done", "skipped", "failed")  # the tracks after it need wait no longer
_UNFINISHED: tuple[TrackState, ...] = ("stopped", "interrupted", "failed")

# A track begins as pending.
TRACK_TABLE: Mapping[TrackMove, tuple[tuple[TrackState, ...], TrackState]] = {
    "skip": (("pending",), "skipped"),
    "open": (("pending", "running"), "ready"),  # its turn has come, or a restart cut it short
    "start": (("ready",), "running"),
    "wait": (("ready", "running"), "waiting"),
    "wake": (("waiting",), "pending"),  # it was suspended, or paused between two attempts
    "finish": (("running", "waiting"), "done"),
    "fail": ((*ACTIVE, "done"), "failed"),  # from done when its loop has run out of rounds
    "back_off": (("failed",), "waiting"),  # for its next attempt
    "interrupt": (("running", *_UNFINISHED), "interrupted"),  # running it again might repeat a `once` call
    "stop": ((*ACTIVE, "pending"), "stopped"),
    "retry": (_UNFINISHED, "pending"),  # it keeps its journal
    "reset": (get_args(TrackState), "pending"),  # it begins anew, as in a loop's next round
}


def allows(table: Mapping[M, tuple[tuple[S, ...], S]], state: S, move: M) -> bool:
    return state in table[move][0]


def after(table: Mapping[M, tuple[tuple[S, ...], S]], state: S, move: M) -> S:
    """A move that is not allowed is a bug in the node, and so no HolonError."""
    if not allows(table, state, move):
        raise ValueError(f"the move {move} is not allowed in the state {state}")
    return table[move][1]
