"""Messages and channels, between the two implementations."""

import json
import shutil

import cbor2
import pytest

from tests.interop.parties import Json, Node, Peer, hear, heard, join, new_node


def test_text_and_data_arrive_unchanged_both_ways(node: Node, guest: Peer) -> None:
    text = "\ufeffé \U0001f331 \x1b[2J"
    data = {"__proto__": [None, True, -7, 0.1, 3 * 2**-24], "é": {}, "zz": "x" * 300_000}
    guest.do("send", peer=node.id, text=text, data=data)
    assert hear(node, guest, text)["data"] == data

    numbers = "[1.0, 1, 18446744073709551615, -18446744073709551616]"
    node.do("send", guest.id, text, "--data", numbers)
    assert json.dumps(guest.wait(event="message", text=text)["data"]) == numbers


def test_messages_arrive_once_and_in_order_though_the_link_breaks(node: Node, guest: Peer) -> None:
    texts = [str(number) for number in range(60)]
    for n, text in enumerate(texts, start=1):
        guest.do("send", peer=node.id, text=text)
        if n % 20 == 1:
            guest.wait(event="acknowledged", n=n)  # The link is up again.
        if n % 20 == 0:
            guest.ask("close-link", node=node.node)  # It may just have lost to a crossing dial.
    guest.wait(event="link.closed")
    hear(node, guest, texts[-1])
    assert heard(node, guest) == texts


@pytest.mark.parametrize(
    ("envelope", "reason"),
    [
        ({"kind": "garden.gossip"}, "unknown-kind"),
        ({"kind": "channel.ack"}, "unknown-kind"),
        ({"kind": "message", "lifetime": 0}, "expired"),
        ({"kind": "connection.allowed", "lifetime": 0}, "expired"),
        ({"kind": "message", "content": {"data": {"$hex": "00"}}}, "malformed"),
        ({"kind": "connection.card", "content": {"card": {"$hex": "00"}}}, "malformed"),
        ({"kind": "connection.introduction", "content": {"card": {"$hex": "00"}}}, "not-allowed"),
    ],
)
def test_both_implementations_refuse_for_the_same_reason_and_go_on(
    node: Node, pair: tuple[Peer, Peer], envelope: Json, reason: str
) -> None:
    sending, receiving = pair
    for receiver in (node, receiving):
        refused = sending.do("send-unchecked", peer=receiver.id, **envelope)["n"]
        after = sending.do("send", peer=receiver.id, text="next")["n"]
        assert sending.wait(event="refusal", peer=receiver.id, n=refused)["reason"] == reason
        sending.wait(event="acknowledged", peer=receiver.id, n=after)


def test_both_implementations_read_on_after_a_bad_frame(node: Node, pair: tuple[Peer, Peer]) -> None:
    sending, receiving = pair
    unknown, too_deep = cbor2.dumps({"t": "gossip"}).hex(), "81" * 41 + "00"
    for receiver in (node, receiving):
        for frame in ("", "ff", unknown, too_deep):
            sending.do("send-frame", node=receiver.node, frame=frame)
        after = sending.do("send", peer=receiver.id, text="next")["n"]
        sending.wait(event="acknowledged", peer=receiver.id, n=after)
    assert not sending.all(event="link.closed")


def test_a_restored_node_is_held_and_the_peer_follows_its_new_seat(peer: Peer) -> None:
    with new_node() as node:
        backup = node.home.with_name("backup")
        with node.running():
            join(peer, node)
        shutil.copytree(node.home, backup, ignore=shutil.ignore_patterns("*.sock"))
        with node.running(node.address):
            node.do("send", peer.id, "after the backup")
            peer.wait(event="message", text="after the backup")
        shutil.rmtree(node.home)
        backup.rename(node.home)
        with node.running(node.address):
            node.events.wait(type="holon.held")
            peer.do("send", peer=node.id, text="while held")
            node.do("recover")
            node.do("send", peer.id, "recovered")
            peer.wait(event="message", text="recovered")
            hear(node, peer, "while held")
    assert [seat["epoch"] for seat in peer.all(event="seat")] == [1, 2]


def test_a_cloned_peer_is_held_and_the_node_follows_its_new_seat(node: Node, guest: Peer) -> None:
    # This is what a clone would do: sign an envelope that the holon itself knows nothing of.
    clones = guest.do("sign", peer=node.id, kind="message", content={"text": "from the clone"}, n=1)
    guest.do("send-frame", node=node.node, frame=clones["frame"])
    guest.wait(event="held", peer=node.id)
    assert guest.ask("send", peer=node.id, text="while held")["rule"] == "CHAN-HELD"

    assert guest.do("recover")["epoch"] == 2
    guest.do("send", peer=node.id, text="recovered")
    hear(node, guest, "recovered")
    assert heard(node, guest) == ["from the clone", "recovered"]
