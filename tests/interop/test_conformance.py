"""The conformance tester over real libp2p, against both implementations."""

import json
import time
from collections.abc import Callable

from holon_node.assembly.conforming import run_conformance
from holon_node.conformance.checks import CHECKS
from tests.interop.parties import PATIENCE, Json, Node, Peer

FAULTS = {
    "takes-bad-signature": "WIRE-GATE",
    "takes-expired": "AGE-EXPIRED",
    "records-duplicate": "CHAN-FIT",
    "ignores-permission": "CONN-PERMIT",
    "reuses-ticket": "CONN-TICKET",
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
        peer.do("disconnect", peer=to)  # which also declines


def conform(peer: Peer) -> Json:
    ticket = peer.do("invite", allow=["message", "task"])["ticket"]
    return run_conformance(ticket, (), lambda cue: follow(peer, cue), PATIENCE)


def with_outcome(report: Json, outcome: str) -> list[Json]:
    return [each for rule in report["rules"] for each in rule["checks"] if each["outcome"] == outcome]


def test_the_peer_passes_every_check(peer: Peer) -> None:
    report = conform(peer)
    assert with_outcome(report, "fail") + with_outcome(report, "not tested") == []
    assert len(with_outcome(report, "pass")) == len(CHECKS)


def test_the_peers_faults_fail_their_own_rules_and_no_other(start_peer: Callable[..., Peer]) -> None:
    """All in one run, since a run costs seconds."""
    report = conform(start_peer(*(word for fault in FAULTS for word in ("--break", fault))))
    failed = [each["rule"] for each in report["rules"] if each["outcome"] == "fail"]
    assert failed == list(FAULTS.values()), with_outcome(report, "fail")
    assert report["finished"]


def test_the_node_passes_by_the_command_which_needs_no_home(node: Node) -> None:
    homeless = Node(node.home.with_name("none"))
    ticket = node.do("invite", "--allow", "message,task")["ticket"]
    done = homeless.ask("conform", ticket, "--timeout", f"{PATIENCE}s")
    report = json.loads(done.stdout)
    assert (done.returncode, done.stderr, with_outcome(report, "fail")) == (0, "", [])
    assert all("--cues" in each["reason"] for each in with_outcome(report, "not tested"))
    assert not homeless.home.exists()
