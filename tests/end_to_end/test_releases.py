"""Today's node talks with each released version, and carries on in a home that one has left.

If a change breaks one of these tests, it breaks somebody's upgrade, or their peers. Fix the change.
"""

import signal
from functools import partial
from itertools import permutations

import pytest

from tests.end_to_end.processes import Node, wait_until
from tests.end_to_end.releases import ReleasedNode

pytestmark = pytest.mark.timeout(1200)  # with an empty cache, uv downloads every dependency

ALLOW = ["message", "task", "observe"]
BURST = 600  # more than one batch of `send --lines`
CONFIG = """
[charter]
domains = ["water"]

[sensors.level]
manual = true
unit = "%"
"""


def start(*nodes):
    for node in nodes:
        node.start(wait=False)
    for node in nodes:
        node.ready().call("new", name=node.home.name, config=CONFIG)


def connect(guest, host):
    guest.call("join", ticket=host.call("invite", allow=ALLOW)["ticket"], allow=ALLOW)
    wait_until(lambda: host.home.name in guest.online() and guest.home.name in host.online(), "they connect")


def lines(label, count=BURST):
    return [f"{label} {number}: grüß dich" for number in range(count)]


def send(sender, receiver, texts):
    sender.call("send_lines", peer=receiver.home.name, lines=texts)


def state_of(node, task):
    return node.call("task.show", id=task)["state"]


def agree(requester, worker):
    terms = {"goal": "Water", "domain": "water", "input": {"litres": 40}, "deadline": "1h", "price": 2}
    task = requester.call("task.offer", peer=worker.home.name, **terms)["id"]
    requester.delivered()
    worker.call("task.accept", id=task)
    wait_until(lambda: state_of(requester, task) == "accepted", "the acceptance arrives")
    return task


def finish_and_rate(requester, worker, task):
    before = requester.call("trust", peer=worker.home.name)["score"]
    worker.call("task.complete", id=task, result={"litres": 39.5})
    assert requester.call("task.wait", id=task, timeout="1m")["result"] == {"litres": 39.5}
    requester.call("task.rate", id=task, verdict="good", why="On time")
    (verdict,) = wait_until(lambda: worker.call("task.show", id=task)["verdicts"], "the verdict arrives")
    assert (verdict["verdict"], verdict["why"]) == ("good", "On time")
    assert requester.call("trust", peer=worker.home.name)["score"] > before
    assert (
        worker.call("receipt.export", id=task)["receipt"]
        == (requester.call("receipt.export", id=task)["receipt"])
    )


def level_seen(observer, observed):
    (sensor,) = observer.call("observe", peer=observed.home.name, timeout="1m")["sensors"]
    return sensor["name"], sensor["value"], sensor["unit"]


def check_sound(*nodes):
    for node in nodes:
        node.delivered()
    for node in nodes:
        assert node.call("verify")["ok"]
        assert set(node.call("status")["refused"]) <= {"expired"}  # one offer is meant to lapse
        assert "Traceback" not in node.log()


def test_a_released_node_and_todays_exchange_messages_tasks_and_readings(release, tmp_path):
    with ReleasedNode(tmp_path / "old", release) as old, Node(tmp_path / "new") as new:
        start(old, new)
        connect(old, new)
        both_ways = list(permutations((old, new)))

        for sender, receiver in both_ways:
            send(sender, receiver, lines(sender.home.name))
        for sender, receiver in both_ways:
            sender.delivered()
            assert receiver.received() == lines(sender.home.name)

        for requester, worker in both_ways:
            finish_and_rate(requester, worker, agree(requester, worker))

        for level, (observer, observed) in enumerate(both_ways, 70):
            observed.call("sensors.add", name="level", value=str(level))
            assert level_seen(observer, observed) == ("level", level, "%")

        health = new.call("health")
        assert health["state"] == "fine" and [each["key"] for each in health["notices"]] == ["limited"]
        old.call("apply", text=CONFIG + 'stale_after = "1s"')
        (quiet,) = wait_until(lambda: new.call("health")["concerns"], "the old node's sensor goes quiet")
        assert (quiet["holon"], quiet["key"]) == ("old", "sensor:level")

        assert [each["claims"]["answer"] for each in new.json("peers")] == ["not-supported"]
        check_sound(old, new)


