"""How a run of the whole suite shares its work among pytest-xdist's workers.

The suite is bound by CPU, but tests of real processes also wait in real time. So there are more workers than
cores, and those tests begin first, while one worker fills the gaps with tests that never wait.
"""

import fcntl
import os
import sys
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import pytest

from tests.slow import is_left_out

# In the order in which they begin: the longest first. What one entry matches goes to one worker.
LONGEST = (
    "tests/end_to_end/test_installed.py::test_an_install",
    "tests/zigbee/",
    "tests/interop/",
    "tests/end_to_end/test_installed.py",
    "tests/end_to_end/test_releases.py",
)
WAITING = (*LONGEST, "tests/browser/", "tests/end_to_end/", "tests/node/cli/")

# Hundreds of processes import the same modules, and compiling them takes three times as long as importing.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.hookimpl(tryfirst=True)
def pytest_xdist_auto_num_workers(config):
    """A part of the suite runs without workers, unless `-n` asks for some."""
    spare = 3 if config.getoption("slow") else 2
    return min((os.cpu_count() or 1) + spare, 8) if config.args_source is config.ArgsSource.TESTPATHS else 0


@pytest.hookimpl(wrapper=True)
def pytest_collection(session):
    """In a fresh checkout one worker compiles the bytecode and another the sandbox. Each is done once."""
    if (worker := getattr(session.config, "workerinput", None)) is None:
        return (yield)
    os.nice(19)  # the sandbox's compiler makes way for all else, and busy workers would starve it
    if worker["workerid"] == "gw1":
        _compile_the_sandbox()
    with Path(session.config.option.basetemp).with_name("collected").open("a") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not os.fstat(turn.fileno()).st_size:
            turn.write(worker["workerid"])
            return (yield)
    return (yield)


def _compile_the_sandbox():
    import trio

    from holon_plugins import Failure, PluginFile, Sandbox
    from holon_plugins.cache import cache_folder

    with suppress(Failure):  # the sandbox's own tests will say what is wrong
        trio.run(Sandbox(cache_folder()).prepare, PluginFile("empty", "python", b""))


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        items[:] = _ordered(items, config.workerinput["workercount"])


def _ordered(items, workers):
    """Each worker is handed an equal run of this list. One that is done takes from the end of another's."""
    waiting, quick = [], []
    for item in items:
        (waiting if item.nodeid.startswith(WAITING) and not is_left_out(item) else quick).append(item)
    shares = [[] for _ in range(workers)]
    for number, (_, group) in enumerate(groupby(sorted(waiting, key=_group), _group)):
        shares[number % max(workers - 1, 1)] += group
    ordered = []
    for number, share in enumerate(shares, start=1):
        room = max(len(items) * number // workers - len(ordered) - len(share), 0)
        ordered += share + quick[:room]
        quick = quick[room:]
    return ordered


def _group(item):
    rank = next(number for number, start in enumerate(WAITING) if item.nodeid.startswith(start))
    return rank, "" if rank < len(LONGEST) else str(item.path)
