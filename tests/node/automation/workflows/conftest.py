import pytest


@pytest.fixture
async def holon(cluster):
    return await cluster.holon("alder")
