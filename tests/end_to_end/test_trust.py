"""Reputation and harm between real node processes, by the CLI."""

import pytest

from tests.end_to_end.processes import Node, wait_until


@pytest.fixture
def trio_of_nodes(tmp_path):
    """A knows B and C, which have never met."""
    with Node(tmp_path / "a") as a, Node(tmp_path / "b") as b, Node(tmp_path / "c") as c:
        for node in (a, b, c):
            node.run("new", node.home.name, "--domain", "water", "--publish")
            node.start(wait=False)
        for node in (a, b, c):
            node.ready()
        b.join(a, "message,task")
        c.join(a, "message,task,evidence")
        yield a, b, c


def agree(requester, worker, *flags):
    task = requester.json("task", "offer", worker.home.name, "Secret goal", "--domain", "water", *flags)["id"]
    requester.delivered()
    worker.run("task", "accept", task)
    return task


def finish(requester, worker, task, verdict):
    worker.run("task", "complete", task, "Secret result")
    requester.run("task", "wait", task)
    requester.run("task", "rate", task, verdict)


def test_c_avoids_b_on_the_evidence_of_a_never_having_met_b(trio_of_nodes, tmp_path):
    a, b, c = trio_of_nodes
    b_id, c_id = (node.json("status")["holons"][0]["id"] for node in (b, c))
    finish(c, a, agree(c, a), "good")
    task = agree(a, b, "--price", "5")
    finish(a, b, task, "bad")
    wait_until(lambda: c.call("trust", peer=b_id)["score"] < 0.4, "the evidence reaches c")
    assert "c > a" in c.run("trust", b_id, "--domain", "water").stdout
    found = c.json("find", "--domain", "water", "--at", b.json("status")["addresses"][0])
    assert [(each["name"], each["eligible"]) for each in found] == [("a", True), ("b", False)]
    assert (
        "policy declines" in b.run("connect", c_id, "--at", c.json("status")["addresses"][0], status=1).stderr
    )
    a.delivered()
    assert all(task in node.run("balance").stdout for node in (a, b))

    receipt = tmp_path / "b.receipt"
    receipt.write_text(a.run("receipt", "export", task).stdout, encoding="utf-16")
    with Node(tmp_path / "outsider") as outsider:
        (shown,) = outsider.json("receipt", "verify", receipt)["receipts"]
        assert (shown["subject"], shown["verdict"], shown["price"]) == (b_id, "bad", 5)
        assert "does not verify" in outsider.run("receipt", "verify", shown["receipt"][:-9], status=1).stderr
        assert not outsider.home.exists()


@pytest.mark.slow
def test_harm_is_traced_over_three_holons(trio_of_nodes):
    a, b, c = trio_of_nodes
    whole = agree(c, a)
    finish(a, b, agree(a, b, "--part-of", whole), "good")
    finish(c, a, whole, "good")
    flood = c.json("emit", "bed.flooded", "--cause", c.events("task.completed")[0]["seq"])["seq"]
    c.run("harm", "mark", flood, "--why", "The bed flooded")
    c.delivered()
    (notice,) = a.json("harm", "list")
    assert b.json("harm", "list") == []
    a.run("harm", "forward", notice["seq"])
    a.delivered()
    assert "The bed flooded" in b.run("harm", "list").stdout
    assert c.json("trust", "a")["score"] < 0.5 and a.json("trust", "b")["score"] < 0.5
    assert all(node.json("verify")["ok"] for node in (a, b, c))
