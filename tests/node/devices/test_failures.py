"""Crashes, full disks, lost messages and copies of a holon, on mock time."""

import random

import pytest
import trio

from holon_node import HolonError
from holon_node.core.home import Home
from holon_node.core.steps import Scope
from holon_node.devices import station_of
from tests.conftest import SEED
from tests.kit.cluster import settle
from tests.kit.relays import EspHome, Tasmota, Zigbee
from tests.node.devices.setups import (
    HOUR,
    SOIL,
    alerts,
    armed,
    as_code,
    cut_power,
    data,
    each_dialect,
    refused,
    report,
)


@each_dialect
async def test_a_killed_node_leaves_nothing_on_for_longer_than_its_lease(cluster, kind):
    holon, relay = await armed(cluster, kind)
    await holon.outputs.on("valve", "5m")
    await holon.machine.crash()
    await settle(HOUR)
    assert not relay.is_on and relay.lengths()[0] <= 300.1


@pytest.mark.parametrize("kind", [Tasmota, Zigbee])
async def test_asking_a_device_how_it_is_leaves_its_timer_running(cluster, kind):
    holon, relay = await armed(cluster, kind)
    await holon.outputs.on("valve", "5m")
    await settle(100)
    await cut_power(cluster, holon.machine)
    await settle(HOUR)
    assert relay.lengths() == [pytest.approx(300, abs=0.1)]


async def test_the_broker_switches_off_a_tasmota_that_never_confirmed_its_timer(cluster):
    holon, relay = await armed(cluster)
    relay.ignores = lambda topic, text: "PulseTime" in topic
    await holon.outputs.on("valve", "5m")
    await holon.machine.crash()
    await settle()
    assert not relay.is_on


async def test_a_zigbee_relay_that_does_not_volunteer_its_state_is_asked(cluster):
    holon, relay = await armed(cluster, Zigbee)
    relay.volunteers = False
    await holon.outputs.on("valve", 60)
    await settle(70)
    assert relay.lengths() == [pytest.approx(60, abs=0.1)] and await alerts(holon) == []


@pytest.mark.parametrize("more", ["", "timer = false"])
async def test_a_zigbee_relay_that_ignores_a_timed_on_works_without_its_timer(cluster, more):
    holon, relay = await armed(cluster, Zigbee, more)
    relay.ignores = lambda topic, text: "on_time" in text
    if more:
        assert not (await holon.outputs.on("valve", 60)).timer and relay.is_on
    else:
        with refused("timer = false"):
            await holon.outputs.on("valve", 60)


@each_dialect
async def test_an_orderly_stop_makes_safe_records_that_and_stays_armed(cluster, kind):
    holon, relay = await armed(cluster, kind)
    await holon.outputs.on("valve", "5m")
    await holon.machine.stop()
    assert not relay.is_on
    await holon.machine.start()
    await holon.outputs.on("valve", "1m")
    assert await data(holon, "output.off", "reason") == ["shutdown"]
    assert await alerts(holon) == []


async def test_a_gpio_left_on_by_a_killed_node_is_made_safe_and_charged_for_all_that_time(cluster):
    holon = await cluster.holon("bed", config='[outputs.valve]\ngpio = 4\nmax_per_day = "30m"')
    await holon.arm()
    await holon.outputs.on("valve", "1m")
    await holon.machine.crash()
    await settle(HOUR)
    assert holon.machine.hardware.levels[4] is True
    await holon.machine.start()
    await settle()
    assert holon.machine.hardware.levels[4] is False
    with refused("has run for 1h"):
        await holon.outputs.on("valve", "1m")


@each_dialect
async def test_a_power_cut_at_any_write_starts_safe_with_all_that_was_acknowledged(cluster, kind):
    """Data lost to a power cut, as reported at https://github.com/node-red/node-red/issues/4567"""
    holon, relay = await armed(cluster, kind, 'max_per_day = "1h"')
    machine, acknowledged = holon.machine, 0
    commit = machine.store.commit
    for cut_at in range(8):  # before and after each of the writes of a lease, its renewal and its end
        halves = iter(range(100))

        async def cut_short(changes, cut_at=cut_at, halves=halves):
            for half in (lambda: commit(changes), trio.lowlevel.checkpoint):
                if next(halves) == cut_at:
                    scope.cancel()
                    await trio.sleep_forever()
                await half()

        machine.store.commit = cut_short
        with trio.move_on_after(60) as scope:
            for _ in range(2):
                await holon.outputs.on("valve", 20)
                acknowledged += 1
                await settle(10)
            await trio.sleep_forever()
        await cut_power(cluster, machine)
        machine.store.commit = commit
        await machine.start()
        await settle(10)
        status = await holon.outputs.status("valve")
        assert not relay.is_on and status.armed and status.settled
        assert status.used_s >= sum(relay.lengths()) - 0.5
        assert len(await holon.history("output.on") + await holon.history("output.renewed")) >= acknowledged
    assert (await holon.verify()).ok
    assert len(await holon.history("output.interrupted")) >= 4


