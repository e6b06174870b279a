"""The CLI as a person and a script use it, against two real nodes."""

import json
import os
import subprocess
import sys

import pytest

from tests.end_to_end.processes import environment, wait_until
from tests.kit.cli import InProcessCli

NASTY = "\x1b[2J\x1b]0;owned\x07\x9b31m\r\u202eevil\nforged line"


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    with InProcessCli(folder / "bed") as bed, InProcessCli(folder / "tank") as tank:
        bed.run("new", "bed", "--purpose", NASTY, "--domain", "irrigation")
        tank.run("new", "tank", "--domain", "water", "--publish")
        for node in (bed, tank):
            node.start(wait=False)
        ticket = tank.ready().run("invite", "--allow", "message,task").stdout.strip()
        joined = bed.ready().json("join", ticket[:40], f"{ticket[40:90]}\r\n {ticket[90:]}")
        assert joined["name"] == "tank"
        yield bed, tank


def reaches(node, task, state):
    wait_until(
        lambda: any(
            each["id"] == task and each["state"] == state for each in node.call("task.list")["tasks"]
        ),
        state,
    )


def test_a_task_by_hand_from_offer_to_trust(nodes):
    bed, tank = nodes
    task = bed.json(
        "task", "offer", "tank", "Water", "--domain", "water", "--deadline", "10m", "--input", '{"l": 60}'
    )["id"]
    reaches(tank, task, "offered")
    tank.run("task", "counter", task, "--deadline", "2 hours", "--input", '{"l": 40}')
    reaches(bed, task, "countered")
    assert 'counter\'s input     {"l": 40}' in bed.run("task", "show", task).stdout
    assert "still countered" in bed.run("task", "wait", task, "--timeout", "0.1s", status=1).stderr
    bed.run("task", "revise", task)
    reaches(tank, task, "offered")
    tank.run("task", "accept", task[-8:])
    tank.run("task", "progress", task, "Half")
    tank.run("task", "complete", task, "Done")
    done = bed.json("task", "wait", task)
    assert (done["id"], done["state"], done["goal"], done["result"]) == (task, "completed", "Water", "Done")
    before = bed.json("trust", "tank", "--domain", "water")
    bed.run("task", "rate", task, "good", "--why", "On time")
    after = bed.json("trust", "tank", "--domain", "water")
    assert (before["score"], before["confidence"]) == (0.5, 0)
    assert 0.5 < after["score"] <= 1 and 0 < after["confidence"] <= 1
    assert len(bed.json("task", "show", task)["thread"]) == 7


