"""A node as a process with a home: its lock, its port, its signals and its files."""

import signal
import stat

import pytest

from tests.end_to_end.processes import LOOPBACK, Node


def test_a_home_has_one_process(running):
    (tank,) = running("tank")
    assert "Another holon-node process is using" in tank.run("run", *LOOPBACK, status=1).stderr
    tank.run("status")


def test_a_port_that_another_node_uses_is_refused(running, tmp_path):
    (tank,) = running("tank")
    with Node(tmp_path / "pump") as pump:
        complaint = pump.run("run", "--listen", tank.address(), "--no-mdns", status=1).stderr
    assert f"Cannot listen on {tank.address()}" in complaint
    assert "--listen" in complaint


@pytest.mark.parametrize("by", [signal.SIGTERM, signal.SIGINT], ids=lambda each: each.name)
def test_a_signal_stops_a_connected_node_with_status_0(running, by):
    tank, pump = running("tank", "pump")
    pump.join(tank)
    assert tank.stop(by) == 0
    assert not (tank.home / "control.sock").exists()
    assert "Traceback" not in tank.log()
    assert "holon-node run" in tank.run("status", status=1).stderr


def test_keys_store_and_socket_are_the_owners_alone_whatever_the_umask(tmp_path):
    with Node(tmp_path / "tank") as tank:
        tank.start(under=("sh", "-c", 'umask 0; exec "$@"', "-")).run("new", "tank")
        keys = list((tank.home / "keys").iterdir())
        assert len(keys) == 3
        for file in (*keys, *(tank.home / "store").iterdir(), tank.home / "control.sock"):
            assert stat.S_IMODE(file.stat().st_mode) == 0o600, file
        for folder in (tank.home, tank.home / "keys", tank.home / "store"):
            assert stat.S_IMODE(folder.stat().st_mode) == 0o700, folder


def test_one_flipped_byte_of_a_stored_event_fails_verify(running):
    (tank,) = running("tank")
    seq = tank.json("emit", "bed.weeded", '{"by": "a needle in the data file"}')["seq"]
    tank.stop()
    tank.run("verify")

    file = tank.home / "store" / "data.mdb"
    data = bytearray(file.read_bytes())
    # The last event was written once, so no stale copy of its page can take the blow.
    assert data.count(b"a needle") == 1
    data[data.index(b"a needle")] ^= 1
    file.write_bytes(data)

    assert f"broken at event {seq}" in tank.run("verify", status=1).stdout
