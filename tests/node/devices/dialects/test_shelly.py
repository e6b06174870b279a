"""Shelly Gen2 and later. The guard's own tests run on a Shelly too."""

import json
import tomllib

import pytest
import trio

from tests.kit.cluster import settle
from tests.kit.shelly import Shelly
from tests.node.devices.setups import HOUR, alerts, armed, data, refused, report, valve

COVER = {"id": 0, "state": "closed", "current_pos": 0, "pos_control": True, "apower": 0.0}


def add_on():
    return {
        "temperature:100": {"id": 100, "tC": 4.5, "tF": 40.1},
        "input:100": {"id": 100, "state": True},
        "input:101": {"id": 101, "percent": 37.5},
        "voltmeter:100": {"id": 100, "voltage": 1.25},
        "pm1:0": {"id": 0, "apower": 1490, "aenergy": {"total": 2500, "by_minute": [1, 2, 3]}},
    }


async def sensing(cluster, field, more="", **components):
    shelly = await cluster.plug(Shelly("farm/shed", **add_on() | components))
    holon = await cluster.holon(
        "bed", config=f'[sensors.air]\nshelly = "farm/shed"\nfield = "{field}"\n{more}'
    )
    await settle()
    return holon, shelly


async def air(holon):
    status = await holon.sensors.status("air")
    return status.value if status.state == "ok" else status.fault


def orders(shelly):
    frames = [json.loads(text) for _, text in shelly.heard]
    return [(each["method"], each["params"]) for each in frames if not each["method"].endswith("GetStatus")]


async def venting(cluster, **status):
    shelly = await cluster.plug(Shelly("valve1", **{"cover:0": COVER | status}))
    holon = await cluster.holon("bed", config=valve(Shelly, "position = true"))
    await settle()
    await holon.arm()
    await settle(5)
    shelly.heard.clear()
    return holon, shelly


@pytest.mark.parametrize("safe", ["off", "on"])
async def test_its_own_timer_ends_a_lease_on_any_channel_when_wifi_is_gone(cluster, safe):
    shelly = await cluster.plug(Shelly("valve1", channel=2))
    holon = await cluster.holon("bed", config=valve(Shelly, f'channel = 2\nsafe = "{safe}"'))
    await settle()
    await holon.arm()
    await settle(5)
    shelly.heard.clear()
    await (holon.outputs.on if safe == "off" else holon.outputs.off)("valve", 60)
    assert orders(shelly) == [("Switch.Set", {"id": 2, "on": safe == "off", "toggle_after": 60})]
    shelly.lose_wifi()
    await settle(59)
    assert shelly.is_on == (safe == "off")
    await settle(2)
    assert shelly.is_on == (safe == "on")


async def test_it_is_confirmed_by_asking_when_its_notifications_are_off(cluster):
    holon, shelly = await armed(cluster, Shelly)
    shelly.notifies = False
    assert (await holon.outputs.on("valve", 60)).confirmed == "on"
    await holon.outputs.off("valve")
    await settle()
    assert (await holon.outputs.status("valve")).confirmed == "off"


async def test_a_lost_renewal_is_sent_again_though_the_relay_says_that_it_is_on(cluster):
    holon, shelly = await armed(cluster, Shelly)
    await holon.outputs.on("valve", 20)
    lost = []
    shelly.ignores = lambda topic, text: "Switch.Set" in text and not lost and not lost.append(text)
    await holon.outputs.on("valve", 300)
    await settle(200)
    assert lost and shelly.is_on and len(shelly.runs) == 1


async def test_an_answer_to_a_command_confirms_nothing(cluster):
    holon, shelly = await armed(cluster, Shelly)
    await holon.outputs.on("valve", 300)
    shelly.switch = lambda on, seconds=0: None
    await holon.outputs.off("valve")
    await settle(15)
    assert (await holon.outputs.status("valve")).confirmed == "on"
    assert await alerts(holon) == ["output.unconfirmed"]


async def test_a_refused_command_is_reported_in_the_devices_words(cluster):
    holon, shelly = await armed(cluster, Shelly)
    shelly.errors = ["overtemp"]
    with refused("overtemp"):
        await holon.outputs.on("valve", 60)
    shelly.errors = []
    await settle(5)
    assert (await holon.outputs.on("valve", 60)).confirmed == "on"


@pytest.mark.parametrize(
    ("more", "named"), [("channel = 3", "value 3 not found"), ("position = true", "No handler for Cover")]
)
async def test_a_component_that_it_lacks_is_the_outputs_fault(cluster, more, named):
    holon, _ = await armed(cluster, Shelly, more)
    await settle(150)
    status = await holon.outputs.status("valve")
    assert status.confirmed == "unknown" and named in status.problem


