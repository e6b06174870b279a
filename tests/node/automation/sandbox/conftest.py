import pytest

from holon_node.core.home import Home
from tests.kit.cluster import Cluster
from tests.node.automation.sandbox.servers import WebServer


@pytest.fixture
async def holon(cluster):
    """On mock time."""
    return await cluster.holon("alder")


@pytest.fixture
async def live(nursery, tmp_path, caplog):
    """On real time and with guests running beside it, for tests that reach real servers and programs."""
    holon = await Cluster(nursery).holon("alder")
    holon.machine.runtime.home = Home(tmp_path / "home")
    yield holon
    assert not [each for each in caplog.get_records("call") if each.exc_info]


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def other_web():
    with WebServer() as server:
        yield server
