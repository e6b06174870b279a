"""`holon-node conform` over real libp2p, against both implementations."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import pytest

from holon_node.assembly.conforming import run_conformance
from holon_node.conformance.checks import CHECKS
from tests.interop.parties import PATIENCE, Json, Peer

ALLOW = ["message", "task"]
FAULTS = {
    "takes-bad-signature": "WIRE-GATE",
    "records-duplicate": "CHAN-FIT",
    "ignores-permission": "CONN-PERMIT",
    "reuses-ticket": "CONN-TICKET",
    "takes-expired": "AGE-EXPIRED",
    "accepts-any-offer": "TASK-AGREE",
}


def follow(peer: Peer, cue: Json) -> None:
    do, to = cue["cue"], cue["peer"]
    terms = {"domain": "weeding", "goal": "Weed"}
    if do == "send":
        peer.do("send", peer=to, text="Hello", lifetime=cue["lifetime_ms"])
    elif do == "offer":
        terms |= {"result_schema": cue["result_schema"]} if "result_schema" in cue else {}
        terms |= {"deadline": time.time_ns() // 10**6 + cue["deadline_ms"]} if "deadline_ms" in cue else {}
        peer.do("offer", peer=to, **terms)
    elif do == "rate":
        peer.do("move", task=cue["task"], move="verdict", verdict="good")
    elif "task" in cue:
        peer.do("move", task=cue["task"], move=do, **terms if do == "counter" else {})
    elif do == "allow":
        peer.do("allow", peer=to, allow=cue["allow"])
    elif do == "connect":
        peer.do("connect", peer=to, node=cue["node"], addresses=[])
    else:
        peer.do("disconnect", peer=to)


def conform(peer: Peer) -> Json:
    ticket = peer.do("invite", allow=ALLOW)["ticket"]
    return run_conformance(ticket, (), lambda cue: follow(peer, cue), 5)


def with_outcome(report: Json, outcome: str) -> list[Json]:
    return [each for rule in report["rules"] for each in rule["checks"] if each["outcome"] == outcome]


def test_the_peer_passes_every_check(peer: Peer) -> None:
    report = conform(peer)
    assert with_outcome(report, "fail") == []
    assert with_outcome(report, "not tested") == []
    assert len(with_outcome(report, "pass")) == len(CHECKS)


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_of_the_peer_fails_its_own_rule_alone(start_peer: Callable[..., Peer], fault: str) -> None:
    report = conform(start_peer("--break", fault))
    failed = [each["rule"] for each in report["rules"] if each["outcome"] == "fail"]
    assert failed == [FAULTS[fault]], with_outcome(report, "fail")
    assert report["finished"]
