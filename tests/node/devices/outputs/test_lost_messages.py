"""What the node charges and says when commands and reports are lost."""

import pytest

from tests.kit.cluster import settle
from tests.kit.relays import EspHome, Tasmota, Zigbee
from tests.node.devices.setups import armed, cut_power, refused


async def is_charged_in_full(holon, relay):
    status = await holon.outputs.status("valve")
    return status.settled and not relay.is_on and status.used_s >= sum(relay.lengths()) - 0.05


async def running_unheard(cluster):
    """Its report of "on" is lost, and so is every "off"."""
    holon, relay = await armed(cluster, EspHome)
    cluster.broker.loses = lambda topic, text: topic.endswith("/state") or text == "OFF"
    with refused("may never have been on"):
        await holon.outputs.on("valve", 2)
    await settle(5)
    assert relay.is_on
    return holon, relay


async def test_an_off_from_before_an_unconfirmed_run_is_not_shown_as_confirmed(cluster):
    holon, _ = await running_unheard(cluster)
    assert (await holon.outputs.status("valve")).confirmed == "unknown"


async def test_a_restart_does_not_make_a_retained_off_believable(cluster):
    holon, relay = await running_unheard(cluster)
    await holon.machine.restart()
    await settle(5)
    assert relay.is_on and not (await holon.machine.node.stop_all()).ok
    cluster.broker.loses = lambda topic, text: False
    assert (await holon.machine.node.stop_all()).ok and not relay.is_on
    await settle()
    await holon.machine.restart()
    await settle(5)
    assert (await holon.machine.node.stop_all()).ok


async def test_a_presumed_off_is_repeated_after_a_restart_although_all_was_stopped(cluster):
    holon, relay = await running_unheard(cluster)
    await holon.machine.node.stop_all()
    await holon.machine.restart()
    await settle(5)
    cluster.broker.loses = lambda topic, text: False
    await settle(30)
    assert not relay.is_on


async def test_the_time_until_an_off_is_repeated_is_charged(cluster):
    holon, relay = await armed(cluster, EspHome)
    await holon.outputs.on("valve", 5)
    relay.ignores = lambda topic, text: True
    await settle(5.5)
    relay.ignores = lambda topic, text: False
    await settle(5)
    assert relay.lengths()[0] > 5.5 and await is_charged_in_full(holon, relay)


async def test_a_run_is_charged_up_to_its_first_timer_if_a_shorter_renewal_is_lost(cluster):
    holon, relay = await armed(cluster, Zigbee)
    await holon.outputs.on("valve", 60)
    relay.loses = lambda frame: True
    with refused("did not confirm"):
        await holon.outputs.on("valve", 2)
    await settle(100)
    relay.loses = lambda frame: False
    await settle(70)
    assert relay.lengths() == [pytest.approx(60, abs=0.1)] and await is_charged_in_full(holon, relay)
    assert (await holon.outputs.status("valve")).used_s < 61


@pytest.mark.parametrize("kind", [Tasmota, Zigbee])
async def test_a_late_renewal_does_not_restart_a_relay_that_its_timer_has_stopped(cluster, kind):
    holon, relay = await armed(cluster, kind, 'rest = "1m"')
    await holon.outputs.on("valve", 5)
    await settle(4.5)
    cluster.broker.loses = lambda topic, text: relay.is_on and topic.endswith(("/set", "/get", "/PulseTime"))
    with refused("did not confirm.*says that it is off"):
        await holon.outputs.on("valve", 60)
    await settle(30)
    assert len(relay.runs) == 1 and await is_charged_in_full(holon, relay)
    with refused("rests for 1m"):
        await holon.outputs.on("valve", 60)


async def test_a_timer_that_was_never_confirmed_does_not_end_the_charge(cluster):
    holon, relay = await armed(cluster, Tasmota)
    cluster.broker.loses = lambda topic, text: (topic, text) != ("cmnd/valve1/POWER", "ON")
    with refused("did not confirm"):
        await holon.outputs.on("valve", 3)
    await settle(20.2)
    cluster.broker.loses = lambda topic, text: False
    await settle(10)
    assert relay.lengths()[0] > 20 and await is_charged_in_full(holon, relay)


@pytest.mark.parametrize("crashes", [0, 1])
async def test_a_relay_left_on_through_a_power_cut_is_charged_from_the_next_start(cluster, crashes):
    holon, relay = await armed(cluster, EspHome)
    await holon.outputs.on("valve", 1)
    relay.lose_wifi()
    await settle(2)
    await cut_power(cluster, holon.machine)
    await holon.machine.start()
    await settle(100)
    for _ in range(crashes):
        await holon.machine.restart()
    relay.switch(False)
    relay.find_wifi()
    await settle(10)
    assert 100 < (await holon.outputs.status("valve")).used_s < 115
