import gc
import logging
import os
from unittest.mock import patch

import pytest
import trio
import trio.testing

from holon_node.core.tables import View
from tests.kit.cluster import Cluster
from tests.kit.event_types import declared_events  # noqa: F401
from tests.needs import REPOSITORY

SEED = int(os.environ.get("HOLON_TEST_SEED", "1"))
# Kept between runs, so that only the first compiles the sandbox's Python.
os.environ["HOLON_CACHE"] = str(REPOSITORY / ".sandbox_cache")


def run_on_mock_time(test, *, clock, instruments):
    """The clock jumps whenever every task sleeps, and the scheduler is seeded, so each run is the same."""
    scheduler = trio._core._run
    scheduler._r.seed(SEED)
    with patch.object(scheduler, "_ALLOW_DETERMINISTIC_SCHEDULING", True):
        return trio.run(test, clock=trio.testing.MockClock(autojump_threshold=0), instruments=instruments)


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that the suite has imported
    gc.set_threshold(20_000)


def pytest_collection_modifyitems(items):
    for item in items:
        if "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.trio(run=run_on_mock_time))


@pytest.fixture
def true_rows(monkeypatch):
    """Fails the test if a row that stays decoded is not what a restart would read."""
    commit = View.commit

    async def checked(view, values):
        for table, rows in values.items():
            for row in rows.values() if table.often_read else ():
                if row is not None and table.decode(table.encode(row)) != row:
                    pytest.fail(f"A row of {table.name} does not come back as it was put: {row!r}")
        await commit(view, values)

    monkeypatch.setattr(View, "commit", checked)


@pytest.fixture
async def cluster(nursery, caplog, true_rows):
    """Fails the test if a node logged a bug of its own, which it would otherwise survive in silence."""
    yield Cluster(nursery, SEED)
    records = caplog.get_records("call")
    assert not [each.getMessage() for each in records if each.levelno >= logging.ERROR and each.exc_info]
