import pytest

from tests.kit.cluster import Cluster
from tests.kit.mosquitto import Mosquitto


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path / "mosquitto") as broker:
        yield broker


@pytest.fixture
async def live(nursery, mosquitto, caplog):
    """A cluster on real time, whose nodes speak real MQTT to a real broker."""
    cluster = Cluster(nursery)
    cluster.broker = mosquitto
    yield cluster
    mosquitto.stop()  # or each node would wait for relays that are gone
    assert not [each.getMessage() for each in caplog.get_records("call") if each.exc_info]
