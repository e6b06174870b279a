"""Waits for other processes go on while those are at work, and end when they are not."""

import itertools
import os
import socket
import subprocess
import sys
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
import trio

from holon_node.cli import client
from holon_node.core import process_timeout
from holon_node.core.errors import HolonError
from holon_node.demos.stage import Stage
from tests.end_to_end.processes import wait_until
from tests.needs import need


def test_a_process_is_at_work_while_its_child_computes_and_not_once_that_is_frozen():
    need(sys.platform == "linux", "needs /proc")
    script = "while :; do :; done & echo $!; read line; kill -STOP $!; read line; kill -KILL $!"
    with subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert process_timeout.is_at_work(int(parent.stdout.readline()))
        assert process_timeout.is_at_work(parent.pid)
        parent.stdin.write(b"\n")
        parent.stdin.flush()
        wait_until(lambda: not process_timeout.is_at_work(parent.pid), "the child is frozen")
    assert not process_timeout.is_at_work(parent.pid)


@pytest.mark.parametrize(
    ("working", "starts_after_s", "ends_after_s"),
    [(True, 800, 800), (True, 10_000, 900), (False, 60, 60), (False, 800, 90)],
)
async def test_a_demo_waits_for_a_node_on_a_busy_machine_but_not_for_ever(
    autojump_clock, nursery, monkeypatch, tmp_path, working, starts_after_s, ends_after_s
):
    monkeypatch.setattr(process_timeout, "is_at_work", lambda pid: working)
    stage = Stage(tmp_path, AsyncExitStack(), print, False, nursery)
    stage.machines["pi"] = SimpleNamespace(process=SimpleNamespace(pid=1))

    async def started():
        await trio.sleep(starts_after_s)
        return True

    if starts_after_s == ends_after_s:
        assert await stage.until("a node starts", started)
    else:
        with pytest.raises(HolonError, match="expected that a node starts"):
            await stage.until("a node starts", started)
    assert trio.current_time() == pytest.approx(ends_after_s, abs=1)


@pytest.mark.parametrize(("working", "seconds"), [(True, 100), (False, 10)])
def test_a_command_waits_longer_for_a_node_that_is_at_work(monkeypatch, working, seconds):
    need(sys.platform == "linux", "needs /proc")
    monkeypatch.setattr(client, "LOOK_EVERY_S", 0)
    monkeypatch.setattr(process_timeout, "is_at_work", lambda pid: working and pid == os.getpid())
    clock, (ours, nodes) = itertools.count(), socket.socketpair()
    with ours, nodes, pytest.raises(TimeoutError):
        client._await_answer(ours, process_timeout.ProcessTimeout(10, clock.__next__))
    assert next(clock) - 1 == pytest.approx(seconds, abs=1)
