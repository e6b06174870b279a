"""Workflows from the CLI, on a real node that is killed."""

import json

import pytest

from tests.end_to_end.processes import Node, wait_until
from tests.kit.groups import code, group, wait

EVENTS = 30
NASTY = "\x1b[2J\x9b31m\u202e"


def test_a_run_from_its_file_through_an_approval_and_a_sigkill_to_its_story(tmp_path):
    gate, log = tmp_path / "gate", tmp_path / "log"
    script = f"echo $0 >> {log}; for _ in $(seq 1200); do [ -e {gate} ] && break; sleep 0.1; done"
    (tmp_path / "pour.sh").write_text(script)
    (tmp_path / "pour.py").write_text(
        f"print(event.data.bed)\ncommands.run(['sh', '{tmp_path}/pour.sh']).status"
    )
    ask = wait("ask", approval="owner", question="Water {event.data.bed}?")
    pour = {"name": "pour", "file": "pour.py", "timeout": "5m"}
    (tmp_path / "holon.toml").write_text(
        group("water", ask, pour, on="dry", may=f"command:sh {tmp_path}/pour.sh")
    )
    with Node(tmp_path / "home") as node:
        try:
            node.run("new", "bed")
            node.run("apply", tmp_path)
            seq = node.start().call("emit", type="dry", data={"bed": NASTY})["seq"]
            (question,) = wait_until(lambda: node.call("approval.list"), "the owner is asked")
            shown = node.run("approvals").stdout + node.run("approvals", "yes", question["id"]).stdout
            wait_until(log.exists, "the command has begun")
            node.kill()
        finally:
            gate.touch()
        (run,) = node.json("runs")
        assert (run["group"], run["state"]) == ("water", "running") and "node stopped" in run["note"]
        node.start()
        wait_until(lambda: node.call("run.list", state="interrupted"), "the run is interrupted")
        assert "in doubt  command.run" in node.run("runs", "show", run["id"]).stdout
        assert (
            json.loads(node.run("runs", "--json", "resolve", run["id"], "happened").stdout)["id"] == run["id"]
        )
        wait_until(lambda: node.call("run.list", state="completed"), "the run completes")
        story = node.run("why", seq).stdout
        shown += story + node.run("runs", "show", run["id"]).stdout
        assert "run.interrupted" in story and "water  ran" in story
        assert len(log.read_text().splitlines()) == 1
        assert "\\x1b[2J" in shown and not set("\x1b\x9b\u202e") & set(shown)


@pytest.mark.slow
def test_sigkills_in_a_backlog_repeat_no_write_and_skip_no_event(tmp_path):
    (folder := tmp_path / "out").mkdir()
    (log := folder / "log").touch()
    steps = [code(f"files.write('log', f'{each}{{event.data.n}} ', append=True)", each) for each in "ab"]
    with Node(tmp_path / "home") as node:
        node.start().call("new", name="bed", config=group("g", *steps, on="go", may=f"files.write:{folder}"))
        node.call("group.pause", name="g")
        for n in range(EVENTS):
            node.call("emit", type="go", data={"n": n})
        node.call("group.resume", name="g")
        for written in (5, 25):
            wait_until(lambda n=written: len(log.read_text().split()) >= n, "it has written", every_s=0.002)
            node.kill()
            node.start()

        def resolved():
            for run in node.call("run.list", state="interrupted"):
                (call,) = (
                    e for e in node.call("run.show", id=run["id"])["tracks"] if e["state"] == "interrupted"
                )
                n = node.call("events", after=run["event"] - 1, limit=1)["events"][0]["data"]["n"]
                node.call(
                    "run.resolve", id=run["id"], happened=f"{call['name']}{n}" in log.read_text().split()
                )
            return len(node.call("run.list", state="completed")) == EVENTS

        wait_until(resolved, "every run has completed")
        assert sorted(log.read_text().split()) == sorted(f"{each}{n}" for each in "ab" for n in range(EVENTS))
        assert node.call("verify")["ok"]


def test_a_schedule_is_previewed_with_no_home(tmp_path):
    arguments = "--timezone", "Europe/Berlin", "--from", "2027-03-27T12:00:00Z", "--count", 2
    times = Node(tmp_path / "home").json("schedule", "30 2 * * *", *arguments)
    assert times == ["2027-03-28T03:00:00+02:00", "2027-03-29T02:30:00+02:00"]
    assert not (tmp_path / "home").exists()
