"""Bundles and their proofs, between the two implementations."""

from collections.abc import Callable
from pathlib import Path

import cbor2
import pytest

from tests.end_to_end import processes
from tests.interop.parties import Node, Peer, hear, heard, join
from tests.interop.test_conformance import checks, conform, rules
from tests.interop.test_history import records_of

TEXTS = [f"é {number}" for number in range(300)]


def send_many(node: Node, peer: Peer, texts: list[str], **options: str) -> None:
    messages = [{"text": text} for text in texts]
    processes.Node(node.home).call("send_many", peer=peer.id, messages=messages, **options)


def bundled_in(transcript: Path) -> int:
    return sum("bundled" in cbor2.loads(each["event"]) for each in records_of(transcript) if "event" in each)


@pytest.mark.parametrize("mode", ["both", "none"])
def test_a_batch_arrives_once_and_in_order_both_ways_and_each_verifies_the_others_proofs(
    node: Node, start_peer: Callable[..., Peer], tmp_path: Path, mode: str
) -> None:
    join(peer := start_peer("--bundles", mode), node)
    messages = [{"text": text} | ({"lifetime": 600_000} if n % 3 else {}) for n, text in enumerate(TEXTS)]
    peer.do("send-many", peer=node.id, messages=messages)
    send_many(node, peer, TEXTS[:150])
    send_many(node, peer, TEXTS[150:], expires="10m")
    hear(node, peer, TEXTS[-1])
    peer.wait(event="message", text=TEXTS[-1])
    assert heard(node, peer) == [each["text"] for each in peer.all(event="message")] == TEXTS
    assert not peer.all(event="dropped")

    counts, uses_bundles = peer.do("bundles"), mode == "both"
    peer.do("transcript", file=str(theirs := tmp_path / "theirs"))
    node.do("transcript", str(ours := tmp_path / "ours"))
    assert (counts["sent"] > 0, counts["taken"] > 0) == (uses_bundles, uses_bundles)
    assert bundled_in(theirs) == counts["taken_messages"] - counts["taken"]
    assert bundled_in(ours) >= counts["sent_messages"] - counts["sent"]
    assert node.do("verify", str(theirs))["ok"]
    assert peer.do("verify-transcript", file=str(ours))["holon"] == node.id


def test_each_has_the_other_send_singly_what_it_must_refuse(node: Node, guest: Peer) -> None:
    contents = [{"text": "before"}, {"text": 1}, {"text": "after"}]
    envelopes = [{"kind": "message", "content": each} for each in contents]
    guest.do("send", peer=node.id, text="the channel is open")
    hear(node, guest, "the channel is open")
    first = guest.do("send-many-unchecked", peer=node.id, envelopes=envelopes)["first"]
    assert guest.wait(event="refusal", n=first + 1)["reason"] == "malformed"
    hear(node, guest, "after")
    assert heard(node, guest)[1:] == ["before", "after"] and guest.do("bundles")["singly_read"] == 1

    guest.do("allow", peer=node.id, allow=[])
    send_many(node, guest, TEXTS[:5])
    node.events.wait(5, type="message.refused", data={"peer": guest.id, "reason": "not-allowed"})
    assert guest.do("bundles")["singly_sent"] == 1 and not guest.all(event="message")


def test_the_peer_passes_the_conformance_checks_of_bundles(peer: Peer) -> None:
    report = conform(peer, "BUNDLE")
    assert report["finished"] and not checks(report, "fail") + checks(report, "not tested")
    assert len(rules(report, "pass")) == 7
