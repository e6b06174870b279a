import logging

import pytest

from tests.kit.cluster import Cluster


@pytest.fixture
async def cluster(nursery, autojump_clock, caplog):
    """Fails the test if a node logged a bug of its own, which it would otherwise survive in silence."""
    yield Cluster(nursery)
    records = caplog.get_records("call")
    assert not [each.getMessage() for each in records if each.levelno >= logging.ERROR and each.exc_info]