def test_wait_shows_progress_and_questions_as_they_come(nodes):
    bed, tank = nodes
    task = bed.json("task", "offer", "tank", "Water", "--domain", "watching")["id"]
    reaches(tank, task, "offered")
    tank.call("task.accept", id=task)
    tank.call("task.progress", id=task, text="Old news")
    tank.call("task.progress", id=task, text="Half\x1b[2J")
    tank.call("task.ask", id=task, text="Which bed?")
    assert bed.json("task", "wait", task, "--turn", status=1)["question"]["text"] == "Which bed?"
    assert "Which bed?" in bed.run("task", "wait", task, "--turn", status=1).stdout
    assert "still accepted" in bed.run("task", "wait", task, "--timeout", "10ms", status=1).stderr

    waiting = bed.spawn("task", "wait", task, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert [waiting.stderr.readline() for _ in range(3)] == [
        "tank reports: Half\\x1b[2J\n",
        "tank asks: Which bed?\n",
        f"Answer with `holon-node task input {task[-8:]} TEXT`.\n",
    ]
    tank.call("task.progress", id=task, data={"share": 0.9})
    assert waiting.stderr.readline() == 'tank reports: {"share": 0.9}\n'
    tank.call("task.complete", id=task, result="Done")
    assert "Done" in waiting.communicate()[0] and waiting.returncode == 0


def test_wait_exits_1_for_any_other_end(nodes):
    bed, tank = nodes
    task = bed.json("task", "offer", "tank", "Flood it", "--domain", "floods")["id"]
    reaches(tank, task, "offered")
    tank.run("task", "reject", task, "No")
    assert bed.json("task", "wait", task, status=1)["state"] == "rejected"


def test_json_has_the_fixed_keys(nodes):
    bed, _ = nodes
    status = bed.json("status")
    assert status["addresses"] and {"name", "id", "health", "undelivered"} <= set(status["holons"][0])
    assert {"name", "id", "online", "charter", "role", "allowed"} <= set(bed.json("peers")[0])
    seq = bed.json("emit", "bed.weeded", '{"bed": 1}', "--stream", "a", "--stream", "b")["seq"]
    (event,) = map(
        json.loads, bed.run("events", "--stream", "b", "--after", seq - 1, "--json").stdout.splitlines()
    )
    assert {key: event[key] for key in ("seq", "type", "streams", "cause", "data")} == {
        "seq": seq,
        "type": "bed.weeded",
        "streams": ["a", "b"],
        "cause": None,
        "data": {"bed": 1},
    }
    assert event["time"].endswith("Z")
    assert [each["name"] for each in bed.json("find", "--domain", "water")] == ["tank"]


def test_a_peers_text_never_drives_the_terminal(nodes):
    bed, tank = nodes
    bed.run("send", "tank", NASTY)
    task = bed.json(
        "task", "offer", "tank", NASTY, "--domain", "nasty", "--input", json.dumps({NASTY: NASTY})
    )["id"]
    reaches(tank, task, "offered")
    seq = tank.events("task.offered")[-1]["seq"]
    for command in (
        ["events"],
        ["peers"],
        ["role", "bed"],
        ["task", "list"],
        ["task", "show", task],
        ["why", seq],
    ):
        for flags in ([], ["--json"]):
            printed = tank.run(*command, *flags).stdout
            assert "evil" in printed
            assert all(
                line.isprintable() and not line.lstrip().startswith("forged") for line in printed.split("\n")
            )
    assert NASTY in tank.received()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lines_are_sent_as_they_read(nodes, encoding):
    bed, tank = nodes
    lines = [encoding, "", "Grüße\u2028\x0c", "x" * 2**20, "no newline at the end"]
    subprocess.run(
        bed.command("send", "tank", "--lines"),
        input="\r\n".join(lines).encode(encoding),
        env=environment(),
        check=True,
    )
    bed.delivered()
    assert tank.received()[-5:] == lines


def test_a_bad_line_is_named_and_those_before_it_are_counted(nodes):
    bed, tank = nodes
    done = subprocess.run(
        bed.command("send", "tank", "--lines"),
        input=b"one\ntwo\n\xff\nfour\n",
        env=environment(),
        capture_output=True,
    )
    assert done.returncode == 1
    assert b"Line 3 is not UTF-8" in done.stderr and b"first 2 lines are stored" in done.stderr
    bed.delivered()
    assert tank.received()[-2:] == ["one", "two"]


def test_a_slow_pipe_is_sent_and_followed_line_by_line(nodes):
    bed, tank = nodes
    after = tank.json("emit", "mark")["seq"]
    follower = tank.spawn(
        "events", "--follow", "--json", "--type", "message.*", "--after", after, stdout=subprocess.PIPE
    )
    sender = bed.spawn("send", "tank", "--lines", stdin=subprocess.PIPE, bufsize=0)
    for word in ("first", "second"):
        sender.stdin.write(f"{word}\n".encode())
        assert json.loads(follower.stdout.readline())["data"]["text"] == word


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["send", "nobody", "x"], 1, "no peer called 'nobody'"),
        (["send", "tank"], 2, "give TEXT"),
        (["send", "tank", "x", "--expires", "soon"], 2, "not a duration"),
        (["send", "tank", os.fsdecode(b"\xff")], 1, "not valid Unicode"),
        (["task", "offer", "tank", "x", "--domain", "d", "--input", "{oops"], 2, "not JSON"),
        (["task", "rate", "abcdef", "fine"], 2, "good or bad"),
        (["join", "holon1aaaa"], 1, "typo"),
        (["peers", "--as", "nobody"], 1, "Choose with --as: bed"),
        (["apply", "missing.toml"], 1, "No such file"),
        (["new", "x", "--from", "nowhere"], 1, "No such file"),
        (["demo", "nothing"], 1, "Choose from"),
        (["demo", "--once", "--stay"], 2, "not both"),
    ],
    ids=range(12),
)
def test_a_mistake_gets_its_exit_status_and_its_cause(nodes, arguments, status, words):
    done = nodes[0].run(*arguments, status=status)
    assert words in " ".join(done.stderr.replace("│", " ").split()) and not done.stdout


