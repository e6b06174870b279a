"""Leases, limits, arming and overriding, held to what the relay itself did."""

import pytest
import trio

from tests.kit.cluster import settle
from tests.kit.relays import EspHome, Tasmota, Zigbee
from tests.node.devices.setups import (
    HOUR,
    alerts,
    armed,
    as_code,
    data,
    each_dialect,
    refused,
    report,
    valve,
)


def about(seconds):
    return pytest.approx(seconds, abs=0.1)


@each_dialect
async def test_a_lease_switches_on_is_confirmed_and_ends_on_time(cluster, kind):
    holon, relay = await armed(cluster, kind)
    status = await holon.outputs.on("valve", "2m")
    assert relay.is_on
    assert (status.commanded, status.confirmed, status.left_s) == ("on", "on", about(120))
    assert status.timer == (kind is not EspHome)
    await settle(130)
    status = await holon.outputs.status("valve")
    assert (status.commanded, status.confirmed, status.used_s) == ("off", "off", about(120))
    assert relay.lengths() == [about(120)]
    assert await data(holon, "output.off", "reason") == ["time"]
    assert await alerts(holon) == []


@each_dialect
async def test_renewing_never_switches_and_counts_towards_max_on(cluster, kind):
    holon, relay = await armed(cluster, kind, 'max_on = "10m"')
    for _ in range(8):
        await holon.outputs.on("valve", "2m")
        await settle(60)
    with refused(r"max_on.*Ask for 1m59s or less"):
        await holon.outputs.on("valve", "3m")
    await holon.outputs.on("valve", (await holon.outputs.status("valve")).available_s)
    await settle(HOUR)
    (length,) = relay.lengths()
    assert 597 < length <= 600


@each_dialect
async def test_until_it_is_armed_an_output_only_watches_and_reports(cluster, kind):
    relay = await cluster.plug(kind("valve1"))
    holon = await cluster.holon("bed", config=valve(kind))
    await settle()
    relay.switch(True)  # by whatever has run this greenhouse so far
    await settle()
    with refused("not armed. It would have been on for 2m"):
        await as_code(holon, "outputs.on", name="valve", seconds=120)
    await as_code(holon, "outputs.off", name="valve")
    status = await holon.outputs.status("valve")
    assert (status.armed, status.commanded, status.confirmed) == (False, None, "on")
    assert await data(holon, "output.refused", "reason") == ["disarmed"]
    await holon.machine.stop()
    await holon.machine.start()
    await holon.machine.restart()
    await settle(HOUR)
    assert relay.is_on and len(relay.runs) == 1


async def test_arm_says_which_device_does_not_answer(cluster):
    await cluster.plug(Tasmota("valve1"))
    holon = await cluster.holon("bed", config=valve(more='[outputs.typo]\ntasmota = "vavle2"'))
    assert (await holon.arm()).warnings == ("typo has not answered yet. See `holon-node outputs`.",)
    await settle(20)
    findings = [each.text for each in (await holon.machine.node.doctor()).findings]
    assert "bed: typo has not confirmed that it is off: its device does not answer." in findings
    assert "bed is well." not in findings


async def test_there_is_no_on_without_a_duration(cluster):
    holon, relay = await armed(cluster)
    with refused("for how long"):
        await holon.outputs.on("valve")
    for seconds in (0, -1, float("nan"), float("inf"), True, "soon"):
        with refused("seconds"):
            await holon.outputs.on("valve", seconds)
    with refused("Did you mean valve"):
        await holon.outputs.on("valv", 1)
    with refused("not a position"):
        await holon.outputs.set("valve", 40, 60)
    assert not relay.runs


async def test_tasmotas_own_timer_is_set_before_it_is_switched_on(cluster):
    holon, relay = await armed(cluster, more='max_on = "2d"')
    for seconds, pulse_time in ((5, 50), (11.1, 111), (11.5, 112), (120, 220), (30 * HOUR, 64900)):
        relay.heard.clear()
        await holon.outputs.on("valve", seconds)
        assert relay.heard == [("cmnd/valve1/PulseTime", str(pulse_time)), ("cmnd/valve1/POWER", "ON")]
        await holon.outputs.off("valve")


