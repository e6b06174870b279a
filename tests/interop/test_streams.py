"""The JavaScript peer follows the node's events and sensors."""

from pathlib import Path

from tests.interop.parties import Node, Peer, join


def count(node: Node, *numbers: int) -> list[int]:
    return [node.do("emit", "count.made", f'{{"n": {each}}}', "--stream", "log")["seq"] for each in numbers]


def test_events_come_once_and_in_order_through_a_broken_link_and_a_refusal(node: Node, peer: Peer) -> None:
    join(peer, node, "stream:log")
    peer.do("subscribe", peer=node.id, stream="log")
    peer.wait(event="stream.following")
    sent = count(node, 1)
    peer.wait(event="stream.event", type="count.made", data={"n": 1})

    peer.do("close-link", node=node.node)
    sent += count(node, 2)
    peer.wait(event="stream.event", data={"n": 2})

    node.do("allow", peer.id, "none")
    peer.wait(event="stream.refused", reason="not-allowed")
    sent += count(node, 3)
    assert len(peer.all(event="stream.event")) == 2
    node.do("allow", peer.id, "stream:log")
    peer.wait(event="stream.event", data={"n": 3})

    cursor = peer.do("unsubscribe", peer=node.id, stream="log")["cursor"]
    sent += count(node, 4)
    peer.do("subscribe", peer=node.id, stream="log", cursor=cursor)
    peer.wait(event="stream.event", data={"n": 4})
    assert [each["seq"] for each in peer.all(event="stream.event")] == sent
    assert not peer.all(event="stream.gap")

    peer.do("unsubscribe", peer=node.id, stream="log")
    peer.do("subscribe", peer=node.id, stream="log", cursor="00")
    peer.wait(event="stream.gap", gap="unknown-cursor")


def test_a_sensor_is_followed_and_old_readings_collapse(node: Node, peer: Peer, tmp_path: Path) -> None:
    (tmp_path / "holon.toml").write_text(
        'charter.domains = ["water"]\nsensors.air = { manual = true, unit = "°C" }'
    )
    node.do("apply", str(tmp_path / "holon.toml"))
    join(peer, node, "stream:readings")
    peer.do("subscribe-sensors", peer=node.id, sensors=["air"])
    peer.wait(event="sensor.state", sensor="air", state="waiting")
    for value in (4.5, 5.5):
        node.do("sensors", "add", "air", str(value))
        peer.wait(event="sensor.reading", sensor="air", value=value, unit="°C")
    peer.do("subscribe", peer=node.id, stream="readings", back=3_600_000)
    assert peer.wait(event="stream.event")["data"] == {"sensor": "air", "value": 5.5, "unit": "°C"}
    assert len(peer.all(event="sensor.reading")) == 2
