"""Noticing a turn, the retrial, and the sentences that explain both."""

import pytest

from holon_trust import Assessment, Evidence, Opinion, decide, open_task_limit, passes, rank

DAY = 86_400


def verdicts(*values, witness="me", day=0):
    return [Opinion(witness, "x", "work", value, day * DAY + at) for at, value in enumerate(values)]


def contacts(count, *values, day=0, name="contact"):
    """Holons that worked well for the viewer, and that each give these verdicts."""
    names = [f"{name} {number}" for number in range(count)]
    return [
        opinion
        for each in names
        for opinion in (Opinion("me", each, "work", 1, 0), *verdicts(*values, witness=each, day=day))
    ]


def view(opinions, day):
    return Evidence(opinions).assess(viewer="me", subject="x", domain="work", now=day * DAY + 1000)


LONG_GOOD = verdicts(*[1] * 20) + contacts(8, *[1] * 20)


def test_fresh_complaints_narrow_a_long_good_peer_before_it_has_cheated_the_viewer():
    before, after = view(LONG_GOOD, 2), view(LONG_GOOD + contacts(3, -1, day=1), 2)
    assert open_task_limit(before) > 10
    assert (decide(after).status, decide(after).open_tasks, open_task_limit(after)) == ("narrowed", 1, 1)
    assert rank(view(verdicts(1), 2)) < rank(after)


def test_a_second_contacts_complaint_narrows_a_peer_in_a_small_community():
    seen = [view(verdicts(*[1] * 10) + contacts(count, -1, day=1), 2) for count in (1, 2)]
    assert [decide(each).status for each in seen] == ["accepted", "narrowed"]


@pytest.mark.parametrize(("others", "needed"), [(1, 3), (2, 5)])
def test_narrowing_takes_more_contacts_if_they_also_contradict_the_viewer_about_others(others, needed):
    def status(count):
        witnesses = {"me": 1} | {f"contact {number}": -1 for number in range(count)}
        disputes = [
            Opinion(witness, f"other {number}", "work", value, 0)
            for witness, value in witnesses.items()
            for number in range(others)
        ]
        return decide(view(verdicts(*[1] * 10) + contacts(count, -1, day=1) + disputes, 2)).status

    assert [status(needed - 1), status(needed)] == ["accepted", "narrowed"]


def test_no_number_of_complaints_shuts_out_a_peer_that_works_well_for_the_viewer():
    accused = view(verdicts(1, 1) + contacts(50, -1, day=1), 2)
    assert passes(accused)
    assert decide(accused).open_tasks == 1


def test_one_contact_cannot_narrow_a_peer_whatever_crowd_is_behind_it():
    fakes = [f"fake {number}" for number in range(20)]
    crowd = [Opinion(a, b, "work", 1, 0) for a in ["contact 0", *fakes] for b in fakes]
    lies = [each for fake in fakes for each in verdicts(-1, -1, witness=fake, day=1)]
    assert decide(view(verdicts(1, 1) + contacts(1, -1, day=1) + crowd + lies, 2)).status == "accepted"


def test_narrowing_ends_with_newer_praise_or_with_time():
    accused = LONG_GOOD + contacts(3, -1, day=1)
    assert decide(view(accused + contacts(4, 1, day=2, name="other"), 3)).status == "accepted"
    assert [decide(view(accused, day)).status for day in (14, 15)] == ["narrowed", "accepted"]


def test_a_failed_first_task_is_retried_within_a_week_and_not_before_the_stated_wait():
    paused = decide(view(verdicts(-1), 0))
    assert (paused.status, paused.open_tasks) == ("paused", 0)
    days = paused.wait_seconds / DAY
    assert days <= 7
    assert decide(view(verdicts(-1), days - 0.01)).status == "paused"
    retrial = decide(view(verdicts(-1), days + 0.01))
    assert (retrial.status, retrial.open_tasks, retrial.wait_seconds) == ("retrial", 1, None)


def test_each_failure_doubles_the_pause_up_to_a_bound():
    days = [round(decide(view(verdicts(*[-1] * count), 0)).wait_seconds / DAY) for count in (1, 2, 3, 7, 500)]
    assert days == [2, 4, 8, 128, 128]


def test_good_work_on_retrial_needs_no_new_pause_and_restores_the_peer():
    statuses = [decide(view(verdicts(-1) + verdicts(*[1] * count, day=3), 3)).status for count in (1, 3)]
    assert statuses == ["retrial", "accepted"]


def test_one_good_task_does_not_reset_the_pause():
    assert round(decide(view(verdicts(-1, -1, 1, -1), 0)).wait_seconds / DAY) == 8


def test_the_old_slips_of_a_long_record_do_not_lengthen_the_pause():
    record = verdicts(*([-1] + [1] * 19) * 10, -1, -1, -1)
    assert round(decide(view(record, 0)).wait_seconds / DAY) == 8


def test_a_peer_barred_by_hearsay_gets_a_retrial_later_the_more_complain():
    assert [decide(view(contacts(1, -1), day)).status for day in (0, 7)] == ["paused", "retrial"]
    assert decide(view(contacts(6, -1), 7)).status == "paused"


def test_a_peer_that_has_since_worked_well_is_not_paused_for_older_complaints():
    opinions = contacts(6, -1) + verdicts(-1) + verdicts(1, day=1)
    assert decide(view(opinions, 1)).status == "retrial"


def test_failing_earns_no_chance_where_a_stranger_gets_none():
    for assessment in (Assessment(), view(verdicts(-1), 30)):
        decision = decide(assessment, threshold=0.6)
        assert (decision.status, decision.open_tasks) == ("refused", 0)


def test_with_no_threshold_only_repeated_failure_pauses_a_peer():
    assert decide(view(verdicts(-1) + contacts(9, -1), 0), threshold=0).status == "accepted"
    assert decide(view(verdicts(-1, -1), 0), threshold=0).status == "paused"
    assert decide(view(verdicts(-1, -1) + contacts(9, -1), 5), threshold=0).status == "retrial"


@pytest.mark.parametrize(
    ("opinions", "day", "reason", "remedy"),
    [
        ([], 0, "This holon has given it no verdict, and no credible witness speaks of it.", "Good verdicts"),
        (verdicts(-1), 0, "one verdict on it is bad, and no credible", "one task in 2 days"),
        (verdicts(-1), 1.5, "below the threshold of 0.4.", "one task in 12 hours"),
        (verdicts(1), 365, "one verdict on it is good but old", "Good verdicts"),
        (contacts(2, -1), 30, "2 witnesses are against it,", "It is on retrial"),
        (LONG_GOOD + contacts(3, -1, day=1), 2, ". The latest reports are complaints", "newer praise"),
        (verdicts(1) + contacts(2, -1, day=1), 2, "2 witnesses are against it. The latest", "newer praise"),
    ],
)
def test_a_decision_says_why_and_what_would_change_it(opinions, day, reason, remedy):
    decision = decide(view(opinions, day))
    assert reason in decision.reason
    assert remedy in decision.remedy
