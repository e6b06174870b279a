"""The JavaScript peer verifies the node's history."""

import json
import time
from pathlib import Path

import cbor2

from tests.interop.parties import PATIENCE, Json, Peer, hear, join, new_node

MAGIC = b"holonhis\x01"


def records_of(file: Path) -> list[Json]:
    records = []
    with file.open("rb") as opened:
        assert opened.read(len(MAGIC)) == MAGIC
        while prefix := opened.read(4):
            records.append(cbor2.loads(opened.read(int.from_bytes(prefix))))
    return records


def verify(peer: Peer, file: Path, records: list[Json]) -> Json:
    encoded = [cbor2.dumps(record, canonical=True) for record in records]
    file.write_bytes(MAGIC + b"".join(len(each).to_bytes(4) + each for each in encoded))
    return peer.ask("verify-transcript", file=str(file))


def test_the_peer_verifies_the_nodes_pruned_history_and_notices_damage(peer: Peer, tmp_path: Path) -> None:
    file = tmp_path / "transcript"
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
            node.do("transcript", str(file))

    whole = peer.do("verify-transcript", file=str(file))
    assert (whole["holon"], whole["pruned"]) == (node.id, checked["pruned"])
    assert whole["seq"] == checked["events"] + checked["pruned"]

    begin, *rest = records = records_of(file)
    seats = [each for each in rest if each["t"] == "seat"]
    unseated = [each for each in rest if each["t"] != "seat"]
    assert seats == [{"t": "seat", "seat": bytes.fromhex(peer.do("status")["seat"])}]
    own_seat = {"t": "seat", "seat": begin["seat"]}
    assert verify(peer, file, [begin, *seats, *[own_seat] * 1023, *unseated])["ok"] == whole
    for damage, damaged in {
        "a seat too far back": [begin, *seats, *[own_seat] * 1024, *unseated],
        "no seat": [begin, *unseated],
        "altered events": [
            each | {"event": each["event"].replace(b"tank", b"sink")} if "event" in each else each
            for each in records
        ],
        "no last event": records[:-1],
        "the last event twice": [*records, records[-1]],
        "an altered gap": [each | {"before": each["after"]} if "after" in each else each for each in records],
        "no checkpoint": [begin | {"checkpoint": None}, *rest],
    }.items():
        assert verify(peer, file, damaged).get("rule") == "HIST-VERIFY", damage
