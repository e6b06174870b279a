"""One seed of the scenarios whose figures are in docs/explanation/reputation.md."""

import pytest

from holon_trust import Assessment, open_task_limit
from scripts.trust.market import Strategy, play
from scripts.trust.scenarios import campaign, self_praise


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "least"),
    [(Strategy(), 0.98), (Strategy(days_per_key=1), 0.9), (Strategy(honest_days=20), 0.9)],
    ids=["one key", "new keys", "a turn"],
)
def test_late_tasks_go_to_honest_workers_though_three_in_ten_cheat(strategy, least):
    outcome = play(strategy, seed=0)
    assert outcome.late_honest_share >= least
    assert outcome.late_placed_share >= 0.9


def test_a_ring_that_only_praises_itself_stays_a_stranger_to_all():
    assert set(self_praise(seed=0, dupes=0)) == {Assessment()}


def test_a_ring_with_dupes_still_gets_only_a_first_chance():
    assert {open_task_limit(view) for view in self_praise(seed=0, dupes=20)} == {1}


def test_a_campaign_through_five_dupes_turns_few_against_its_victims():
    refused, narrowed = campaign(seed=0, dupes=5)
    assert refused <= 0.1
    assert narrowed <= 0.1
