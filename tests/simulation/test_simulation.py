"""The quick set. `python -m scripts.testing.simulate SEED --trace` shows what a failing seed did."""

import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

from holon_node.peering.channels import links
from tests.needs import REPOSITORY
from tests.simulation.planted import BUGS
from tests.simulation.seed_run import simulate

SEEDS = range(1, 41)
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
    *("called safe by stop-all", "called safe by make-safe", "called safe by output.confirmed"),
    *("event: channel.gap", "event: holon.held", "balances other than 0", "output runs", "on: refused"),
)


@pytest.mark.slow
def test_the_invariants_hold_through_every_kind_of_fault():
    outcomes = [simulate(seed) for seed in SEEDS]
    assert not {each.seed: each.violations for each in outcomes if each.violations}
    counts = sum((each.counts for each in outcomes), Counter())
    assert not [what for what in MUST_HAPPEN if not counts[what]]


@pytest.mark.slow
def test_three_beds_share_a_pump_through_partitions_and_kills():
    outcomes = [simulate(seed, pumps=True) for seed in SEEDS[:5]]
    assert not {each.seed: each.violations for each in outcomes if each.violations}
    for each in outcomes:
        assert each.counts["pump runs"] > 3 and each.counts["valve on: refused"]


def test_they_hold_when_every_read_counts_as_a_burst(monkeypatch):
    monkeypatch.setattr(links, "BURST_ENVELOPES", 1)
    assert not {seed: found for seed in SEEDS[:10] if (found := simulate(seed).violations)}


@pytest.mark.slow
def test_a_seed_replays_to_the_byte_in_another_process_with_other_hashes():
    seeds = [2, 3, 4, 5, 6]
    command = [sys.executable, "-m", "scripts.testing.simulate", "--digests", *map(str, reversed(seeds))]
    other = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    environment = {**os.environ, "PYTHONHASHSEED": other}
    there = subprocess.run(
        command, cwd=REPOSITORY, env=environment, capture_output=True, text=True, check=True
    )
    here = {seed: simulate(seed).digest for seed in seeds}
    assert sorted(there.stdout.splitlines()) == [f"seed {seed}: digest {each}" for seed, each in here.items()]
    assert len(set(here.values())) == len(seeds)


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_a_planted_bug_is_caught(bug):
    assert bug.first_caught([bug.seed, *range(1, 1000)])


def test_a_bug_whose_place_has_changed_is_not_planted_in_silence():
    with pytest.raises(LookupError, match="has changed"), replace(BUGS[0], right="no such code").planted():
        pass
