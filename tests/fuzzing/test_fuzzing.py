"""The fuzzer's corpus, a short seeded run of it, and the bugs that it must find."""

import os
import platform
import random
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec

import pytest

from holon_protocol.errors import Invalid
from tests.fuzzing.plants import PLANTS
from tests.fuzzing.targets import TARGETS
from tests.needs import REPOSITORY, need


def is_accepted(target, data):
    with suppress(Invalid):
        target.check(data)
        return True
    return False


@pytest.mark.parametrize("name", TARGETS)
def test_each_parser_agrees_with_the_reference_on_the_corpus(name):
    assert {is_accepted(TARGETS[name], seed) for seed in TARGETS[name].seeds} == {True, False}


@pytest.mark.slow
def test_a_planted_bug_that_no_vector_shows_is_found(monkeypatch):
    name, plant = PLANTS["infinite-floats"]
    plant(monkeypatch.setattr)
    target, chance = TARGETS[name], random.Random(1)
    valid = [seed for seed in target.seeds if is_accepted(target, seed)]
    with pytest.raises(AssertionError, match="it accepts what breaks WIRE-CBOR: finite"):
        for _ in range(50_000):
            is_accepted(target, target.mutate(chance.choice(valid), chance))


@pytest.mark.slow
@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="atheris has no wheel")
def test_a_short_seeded_run_finds_nothing(tmp_path):
    need(find_spec("atheris"), "needs atheris: uv sync --group fuzz")
    # libFuzzer limits its peak memory, and Linux counts ours as a child's. A shell's child starts afresh.
    command = ["sh", "-c", '"$@"; exit', "-", sys.executable, "-m", "scripts.testing.fuzz"]
    command += ["frame", "ticket", "receipt", "--together", "--runs", "600"]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY), "PYTHONHASHSEED": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "600 inputs" in done.stdout, done.stdout + done.stderr[-3000:]
