from itertools import pairwise

from holon_trust import Assessment, Evidence, Opinion, open_task_limit, passes, rank
from holon_trust.policy import MAX_OPEN_TASKS

DAY = 86_400


def after(verdicts, days_later=0):
    evidence = Evidence(Opinion("me", "x", "trade", value, at) for at, value in enumerate(verdicts))
    return evidence.assess(viewer="me", subject="x", domain="trade", now=len(verdicts) + days_later * DAY)


def heard(value, contacts=1):
    evidence = Evidence()
    for contact in map(str, range(contacts)):
        evidence.add(Opinion("me", contact, "trade", 1, 0))
        evidence.add(Opinion(contact, "x", "trade", value, 0))
    return evidence.assess(viewer="me", subject="x", domain="trade", now=0)


def test_a_stranger_gets_one_task_unless_the_threshold_asks_for_a_good_name():
    assert passes(Assessment())
    assert open_task_limit(Assessment()) == 1
    assert not passes(Assessment(), threshold=0.6)


def test_one_contacts_complaint_is_enough_to_avoid_a_stranger():
    assert not passes(heard(-1))


def test_the_limit_grows_with_good_experience_up_to_a_bound():
    assert [open_task_limit(after([1] * count)) for count in (1, 5, 1000)] == [2, 6, MAX_OPEN_TASKS]


def test_hearsay_never_raises_the_limit():
    assert open_task_limit(heard(1, contacts=50)) == 1


def test_one_slip_lowers_the_limit_of_a_good_worker_but_does_not_shut_it_out():
    slipped = after([1] * 20 + [-1])
    assert passes(slipped)
    assert 1 < open_task_limit(slipped) < open_task_limit(after([1] * 20))


def test_a_peer_that_keeps_failing_gets_nothing_whatever_its_past():
    for verdicts in ([-1] * 2, [1] * 1000 + [-1] * 3, [1, -1] * 10):
        assert not passes(after(verdicts))
        assert open_task_limit(after(verdicts)) == 0


def test_failure_is_forgiven_in_the_end():
    forgiven = after([-1] * 3, days_later=3 * 365)
    assert passes(forgiven)
    assert open_task_limit(forgiven) == 1


def test_the_proven_rank_above_the_recommended_and_strangers_above_the_accused():
    best_first = [after([1] * 5), after([1]), heard(1), after([0]), Assessment(), heard(-1), after([-1] * 3)]
    assert all(rank(better) < rank(worse) for better, worse in pairwise(best_first))