@pytest.mark.parametrize(("kind", "hours"), [(Tasmota, 0.5), (Zigbee, 2)])
async def test_a_lease_longer_than_the_device_can_count_is_kept_whole(cluster, monkeypatch, kind, hours):
    monkeypatch.setattr(
        "holon_node.devices.dialects.tasmota.outputs._Switch.longest_timer_s", 600
    )  # and not 18 hours
    holon, relay = await armed(cluster, kind, 'max_on = "2d"')
    await holon.outputs.on("valve", hours * HOUR)
    await settle(hours * HOUR + 5)
    assert relay.lengths() == [about(hours * HOUR)]


async def test_the_day_takes_exactly_its_limit_through_restarts_and_then_rolls_on(cluster):
    holon, relay = await armed(cluster, more='max_on = "5m"\nmax_per_day = "30m"')
    for _ in range(6):
        await holon.outputs.on("valve", "5m")
        await settle(HOUR)
        await holon.machine.restart()
        await settle()
    with refused("has run for 30m in 24 hours"):
        await holon.outputs.on("valve", "1s")
    await settle(18 * HOUR)
    await holon.outputs.on("valve", "5m")
    assert "output.refused" in await alerts(holon)
    assert len(relay.runs) == 7


async def test_a_run_that_ends_early_is_charged_for_what_it_took(cluster):
    holon, _ = await armed(cluster, more='max_per_day = "10m"')
    await holon.outputs.on("valve", "10m")
    await settle(60)
    status = await holon.outputs.off("valve")
    assert (status.used_s, status.available_s) == (about(60), 539)


async def test_the_rest_between_runs_survives_a_reboot_into_1970(cluster):
    holon, relay = await armed(cluster, more='rest = "45m"')
    await holon.outputs.on("valve", "1m")
    await settle(120)
    await holon.machine.crash()
    holon.machine.clock.boot = b"second"
    holon.machine.clock.set(0)
    await holon.machine.start()
    await settle(30 * 60)
    with refused("rests for 45m"):
        await holon.outputs.on("valve", "1m")
    await settle(15 * 60)
    await holon.outputs.on("valve", "1m")
    assert len(relay.runs) == 2


@pytest.mark.parametrize("jump_s", [-50 * 365 * 86400, -HOUR, 2 * 86400])
async def test_a_clock_jump_changes_neither_a_lease_nor_the_days_usage(cluster, jump_s):
    holon, relay = await armed(cluster, EspHome, 'max_per_day = "5m"')
    await holon.outputs.on("valve", "5m")
    holon.machine.clock.offset_ms += jump_s * 1000
    await settle(HOUR)
    await holon.machine.restart()
    with refused("max_per_day"):
        await holon.outputs.on("valve", "1m")
    assert relay.lengths() == [about(300)]


@pytest.mark.parametrize("has_ntp", [False, True])
async def test_time_spent_switched_off_counts_only_once_a_trusted_clock_shows_it(cluster, has_ntp):
    holon, _ = await armed(cluster, more='max_per_day = "5m"')
    clock = holon.machine.clock
    clock.synchronised = True
    await holon.outputs.on("valve", "5m")
    await settle(400)
    await holon.machine.crash()
    await settle(25 * HOUR)
    clock.boot, clock.synchronised = b"second", False
    await holon.machine.start()
    await settle()
    assert (await holon.outputs.status("valve")).available_s == 0
    clock.synchronised = has_ntp
    await settle(61)
    assert (await holon.outputs.status("valve")).available_s == (300 if has_ntp else 0)


async def test_a_pi_with_no_clock_loses_little_of_its_day_to_a_reboot(cluster):
    holon, _ = await armed(cluster, more='max_per_day = "5m"')
    await holon.outputs.on("valve", "5m")
    await settle(23.5 * HOUR)
    holon.machine.clock.boot = b"second"
    await holon.machine.restart()
    await settle(1.2 * HOUR)
    await holon.outputs.on("valve", "5m")