def test_completion_offers_commands_and_peers(nodes):
    def complete(words):
        asking = {
            "_HOLON_NODE_COMPLETE": "complete_bash",
            "COMP_WORDS": words,
            "COMP_CWORD": str(len(words.split()) - 1),
        }
        env = environment(HOLON_HOME=str(nodes[0].home), **asking)
        return subprocess.run(
            [sys.executable, "-m", "holon_node"], env=env, capture_output=True, text=True
        ).stdout.split()

    assert complete("holon-node inv") == ["invite"]
    assert complete("holon-node send ta") == ["tank"]


def test_a_command_on_a_running_node_imports_nothing_heavy(nodes):
    command = nodes[0].command("status")
    imported = subprocess.run(
        [command[0], "-X", "importtime", *command[1:]],
        env=environment(),
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    modules = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "typer" in modules and not modules & {"libp2p", "pydantic", "trio", "httpx", "rich", "lmdb"}


def test_a_key_resumes_the_same_lines_and_refuses_others(nodes):
    bed, tank = nodes

    def send(lines, status=0):
        return bed.run("send", "tank", "--lines", "--key", "log", stdin="\n".join(lines), status=status)

    send("ab")
    send("ab")
    assert "1, after 2 earlier" in send("abc").stdout
    for other in ("abXd", "ab"):
        assert "other lines were already sent" in send(other, status=1).stderr
    bed.delivered()
    assert tank.received()[-3:] == ["a", "b", "c"] and tank.received().count("a") == 1


def test_home_may_come_after_the_command(nodes):
    subprocess.run(
        [sys.executable, "-m", "holon_node", "status", "--home", nodes[0].home], env=environment(), check=True
    )


def test_a_mailbox_and_the_network_by_hand(nodes):
    bed, tank = nodes
    assert "--add mailbox" in bed.run("mailbox", "use", "tank", status=1).stderr
    tank.call("allow", peer="bed", add="mailbox")
    wait_until(lambda: "mailbox" in bed.call("peers")[0]["granted"], "the permission arrives")
    bed.run("mailbox", "use", "tank")
    wait_until(lambda: tank.call("mailbox.show")["kept"], "the box is open")
    assert "67,108,864" in tank.run("mailbox", "show").stdout
    assert bed.json("mailbox", "off")["own"] is None
    tank.call("allow", peer="bed", remove="mailbox")

    address = tank.run("network", "serve", "--circuits", "9").stderr.split()[-1]
    assert "/p2p-circuit" in bed.run("network", "use", address).stdout
    assert bed.json("network", "leave", address)["uses"] == []
    assert tank.json("network", "serve", "--off")["serves"] is None


def test_following_goes_on_when_the_node_gets_a_second_holon(tmp_path):
    with InProcessCli(tmp_path / "home") as node:
        node.run("new", "bed")
        node.start()
        follower = node.spawn("events", "--follow", "--json", "--type", "note.*", stdout=subprocess.PIPE)
        for name in ("one", "two", "three"):
            node.run("emit", f"note.{name}", "--as", "bed")
            assert json.loads(follower.stdout.readline())["type"] == f"note.{name}"
            node.run("new", name)
