"""What a peer's task envelopes do here, and what the passing of time does."""

from functools import partial
from typing import Any

from holon_node.core.envelope_kinds import Arrival, EnvelopeKind, Refuse, Refused
from holon_node.core.features import objection_to
from holon_node.core.steps import Step
from holon_node.peering.connections import peers
from holon_node.work.tasks import moves, records
from holon_node.work.tasks.moves import SignedMove
from holon_node.work.tasks.records import Record
from holon_protocol import connections, tasks
from holon_protocol.tasks import NEGOTIATING, Course, Move, Side, State
from holon_protocol.terms import SHAPES, Outcome, Remark, Terms, Work

OPEN_FOR_ONE_PEER = 1000


def _ours_with(step: Step, task_id: str, peer: str) -> Record | None:
    """An id means a task only together with who it is shared with."""
    record = records.get(step, task_id)
    return record if record is not None and record.peer == peer else None


def _offered(step: Step, arrival: Arrival[Terms, Work]) -> None:
    made = SignedMove(Move.OFFER, arrival.fields, arrival.content, arrival.envelope, arrival.origin)
    record = records.get(step, arrival.fields.task)
    if record is not None and (record.peer != arrival.sender or record.side is Side.REQUESTER):
        raise Refuse("id-taken", "another task has that id")
    if record is not None and record.state not in tasks.OPEN:
        return
    peers.require(step, arrival.sender, "task", arrival.fields.domain)
    if objection := objection_to(
        step, moves.proposal(Side.WORKER, arrival.sender, arrival.fields.task, arrival.fields)
    ):
        raise Refuse(objection.reason, objection.to_peer)
    if record is not None:
        moves.apply(step, record.changed(inherited=False), tasks.adopt(record.course, made.act), made)
    elif records.open_count(step, arrival.sender, Side.WORKER) >= OPEN_FOR_ONE_PEER:
        raise Refuse("busy", f"the sender already has {OPEN_FOR_ONE_PEER:,} tasks open here")
    else:
        moves.begin(step, arrival.sender, Side.WORKER, made)


def _moved(move: Move, step: Step, arrival: Arrival[Any, Any]) -> None:
    record = _ours_with(step, arrival.fields.task, arrival.sender)
    if record is None:
        step.runtime.refused["unknown-task"] += 1
        return
    made = SignedMove(move, arrival.fields, arrival.content, arrival.envelope, arrival.origin)
    course = tasks.adopt(record.course, made.act)
    if record.course.announced not in tasks.OPEN and move not in (Move.VERDICT, Move.INPUT):
        return  # it crossed the end of the task. Late input is still worth keeping
    moves.announce_owed(step, moves.apply(step, record, course, made))


def _refusing(step: Step, refused: Refused[Terms, Work]) -> None:
    record = _ours_with(step, refused.fields.task, refused.peer)
    if record is None:
        if (
            not _is_heard(step, refused.peer)
            or refused.reason == "id-taken"
            or records.get(step, refused.fields.task)
        ):
            return
        course = Course(side=Side.WORKER, offer=refused.envelope.hash)
        record = moves.blank(step, refused.peer, course, refused.fields)
        if refused.content is not None:
            step.put(records.OFFERS, record.id.encode(), Work(goal=refused.content.goal[:500]))
    if record.side is Side.WORKER:
        _end_refused(step, record, refused)


def _is_heard(step: Step, peer: str) -> bool:
    """One that is not a peer gets its refusal, but no place in our store, unless we are comparing tasks.

    Its answer may then cross the refusal, and we would adopt the offer as an open one.
    """
    connected = peers.peer_or_new(step, peer).state is connections.State.CONNECTED
    return connected or step.get(records.INQUIRIES, peer.encode()) is not None


def _refused(step: Step, refused: Refused[Terms, Work]) -> None:
    record = _ours_with(step, refused.fields.task, refused.peer)
    if record is not None and record.course.offer == refused.envelope.hash:
        _end_refused(step, record, refused)


def _end_refused(step: Step, record: Record, refused: Refused[Terms, Work]) -> None:
    course = tasks.refuse_offer(record.course, expired=refused.expired)
    if course != record.course:
        step.put(records.ENDINGS, record.id.encode(), Remark(text=refused.detail))
        data = {"by": Side.WORKER.value, "reason": refused.reason, "text": refused.detail}
        records.log(step, record.changed(course=course), f"task.{course.state}", data, refused.refusal)


def time_is_up(step: Step, task_id: str) -> None:
    record = records.get(step, task_id)
    assert record is not None
    if record.state is State.ACCEPTED:
        records.log(step, record.changed(overdue=True), "task.overdue", {})
    elif record.state in NEGOTIATING and record.side is Side.WORKER:
        moves.make(step, record, Move.EXPIRED, Outcome(task=task_id), Remark())
    elif record.state in NEGOTIATING:
        data = {"by": Side.REQUESTER.value, "provisional": True}
        records.log(step, record.changed(course=tasks.lapse(record.course)), "task.expired", data)


KINDS: list[EnvelopeKind[Any, Any]] = [
    EnvelopeKind(Move.OFFER, Terms, Work, _offered, refusing=_refusing, refused=_refused),
    *(EnvelopeKind(move, *SHAPES[move], partial(_moved, move)) for move in Move if move is not Move.OFFER),
]
