"""Reaching a node on loopback."""

import os
from pathlib import Path

import pytest
import trio

from holon_node.adapters.network.host import Host
from holon_protocol.identity import Key
from tests.end_to_end.processes import PATIENCE_S, wait_until


@pytest.mark.slow
def test_a_node_still_accepts_connections_after_1000_of_them(running, monkeypatch):
    monkeypatch.setattr("holon_node.adapters.network.host.DIAL_S", PATIENCE_S)
    tank, pump = running("tank", "pump")
    node, address = tank.call("status")["node"], tank.address()
    files = Path(f"/proc/{tank.process.pid}/fd")
    open_before = len(list(files.iterdir()))

    async def call_often():
        host = Host(Key(os.urandom(32)), [], mdns=False)
        async with host.running():
            for _ in range(1000):
                wire = await host.dial(node, address)
                assert await wire.receive(), "the node greets each caller"
                await wire.aclose()

    trio.run(call_often)
    wait_until(lambda: len(list(files.iterdir())) <= open_before, "it has closed every socket")
    pump.join(tank)
    pump.run("send", "tank", "still there?")
    pump.delivered()
    assert tank.received() == ["still there?"]
    assert "Traceback" not in tank.log()


def test_a_closed_port_is_named_and_the_ticket_works_once_it_is_open(running):
    """Pairing that failed without saying why, as reported at
    https://github.com/syncthing/syncthing/issues/2408
    """
    tank, pump = running("tank", "pump")
    ticket, address = tank.json("invite")["ticket"], tank.address()
    tank.stop()

    complaint = " ".join(pump.run("join", ticket, status=1).stderr.split())
    assert f"{address}: the port is closed" in complaint
    assert "holon-node run" in complaint

    tank.start()
    assert pump.json("join", ticket)["name"] == "tank"
