"""A stop from the dashboard names its person, which a released node knows nothing of."""

import pytest

from tests.end_to_end.processes import LOOPBACK, Node, wait_until
from tests.end_to_end.releases import ReleasedNode
from tests.end_to_end.test_web import post
from tests.kit.mosquitto import Mosquitto

pytestmark = pytest.mark.timeout(1200)  # with an empty cache, uv downloads every dependency


def test_a_released_node_obeys_a_stop_that_names_a_person(release, tmp_path):
    with (
        Mosquitto(tmp_path / "mosquitto") as broker,
        ReleasedNode(tmp_path / "bed", release) as old,
        Node(tmp_path / "laptop") as laptop,
    ):
        old.start().call("new", name="bed", config=broker.table + '[outputs.valve]\ntopic = "valve"\n')
        old.call("arm")
        laptop.start(*LOOPBACK, "--web", "127.0.0.1:0").call("new", name="greenhouse")
        laptop.call("join", ticket=old.call("invite", allow=["observe", "stop"])["ticket"])
        wait_until(old.online, "they connect")
        origin, _, link = laptop.call("web.link", person="ben", role="operate")["url"].partition("/#login=")
        token = post(f"{origin}/login", link).json()["token"]
        (stop,) = post(f"{origin}/v1/stop_all", token).json()["holons"]
        assert [*stop["safe"], *stop["unconfirmed"]] == ["valve"]
        assert not old.call("outputs.status", name="valve")["armed"] and not old.call("status")["refused"]
