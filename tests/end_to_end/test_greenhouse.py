"""The shipped templates on three hosts and a real Mosquitto. The valve is the witness."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path

import pytest

from holon_node.demos.greenhouse import answers
from tests.end_to_end.processes import Node, environment, wait_until
from tests.needs import need_program

MAX_ON_S, REST_S, PER_DAY_S = 3, 1, 10
DRY, WET = {"soil": 20}, {"soil": 60}


@contextmanager
def process(*command, **options):
    with subprocess.Popen(command, env=environment(), **options) as started:
        try:
            yield started
        finally:
            started.kill()


@contextmanager
def devices(host, folder):
    (settings := folder / "mosquitto.conf").write_text("listener 1883\nallow_anonymous true\n")
    script = (sys.executable, "-P", Path(__file__).with_name("glasshouse.py"))
    with process(*host.enter, need_program("mosquitto"), "-c", settings):
        wait_until(lambda: ":1883" in host.run("ss", "-ltn"), "the broker listens")
        with process(*host.enter, *script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as world:

            def house(**changes):
                print(json.dumps(changes), file=world.stdin, flush=True)
                return json.loads(world.stdout.readline())

            yield house


def make(node, name, template, broker, **more):
    given = answers(1883)[template] | more
    given |= {"broker": broker.ip} if "port" in given else {}
    node.run("new", name, "--from", template, *(f"--set={key}={value}" for key, value in given.items()))


def test_no_limit_is_passed_through_a_partition_and_a_sigkill(lan, tmp_path):
    with ExitStack() as stack:
        house = stack.enter_context(devices(broker := lan.host(), tmp_path))
        nodes = [
            stack.enter_context(Node(tmp_path / x, namespace=lan.host())) for x in ("pi", "shed", "laptop")
        ]
        pi, shed, laptop = [each.start(wait=False) for each in nodes]
        limits = {"max_on": f"{MAX_ON_S}s", "soak": f"{REST_S}s", "max_per_day": f"{PER_DAY_S}s"}
        # The tracks are told to want far more than the limits allow.
        make(
            pi.ready(),
            "bed",
            "irrigation",
            broker,
            seconds=60,
            flow=60,
            patience="2s",
            unanswered=1,
            **limits,
        )
        make(shed.ready(), "tank", "water-tank", broker)
        make(shed, "vents", "ventilation", broker)
        make(laptop.ready(), "whole", "greenhouse", broker)
        tickets = [each.json("parts", "invite")["ticket"] for each in (pi, shed)]
        shed.run("join", tickets[0])
        laptop.run("parts", "connect", *tickets)
        assert laptop.online() == {"bed", "tank", "vents"}
        pi.run("arm")
        shed.run("arm", "--as", "vents")
        laptop.stop()

        def said():
            return [each["data"]["text"] for each in pi.call("events", stream="decisions")["events"]]

        def closed(count):
            wait_until(lambda: len(house()["runs"]) >= count, f"the valve has closed {count} times")

        def opens():
            before = len(house()["runs"])
            wait_until(lambda: (now := house(**DRY))["open"] or len(now["runs"]) > before, "the valve opens")

        opens()
        wait_until(lambda: any("litres" in each for each in said()), "the node knows that the valve is open")
        pi.namespace.cut_off()  # from the broker too, so that no "off" can arrive
        house(air=35, **WET)
        closed(1)
        wait_until(lambda: house(air=35)["fan"] == "ON", "the other host goes on with its work")
        pi.namespace.plug_in()

        shed.namespace.cut_off()
        opens()
        pi.kill()
        closed(2)
        shed.namespace.plug_in()
        pi.start()
        assert pi.call("events", type="output.interrupted")["events"]

        def is_spent():
            house(pipe_is_clear=False, **DRY)
            return pi.call("outputs.list")[0]["used_s"] > PER_DAY_S - 1 and "limits" in said()[-1]

        wait_until(is_spent, "the day's water is used up", every_s=0.25)
        wait_until(lambda: not house()["open"], "the valve is shut")
        runs = house()["runs"]
        assert len(runs) >= 3
        assert max(end - start for start, end in runs) <= MAX_ON_S + 1e-6
        assert sum(end - start for start, end in runs) <= PER_DAY_S + 1e-6
        assert min(later[0] - earlier[1] for earlier, later in pairwise(runs)) >= REST_S
        assert "Failed to open" not in pi.log()  # though it has been dialling the laptop all along
        assert pi.json("verify")["ok"] and shed.json("verify")["ok"]


@pytest.mark.slow
def test_the_greenhouse_demo_plays_through(tmp_path):
    with Node(tmp_path / "unused") as node:
        told = node.run("demo", "greenhouse", "--once").stdout
    assert "counters with 6 litres" in told and "down from" in told
    assert "were never open together" in told and "below 25 %, waterings:" in told
    assert told.count("/#login=") == 3