async def test_on_a_full_disk_off_works_on_is_refused_and_both_are_recorded_later(cluster, caplog):
    """Misbehaviour on a full disk, as reported at https://github.com/kizniche/Mycodo/issues/814"""
    holon, relay = await armed(cluster, more=SOIL)
    await holon.outputs.on("valve", "5m")
    holon.machine.store.full = True
    assert (await holon.outputs.off("valve")).confirmed == "off"
    with refused("disk is full"):
        await holon.outputs.on("valve", "1m")
    for number in range(300):
        await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": number / 10})
    assert (await holon.sensors.read("soil")).value == 29.9
    assert len(relay.runs) == 1 and await holon.history("output.off") == []
    assert "Not stored yet: valve was not switched" in caplog.text
    holon.machine.store.full = False
    await settle(6)
    assert await data(holon, "output.off", "reason") == ["owner"]
    assert await alerts(holon) == ["output.refused"]
    assert (await data(holon, "sensor.reading", "value"))[-100:] == [n / 10 for n in range(200, 300)]


async def test_a_lease_ends_on_time_while_a_commit_hangs(cluster):
    holon, relay = await armed(cluster, EspHome)
    await holon.outputs.on("valve", 60)
    holon.machine.store.commit = lambda changes: trio.sleep_forever()
    with trio.move_on_after(600):
        await holon.outputs.on("valve", 300)
    assert relay.lengths() == [pytest.approx(60, abs=0.1)]


async def test_an_on_that_is_never_confirmed_is_an_error_and_is_taken_back(cluster):
    holon, relay = await armed(cluster, Zigbee)
    cluster.broker.loses = lambda topic, text: topic == "zigbee2mqtt/valve1"
    with refused("may never have been on: it did not confirm"):
        await holon.outputs.on("valve", "5m")
    await settle()
    assert not relay.is_on
    assert (await holon.outputs.status("valve")).confirmed == "unknown"


async def test_a_lost_pulse_time_is_sent_again_before_the_on(cluster):
    holon, relay = await armed(cluster)
    lost = []
    cluster.broker.loses = lambda topic, text: "PulseTime" in topic and not lost and not lost.append(1)
    assert (await holon.outputs.on("valve", 100)).timer
    assert [topic for topic, _ in relay.heard[-2:]] == ["cmnd/valve1/PulseTime", "cmnd/valve1/POWER"]


@pytest.mark.parametrize("has_confirmed_before", [False, True])
async def test_a_tasmota_that_confirms_its_timer_is_never_switched_on_without(cluster, has_confirmed_before):
    holon, relay = await armed(cluster)
    if has_confirmed_before:
        await holon.outputs.on("valve", 1)
        await settle(5)
        await holon.machine.restart()
    relay.ignores = lambda topic, text: "PulseTime" in topic
    if has_confirmed_before:
        with refused("did not confirm"):
            await holon.outputs.on("valve", 100)
    else:
        assert not (await holon.outputs.on("valve", 100)).timer
    assert len(relay.runs) == 1


async def test_an_unconfirmed_off_is_still_owed_after_disarming_and_a_reboot(cluster):
    holon, relay = await armed(cluster, EspHome)
    await holon.outputs.on("valve", 60)
    relay.ignores = lambda topic, text: True
    await holon.outputs.off("valve")
    with refused("has not confirmed the end of its last run"):
        await holon.outputs.on("valve", 1)
    relay.lose_wifi()
    relay.ignores = lambda topic, text: False
    await holon.disarm()
    await cut_power(cluster, holon.machine)
    await holon.machine.start()
    await settle(HOUR)
    relay.find_wifi()
    await settle(10)
    assert not relay.is_on
    assert (await holon.outputs.status("valve")).used_s > HOUR


async def test_hours_out_of_reach_cost_a_device_with_a_timer_only_its_lease(cluster):
    holon, relay = await armed(cluster, Tasmota)
    await holon.outputs.on("valve", 60)
    relay.lose_wifi()
    await settle(3 * HOUR)
    relay.find_wifi()
    await settle(10)
    assert (await holon.outputs.status("valve")).used_s == pytest.approx(60, abs=0.1)


async def test_a_broker_that_stays_away_is_one_alert(cluster):
    holon, _ = await armed(cluster)
    cluster.broker.stop()
    await settle(HOUR)
    cluster.broker.start()
    await settle(10)
    assert [each.type for each in await holon.history("mqtt.*")] == ["mqtt.lost", "mqtt.restored"]
    assert await alerts(holon) == ["mqtt.lost"]


async def test_leaving_the_broker_as_the_node_stops_is_no_outage(cluster):
    holon, _ = await armed(cluster)
    await settle(HOUR)
    station = station_of(Scope(holon.machine.runtime, holon.machine.runtime.view, holon.id))
    await station.leave()
    station.wake()  # the rest of a real node's stop takes long enough for a tick
    await settle(1)
    assert await alerts(holon) == []


