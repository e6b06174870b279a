"""The conformance tester over real libp2p, against the JavaScript peer."""

import time
from collections.abc import Callable

from holon_node.assembly.conformance import run_conformance
from holon_node.conformance.rules import CORE
from tests.interop.parties import PATIENCE, Json, Peer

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


def conform(peer: Peer, *only: str) -> Json:
    ticket = peer.do("invite", allow=["message", "task"])["ticket"]
    return run_conformance(ticket, only, lambda cue: follow(peer, cue), PATIENCE)


def rules(report: Json, outcome: str) -> list[str]:
    return [each["rule"] for each in report["rules"] if each["outcome"] == outcome]


def checks(report: Json, outcome: str) -> list[Json]:
    return [each for rule in report["rules"] for each in rule["checks"] if each["outcome"] == outcome]


def test_the_peer_passes_but_for_its_faults_which_fail_their_own_rules(
    start_peer: Callable[..., Peer],
) -> None:
    """A run costs seconds. So one peer has all the faults, and the other makes up for what they spoil."""
    broken = start_peer(*(word for fault in FAULTS for word in ("--break", fault)))
    honest = start_peer()
    report = conform(broken, *CORE)
    assert rules(report, "fail") == list(FAULTS.values()), checks(report, "fail")
    assert report["finished"] and all("depends on" in each["reason"] for each in checks(report, "not tested"))
    spoilt = [*rules(report, "fail"), *(rule for rule in rules(report, "not tested") if CORE[rule] is None)]
    again = conform(honest, *spoilt)
    assert set(rules(again, "pass")) == set(spoilt), checks(again, "fail") + checks(again, "not tested")
