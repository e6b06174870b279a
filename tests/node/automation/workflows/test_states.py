"""The tables of states are whole, and a run changes state by no other way."""

from itertools import product
from typing import get_args

import pytest

from holon_node.automation.workflows import states
from holon_node.automation.workflows.states import RUN_TABLE, TRACK_TABLE, after, allows
from tests.kit.cluster import settle
from tests.kit.groups import code, emit, group, last_run, wait

EACH_TABLE = pytest.mark.parametrize(
    ("table", "every", "moves", "first"),
    [
        (RUN_TABLE, get_args(states.RunState), get_args(states.RunMove), "queued"),
        (TRACK_TABLE, get_args(states.TrackState), get_args(states.TrackMove), "pending"),
    ],
    ids=["runs", "tracks"],
)


def moves_from(table, state):
    return {move for move in table if allows(table, state, move)}


@EACH_TABLE
def test_each_move_is_in_the_table_and_each_state_can_be_reached(table, every, moves, first):
    assert set(table) == set(moves)
    reached = {first}
    for _ in every:
        reached |= {after(table, state, move) for state in reached for move in moves_from(table, state)}
    assert reached == set(every)


@EACH_TABLE
def test_a_move_that_the_table_lacks_is_refused(table, every, moves, first):
    for state, move in product(every, moves):
        if state not in table[move][0]:
            with pytest.raises(ValueError, match=f"{move} is not allowed in the state {state}"):
                after(table, state, move)


def test_an_open_run_can_be_cancelled_and_only_a_retry_reopens_one():
    assert all(after(RUN_TABLE, each, "cancel") == "cancelled" for each in states.OPEN)
    assert not moves_from(RUN_TABLE, "completed")
    assert moves_from(RUN_TABLE, "failed") == moves_from(RUN_TABLE, "cancelled") == {"retry"}


def test_an_active_track_can_be_stopped_and_a_finished_one_runs_again_only_from_scratch():
    assert all(after(TRACK_TABLE, each, "stop") == "stopped" for each in states.ACTIVE)
    assert moves_from(TRACK_TABLE, "done") == {"reset", "fail"}
    assert moves_from(TRACK_TABLE, "skipped") == {"reset"}
    assert not {"open", "start", "wake", "finish"} & moves_from(TRACK_TABLE, "interrupted")


async def test_a_real_run_goes_through_the_tables(cluster, monkeypatch):
    made = {id(RUN_TABLE): [], id(TRACK_TABLE): []}
    monkeypatch.setattr(states, "allows", lambda t, s, move: made[id(t)].append(move) or allows(t, s, move))
    holon = await cluster.holon("alder")
    await holon.apply(group("g", wait(delay="5s"), code("1 / 0", retries=1), on="go"))
    await emit(holon, seconds=8)
    run = await last_run(holon)
    await holon.run.cancel(run.id)
    await holon.run.retry(run.id)
    await settle(60)
    attempt = ["open", "start", "fail"]
    assert made[id(TRACK_TABLE)] == [
        *("open", "wait", "finish"),
        *(*attempt, "back_off", "stop"),
        *("retry", *attempt, "back_off", "wake", *attempt),
    ]
    moves = made[id(RUN_TABLE)]
    distinct = [move for move, last in zip(moves, [None, *moves], strict=False) if move != last]
    assert distinct == ["wait", "work", "wait", "cancel", "retry", "work", "wait", "work", "fail"]
    assert (await last_run(holon)).state == "failed"