@pytest.mark.parametrize(
    "garbled",
    [
        "offline",
        {"method": "NotifyStatus", "params": []},
        {"method": "NotifyStatus", "params": {"switch:0": False}},
        {"method": "NotifyStatus", "params": {"switch:0": {"output": None}}},
        {"method": "NotifyStatus", "params": {"switch:0": {"output": 0}}},
        {"method": "NotifyEvent", "params": {"switch:0": {"output": False}}},
        {"method": "NotifyStatus", "params": {"switch:1": {"output": False}}},
        {"id": [], "error": 5},
    ],
    ids=str,
)
async def test_what_is_garbled_or_about_something_else_is_no_confirmation(cluster, caplog, garbled):
    holon, shelly = await armed(cluster, Shelly)
    await holon.outputs.on("valve", 300)
    shelly.ignores = lambda topic, text: True
    cluster.nursery.start_soon(holon.outputs.off, "valve")
    await settle()
    await report(cluster, "valve1/events/rpc", garbled)
    assert (await holon.outputs.status("valve")).confirmed != "off"
    assert not [each for each in caplog.records if each.exc_info]


async def test_a_cover_is_confirmed_only_where_it_has_arrived(cluster):
    holon, shelly = await venting(cluster)
    for position, order in (
        (40, ("Cover.GoToPosition", {"id": 0, "pos": 40})),
        (100, ("Cover.Open", {"id": 0})),
    ):
        shelly.heard.clear()
        cluster.nursery.start_soon(holon.outputs.set, "valve", position, 300)
        await settle(20)
        assert orders(shelly)[0] == order
        assert not (await holon.outputs.status("valve")).settled
        shelly.arrive()
        await settle()
        assert (await holon.outputs.status("valve")).confirmed == position
    await settle(300)
    assert orders(shelly)[-1] == ("Cover.Close", {"id": 0})
    shelly.arrive()
    await settle()
    assert (await holon.outputs.status("valve")).confirmed == 0
    assert await alerts(holon) == []


async def test_a_cover_that_is_not_calibrated_says_so_and_is_still_told_to_close(cluster):
    holon, shelly = await venting(cluster, pos_control=False, current_pos=None)
    await settle(150)
    status = await holon.outputs.status("valve")
    assert status.confirmed == "unknown" and "calibrate it" in status.problem
    assert orders(shelly)[-1] == ("Cover.Close", {"id": 0})


async def test_both_of_its_addresses_are_reserved(cluster):
    await cluster.plug(Shelly("valve1", eth={"ip": "192.0.2.7"}))
    holon = await cluster.holon("bed", config=valve(Shelly))
    await settle()
    for host in ("192.0.2.250", "192.0.2.7"):
        group = f'[groups.g]\non = "x"\nmay = ["http://{host}"]\ntracks = [{{ name = "t", code = "1" }}]'
        with refused("which no grant opens"):
            await holon.apply(valve(Shelly) + group)


@pytest.mark.parametrize(
    ("field", "more", "value", "unit"),
    [
        ("temperature:100.tC", "", 4.5, "°C"),
        ("temperature:100.tF", 'unit = "°C"', 4.5, "°C"),
        ("input:100.state", "binary = true", 1, ""),
        ("input:101.percent", "", 37.5, "%"),
        ("voltmeter:100.voltage", 'unit = "mV"', 1250, "mV"),
        ("pm1:0.aenergy.total", 'unit = "kWh"', 2.5, "kWh"),
        ("wifi.rssi", "", -58, ""),
    ],
)
async def test_a_value_that_never_changes_is_asked_for_and_stays_fresh(cluster, field, more, value, unit):
    holon, _ = await sensing(cluster, field, f'stale_after = "2m"\n{more}')
    for wait_s in (0, 300):
        await settle(wait_s)
        status = await holon.sensors.status("air")
        assert (status.state, status.value, status.unit) == ("ok", value, unit)


async def test_a_change_is_read_at_once_and_one_in_other_values_harms_nothing(cluster):
    holon, shelly = await sensing(cluster, "pm1:0.apower")
    shelly.change("pm1:0", apower=3)
    shelly.change("pm1:0", voltage=None, errors=["overvoltage"])
    shelly.change("temperature:100", tC=None, errors=["read"])
    await settle(0.1)
    assert await air(holon) == 3 and await alerts(holon) == []


async def test_a_device_that_goes_offline_is_a_fault_and_is_asked_again_when_it_is_back(cluster):
    holon, shelly = await sensing(cluster, "input:100.state", 'binary = true\nevery = "30m"')
    shelly.lose_wifi()
    await settle()
    assert "is offline" in await air(holon)
    shelly.components["input:100"]["state"], shelly.notifies = False, False
    shelly.find_wifi()
    await settle()
    assert await air(holon) == 0


