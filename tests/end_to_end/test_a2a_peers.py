"""An agent on the official A2A SDK as a peer, by the real command, across a kill of the node."""

from tests.end_to_end.processes import wait_until
from tests.node.automation.a2a_peers.agent import Agent


def test_a_task_at_an_agent_outlives_a_kill_and_can_be_rated(running):
    (node,) = running("anna")
    with Agent(key="hunter2") as agent:
        node.run("secret", "set", "KEY", stdin="hunter2\n")
        added = node.run("a2a", "add", agent.origin.removeprefix("http://"), "--secret", "KEY")
        assert "task offer garden-helper 'GOAL' --domain sums" in added.stdout
        task = node.json("task", "offer", "garden-helper", "wait for rain", "--domain", "sums")["id"]
        wait_until(lambda: node.call("events", type="task.progress")["events"], "the agent has begun")
        node.kill()
        agent.go_on.set()
        node.start()
        assert node.json("task", "wait", task)["result"] == "Did wait"
        assert len(agent.received) == 1
        node.run("task", "rate", task, "good")
        assert node.json("trust", "garden-helper", "--domain", "sums")["score"] > 0.5
        assert agent.origin in node.run("a2a", "list").stdout
        node.run("a2a", "remove", "garden-helper")
        assert node.json("peers") == []
