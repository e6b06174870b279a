import pytest

from tests.kit import npm
from tests.kit.cluster import Cluster
from tests.kit.mosquitto import Mosquitto
from tests.zigbee import bridges


@pytest.fixture(scope="session")
def installed():
    npm.install(bridges.FOLDER)


@pytest.fixture(scope="module")
def mosquitto(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("mosquitto")) as broker:
        yield broker


@pytest.fixture(scope="module")
def bridge(request, installed, mosquitto):
    """It has the test module's DEVICES, of which each test uses its own, and any SETTINGS."""
    settings = getattr(request.module, "SETTINGS", {})
    with bridges.Bridge(mosquitto.port, request.module.DEVICES, **settings) as bridge:
        yield bridge


@pytest.fixture
async def live(nursery, mosquitto, bridge, caplog):
    """A cluster on real time, whose nodes speak real MQTT to a real broker."""
    cluster = Cluster(nursery)
    cluster.broker = mosquitto
    yield cluster
    assert not [each.getMessage() for each in caplog.get_records("call") if each.exc_info]