def test_todays_code_carries_on_in_the_home_of_a_released_node_that_was_killed(release, tmp_path):
    with (
        ReleasedNode(tmp_path / "bed", release) as bed,
        Node(tmp_path / "bed") as upgraded,
        Node(tmp_path / "tank") as tank,
    ):
        start(bed, tank)
        connect(tank, bed)  # by the released version's ticket, which the other test does not use
        ordered, taken_on = agree(bed, tank), agree(tank, bed)
        bed.call("sensors.add", name="level", value="55")
        send(bed, tank, lines("delivered", 20))
        send(tank, bed, lines("delivered", 20))
        check_sound(bed, tank)

        # It dies with envelopes that wait for a peer, a timer that is pending, and commits in its redo log.
        address = tank.address()
        tank.stop()
        send(bed, tank, lines("waiting"))
        bed.begin_log()
        history = bed.call("events", limit=50)["events"]
        lapsing = bed.call("task.offer", peer="tank", goal="Soon", domain="water", expires="3s")["id"]
        bed.kill()

        tank.start("--listen", address, "--no-mdns")
        send(tank, bed, lines("waiting"))
        upgraded.start()
        assert upgraded.call("events", limit=50)["events"] == history
        for sender, receiver in permutations((upgraded, tank)):
            send(sender, receiver, lines("afterwards", 20))
            sender.delivered()
            assert receiver.received() == lines("delivered", 20) + lines("waiting") + lines("afterwards", 20)
        wait_until(lambda: state_of(upgraded, lapsing) == "expired", "the unanswered offer expires")
        finish_and_rate(upgraded, tank, ordered)
        finish_and_rate(tank, upgraded, taken_on)
        assert level_seen(tank, upgraded) == ("level", 55, "%")
        for by in ("5m", "day"):
            (point,) = upgraded.call("sensors.series", name="level", by=by)["points"]
            assert (point["count"], point["mean"]) == (1, 55)
        check_sound(upgraded, tank)


def test_a_peer_that_is_downgraded_gets_singly_what_was_on_its_way_in_bundles(release, tmp_path):
    with (
        Node(tmp_path / "bed") as bed,
        ReleasedNode(tmp_path / "bed", release) as downgraded,
        Node(tmp_path / "tank") as tank,
    ):
        start(bed, tank)
        connect(tank, bed)
        send(tank, bed, lines("taken"))
        tank.delivered()
        address = bed.address()

        # The link stays up, so these go out in bundles, which the stopped process never reads.
        bed.process.send_signal(signal.SIGSTOP)
        send(tank, bed, lines("on their way"))
        task = tank.call("task.offer", peer="bed", goal="Water", domain="water")["id"]
        send(tank, bed, lines("behind a task", 20))
        bed.kill()
        downgraded.start("--listen", address, "--no-mdns")
        send(tank, downgraded, lines("afterwards", 20))
        tank.delivered()

        expected = (
            lines("taken") + lines("on their way") + lines("behind a task", 20) + lines("afterwards", 20)
        )
        assert downgraded.received() == expected and state_of(downgraded, task) == "offered"
        assert not downgraded.events("channel.gap")
        check_sound(downgraded, tank)
        downgraded.stop()
        bed.run("transcript", transcript := tmp_path / "transcript")
        assert BURST // 2 < transcript.read_bytes().count(b"bundled") < BURST
        bed.run("verify", transcript)


def test_a_released_node_passes_over_skills_and_learns_them_once_upgraded(release, tmp_path):
    with ReleasedNode(tmp_path / "bed", release) as old, Node(tmp_path / "tank") as tank:
        start(old, tank)
        tank.call("skill.set", domain="water", description="At first")
        connect(old, tank)
        tank.call("skill.set", domain="water", description="Waters", input_schema={"required": ["litres"]})
        finish_and_rate(old, tank, agree(old, tank))
        finish_and_rate(tank, old, agree(tank, old))
        tank.delivered()
        assert old.events("connection.card_changed") and not tank.call("skill.list", peer="bed")
        assert not old.call("status")["refused"]
        old.stop()
        with Node(old.home) as upgraded:
            upgraded.start()
            (skill,) = wait_until(lambda: upgraded.call("skill.list", peer="tank"), "the skill arrives")
            assert skill["description"] == "Waters"


