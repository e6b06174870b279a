"""The quick set. `python -m scripts.testing.simulate SEED --trace` shows what a failing seed did."""

import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import count, islice

import pytest

from holon_node.peering.channels import links
from tests.needs import REPOSITORY
from tests.simulation.plans import PUMPS_EVERY, plan_of
from tests.simulation.planted import BUGS
from tests.simulation.seed_run import simulate

SEEDS = range(1, 61)
MUST_HAPPEN = (
    *("fault: write lost", "fault: slow spell", "fault: connection reset", "fault: partition one way"),
    *(
        "fault: crash before a commit",
        "fault: crash after a commit",
        "fault: killed",
        "fault: commit refused",
    ),
    *("fault: clock jump", "fault: restored from a backup", "fault: restored from a plain copy", "lie: fork"),
    *("message: received", "message: expired", "task: completed", "task: failed", "task: expired"),
    *("counter: acknowledged", "cancel: acknowledged", "rate: acknowledged", "move: acknowledged"),
    *("fault: killed during a run", "fault: MQTT messages lost", "lie: forge"),
    *("fault: radio frames lost", "fault: dead battery", "status: echoed", "status: confirmed"),
    *("called safe by stop-all", "called safe by make-safe"),
    *("event: channel.gap", "event: holon.held", "balances other than 0", "output runs", "on: refused"),
    *("bundles taken", "wire: singly", "wire: fragments", "transcripts verified", "lie: forge_bundle"),
    *("fault: downgraded", "writes to an older node", "served: accepted in the offer's commit"),
)
# What the rarer kinds of work must come to, in the first seeds that have each.
MUST_HAPPEN_WITH = {
    "wake": ("run: completed", "run: interrupted", "run: resumed", "task of a workflow: completed"),
    "order": ("served: completed", "served: failed", "served: rejected", "fault: program killed"),
    "publish": ("stream: events taken", "stream: readings collapsed", "stream: emitted while revoked"),
    "mail": ("mail: messages received", "mail: parcels collected or replaced", "switched off"),
}


@pytest.mark.slow
def test_the_invariants_hold_through_every_kind_of_fault():
    outcomes = [simulate(seed) for seed in SEEDS]
    assert not {each.seed: each.violations for each in outcomes if each.violations}
    counts = sum((each.counts for each in outcomes), Counter())
    assert not [what for what in MUST_HAPPEN if not counts[what]]


@pytest.mark.slow
def test_an_output_is_confirmed_safe_after_trouble_in_some_seed():
    outcomes = map(simulate, seeds_with("trouble_device", 60))
    assert any(each.counts["called safe by output.confirmed"] for each in outcomes)


def seeds_with(name, number):
    return list(islice((seed for seed in count(1) if plan_of(seed).has([name])), number))


@pytest.mark.slow
@pytest.mark.parametrize("work", MUST_HAPPEN_WITH)
def test_they_hold_with_the_rarer_kinds_of_work(work):
    outcomes = [simulate(seed) for seed in seeds_with(work, 8)]
    assert not {each.seed: each.violations for each in outcomes if each.violations}
    counts = sum((each.counts for each in outcomes), Counter())
    assert not [what for what in MUST_HAPPEN_WITH[work] if not counts[what]]


@pytest.mark.slow
def test_three_beds_share_a_pump_through_partitions_and_kills():
    outcomes = [simulate(PUMPS_EVERY), *(simulate(seed, pumps=True) for seed in SEEDS[:4])]
    assert not {each.seed: each.violations for each in outcomes if each.violations}
    for each in outcomes:
        assert each.counts["pump runs"] > 3 and each.counts["valve on: refused"]


def test_they_hold_when_every_read_counts_as_a_burst(monkeypatch):
    monkeypatch.setattr(links, "BURST_ENVELOPES", 1)
    assert not {seed: found for seed in SEEDS[:10] if (found := simulate(seed).violations)}


@pytest.mark.slow
def test_a_seed_replays_to_the_byte_in_another_process_with_other_hashes():
    seeds = sorted({2, *(seeds_with(name, 1)[0] for name in (*MUST_HAPPEN_WITH, "switch", "downgrade"))})
    command = [sys.executable, "-m", "scripts.testing.simulate", "--digests", *map(str, reversed(seeds))]
    other = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    environment = {**os.environ, "PYTHONHASHSEED": other}
    there = subprocess.run(
        command, cwd=REPOSITORY, env=environment, capture_output=True, text=True, check=True
    )
    here = {seed: simulate(seed).digest for seed in seeds}
    assert set(there.stdout.splitlines()) == {f"seed {seed}: digest {each}" for seed, each in here.items()}
    assert len(set(here.values())) == len(seeds)


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_a_planted_bug_is_caught(bug):
    assert bug.first_caught([bug.seed, *range(1, 1000)])


def test_a_bug_whose_place_has_changed_is_not_planted_in_silence():
    with pytest.raises(LookupError, match="has changed"), replace(BUGS[0], right="no such code").planted():
        pass
