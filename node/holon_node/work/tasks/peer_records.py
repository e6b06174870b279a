"""What a holon takes from the other side's record of a task. A restore must give no peer a new power."""

from holon_node.core import history
from holon_node.core.steps import Step
from holon_node.peering.channels import routes
from holon_node.work.tasks import moves, recalled_tasks, records, worker_operations
from holon_node.work.tasks.events import RECONCILED
from holon_node.work.tasks.moves import SignedMove
from holon_node.work.tasks.recalled_tasks import RecalledTask
from holon_node.work.tasks.records import Inquiry, Record
from holon_protocol import tasks
from holon_protocol.envelopes import Envelope
from holon_protocol.errors import Invalid
from holon_protocol.tasks import NEGOTIATING, OPEN, Course, Move, Side, State
from holon_protocol.terms import Remark


def catch_up(step: Step, record: Record, thread: RecalledTask) -> None:
    """On the side that was not restored: applies the peer's moves that never arrived, as if they came now."""
    for part, made in thread.made.items():
        if made.origin is None or part == "offer" or not _is_news(record, thread, part):
            continue
        try:
            course = tasks.adopt(record.course, made.act)
        except Invalid:
            continue
        routes.remember_seat(step, made.envelope.seat)
        record = moves.announce_owed(step, moves.apply(step, record, course, made))
    ours, ended = record.course, thread.course.announced
    # It had no such task when we asked, and being restored too, it has since adopted ours and rejected it.
    is_presumed = ours.announced is State.WITHDRAWN and ours.cancel is None and ended is not State.WITHDRAWN
    # Or each has adopted the other's offer: we its expired one, and it ours, which it then had to reject.
    is_swapped = record.inherited and (ours.announced, ended) == (State.EXPIRED, State.REJECTED)
    is_open = (
        ours.announced in NEGOTIATING or is_presumed or (is_swapped and ours.offer != thread.course.offer)
    )
    if record.side is Side.REQUESTER and is_open and _fell_through(thread.course):
        is_earned = ended is not State.WITHDRAWN or ours.cancel is not None
        course = ours.changed(announced=ended if is_earned else State.REJECTED, lapsed=False)
        records.log(step, record.changed(course=course), f"task.{course.state}", {"by": Side.WORKER.value})


def _is_news(record: Record, thread: RecalledTask, part: str) -> bool:
    if part.endswith("verdict"):
        return recalled_tasks.revision(thread.made[part]) > (
            record.their_rating.revision if record.their_rating else 0
        )
    if part == "counter":
        return record.course.offer == thread.course.offer
    return record.course.announced in OPEN and not (part == "cancel" and record.course.cancel)


def _fell_through(course: Course) -> bool:
    return course.acceptance is None and course.announced not in OPEN


def give_way(
    step: Step,
    inquiry: Inquiry,
    record: Record | None,
    thread: RecalledTask | None,
    peer: str,
    state: State | None,
) -> Record | None:
    """On the restored side: adopts the peer's record in one event, so that no reaction runs a second time."""
    if thread is None:
        return record and _never_arrived(step, record, state)
    before, is_lost = record, False
    if record is None or _yields(step, inquiry, record, thread):
        if (
            record is None
            and thread.course.side is Side.REQUESTER
            and not _is_above(inquiry, thread.made["offer"].envelope)
        ):
            return None  # we pruned it, and a worker cannot bring an old offer back to life
        is_lost = record is None or record.course.offer != thread.course.offer
        record = _start_over(step, record, thread, peer)
    if record.course.offer == thread.course.offer:
        record = _extend(step, inquiry, record, thread)
    if before is None or recalled_tasks.fingerprint(before) != recalled_tasks.fingerprint(record):
        record = _tell(step, before, record)
    record = moves.announce_owed(step, record)
    if is_lost and record.side is Side.WORKER and record.course.announced in NEGOTIATING:
        record = worker_operations.end(step, record, Move.REJECT, Remark(text=worker_operations.OFFER_AGAIN))
    return record


def _is_above(inquiry: Inquiry, ours: Envelope | None) -> bool:
    """Whether our envelope is beyond those known to have been delivered before the backup was made."""
    return ours is not None and (ours.seat.epoch, ours.header.n or 0) > tuple(inquiry.floor)


