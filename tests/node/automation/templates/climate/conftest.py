import pytest

from tests.node.automation.templates.climate.house import House


@pytest.fixture
async def house(cluster):
    return House(cluster)
