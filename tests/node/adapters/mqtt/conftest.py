from pathlib import Path

import pytest

from holon_node.adapters.mqtt import session
from tests.kit.mosquitto import PASSWORD, USERNAME, Mosquitto
from tests.kit.npm import install

AEDES = Path(__file__).parent / "aedes"


class Aedes(Mosquitto):
    """A real broker that speaks only MQTT 3.1.1. It denies everything below private/."""

    def _configure(self, *_):
        install(AEDES)
        return ["node", AEDES / "broker.js", str(self.port), str(self.tls_port), USERNAME, PASSWORD]


@pytest.fixture(scope="module")
def aedes(tmp_path_factory):
    with Aedes(tmp_path_factory.mktemp("aedes")) as broker:
        yield broker


@pytest.fixture(scope="module")
def mosquitto(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("mosquitto"), unwritable=["private/#"]) as broker:
        yield broker


@pytest.fixture(params=["mosquitto", pytest.param("aedes", marks=pytest.mark.slow)])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def _no_broker_is_remembered(monkeypatch):
    """A later test's broker may be given the same port."""
    monkeypatch.setattr(session, "_only_3_1_1", set())
