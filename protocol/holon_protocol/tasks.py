"""The task table. This file owns every transition, and the same rules bind both sides.

Only the requester offers and only the worker accepts, so neither ever waits for the other.
The worker announces every change of state, and the requester always adopts it.
"""

from enum import StrEnum
from functools import cache

from holon_protocol.errors import Invalid, NotAllowed
from holon_protocol.values import Trusted


class Side(StrEnum):
    REQUESTER = "requester"
    WORKER = "worker"

    @property
    def other(self) -> "Side":
        return Side.WORKER if self is Side.REQUESTER else Side.REQUESTER


class State(StrEnum):
    OFFERED = "offered"
    COUNTERED = "countered"
    ACCEPTED = "accepted"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"
    EXPIRED = "expired"


class Move(StrEnum):
    """The values are the envelope kinds."""

    OFFER = "task.offer"
    CANCEL = "task.cancel"
    INPUT = "task.input"
    ACCEPT = "task.accept"
    REJECT = "task.reject"
    COUNTER = "task.counter"
    PROGRESS = "task.progress"
    ASK = "task.ask"
    COMPLETE = "task.complete"
    FAIL = "task.fail"
    WITHDRAWN = "task.withdrawn"
    CANCELLED = "task.cancelled"
    EXPIRED = "task.expired"
    VERDICT = "task.verdict"


NEGOTIATING = frozenset({State.OFFERED, State.COUNTERED})
OPEN = NEGOTIATING | {State.ACCEPTED}
RATEABLE = frozenset({State.COMPLETED, State.FAILED, State.CANCELLED})

_ENDS_NEGOTIATION = {
    Move.REJECT: State.REJECTED,
    Move.WITHDRAWN: State.WITHDRAWN,
    Move.EXPIRED: State.EXPIRED,
}

TABLE: dict[Side, dict[State, dict[Move, State]]] = {
    Side.REQUESTER: {
        State.OFFERED: {Move.CANCEL: State.OFFERED},
        State.COUNTERED: {Move.OFFER: State.OFFERED, Move.CANCEL: State.COUNTERED},
        State.ACCEPTED: {Move.INPUT: State.ACCEPTED, Move.CANCEL: State.ACCEPTED},
    },
    Side.WORKER: {
        State.OFFERED: {Move.ACCEPT: State.ACCEPTED, Move.COUNTER: State.COUNTERED, **_ENDS_NEGOTIATION},
        State.COUNTERED: _ENDS_NEGOTIATION,
        State.ACCEPTED: {
            Move.PROGRESS: State.ACCEPTED,
            Move.ASK: State.ACCEPTED,
            Move.COMPLETE: State.COMPLETED,
            Move.FAIL: State.FAILED,
            Move.CANCELLED: State.CANCELLED,
        },
    },
}

# A worker cannot escape its stake by cancelling: unless the requester cancelled, these moves lead here.
_WITHOUT_CANCEL = {Move.WITHDRAWN: State.REJECTED, Move.CANCELLED: State.FAILED}
_NAME_AGREEMENT = frozenset({Move.COMPLETE, Move.FAIL, Move.CANCELLED, Move.VERDICT})


class Course(Trusted, frozen=True, kw_only=True):
    """Where one side believes that a task stands. The hashes are those of headers."""

    side: Side
    announced: State = State.OFFERED
    lapsed: bool = False  # the requester's own, provisional `expired`
    offer: bytes
    acceptance: bytes | None = None
    cancel: bytes | None = None

    @property
    def state(self) -> State:
        return State.EXPIRED if self.lapsed else self.announced


class Act(Trusted, frozen=True):
    """A move as its header shows it."""

    move: Move
    hash: bytes
    offer: bytes | None = None
    acceptance: bytes | None = None
    cancel: bytes | None = None


def moves(course: Course, *, overdue: bool = False) -> frozenset[Move]:
    """What our own side may do now."""
    return _moves(course.side, course.state, course.cancel is not None, overdue)


@cache
def _moves(side: Side, state: State, cancelling: bool, overdue: bool) -> frozenset[Move]:
    allowed = set(TABLE[side].get(state, ()))
    if not cancelling:
        allowed -= set(_WITHOUT_CANCEL)
    elif side is Side.REQUESTER:
        allowed.clear()
    if state in RATEABLE or (overdue and state is State.ACCEPTED):
        allowed.add(Move.VERDICT)
    return frozenset(allowed)


def make(course: Course, act: Act, *, overdue: bool = False) -> Course:
    """Applies our own move, or raises NotAllowed."""
    if act.move not in moves(course, overdue=overdue):
        raise NotAllowed(f"the {course.side} may not {act.move} when the task is {course.state}")
    if problem := _misnaming(course, act):
        raise NotAllowed(problem)
    return _advance(course, course.side, act)


def adopt(course: Course, act: Act) -> Course:
    """Applies the other side's move. One that crossed the end of the task on its way changes nothing."""
    mover = course.side.other
    if act.move is not Move.VERDICT and act.move not in TABLE[mover].get(course.announced, ()):
        if course.announced not in OPEN and any(act.move in row for row in TABLE[mover].values()):
            return course
        raise Invalid("task", f"the {mover} may not {act.move} when the task is {course.announced}")
    if problem := _misnaming(course, act):
        raise Invalid("task", problem)
    return _advance(course, mover, act)


def owed(course: Course) -> Move | None:
    """The announcement that a worker must make at once, because a cancel has come."""
    if course.side is Side.REQUESTER or course.cancel is None or course.state not in OPEN:
        return None
    return Move.CANCELLED if course.state is State.ACCEPTED else Move.WITHDRAWN


def lapse(course: Course) -> Course:
    """Marks an unanswered offer as expired at the requester. What the worker announces later still wins."""
    return course.changed(lapsed=True) if course.announced in NEGOTIATING else course


def refuse_offer(course: Course, *, expired: bool) -> Course:
    """The channel refused the latest offer. Both sides apply this: the refusal is the announcement."""
    if course.announced not in NEGOTIATING:
        return course
    return course.changed(announced=State.EXPIRED if expired else State.REJECTED, lapsed=False)


def _misnaming(course: Course, act: Act) -> str | None:
    """What is wrong with the hashes that a move names. Both sides check this, so they always agree."""
    if act.move is Move.ACCEPT and act.offer != course.offer:
        return "an acceptance that does not name the latest offer"
    if act.move in _NAME_AGREEMENT and (course.acceptance is None or act.acceptance != course.acceptance):
        return f"a {act.move} that does not name this task's agreement"
    return None


def _advance(course: Course, mover: Side, act: Act) -> Course:
    if act.move is Move.VERDICT:
        return course
    state = TABLE[mover][course.announced][act.move]
    if act.move in _WITHOUT_CANCEL and (course.cancel is None or act.cancel != course.cancel):
        state = _WITHOUT_CANCEL[act.move]
    return course.changed(
        announced=state,
        lapsed=False,
        offer=act.hash if act.move is Move.OFFER else course.offer,
        acceptance=act.hash if act.move is Move.ACCEPT else course.acceptance,
        cancel=act.hash if act.move is Move.CANCEL else course.cancel,
    )
