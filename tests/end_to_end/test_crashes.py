"""Nodes that are killed or frozen while they work."""

import signal
import subprocess

import pytest

from tests.end_to_end.processes import PATIENCE_S, wait_until

LINES = [f"reading {number}" for number in range(5000)]
KILLS_EACH = 3


def text_of(lines):
    return "".join(f"{line}\n" for line in lines)


@pytest.mark.slow
def test_5000_messages_arrive_once_and_in_order_while_both_ends_are_killed(running):
    sender, receiver = running("sender", "receiver")
    sender.join(receiver)
    for node in (sender, receiver):
        node.begin_log()
    send = ("send", "receiver", "--lines", "--key", "season")
    step = len(LINES) // (4 * KILLS_EACH + 1)
    seen = 0

    def receives_more():
        return receiver.call("events", type="message.received", after=seen)["events"]

    for turn, victim in enumerate([sender, receiver] * KILLS_EACH):
        middle = (2 * turn + 1) * step
        sending = sender.spawn(*send, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        sending.stdin.write(text_of(LINES[:middle]).encode())
        sending.stdin.flush()
        seen = wait_until(receives_more, "the stream flows", every_s=0.002)[-1]["seq"]
        # Stopping the receiver wherever it is keeps the stream from ending first, on a machine of any speed.
        receiver.process.send_signal(signal.SIGSTOP)
        sending.stdin.write(text_of(LINES[middle : middle + step]).encode())
        sending.stdin.flush()
        wait_until(sender.undelivered, "messages are on their way", every_s=0.002)
        assert sending.poll() is None
        victim.kill()
        receiver.process.send_signal(signal.SIGCONT)
        _, complaint = sending.communicate(timeout=PATIENCE_S)
        assert b"Traceback" not in complaint
        victim.start()

    sender.run(*send, stdin=text_of(LINES))
    sender.delivered()
    assert receiver.received() == LINES
    assert [event["data"]["text"] for event in sender.events("message.sent")] == LINES
    for node in (sender, receiver):
        node.run("verify")
        assert "Traceback" not in node.log()


def test_a_frozen_peer_goes_offline_and_catches_up_when_it_thaws(running):
    tank, pump = running("tank", "pump")
    tank.join(pump)
    assert tank.online() == {"pump"}

    pump.process.send_signal(signal.SIGSTOP)
    tank.run("send", "pump", "before it is missed")
    wait_until(lambda: not tank.online(), "the pump counts as offline", every_s=0.25)
    tank.run("send", "pump", "after it is missed")
    assert tank.undelivered() >= 2

    pump.process.send_signal(signal.SIGCONT)
    tank.delivered()
    wait_until(lambda: tank.online() == {"pump"}, "the pump counts as online")
    assert pump.received() == ["before it is missed", "after it is missed"]