async def test_a_lease_that_ran_out_while_the_machine_slept_ends_on_waking(cluster):
    holon, relay = await armed(cluster, EspHome)
    await holon.outputs.on("valve", "10m")
    holon.machine.clock.slept_ms += HOUR * 1000
    await settle(6)
    assert not relay.is_on
    assert (await holon.outputs.status("valve")).used_s > HOUR


PAIR = """
[outputs.open]
gpio = 17
active_low = true
interlock = "close"
[outputs.close]
gpio = 27
"""


async def test_an_active_low_relay_is_high_when_off_and_untouched_until_armed(cluster):
    holon = await cluster.holon("vent", config=PAIR)
    levels = holon.machine.hardware.levels
    await settle()
    assert levels == {}
    await holon.arm()
    assert levels == {17: True, 27: False}
    assert (await holon.outputs.on("open", 30)).confirmed == "on"
    assert levels[17] is False
    await settle(31)
    assert levels[17] is True


async def test_of_two_interlocked_outputs_asked_at_once_only_one_runs(cluster):
    holon = await cluster.holon("vent", config=PAIR)
    await holon.arm()
    outcomes = []

    async def ask(name):
        try:
            outcomes.append((await holon.outputs.on(name, 30)).name)
        except Exception as error:
            outcomes.append(str(error))

    async with trio.open_nursery() as nursery:
        for name in ("close", "open"):
            nursery.start_soon(ask, name)
    first, refusal = outcomes
    assert f"is interlocked with {first}, which is running" in refusal
    await holon.outputs.off(first)
    stopped = trio.current_time()
    await holon.outputs.on({"open": "close", "close": "open"}[first], 30)
    assert trio.current_time() - stopped >= 0.49


async def test_an_interlock_waits_for_the_other_to_be_confirmed_off(cluster):
    holon, relay = await armed(cluster, more='[outputs.drain]\ngpio = 4\ninterlock = ["valve"]')
    await holon.outputs.on("valve", 10)
    relay.lose_wifi()
    await settle(60)
    with refused("valve, which is not known to be safe"):
        await holon.outputs.on("drain", 10)
    relay.find_wifi()
    await settle(10)
    await holon.outputs.on("drain", 10)


async def test_a_run_ends_when_its_interlocked_output_comes_on_even_if_that_only_watches(cluster):
    holon, relay = await armed(cluster, more='[outputs.drain]\ngpio = 4\ninterlock = ["valve"]')
    await holon.disarm(["valve"])
    await holon.outputs.on("drain", 60)
    relay.switch(True)
    await settle()
    assert await data(holon, "output.off", "reason") == ["interlock"]


async def test_an_off_overtakes_an_on_that_is_still_being_stored(cluster):
    holon, relay = await armed(cluster)
    store, commit = holon.machine.store, holon.machine.store.commit

    async def slowly(changes):
        await trio.sleep(2)
        await commit(changes)

    async def switch_on():
        with refused("was made safe while"):
            await holon.outputs.on("valve", 60)

    store.commit = slowly
    async with trio.open_nursery() as nursery:
        nursery.start_soon(switch_on)
        await settle(1)
        await holon.outputs.off("valve")
    await settle(10)
    await holon.machine.restart()
    assert not relay.runs
    assert await holon.history("output.interrupted") == []


async def test_a_caller_that_is_cancelled_leaves_a_lease_that_still_ends(cluster):
    holon, relay = await armed(cluster, EspHome)
    with trio.move_on_after(0.0005):
        await holon.outputs.on("valve", 60)
    await settle(120)
    assert relay.lengths() == [about(60)]


async def test_a_pump_runs_only_while_its_tank_has_water_even_for_the_owner(cluster):
    tank = 'only_while = { tank = { above = 10 } }\n[sensors.tank]\ntopic = "tank"'
    holon, relay = await armed(cluster, more=tank)
    with refused("only while tank is above 10, and it has sent no reading yet"):
        await holon.outputs.on("valve", 60)
    await report(cluster, "tank", "40")
    await holon.outputs.on("valve", 60)
    await report(cluster, "tank", "9")
    assert not relay.is_on
    assert await data(holon, "output.off", "reason") == ["only_while"]


