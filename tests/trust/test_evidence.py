"""Evidence changes and time moves, and no cache may show."""

import gc
import sys
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holon_trust import Assessment, Evidence, Opinion
from holon_trust import evidence as evidence_module

DAY = 86_400
NAMES = "abcdefg"
DOMAINS = ["trade", "water"]


def view(evidence, subject="b", now=10):
    return evidence.assess(viewer="a", subject=subject, domain="trade", now=now)


@pytest.fixture
def walks(monkeypatch):
    """The viewer of each walk that was not served from the cache."""
    viewers = []
    walk = evidence_module.walk
    monkeypatch.setattr(
        evidence_module, "walk", lambda stances, who: viewers.append(who) or walk(stances, who)
    )
    return viewers


@pytest.mark.parametrize("id", ["task", None])
def test_the_same_opinion_twice_counts_once(id):
    opinion = Opinion("a", "b", "trade", 1, 0, id)
    assert view(Evidence([opinion, opinion])) == view(Evidence([opinion]))


def test_a_revised_verdict_replaces_the_first():
    revised = Opinion("a", "b", "trade", -1, 0, "task")
    evidence = Evidence([Opinion("a", "b", "trade", 1, 5, "task")])
    evidence.add(revised)
    assert view(evidence) == view(Evidence([revised]))


def test_an_id_belongs_to_its_witness():
    evidence = Evidence([Opinion("a", "b", "trade", 1, 0, "task"), Opinion("c", "b", "trade", -1, 0, "task")])
    evidence.remove("c", "task")
    evidence.remove("c", "unknown")
    assert view(evidence).own.count == 1
    evidence.remove("a", "task")
    assert view(evidence) == Assessment()


@pytest.mark.parametrize("seed", range(5))
def test_any_history_of_changes_and_clocks_answers_like_a_fresh_start(seed):
    random = Random(seed)
    evidence = Evidence()
    held = {}
    for _ in range(300):
        witness, subject, id = random.choice(NAMES), random.choice(NAMES), str(random.randrange(8))
        if random.random() < 0.3:
            evidence.remove(witness, id)
            held.pop((witness, id), None)
        else:
            domain = random.choice([*DOMAINS * 3, None])
            value, at = random.choice([1, 1, 1, 0.3, 0, -1]), random.randrange(20) * DAY
            held[witness, id] = Opinion(witness, subject, domain, value, at, id, vouch=domain is None)
            evidence.add(held[witness, id])
        now = random.choice([random.randrange(20), 20, 20]) * DAY
        past = [opinion for opinion in held.values() if opinion.at <= now]
        fresh = Evidence(random.sample(past, len(past)))
        who = {"viewer": random.choice(NAMES), "now": now}
        what = {"subject": random.choice(NAMES), "domain": random.choice([*DOMAINS, None])}
        assert evidence.credibility(**who) == fresh.credibility(**who)
        assert evidence.assess(**who, **what) == fresh.assess(**who, **what)


FINITE = st.floats(allow_nan=False, allow_infinity=False)
NAME = st.sampled_from("abcd")


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.builds(Opinion, NAME, NAME, st.just("trade"), st.floats(-1, 1), FINITE, vouch=st.booleans())),
    FINITE,
)
def test_extreme_values_and_times_keep_scores_in_range(opinions, now):
    assessment = view(Evidence(opinions), now=now)
    assert 0 <= assessment.score <= 1
    assert 0 <= assessment.confidence <= 1


def test_neither_a_moving_clock_nor_a_strangers_flood_forces_a_new_walk(walks):
    evidence = Evidence([Opinion("a", "b", "trade", 1, 0)])
    for now in range(50):
        evidence.add(Opinion("stranger", f"subject {now}", "trade", 1, now))
        view(evidence, now=now)
    assert walks == ["a"]


def test_the_least_recently_used_viewer_leaves_the_cache(walks):
    evidence = Evidence()
    for number in range(evidence_module.MAX_CACHED_VIEWERS + 1):
        evidence.credibility(viewer="a", now=0)
        evidence.credibility(viewer=str(number), now=0)
    evidence.credibility(viewer="0", now=0)
    assert (walks.count("a"), walks.count("0")) == (1, 2)


def test_removed_opinions_leave_nothing_behind():
    evidence = Evidence()

    def churn(numbers):
        for number in numbers:
            evidence.add(Opinion(f"witness {number}", f"subject {number}", "trade", 1, 0, "task"))
            view(evidence, f"subject {number}")
            evidence.remove(f"witness {number}", "task")
        gc.collect()
        return sys.getallocatedblocks()

    before = churn(range(100))
    assert churn(range(100, 2100)) - before < 500
