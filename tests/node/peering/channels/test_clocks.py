"""Expiry holds, and envelopes flow, whatever the two wall clocks read."""

from datetime import timedelta

import pytest

from holon_node.core.reports import as_time
from tests.kit.cluster import settle
from tests.kit.puppet import Puppet, of_kind

HOUR_S = 3600


@pytest.mark.parametrize("wrong", ["sender", "receiver"])
async def test_with_one_clock_in_1970_envelopes_flow_and_the_skew_is_reported(cluster, wrong):
    """A wrong clock that cut a peer off, as reported at https://github.com/PEEKYPAUL/Moongate/pull/55"""
    a, b = await cluster.holon("alder"), await cluster.holon("birch")
    {"sender": a, "receiver": b}[wrong].machine.clock.set(0)
    await cluster.connect(a, b)
    await a.send("birch", "fresh", expires="10s")
    task = await a.task.offer("birch", "Water", domain="water", deadline="1h", expires="1m")
    await settle()
    assert await b.texts() == ["fresh"]
    accepted = await b.task.accept(task.id)
    assert abs(accepted.deadline - as_time(b.machine.clock.time_ms()) - timedelta(hours=1)) < timedelta(
        seconds=3
    )
    for holon in (a, b):
        assert abs((await holon.machine.node.status()).links[0].skew_ms) > 50 * 365 * 86_400_000
        assert any("57 years" in each.text for each in (await holon.machine.node.doctor()).findings)


@pytest.mark.parametrize("wrong", ["neither", "sender", "receiver"])
async def test_a_command_hours_late_expires_unexecuted_and_the_sender_learns_so(cluster, wrong):
    """A command carried out hours late, as reported at https://github.com/technyon/nuki_hub/issues/233"""
    a, b = await cluster.pair()
    await b.machine.crash()
    sent = await a.send("birch", "unlock the door", expires="1m")
    await a.send("birch", "no hurry")
    await settle(3 * HOUR_S)
    if wrong != "neither":
        {"sender": a, "receiver": b}[wrong].machine.clock.set(0)
    await b.machine.start()
    await settle()
    assert await b.texts() == ["no hurry"]
    (expired,) = await a.history("message.expired")
    assert (expired.data["text"], expired.cause.event) == ("unlock the door", sent.seq)
    assert b"unlock the door" not in b"".join(
        data for *_, data in cluster.lan.traffic if _[1] == b.machine.ip
    )


async def test_an_envelope_that_is_held_up_on_the_wire_expires_too(cluster):
    a, b = await cluster.pair()
    cluster.lan.cut_off.add(b.machine.ip)
    await a.send("birch", "too late", expires="3s")
    await a.send("birch", "in time", expires="20s")
    await settle(5)
    cluster.lan.cut_off.clear()
    await settle(5)
    assert await b.texts() == ["in time"]
    assert await a.texts("message.expired") == ["too late"]


async def test_a_clock_that_jumps_forward_expires_no_fresh_message(cluster):
    a, b = await cluster.pair()
    await b.machine.crash()
    a.machine.clock.set(0)
    await a.send("birch", "fresh", expires="5m")
    a.machine.clock.set(b.machine.clock.time_ms())
    await b.machine.start()
    await settle()
    assert await b.texts() == ["fresh"]


@pytest.mark.parametrize("synchronised", [False, True])
async def test_after_a_reboot_only_a_synchronised_clock_can_vouch_for_an_envelopes_age(cluster, synchronised):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    a.machine.clock.synchronised = synchronised
    await a.send("mallory", "expiring", expires="1h")
    await a.send("mallory", "lasting")
    a.machine.clock.boot = b"second"
    await a.machine.restart()
    heard = of_kind((await puppet.dial(a)).heard_first, "message")
    assert [each.content for each in heard] == [
        {"text": "expiring"} if synchronised else None,
        {"text": "lasting"},
    ]
