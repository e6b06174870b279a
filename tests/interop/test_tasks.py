"""Tasks and receipts, between the two implementations."""

import base64

import cbor2

from tests.interop.parties import (
    Node,
    Peer,
    both_reach,
    matches,
    offer_to_node,
    offer_to_peer,
)


def test_the_peer_negotiates_as_requester_and_verifies_the_nodes_receipt(node: Node, guest: Peer) -> None:
    task = offer_to_node(guest, node, price=1, input={"litres": 40})
    node.do("task", "counter", task, "--price", "3")
    assert guest.wait(event="task", task=task, state="countered")["fields"]["price"] == 3
    guest.do("move", task=task, move="offer", domain="water", goal="Water bed 1", price=3)
    node.events.wait(task=task, source=guest.id, data={"price": 3})
    node.do("task", "accept", task)
    node.do("task", "ask", task, "Which tap?")
    guest.wait(event="task", move="ask", content={"text": "Which tap?"})
    guest.do("move", task=task, move="input", text="The left")
    node.events.wait(task=task, data={"text": "The left"})
    node.do("task", "complete", task, "Done")
    both_reach("completed", task, guest, node)
    node.do("task", "rate", task, "good")
    guest.wait(event="task", move="verdict", by="worker", fields={"verdict": "good"})

    receipt = node.do("receipt", "export", task)["receipt"]
    proved = guest.do("verify-receipt", receipt=receipt)
    expected = {"task": task, "price": 3, "witness": node.id, "subject": guest.id, "outcome": "completed"}
    assert matches(proved, expected), proved

    parts = cbor2.loads(base64.urlsafe_b64decode(receipt.removeprefix("holonreceipt1") + "=="))
    for change in (
        {"verdict": parts["verdict"].replace(b"revision\x01", b"revision\x02")},
        {"outcome": parts["acceptance"]},
        {"seats": parts["seats"][:1]},
    ):
        altered = base64.urlsafe_b64encode(cbor2.dumps(parts | change, canonical=True)).decode().rstrip("=")
        assert guest.ask("verify-receipt", receipt=f"holonreceipt1{altered}")["rule"] == "RCPT-VERIFY"


def test_the_peer_negotiates_as_worker_and_the_node_verifies_its_receipt(node: Node, guest: Peer) -> None:
    task = offer_to_peer(node, guest, "--deadline", "1h")
    guest.do("move", task=task, move="counter", domain="weeding", goal="Weed half of bed 2", stake=2)
    assert guest.ask("move", task=task, move="accept")["rule"] == "TASK-TABLE"
    node.events.wait(type="task.countered", task=task)
    node.do("task", "revise", task)
    guest.wait(event="task", move="offer", fields={"stake": 2}, content={"goal": "Weed half of bed 2"})
    guest.do("move", task=task, move="accept")
    guest.do("move", task=task, move="progress", text="Half way")
    assert guest.ask("move", task=task, move="verdict", verdict="good")["rule"] == "TASK-VERDICT"
    guest.do("move", task=task, move="complete", data={"weeds": 12})
    both_reach("completed", task, guest, node)
    assert node.do("task", "show", task)["result"] == {"weeds": 12}

    guest.do("move", task=task, move="verdict", verdict="good")
    guest.do("move", task=task, move="verdict", verdict="bad")
    node.events.wait(task=task, data={"verdict": "bad", "revision": 2})
    [proved] = node.do("receipt", "verify", guest.do("receipt", task=task)["receipt"])["receipts"]
    assert matches(proved, {"task": task, "verdict": "bad", "revision": 2}), proved


def test_either_worker_answers_a_cancel(node: Node, guest: Peer) -> None:
    task = offer_to_node(guest, node)
    guest.do("move", task=task, move="cancel")
    both_reach("withdrawn", task, guest, node)

    task = offer_to_peer(node, guest)
    guest.do("move", task=task, move="accept")
    node.do("task", "cancel", task)
    both_reach("cancelled", task, guest, node)
    node.do("task", "rate", task, "good")
    receipt = node.do("receipt", "export", task)["receipt"]
    assert guest.do("verify-receipt", receipt=receipt)["outcome"] == "cancelled"


def test_an_offer_that_nobody_accepts_expires_at_either_worker(node: Node, guest: Peer) -> None:
    # On a slow machine it expires on the way instead, which ends the task in the same state.
    ours = guest.do("offer", peer=node.id, domain="water", goal="Water bed 1", lifetime=500)["task"]
    theirs = node.do("task", "offer", guest.id, "Weed bed 2", "--domain", "weeding", "--expires", "1s")["id"]
    guest.wait(event="task", task=ours, state="expired", by="worker")
    node.events.wait(type="task.expired", task=theirs, source=guest.id)


def test_a_refused_offer_ends_its_task_only_if_its_fields_can_be_read(node: Node, guest: Peer) -> None:
    task = offer_to_node(guest, node)
    again = {"peer": node.id, "kind": "task.offer", "content": {"goal": "Water bed 1"}}
    guest.do("send-unchecked", **again, fields={"task": task, "domain": "water", "price": -1})
    guest.wait(event="refusal", reason="malformed")
    assert node.do("task", "show", task)["state"] == "offered"
    guest.do("send-unchecked", **again, fields={"task": task, "domain": "water"})
    node.events.wait(type="task.rejected", task=task, data={"reason": "malformed"})
