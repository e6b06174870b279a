"""The JavaScript peer verifies the node's history."""

import json
import struct
import time
from pathlib import Path

import cbor2
import lmdb

from tests.interop.parties import PATIENCE, Json, Node, Peer, hear, join, new_node


def export_history(node: Node) -> Json:
    """A stopped node's history. No command prints its bytes, so this reads them from the store."""
    with lmdb.open(str(node.home / "store"), readonly=True, max_dbs=8) as store:

        def values(table: str) -> list[bytes]:
            with store.begin(db=store.open_db(table.encode(), create=False)) as transaction:
                return [value for _, value in transaction.cursor()]

        seats = values("seats")
        [seat] = [signed for signed in seats if node.id.encode() in signed]
        [head], [checkpoint] = values("heads"), values("checkpoints")
        return {
            "seat": seat.hex(),
            "seats": [signed.hex() for signed in seats],
            "events": [value[32:].hex() for value in values("events")],  # Each follows its chain hash.
            "head": cbor2.loads(head)[-1].hex(),
            "checkpoint": checkpoint.hex(),
            "gaps": [
                {"first": first, "last": last, "before": before.hex(), "after": after.hex()}
                for first, last, before, after in map(struct.Struct(">QQ32s32s").unpack, values("gaps"))
            ],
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
        history = export_history(node)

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
