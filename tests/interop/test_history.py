"""The JavaScript peer verifies the node's history."""

import json
import time
from pathlib import Path

import cbor2

from tests.interop.parties import PATIENCE, Json, Node, Peer, hear, join, new_node


def export_history(node: Node, file: Path) -> Json:
    """The node's transcript, taken apart by HIST-TRANSCRIPT into what the peer's command takes."""
    node.do("transcript", str(file))
    records = []
    with file.open("rb") as opened:
        assert opened.read(9) == b"holonhis\x01"
        while prefix := opened.read(4):
            record = cbor2.loads(opened.read(int.from_bytes(prefix)))
            records.append(
                {key: each.hex() if isinstance(each, bytes) else each for key, each in record.items()}
            )
    begin = records[0]
    return {
        **{key: begin[key] for key in ("seat", "head", "checkpoint")},
        "seats": [each["seat"] for each in records if "seat" in each],
        "events": [each["event"] for each in records if each["t"] == "event"],
        "gaps": [{key: each[key] for key in each if key != "t"} for each in records if each["t"] == "gap"],
    }


def test_the_peer_verifies_the_nodes_pruned_history_and_notices_damage(peer: Peer, tmp_path: Path) -> None:
    (tmp_path / "holon.toml").write_text('[retention.streams.bulk]\nsize = "64KiB"\n')
    with new_node() as node:
        with node.running():
            node.do("apply", str(tmp_path))
            for _ in range(2):
                node.do("emit", "bed.surveyed", json.dumps({"notes": "x" * 50_000}), "--stream", "bulk")
            join(peer, node)
            peer.do("send", peer=node.id, text="for the record")
            hear(node, peer, "for the record")
        with node.running():
            give_up = time.monotonic() + PATIENCE
            while not (checked := node.do("verify")["holons"][0])["pruned"]:
                assert time.monotonic() < give_up, "the node did not prune"
            history = export_history(node, tmp_path / "transcript")

    whole = peer.do("verify-history", **history)
    assert (whole["holon"], whole["seq"]) == (node.id, checked["events"] + checked["pruned"])
    events, [gap] = history["events"], history["gaps"]
    for damage in (
        {"events": [event.replace(b"tank".hex(), b"sink".hex()) for event in events]},
        {"events": events[:-1]},
        {"events": [*events, events[0]]},
        {"gaps": [gap | {"before": gap["after"]}]},
        {"checkpoint": None},
        {"seats": []},
    ):
        assert peer.ask("verify-history", **history | damage)["rule"] == "HIST-VERIFY", list(damage)
