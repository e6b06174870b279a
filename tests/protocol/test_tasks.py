import pytest

from holon_protocol import tasks
from holon_protocol.errors import NotAllowed
from holon_protocol.tasks import Act, Course, Move, Side, State
from tests.protocol.examples import invalid

RATED = (State.COMPLETED, State.FAILED, State.CANCELLED)
MAY = {
    (Side.REQUESTER, State.OFFERED): "cancel",
    (Side.REQUESTER, State.COUNTERED): "offer cancel",
    (Side.REQUESTER, State.ACCEPTED): "input cancel",
    (Side.WORKER, State.OFFERED): "accept reject counter expired",
    (Side.WORKER, State.COUNTERED): "reject expired",
    (Side.WORKER, State.ACCEPTED): "progress ask complete fail",
    **{(side, state): "verdict" for side in Side for state in RATED},
}


def course(side, state, **more):
    acceptance = b"accept" if state in (State.ACCEPTED, *RATED) else None
    return Course(side=side, announced=state, offer=b"offer", acceptance=acceptance, **more)


def act(move, **named):
    return Act(move, b"new", **{"offer": b"offer", "acceptance": b"accept", **named})


@pytest.mark.parametrize("side", Side)
@pytest.mark.parametrize("state", State)
def test_each_side_can_make_exactly_its_own_moves(side, state):
    allowed = {Move(f"task.{word}") for word in MAY.get((side, state), "").split()}
    assert tasks.moves(course(side, state)) == allowed
    for move in set(Move) - allowed:
        with pytest.raises(NotAllowed):
            tasks.make(course(side, state), act(move))


def test_an_overdue_task_can_be_rated_and_still_completed():
    assert {Move.VERDICT, Move.COMPLETE} <= tasks.moves(course(Side.WORKER, State.ACCEPTED), overdue=True)
    assert Move.VERDICT not in tasks.moves(course(Side.WORKER, State.OFFERED), overdue=True)


def test_after_its_cancel_a_requester_can_only_rate():
    cancelling = tasks.make(course(Side.REQUESTER, State.ACCEPTED), act(Move.CANCEL))
    assert cancelling.state is State.ACCEPTED
    assert tasks.moves(cancelling, overdue=True) == {Move.VERDICT}


@pytest.mark.parametrize(
    ("sent", "named"), [(None, None), (None, b"cancel"), (b"cancel", None), (b"a", b"b")]
)
def test_a_worker_cannot_cancel_its_way_out_of_a_stake(sent, named):
    accepted, offered = (
        course(Side.REQUESTER, each, cancel=sent) for each in (State.ACCEPTED, State.OFFERED)
    )
    assert tasks.adopt(accepted, act(Move.CANCELLED, cancel=named)).state is State.FAILED
    assert tasks.adopt(offered, act(Move.WITHDRAWN, cancel=named)).state is State.REJECTED


@pytest.mark.parametrize(
    ("state", "move"),
    [
        (State.OFFERED, Move.ACCEPT),
        (State.ACCEPTED, Move.COMPLETE),
        (State.ACCEPTED, Move.FAIL),
        (State.COMPLETED, Move.VERDICT),
    ],
)
def test_a_move_that_names_the_wrong_header_is_neither_taken_nor_made(state, move):
    wrong = act(move, offer=b"other", acceptance=b"other")
    with invalid("task"):
        tasks.adopt(course(Side.REQUESTER, state), wrong)
    with pytest.raises(NotAllowed):
        tasks.make(course(Side.WORKER, state), wrong)


@pytest.mark.parametrize("state", sorted(set(State) - tasks.OPEN))
def test_nothing_reopens_a_task_that_has_ended(state):
    for side in Side:
        ended = course(side, state)
        assert tasks.lapse(ended) == tasks.refuse_offer(ended, expired=True) == ended
        for row in tasks.TABLE[side.other].values():
            assert all(tasks.adopt(ended, act(move)) == ended for move in row)


def test_an_agreement_neither_lapses_nor_falls_to_a_refusal():
    accepted = course(Side.REQUESTER, State.ACCEPTED)
    assert tasks.lapse(accepted) == tasks.refuse_offer(accepted, expired=False) == accepted
