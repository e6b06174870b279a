"""A pump whose valve is on a released node, which knows nothing of ties."""

import pytest

from tests.end_to_end.processes import Node, wait_until
from tests.end_to_end.releases import ReleasedNode
from tests.kit.mosquitto import Mosquitto

pytestmark = pytest.mark.timeout(1200)  # with an empty cache, uv downloads every dependency

VALVE = '[outputs.valve]\ntopic = "valve"\n'
PUMP = '[outputs.pump]\ntopic = "pump"\nwhile_open = "bed.valve"\n'


def test_a_pump_stays_off_until_its_valves_node_is_upgraded(release, tmp_path):
    with (
        Mosquitto(tmp_path / "mosquitto") as broker,
        ReleasedNode(tmp_path / "bed", release) as old,
        Node(tmp_path / "bed") as upgraded,
        Node(tmp_path / "water") as water,
    ):
        for node, config in ((old, VALVE), (water, PUMP)):
            node.start().call("new", name=node.home.name, config=broker.table + config)
            node.call("arm")
        water.call("join", ticket=old.call("invite", allow=["observe"])["ticket"], allow=["observe"])
        wait_until(lambda: old.online() and water.online(), "they connect")
        old.call("outputs.on", name="valve", seconds=60)
        assert "runs an earlier version" in water.run("output", "pump", "on", "--for", "30s", status=1).stderr
        assert [each["name"] for each in old.call("observe", peer="water")["outputs"]] == ["pump"]
        assert not old.call("status")["refused"]

        old.stop()
        upgraded.start().call("outputs.on", name="valve", seconds=300)
        wait_until(lambda: water.call("outputs.status", name="pump")["valves"][0]["left_s"], "it is open")
        assert water.call("outputs.on", name="pump", seconds=30)["commanded"] == "on"
