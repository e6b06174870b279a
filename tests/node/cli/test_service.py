"""`service`, with stand-ins for systemctl and sudo alone on PATH, so that no test can touch the real ones."""

import shutil
import socket
import subprocess
from types import SimpleNamespace

from holon_node.cli import systemd as protocol
from tests.end_to_end.processes import Node, environment
from tests.needs import need_program


def test_the_unit_is_sound_and_is_enabled_started_and_removed(tmp_path):
    analyze, units, programs = need_program("systemd-analyze"), tmp_path / "units", tmp_path / "bin"
    units.mkdir(), programs.mkdir()
    for name, script in {"systemctl": f'echo "$*" >> {tmp_path}/calls', "sudo": 'exec "$@"'}.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    for name in ("tee", "rm"):
        (programs / name).symlink_to(shutil.which(name))

    def service(*words):
        command = Node(tmp_path / "my 100% $HOME").command("service", *words, "--folder", units)
        subprocess.run(command, env=environment(PATH=str(programs), SUDO_USER="root"), check=True)

    service("install", "--no-mdns")
    unit = units / "holon-node.service"
    verified = subprocess.run([analyze, "verify", "--man=no", unit], capture_output=True, text=True)
    assert verified.returncode == 0 and "holon-node" not in verified.stderr, verified.stderr
    assert (
        'my 100%% $$HOME" run --no-mdns\n' in unit.read_text() and '$$HOME" make-safe\n' in unit.read_text()
    )
    service("remove")
    calls = [line.split()[0] for line in (tmp_path / "calls").read_text().splitlines()]
    assert calls == ["show", "daemon-reload", "enable", "restart", "show", "disable", "daemon-reload"]
    assert not unit.exists()


def test_a_slow_start_is_given_more_time_only_while_it_makes_progress(monkeypatch):
    used_s, said = iter([0, 5, 9, 9, 9, 12]), []
    answers = iter([False] * 5 + [True])
    monkeypatch.setattr(protocol, "time", SimpleNamespace(process_time=lambda: next(used_s)))
    monkeypatch.setattr(protocol, "notify", said.append)
    protocol.extend_start_while_working(SimpleNamespace(wait=lambda seconds: next(answers)))
    assert said == ["EXTEND_TIMEOUT_USEC=300000000"] * 3


def test_the_node_says_when_it_is_ready_alive_and_stopping(tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, Node(tmp_path / "home") as node:
        systemd.bind("")
        systemd.settimeout(120)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + systemd.getsockname()[1:].decode())
        monkeypatch.setenv("WATCHDOG_USEC", "900000")
        node.start(wait=False)
        assert systemd.recv(99) == b"READY=1"
        assert node.call("status")["addresses"]
        assert [systemd.recv(99) for _ in range(2)] == [b"WATCHDOG=1"] * 2
        node.process.terminate()
        while (said := systemd.recv(99)) == b"WATCHDOG=1":
            pass
        assert said == b"STOPPING=1"
