"""A task as the signed moves that made it, which is how one side shows its record to the other."""

from contextlib import suppress
from dataclasses import dataclass

import cbor2

from holon_node.core import history
from holon_node.core.envelope_kinds import Origin
from holon_node.core.events import fields_in
from holon_node.core.steps import Scope
from holon_node.work.tasks import records
from holon_node.work.tasks.moves import SignedMove
from holon_node.work.tasks.records import Record
from holon_protocol import limits, recalls, tasks
from holon_protocol.envelopes import Envelope, open_envelope, read_body
from holon_protocol.errors import Invalid
from holon_protocol.recalls import RecallContent, Recalled
from holon_protocol.seats import open_seat
from holon_protocol.tasks import NEGOTIATING, OPEN, Course, Move, Side, State
from holon_protocol.terms import SHAPES, Remark, Verdict, Work

# In the order in which they are made.
PARTS = ("offer", "counter", "acceptance", "cancel", "outcome", "requester's verdict", "worker's verdict")

_BODIES_BYTES = limits.BODY_BYTES - 64 * 1024
_LOST = "(lost in a restore)"
_ENDS_NEGOTIATION = (State.REJECTED, State.WITHDRAWN, State.EXPIRED)


@dataclass(frozen=True)
class RecalledTask:
    """The other side's record. Each move has verified, and together they follow the table."""

    course: Course  # as our side would have it
    made: dict[str, SignedMove]


def fingerprint(record: Record) -> bytes:
    ratings = {record.side: record.our_rating, record.side.other: record.their_rating}
    said = ("" if (each := ratings[side]) is None else f"{each.verdict} {each.revision}" for side in Side)
    return recalls.fingerprint(record.course, *said)


def write(scope: Scope, record: Record, *, answer: bool) -> RecallContent:
    parts = [each for each in PARTS if each != "counter" or record.course.announced is State.COUNTERED]
    headers = [found for each in parts if (found := records.header(scope, record, each))]
    bodies = _bodies(scope, record.id, {each.signed for each in headers})
    moves, left_bytes = [], _BODIES_BYTES
    for each in reversed(headers):  # a result is worth more than the input that led to it
        body = bodies.get(each.signed)
        fits = body is not None and len(body) <= left_bytes
        left_bytes -= len(body or b"") * fits
        moves.append(Recalled(signed=each.signed, body=body if fits else None))
    seats = tuple(dict.fromkeys(each.seat.signed for each in headers))
    return RecallContent(state=record.course.announced, answer=answer, moves=tuple(moves[::-1]), seats=seats)


def _bodies(scope: Scope, task_id: str, wanted: set[bytes]) -> dict[bytes, bytes | None]:
    found = {}
    for key, _ in scope.scan(history.INDEX, history.by_task(task_id)):
        with suppress(cbor2.CBORError):
            event = fields_in(scope, int.from_bytes(key), scope.get(history.EVENTS, key) or b"")
            if event.get("signed") in wanted:
                found[event["signed"]] = event.get("body")
    return found


def read(own: str, peer: str, task_id: str, content: RecallContent, origin: Origin) -> RecalledTask | None:
    """Verifies the other side's record of a task. Returns None if it has no offer to show."""
    seats = {seat.hash: seat for seat in map(open_seat, content.seats)}
    envelopes = [open_envelope(each.signed, each.body, seats.get) for each in content.moves]
    if not envelopes:
        return None
    side = Side.REQUESTER if envelopes[0].sender == own else Side.WORKER
    course, made = Course(side=side, offer=envelopes[0].hash), dict[str, SignedMove]()
    for envelope in envelopes:
        move = _open(envelope, None if envelope.sender == own else origin)
        mover = side if envelope.sender == own else side.other
        part = records.part_of(move.move, mover)
        is_between = {envelope.sender, envelope.header.to} == {own, peer} and move.fields.task == task_id
        if not is_between or part is None or part in made or (move.move is Move.OFFER) == bool(made):
            raise Invalid("task", "a recalled move that does not belong there")
        if made:
            course = tasks.adopt(course.changed(side=mover.other), move.act).changed(side=side)
        made[part] = move
    if course.announced in NEGOTIATING and content.state in _ENDS_NEGOTIATION:
        course = course.changed(announced=content.state)  # these have no header that lasts
    if course.announced is not content.state or ("outcome" in made and not _is_agreed_end(course)):
        raise Invalid("task", "recalled moves that do not lead to the recalled state")
    return RecalledTask(course, made)


def _is_agreed_end(course: Course) -> bool:
    return course.acceptance is not None and course.announced not in OPEN


def _open(envelope: Envelope, origin: Origin | None) -> SignedMove:
    if envelope.header.kind not in SHAPES or envelope.header.n is None:
        raise Invalid("task", "a recalled envelope that is not a move")
    move = Move(envelope.header.kind)
    fields, shape = SHAPES[move]
    lost = Work(goal=_LOST) if shape is Work else Remark(text=_LOST)
    content = lost if envelope.body is None else shape.parse(read_body(envelope.body).content)
    return SignedMove(move, fields.parse(envelope.header.fields or {}), content, envelope, origin)


def revision(made: SignedMove) -> int:
    assert isinstance(made.fields, Verdict)
    return made.fields.revision