async def test_a_held_copy_makes_safe_what_it_switched_on_and_then_leaves_the_device_alone(cluster):
    holon, relay = await armed(cluster, EspHome)
    friend = await cluster.holon("anna")
    await cluster.connect(holon, friend)
    backup = holon.machine.store.contents()
    await holon.send("anna", "forgotten")
    await settle()
    for machine in (holon.machine, friend.machine):
        await machine.crash()
    holon.machine.store.restore(backup)
    await holon.machine.start()
    await holon.outputs.on("valve", "10m")
    await friend.machine.start()
    await settle(10)
    assert (await holon.standing()).health == "held"
    assert not relay.is_on
    relay.switch(True)  # by the copy that is in charge
    await holon.machine.restart()
    await settle(60)
    with refused("is held"):
        await holon.arm()
    await holon.recover()
    with refused("not armed"):
        await holon.outputs.on("valve", 1)
    assert relay.is_on
    assert "Today's usage of valve is unknown" in (await holon.arm()).warnings[0]
    assert (await holon.arm()).warnings == ()


async def test_a_stop_on_a_full_disk_outlasts_a_restart(cluster, tmp_path, monkeypatch):
    holon, relay = await armed(cluster)
    machine = holon.machine
    monkeypatch.setattr(
        "holon_node.devices.outputs.latch._path", lambda runtime, holon: Home(tmp_path).path / "stopped"
    )
    await holon.outputs.on("valve", "5m")
    machine.store.full = True
    assert (await machine.node.stop_all()).ok
    await machine.crash()
    machine.store.full = False
    await machine.start()
    with refused("not armed"):
        await holon.outputs.on("valve", 1)
    await holon.arm()
    await machine.restart()
    await holon.outputs.on("valve", 1)
    assert len(relay.runs) == 2


def most_in_a_day(runs):
    return max(sum(max(0, min(off, end) - max(on, end - 24 * HOUR)) for on, off in runs) for _, end in runs)


@pytest.mark.parametrize("seed", range(SEED, SEED + 2))
async def test_no_limit_is_passed_whatever_goes_wrong_in_whatever_order(cluster, seed):
    limits = 'max_on = "5m"\nmax_per_day = "20m"\nrest = "3m"'
    holon, relay = await armed(cluster, Tasmota, limits)
    await holon.outputs.on("valve", 1)
    await settle(200)
    machine, broker, chance = holon.machine, cluster.broker, random.Random(seed)

    async def ask(seconds):
        with trio.move_on_after(chance.choice([0.0005, 0.01, 60])):
            try:
                await as_code(holon, "outputs.on", name="valve", seconds=seconds)
            except HolonError:
                return

    async def reboot():
        await cut_power(cluster, machine)
        await settle(chance.choice([1, 200]))
        await machine.start()

    losing = lambda topic, text: chance.random() < 0.4  # noqa: E731
    mishaps = [
        machine.restart,
        reboot,
        lambda: as_code(holon, "outputs.off", name="valve"),
        lambda: machine.clock.set(chance.choice([0, 1_800_000_000_000, 2_000_000_000_000])),
        lambda: setattr(machine.store, "full", chance.random() < 0.4),
        lambda: setattr(broker, "loses", losing if chance.random() < 0.4 else lambda *_: False),
        lambda: relay.lose_wifi() if chance.random() < 0.3 else relay.find_wifi(),
        lambda: broker.stop() if chance.random() < 0.3 else broker.start(),
    ]
    for _ in range(100):
        await ask(chance.choice([5, 100, 200, 300, 301]))
        await settle(chance.choice([0, 0.002, 3, 60]))
        if (happening := chance.choice(mishaps)()) is not None:
            await happening
        await settle(chance.choice([0, 1, 90, 90, 300]))
    await settle(310)
    assert len(relay.runs) > 4 and not relay.is_on
    # Tasmota counts in whole seconds, which is what ends a run that the node cannot.
    assert max(relay.lengths()) <= 301
    assert most_in_a_day(relay.runs) <= 1200 + len(relay.runs)
    assert min(on - off for (_, off), (on, _) in zip(relay.runs, relay.runs[1:], strict=False)) >= 180


async def test_an_off_that_only_silence_has_confirmed_is_repeated_while_the_output_is_armed(cluster):
    holon, relay = await armed(cluster, EspHome)
    cluster.broker.loses = lambda topic, text: topic.endswith("/state") or text == "OFF"
    with refused("may never have been on"):
        await holon.outputs.on("valve", "2m")
    await settle(30)
    assert relay.is_on
    cluster.broker.loses = lambda topic, text: topic.endswith("/state")
    await settle(60)
    assert not relay.is_on
    await holon.disarm()
    relay.switch(True)
    await settle(200)
    assert relay.is_on
