import pytest

from holon_protocol.connections import Handling, State, closing_applies, handle_request


def handlings(state):
    """Of an older round, the same round and a newer one."""
    return [handle_request(state, 2, their_round) for their_round in (1, 2, 3)]


def test_a_blocked_holon_is_declined_in_any_round():
    assert handlings(State.BLOCKED) == [Handling.DECLINE] * 3


@pytest.mark.parametrize("state", [State.CONNECTED, State.REQUESTED])
def test_a_repeated_or_crossing_request_is_accepted(state):
    assert handlings(state) == [Handling.ACCEPT] * 3


@pytest.mark.parametrize("state", [None, State.PENDING])
def test_asking_again_does_not_get_round_the_owner(state):
    assert handlings(state) == [Handling.JUDGE] * 3


def test_a_replayed_request_cannot_undo_a_disconnection():
    assert handlings(State.DISCONNECTED) == [Handling.STALE, Handling.STALE, Handling.JUDGE]


def test_a_late_goodbye_does_not_end_a_newer_connection():
    assert [closing_applies(State.CONNECTED, 2, theirs) for theirs in (1, 2, 3)] == [False, True, True]


def test_a_goodbye_does_not_lift_a_block_or_end_our_own_request():
    assert [state for state in State if closing_applies(state, 1, 1)] == [State.PENDING, State.CONNECTED]
