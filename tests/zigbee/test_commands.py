"""A real node process and the command line, with the real Zigbee2MQTT."""

from tests.end_to_end.processes import Node, wait_until

DEVICES = {"tuya": "ZPV-01", "sinope": "VA4200WZ", "roof": "TS130F"}
OUTPUTS = """
[outputs.valve]
zigbee2mqtt = "tuya"

[outputs.main]
zigbee2mqtt = "sinope"

[outputs.roof]
zigbee2mqtt = "roof"
position = true
"""


def test_a_grower_is_told_what_is_known_and_no_more(tmp_path, mosquitto, bridge):
    bridge.order("jam", "roof")
    with Node(tmp_path / "bed") as node:
        node.start().call("new", name="bed", config=mosquitto.table + OUTPUTS)
        wait_until(lambda: node.call("outputs.status", name="main")["can_confirm"], "it has the device list")
        armed = node.run("arm")
        assert "`optimistic: false`" in armed.stdout + armed.stderr
        wait_until(lambda: node.call("outputs.status", name="valve")["presumed"], "it has been told off")
        node.call("outputs.on", name="valve", seconds=300)
        bridge.order("lose", "tuya", "off")
        node.call("outputs.on", name="valve", seconds=3)
        wait_until(lambda: not bridge.is_open("tuya"), "it closes")
        assert bridge.order("show", "tuya")["lost"] == 1

        # With the node stopped, the command has yet to learn that this valve closes by "CLOSE".
        node.call("outputs.on", name="main", seconds=300)
        bridge.order("lose", "sinope", "off", "all")
        node.kill()
        wait_until(lambda: bridge.order("show", "sinope")["lost"], "its last will is lost")
        bridge.order("mend", "sinope")
        (stop,) = node.json("stop-all", "--timeout", "5s", status=1)["holons"]
        assert not bridge.is_open("sinope")
        assert sorted(stop["unconfirmed"])[-2:] == ["roof", "valve"]
        assert [each["evidence"] for each in stop["doubts"] if each["name"] == "valve"] == ["echoed"]