def test_a_released_node_passes_over_answers_and_references_and_relays_an_answer(release, tmp_path):
    showing = CONFIG.replace("[charter]", '[trust]\nreferences = "everyone"\n[charter]\npublish = true')
    with ReleasedNode(tmp_path / "old", release) as old, Node(tmp_path / "new") as new:
        start(old, new)
        worker = new.call("new", name="worker", config=showing)["id"]
        for name in ("rater", "far"):
            new.call("new", name=name)

        def call(holon, operation, **arguments):
            return new.call(operation, holon, **arguments)

        def join_old(holon, allow):
            call(holon, "join", ticket=old.call("invite", allow=[allow])["ticket"], allow=[allow])

        def invitation():
            return call("worker", "invite", allow=["task"])["ticket"]

        def answered(request, text):
            task = request("task.offer", peer="worker", goal="Water", domain="water")["id"]
            wait_until(lambda: call("worker", "task.list", open=True)["tasks"], "the offer arrives")
            call("worker", "task.accept", id=task)
            call("worker", "task.complete", id=task, result="Done")
            request("task.wait", id=task, timeout="1m")
            request("task.rate", id=task, verdict="good")
            wait_until(lambda: call("worker", "task.show", id=task)["verdicts"], "the verdict arrives")
            call("worker", "task.answer_verdict", id=task, text=text)
            return call("worker", "receipt.export", id=task)

        call("rater", "join", ticket=invitation(), allow=["task"])
        receipt = answered(partial(call, "rater"), "Thank you")
        assert len(call("worker", "receipt.references")["receipts"]) == 1

        # They come with the card, with a request and with an acceptance.
        found = old.call("find", domain="water", at=new.call("status")["addresses"][0])
        assert worker in [each["id"] for each in found]
        join_old("worker", "task")
        old.call("join", ticket=invitation(), allow=["task"])

        assert old.call("receipt.add", receipt=receipt["receipt"])["new"]
        call("far", "vouch", peer=receipt["witness"])
        join_old("far", "evidence")
        (shown,) = wait_until(lambda: call("far", "trust", peer=worker)["answers"], "the old node relays it")
        assert shown["answer"] == "Thank you" and old.call("status")["refused"] == {}

        assert answered(old.call, "Gladly")["answer"] == "Gladly"
        wait_until(lambda: old.call("status")["refused"] == {"unknown-kind": 1}, "it refuses the answer")
        assert "Traceback" not in old.log() + new.log()


def test_a_released_node_is_not_asked_for_streams_and_shares_them_once_upgraded(release, tmp_path):
    following = 'sensors.far = { peer = "bed", sensor = "level" }\nstreams.subscribe.bed = "log"'
    with ReleasedNode(tmp_path / "bed", release) as old, Node(tmp_path / "tank") as tank:
        start(old, tank)
        connect(old, tank)
        tank.call("allow", peer="bed", add=["stream:log"])
        with pytest.raises(AssertionError, match=r"does not share streams.*upgrade"):
            tank.call("subscribe", peer="bed", stream="log")
        old.call("sensors.add", name="level", value="55")
        tank.call("apply", text=following)
        wait_until(lambda: tank.call("sensors.status", name="far")["value"] == 55, "it is polled")
        old.call("emit", type="bed.watered", data={"litres": 2}, streams=["log"])
        tank.delivered()
        assert not old.call("status")["refused"]
        old.stop()
        with Node(old.home) as upgraded:
            upgraded.start()
            upgraded.call("allow", peer="tank", add=["stream:log"])
            (event,) = wait_until(lambda: tank.events("stream.received"), "the event arrives")
            assert event["data"]["data"] == {"litres": 2}