@pytest.mark.parametrize(
    ("field", "status", "named"),
    [
        ("temperature:100.tC", {"tC": None, "errors": ["read"]}, "its Shelly reports 'read'"),
        ("temperature:100.tC", {"tC": 125, "errors": ["out_of_range"]}, "reports 'out_of_range'"),
        ("temperature:100.tC", {"tC": None}, "has no value on its Shelly"),
        ("temperature:100.tC", {"tC": 85.0}, "its code for an error"),
        ("temperature:100.tc", {"tC": 4}, "has no field temperature:100.tc"),
        ("temperature:101.tC", {"tC": 4}, "value 101 not found"),
    ],
)
async def test_a_probe_that_fails_or_is_not_there_is_a_fault_with_its_cause(cluster, field, status, named):
    holon, _ = await sensing(cluster, field, **{"temperature:100": {"id": 100, **status}})
    assert named in await air(holon)
    assert await data(holon, "sensor.reading", "value") == []


async def test_a_bluetooth_sensors_cached_value_is_as_old_as_its_shelly_says(cluster):
    holon, shelly = await sensing(cluster, "bthomesensor:200.value", 'stale_after = "10m"')
    holon.machine.runtime.clock.synchronised = True
    heard_s = holon.machine.runtime.clock.stamp().time_ms // 1000 - 240
    shelly.components["bthomesensor:200"] = {"id": 200, "value": 19, "last_updated_ts": heard_s}
    await settle(300)
    assert await air(holon) == 19
    await settle(100)
    assert (await holon.sensors.status("air")).state == "stale"


async def test_without_a_set_clock_a_bluetooth_sensors_cached_value_counts_only_once_it_is_renewed(cluster):
    cached = {"id": 200, "value": 19, "last_updated_ts": 1_739_224_517}
    holon, _ = await sensing(cluster, "bthomesensor:200.value", **{"bthomesensor:200": cached})
    await settle(100)
    assert (await holon.sensors.status("air")).state == "waiting"
    cached["last_updated_ts"] += 60
    await settle(30)
    assert await air(holon) == 19


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ("", "say which value with `field`"),
        ('field = "tC"', "give the component and its value"),
        ('field = "temperature:0.#"', "give the component and its value"),
        ('field = "temperature:0.tC"\nsleeps = true\nevery = "1m"', "cannot be asked"),
    ],
)
async def test_a_mistake_in_a_sensors_table_is_named(cluster, keys, named):
    with refused(named):
        await cluster.holon("bed", config=f'[sensors.air]\nshelly = "shed"\n{keys}')


async def test_the_scan_writes_tables_that_work_for_a_mains_device(cluster):
    shelly = await cluster.plug(Shelly("farm/shed", channel=1, **add_on(), **{"cover:0": dict(COVER)}))
    machine = await cluster.machine()
    scan = await machine.node.holon().sensors.scan()
    assert {each.name.removeprefix("farm_shed_"): each.value for each in scan.finds} == {
        **{"temperature_100_tc": 4.5, "input_100_state": "ON", "input_101_percent": 37.5},
        **{"voltmeter_100_voltage": 1.25, "pm1_0_apower": 1490, "pm1_0_aenergy_total": 2500},
        **{"cover_0_current_pos": 0, "cover_0_apower": 0, "cover_0": 0, "switch_1": "OFF"},
    }
    assert orders(shelly) == []
    holon = await machine.holon("bed", config="\n".join(each.toml for each in scan.finds))
    await settle()
    assert {each.state for each in await holon.sensors.list()} == {"ok"}
    await holon.arm()
    await holon.outputs.on("farm_shed_switch_1", 60)
    assert shelly.is_on


async def test_a_battery_device_is_found_as_it_wakes_and_believed_while_it_sleeps(cluster):
    shelly = Shelly("ht", sys={"wakeup_period": 7200}, **{"humidity:0": {"id": 0, "rh": 54.3}})

    async def wake(start):
        await trio.sleep(1)
        await start()
        await trio.sleep(1)
        shelly.change("humidity:0", rh=55)
        await trio.sleep(1)
        shelly.lose_wifi()

    async def find_wifi():
        shelly.find_wifi()

    machine = await cluster.machine()
    cluster.nursery.start_soon(wake, lambda: cluster.plug(shelly))
    (find,) = [each for each in (await machine.node.holon().sensors.scan()).finds if each.table == "sensors"]
    keys = {"shelly": "ht", "sleeps": True, "stale_after": "5h", "field": "humidity:0.rh", "unit": "%"}
    assert tomllib.loads(find.toml)["sensors"][find.name] == keys
    holon = await machine.holon("bed", config=find.toml)
    shelly.heard.clear()
    await wake(find_wifi)
    await settle(4 * HOUR)
    assert (await holon.sensors.read(find.name)).value == 55 and shelly.heard == []
    await settle(2 * HOUR)
    assert (await holon.sensors.status(find.name)).state == "stale"
