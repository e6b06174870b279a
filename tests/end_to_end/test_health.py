"""Three real nodes and a real Mosquitto: the laptop's `health` names each fault, and then is fine again."""

import json
import time
from contextlib import ExitStack

import pytest
import trio

from tests.end_to_end.processes import Node, wait_until
from tests.kit.groups import code, group
from tests.kit.mosquitto import Mosquitto

WITHIN_S = 15


@pytest.mark.slow
def test_each_fault_reaches_the_laptop_with_its_cause_and_ends_by_itself(tmp_path):
    with ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(tmp_path / "broker"))
        nodes = [stack.enter_context(Node(tmp_path / name)) for name in ("pi", "shed", "laptop")]
        pi, shed, laptop = [each.start(wait=False) for each in nodes]
        port = f"--set=port={broker.port}"
        wiring = ("--set=soil=topic=soil", "--set=valve=tasmota=valve1")
        pi.ready().run("new", "bed", "--from", "irrigation", port, *wiring)
        shed.ready().run("new", "tank", "--from", "water-tank", port, "--set=level=topic=level")
        laptop.ready().run("new", "whole", "--from", "greenhouse")
        tickets = []
        for node in nodes:
            node.call("parts.connect", tickets=tickets)
            tickets.append(node.call("parts.invite")["ticket"])
        # The laptop learns of the pump only through the tank.
        shed.call("new", name="pump", config=group("prime", code("1 / event.data.litres"), on="go"))
        shed.call("join", "tank", ticket=shed.call("invite", "pump", allow=["observe"])["ticket"])
        readings = {"soil": 45, "level": 80}

        def read(**changes):
            readings.update(changes)
            for topic, value in readings.items():
                trio.run(broker.publish, topic, str(value))

        def prime(litres, times):
            for _ in range(times):
                shed.call("emit", "pump", type="go", data={"litres": litres})
            wait_until(
                lambda: len(shed.call("events", "pump", type="run.failed")["events"]) == 3, "runs fail"
            )

        def revive():
            shed.start("--listen", address, "--no-mdns")

        def is_fine():
            read()
            return laptop.call("health")["state"] == "fine"

        def names(holon, cause):
            concerns = laptop.call("health")["concerns"]
            return any(each["holon"] == holon and cause in each["text"] for each in concerns)

        address = shed.address().partition("/p2p/")[0]
        faults = [
            ("bed", "soil", lambda: read(soil=6), lambda: read(soil=45)),
            ("tank", "level", lambda: read(level=0), lambda: read(level=80)),
            (
                "bed",
                "water is paused",
                lambda: pi.call("group.pause", name="water"),
                lambda: pi.call("group.resume", name="water"),
            ),
            ("pump", "prime has failed 3 times", lambda: prime(0, 3), lambda: prime(1, 1)),
            ("tank", "out of reach", shed.kill, revive),
        ]
        wait_until(is_fine, "all is fine", every_s=0.2)
        assert laptop.run("health").stdout.startswith("All fine, as of")
        for holon, cause, begin, end in faults:
            begin()
            began = time.monotonic()
            wait_until(lambda: names(holon, cause), f"the laptop says {cause}", limit_s=WITHIN_S)  # noqa: B023
            delay_s = time.monotonic() - began
            shown = json.loads(laptop.run("health", "--json", status=1).stdout)
            assert cause in repr(shown["concerns"]) and all(each["since"] for each in shown["concerns"])
            end()
            began = time.monotonic()
            wait_until(is_fine, f"{cause} is over", every_s=0.2)
            print(
                f"{holon}, {cause}: shown after {delay_s:.2f} s, over after {time.monotonic() - began:.2f} s"
            )
        assert not any("Traceback" in each.log() for each in nodes)