def _yields(step: Step, inquiry: Inquiry, record: Record, thread: RecalledTask) -> bool:
    """Whether our record diverged from the other side's, and must be replaced by it."""
    ours, theirs = record.course, thread.course
    if ours.acceptance is not None:
        is_ours_lost = ours.side is Side.WORKER and _is_above(
            inquiry, records.header(step, record, "acceptance")
        )
        can_still_come = theirs.announced is State.OFFERED and theirs.offer == ours.offer
        return is_ours_lost and theirs.acceptance != ours.acceptance and not can_still_come
    if ours.side is Side.WORKER:
        return theirs.acceptance is not None or theirs.offer != ours.offer or _fell_through(theirs)
    if ours.announced not in OPEN and (record.last_event or 0) <= inquiry.seq:
        return False  # the worker had ended it before the backup
    offer = records.header(step, record, "offer")
    if theirs.offer == ours.offer or offer is None:
        return theirs.acceptance is not None or _fell_through(theirs)
    if theirs.announced in NEGOTIATING and offer.seat.epoch >= inquiry.epoch:
        return False  # ours is on its way
    return _is_above(inquiry, offer) or _is_above(inquiry, thread.made["offer"].envelope)


def _start_over(step: Step, old: Record | None, thread: RecalledTask, peer: str) -> Record:
    """Back to the other side's offer. A cancel of ours still stands."""
    offer = thread.made["offer"]
    course = Course(side=thread.course.side, offer=offer.envelope.hash)
    record = moves.blank(step, peer, course, offer.fields).changed(inherited=True)
    if old is not None:
        course = course.changed(cancel=old.course.cancel)
        record = record.changed(course=course, last_event=old.last_event)
        for part in set(recalled_tasks.PARTS) - {"cancel"}:
            step.put(records.HEADERS, records.header_key(old.id, part), None)
        step.put(records.ENDINGS, old.id.encode(), None)
        step.put(records.COUNTERS, old.id.encode(), None)
        if offer.envelope.body is None and old.course.offer == course.offer:
            offer = offer.changed(content=step.get(records.OFFERS, old.id.encode()) or offer.content)
    return _absorb(step, record, course, offer)


def _extend(step: Step, inquiry: Inquiry, record: Record, thread: RecalledTask) -> Record:
    theirs = thread.course
    for part, made in thread.made.items():
        ours = record.course
        is_agreed = ours.acceptance is not None and ours.acceptance == theirs.acceptance
        if part == "counter" and ours.announced is State.OFFERED:
            record = _absorb(step, record, ours.changed(announced=State.COUNTERED, lapsed=False), made)
        elif part == "acceptance" and ours.announced in NEGOTIATING:
            course = ours.changed(announced=State.ACCEPTED, lapsed=False, acceptance=theirs.acceptance)
            record = _absorb(step, record, course, made)
        elif part == "cancel" and (ours.announced in OPEN or (is_agreed and "outcome" in thread.made)):
            record = _absorb(step, record, ours.changed(cancel=theirs.cancel), made)
        elif part == "outcome" and is_agreed and _takes_outcome(step, inquiry, record):
            record = record.changed(course=ours.changed(announced=State.ACCEPTED))
            record = _absorb(step, record, ours.changed(announced=theirs.announced), made)
        elif part.endswith("verdict") and is_agreed:
            held = record.our_rating if made.origin is None else record.their_rating
            if recalled_tasks.revision(made) > (held.revision if held else 0) or (
                made.origin is None and held and recalled_tasks.revision(made) == held.revision
            ):
                record = _absorb(step, record, ours, made)
    if record.course.announced in NEGOTIATING and _fell_through(theirs):
        record = record.changed(course=record.course.changed(announced=theirs.announced, lapsed=False))
    return record


def _takes_outcome(step: Step, inquiry: Inquiry, record: Record) -> bool:
    if record.course.announced in OPEN:
        return True
    return record.side is Side.WORKER and _is_above(inquiry, records.header(step, record, "outcome"))


def _absorb(step: Step, record: Record, course: Course, made: SignedMove) -> Record:
    routes.remember_seat(step, made.envelope.seat)
    return moves.absorb(step, record, course, made)[0]


def _never_arrived(step: Step, record: Record, state: State | None) -> Record:
    if record.course.announced not in NEGOTIATING or (record.side is Side.WORKER and state is None):
        return record
    if state not in (State.REJECTED, State.EXPIRED):  # a worker that refused the offer kept no header of it
        state = State.WITHDRAWN
    step.put(records.ENDINGS, record.id.encode(), Remark(text="the worker never took this offer"))
    return _tell(step, record, record.changed(course=record.course.changed(announced=state, lapsed=False)))


def _tell(step: Step, before: Record | None, record: Record) -> Record:
    data = {"state": record.state.value, "was": before and before.state.value}
    is_unattended = record.side is Side.WORKER and record.state is State.ACCEPTED
    if not is_unattended or (before and before.course.acceptance == record.course.acceptance):
        return records.log(step, record, RECONCILED, data)
    data["text"] = (
        f"An earlier copy accepted task {record.id}, and may have done some of it. "
        "Nothing takes it up by itself: complete it or fail it."
    )
    return records.log(step, record, RECONCILED, data, streams=(history.ALERTS,))