async def test_the_owner_overrides_code_both_ways_until_the_time_is_up_or_auto(cluster):
    holon, relay = await armed(cluster)
    await holon.outputs.on("valve", "5m")
    with refused("The owner overrides valve"):
        await as_code(holon, "outputs.off", name="valve")
    await holon.outputs.off("valve", "2h")
    await settle()
    await holon.machine.restart()
    await settle(HOUR)
    with refused("overrides valve for another 59m"):
        await as_code(holon, "outputs.on", name="valve", seconds=60)
    await holon.outputs.auto("valve")
    assert (await as_code(holon, "outputs.on", name="valve", seconds=60)).by == "group:test"
    await as_code(holon, "outputs.off", name="valve")
    assert not relay.is_on


@each_dialect
async def test_an_armed_output_that_comes_on_by_itself_is_switched_off(cluster, kind):
    holon, relay = await armed(cluster, kind)
    relay.switch(True)
    await settle()
    assert not relay.is_on
    assert await alerts(holon) == ["output.unexpected"]


@each_dialect
async def test_whoever_switches_it_off_at_the_device_is_not_fought(cluster, kind):
    holon, relay = await armed(cluster, kind)
    await holon.outputs.on("valve", "5m")
    await settle(10)
    relay.switch(False)
    await settle(600)
    assert relay.lengths() == [about(10)]
    assert await data(holon, "output.off", "reason") == ["device"]


async def test_an_output_that_is_safe_when_on_leases_its_off(cluster):
    relay = await cluster.plug(Tasmota("valve1"))
    relay.pulse_time = 130  # left by its earlier life as a valve
    holon = await cluster.holon("fan", config=valve(more='safe = "on"'))
    await holon.arm()
    await settle(HOUR)
    assert relay.is_on and len(relay.runs) == 1
    with refused("for how long"):
        await holon.outputs.off("valve")
    await holon.outputs.off("valve", "1m")
    assert not relay.is_on
    await settle(61)
    assert relay.is_on


@pytest.mark.parametrize(
    ("wiring", "command", "order", "state", "answer"),
    [
        ('tasmota = "v"', "cmnd/v/ShutterPosition", "%d", "stat/v/RESULT", '{"Shutter1": {"Position": %d}}'),
        ('esphome = "v/roof"', "v/cover/roof/position/command", "%d", "v/cover/roof/position/state", "%d"),
        ('topic = "v/go"\nstate_topic = "v/at"', "v/go", "%d", "v/at", "%d"),
    ],
)
async def test_a_vent_takes_a_position_and_returns_to_its_safe_one(
    cluster, wiring, command, order, state, answer
):
    holon = await cluster.holon("vent", config=f"[outputs.roof]\n{wiring}\nposition = true\nsafe = 10")
    await holon.arm()
    await settle(0.1)
    await report(cluster, state, answer % 10)
    status = await holon.outputs.set("roof", 60, "5m")
    assert (status.commanded, status.confirmed, status.settled) == (60, 10, False)
    await report(cluster, state, answer % 59)
    assert (await holon.outputs.status("roof")).settled
    assert cluster.broker.texts(command)[-1] == order % 60
    await holon.outputs.set("roof", 60, "5m")  # it is there, so it may well say nothing
    await settle(299)
    assert (await holon.outputs.status("roof")).commanded == 60
    await settle(2)
    assert cluster.broker.texts(command)[-1] == order % 10
    await report(cluster, state, answer % 10)
    await settle(HOUR)
    assert await alerts(holon) == []


async def test_a_relay_that_never_reports_is_told_off_at_widening_intervals_and_shown_unknown(cluster):
    holon = await cluster.holon("bed", config='[outputs.valve]\ntopic = "relay"')
    assert "nothing confirms it" in (await holon.arm()).warnings[-1]
    await settle(10)
    cluster.broker.log.clear()
    status = await holon.outputs.on("valve", 60)
    assert (status.confirmed, status.evidence, status.settled) == ("unknown", "sent", False)
    await settle(200)
    (began_s, _, first), *rest = cluster.broker.log
    assert first == "ON" and {text for _, _, text in rest} == {"OFF"}
    assert [round(time_s - began_s) - 60 for time_s, _, _ in rest] == [0, 1, 2, 4, 8, 16, 31, 61, 121]
