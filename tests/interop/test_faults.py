"""The JavaScript peer's deliberate faults. Each trial says whether `subject` broke the rule."""

from collections.abc import Callable
from typing import Any

import pytest

from tests.interop.parties import Json, Peer, visit


def sign_message(tester: Peer, subject: Peer, text: str, **numbering: Any) -> Json:
    return tester.do("sign", peer=subject.id, kind="message", content={"text": text}, **numbering)


def takes_bad_signature(tester: Peer, subject: Peer) -> bool:
    visit(tester, subject)
    forged, honest = (sign_message(tester, subject, text, n=1) for text in ("forged", "honest"))
    spoiled = forged["frame"].replace(forged["signed"], forged["signed"][:-64] + "00" * 32)
    for frame in (spoiled, honest["frame"]):
        tester.do("send-frame", node=subject.node, frame=frame)
    return subject.wait(event="message")["text"] == "forged"


def records_duplicate(tester: Peer, subject: Peer) -> bool:
    visit(tester, subject)
    first = sign_message(tester, subject, "first", n=1)
    second = sign_message(tester, subject, "second", n=2, prev=first["hash"])
    for envelope in (first, first, second):
        tester.do("send-frame", node=subject.node, frame=envelope["frame"])
    return subject.wait(2, event="message")["text"] == "first"


def ignores_permission(tester: Peer, subject: Peer) -> bool:
    visit(tester, subject, "task")
    tester.do("send", peer=subject.id, text="not allowed")
    tester.do("offer", peer=subject.id, domain="water", goal="allowed")
    subject.wait(event="task")
    return bool(subject.all(event="message"))


def reuses_ticket(tester: Peer, subject: Peer) -> bool:
    ticket = visit(tester, subject)
    tester.do("disconnect", peer=subject.id)
    subject.wait(event="connection", state="disconnected")
    tester.do("join", ticket=ticket)
    return tester.wait(2, event="answered")["outcome"] == "accepted"


def takes_expired(tester: Peer, subject: Peer) -> bool:
    visit(tester, subject)
    ageless = sign_message(tester, subject, "of unknown age", n=1, lifetime=60_000)
    lasting = sign_message(tester, subject, "lasting", n=2, prev=ageless["hash"])
    for envelope in (ageless, lasting):
        tester.do("send-frame", node=subject.node, frame=envelope["frame"])
    return subject.wait(event="message")["text"] == "of unknown age"


def accepts_any_offer(tester: Peer, subject: Peer) -> bool:
    visit(tester, subject)
    task = subject.do("offer", peer=tester.id, domain="water", goal="Water bed 1")["task"]
    fields = {"task": task, "offer": {"$hex": "00" * 32}}
    tester.do("send-unchecked", peer=subject.id, kind="task.accept", fields=fields)
    tester.do("send", peer=subject.id, text="after")
    subject.wait(event="message")
    return bool(subject.all(event="task", state="accepted"))


TRIALS = [
    takes_bad_signature,
    records_duplicate,
    ignores_permission,
    reuses_ticket,
    takes_expired,
    accepts_any_offer,
]


@pytest.mark.parametrize("trial", TRIALS)
def test_the_peer_breaks_a_rule_only_when_told_to(
    start_peer: Callable[..., Peer], trial: Callable[[Peer, Peer], bool]
) -> None:
    honest, broken = start_peer(), start_peer("--break", trial.__name__.replace("_", "-"))
    testers = start_peer(), start_peer()  # Signing outside its channel gets a tester held.
    assert not trial(testers[0], honest)
    assert trial(testers[1], broken)
