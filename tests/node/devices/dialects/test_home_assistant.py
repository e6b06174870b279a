"""Home Assistant's entities as sensors and outputs, against its stand-in."""

import pytest

from holon_node.api.offline import check_config
from holon_node.devices.dialects.home_assistant.hub import HomeAssistantSettings
from holon_node.devices.dialects.home_assistant.scan import LISTED
from tests.kit.cluster import settle
from tests.kit.home_assistant_stand_in import TOKEN, StandIn
from tests.node.devices.setups import HOUR, SOIL, alerts, data, refused

AIR = '[sensors.air]\nhome_assistant = "sensor.air"\n'
TIMED = AIR + 'reports = "always"\nstale_after = "10m"\n'


@pytest.fixture
def hass(cluster):
    return StandIn(cluster.nursery)


def output(entity, more=""):
    return f'[outputs.valve]\nhome_assistant = "{entity}"\n{more}\n'


async def holon_with(cluster, hass, tables, token=TOKEN):
    machine = await cluster.machine()
    machine.hardware.websockets[hass.url] = hass.connect
    holon = await machine.holon("bed", config=hass.table + tables)
    await holon.secret.set("HASS", token)
    await settle()
    return holon


async def armed(cluster, hass, entity, more=""):
    holon = await holon_with(cluster, hass, output(entity, more))
    holon.warnings = " ".join((await holon.arm()).warnings)
    await settle(60)
    hass.calls.clear()
    return holon


async def sensor(holon, name="air"):
    await settle()
    return await holon.sensors.status(name)


async def shown(holon):
    status = await holon.outputs.status("valve")
    return status.confirmed, status.evidence


@pytest.mark.parametrize(
    ("pasted", "url"),
    [
        (
            " http://HomeAssistant.local:8123/lovelace/0?edit=1 ",
            "ws://homeassistant.local:8123/api/websocket",
        ),
        ("homeassistant.local:8123", "ws://homeassistant.local:8123/api/websocket"),
        ("192.168.1.20", "ws://192.168.1.20:8123/api/websocket"),
        ("http://pi/", "ws://pi:80/api/websocket"),
        ("HTTPS://home.example/api/", "wss://home.example:443/api/websocket"),
        ("wss://[fd00::1]:8443/api/websocket", "wss://[fd00::1]:8443/api/websocket"),
        ("ws://supervisor/core/websocket", "ws://supervisor:80/core/websocket"),
    ],
)
def test_a_url_is_taken_as_people_paste_it(pasted, url):
    for given in pasted, url:
        assert HomeAssistantSettings(url=given, token={"secret": "HASS"}).url == url


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (AIR, r"sensors.air.home_assistant: add a \[home_assistant\] table"),
        (output("switch.a"), r"add a \[home_assistant\] table"),
        ('[home_assistant]\nurl = "pi"', "long-lived access token"),
        ('[home_assistant]\ntoken = { secret = "A" }', "give its `url`"),
        ('[home_assistant]\nurl = "pi"\ntoken = "eyJhb"', "keep it out of the file"),
        (StandIn.table.replace("http", "mqtt"), "the address at which you open"),
        (StandIn.table.replace("8123", "81234"), "the address at which you open"),
        (StandIn.table.replace("//", "//me:pw@"), "leave the name and the password out"),
        (StandIn.table + 'ca = "/etc/ca.crt"', "starts with https"),
        (StandIn.table + AIR.replace("sensor.air", "Air temperature"), "give an entity's id"),
        (StandIn.table + AIR.replace("sensor.air", "sensor._air"), "give an entity's id"),
        (StandIn.table + output("lock.door"), "starts with one of switch, valve, cover"),
        (StandIn.table + output("switch.a", "position = true"), "only a valve or a cover"),
        (StandIn.table + output("switch.a") + output("Switch.A").replace("valve", "b"), "is the same device"),
    ],
)
def test_a_mistake_is_named_with_its_fix(text, error):
    with refused(error):
        check_config(text, "holon.toml")


@pytest.mark.parametrize(
    ("entity", "state", "attributes", "more", "value"),
    [
        ("sensor.air", "41.0", {"unit_of_measurement": "°F"}, 'unit = "°C"', 5),
        ("sensor.rain", "0.5", {"unit_of_measurement": "in/h"}, 'unit = "mm/h"', 12.7),
        (
            "weather.home",
            "rainy",
            {"dew_point": 50, "temperature_unit": "°F"},
            'field = "dew_point"\nunit = "C"',
            10,
        ),
        (
            "sensor.air",
            "9",
            {"unit_of_measurement": "°F", "battery": 80},
            'field = "battery"\nunit = "%"',
            80,
        ),
        ("sun.sun", "above_horizon", {"rising": False}, 'field = "rising"', 0),
        ("sun.sun", "above_horizon", {}, "", 1),
        ("binary_sensor.rain", "on", {}, "", 1),
        ("cover.door", "closed", {}, "", 0),
        ("sensor.float", "on", {}, "binary = true", 1),
        ("sensor.air", "off", {"unit_of_measurement": "°C"}, "", None),
        ("sensor.air", "nan", {}, "", None),
        ("sensor.air", "5", {"unit_of_measurement": "kPa"}, 'unit = "°C"', None),
        ("sensor.air", "5", {"unit_of_measurement": ["°C"]}, "", None),
        ("sensor.air", "5", {"list": [1, 2]}, 'field = "list"', None),
        ("sensor.air", "5", {}, 'field = "battery"', None),
    ],
)
async def test_a_state_is_a_converted_reading_or_a_fault(
    cluster, hass, entity, state, attributes, more, value
):
    hass.set_state(entity, state, **attributes)
    holon = await holon_with(cluster, hass, f'[sensors.air]\nhome_assistant = "{entity}"\n{more}')
    status = await sensor(holon)
    assert (status.state, status.value) == (
        ("fault", None) if value is None else ("ok", pytest.approx(value))
    )


async def test_a_sensor_is_believed_for_as_long_as_home_assistant_is_there(cluster, hass):
    hass.set_state("sensor.air", "5", signal=1)
    holon = await holon_with(cluster, hass, AIR)
    hass.set_state("sensor.air", "5", signal=2)
    await settle(3 * HOUR)
    assert (await sensor(holon)).value == 5
    assert await data(holon, "sensor.reading", "value") == [5]
    hass.stop()
    await settle(HOUR + 5)
    assert (await sensor(holon)).state == "stale"
    hass.set_state("sensor.air", "7")
    hass.start()
    await settle(6)
    assert (await sensor(holon)).value == 7


@pytest.mark.parametrize("tables", [AIR, TIMED], ids=["changes", "always"])
@pytest.mark.parametrize(
    ("state", "fault"),
    [("unavailable", "is unavailable"), ("unknown", "is unknown"), (None, "no entity sensor.air")],
)
async def test_an_entity_that_fails_is_a_fault_of_that_sensor_alone(cluster, hass, tables, state, fault):
    for entity in "sensor.air", "sensor.soil":
        hass.set_state(entity, "5")
    holon = await holon_with(cluster, hass, tables + AIR.replace("air", "soil"))
    for back in 6, 6:
        hass.remove("sensor.air") if state is None else hass.set_state("sensor.air", state)
        status = await sensor(holon)
        assert status.value is None and fault in status.fault
        assert (await sensor(holon, "soil")).value == 5
        hass.set_state("sensor.air", str(back))
        assert (await sensor(holon)).value == back


async def test_a_sensor_that_is_added_later_is_read_and_the_others_go_on(cluster, hass):
    for entity in "sensor.air", "sensor.soil":
        hass.set_state(entity, "5")
    holon = await holon_with(cluster, hass, AIR)
    await holon.apply(hass.table + AIR + AIR.replace("air", "soil"))
    assert (await sensor(holon, "soil")).value == 5
    hass.set_state("sensor.air", "6")
    assert (await sensor(holon)).value == 6
    assert [len(each.subscriptions) for each in hass.connections] == [1]


@pytest.mark.parametrize(("age_s", "state"), [(300, "ok"), (900, "stale")])
async def test_a_timed_reading_is_as_old_as_home_assistant_says(cluster, hass, age_s, state):
    hass.set_state("sensor.air", "5")
    await settle(age_s)
    status = await sensor(await holon_with(cluster, hass, TIMED))
    assert status.state == state
    assert status.age_s == (pytest.approx(age_s, abs=5) if state == "ok" else None)


async def test_a_report_of_the_same_value_keeps_a_timed_sensor_fresh(cluster, hass):
    hass.set_state("sensor.air", "5")
    holon = await holon_with(cluster, hass, TIMED)
    for _ in range(4):
        await settle(300)
        hass.set_state("sensor.air", "5")
    await settle(500)
    assert (await sensor(holon)).value == 5
    assert await data(holon, "sensor.reading", "value") == [5] * 5
    await settle(110)
    assert (await sensor(holon)).state == "stale"


@pytest.mark.parametrize("interruption", ["restart", "both restart", "unavailable", "unknown"])
async def test_a_state_that_is_restored_is_no_fresh_reading(cluster, hass, interruption):
    hass.set_state("sensor.air", "5")
    holon = await holon_with(cluster, hass, TIMED)
    await settle(400)
    if "restart" in interruption:
        hass.stop()
        hass.start()
    else:
        hass.set_state("sensor.air", interruption)
        await settle()
        hass.set_state("sensor.air", "5")
    if interruption == "both restart":
        await holon.machine.restart()
    await settle(100)
    status = await sensor(holon)
    assert (status.value, status.age_s) == (5, pytest.approx(500, abs=10))
    await settle(120)
    assert (await sensor(holon)).value is None


async def test_a_timed_sensor_takes_only_live_changes_if_it_may_not_ask_for_times(cluster, hass):
    hass.forbidden.add("render_template")
    hass.set_state("sensor.air", "5")
    holon = await holon_with(cluster, hass, TIMED)
    assert (await sensor(holon)).state == "waiting"
    hass.set_state("sensor.air", "6")
    assert (await sensor(holon)).value == 6


async def test_a_refused_token_is_named_and_seldom_tried_again_until_it_is_replaced(cluster, hass):
    hass.set_state("sensor.air", "5")
    holon = await holon_with(cluster, hass, AIR, token=f"{TOKEN}\n")
    assert (await sensor(holon)).value == 5
    hass.revoke(TOKEN)
    await settle(1800)
    assert hass.failed_logins == 4
    findings = (await holon.machine.node.doctor()).findings
    assert any("Home Assistant" in each.text and "refused the token" in each.text for each in findings)
    hass.tokens.add("new")
    hass.set_state("sensor.air", "6")
    await holon.secret.set("HASS", "new")
    assert (await sensor(holon)).value == 6


@pytest.mark.parametrize(
    "nonsense", ["<html>", "[]", '{"id": 1, "type": "event", "event": {"c": 3}}', "[" * 9999]
)
async def test_nonsense_is_no_reading_and_the_node_connects_again(cluster, hass, nonsense):
    hass.set_state("sensor.air", "5")
    holon = await holon_with(cluster, hass, AIR)
    (first,) = hass.connections
    first.inlet.send_nowait(nonsense)
    await settle(6)
    hass.set_state("sensor.air", "6")
    assert (await sensor(holon)).value == 6
    assert first not in hass.connections


@pytest.mark.parametrize("entity", ["switch.pump", "valve.bed", "cover.vent", "fan.roof"])
async def test_an_output_runs_for_its_lease_and_its_off_is_repeated_a_few_times(cluster, hass, entity):
    device = hass.add_device(entity)
    holon = await armed(cluster, hass, entity)
    assert "some integrations" in holon.warnings and "if this node or Home Assistant dies" in holon.warnings
    status = await holon.outputs.on("valve", 30)
    assert (status.confirmed, status.timer, device.is_on) == ("on", False, True)
    await settle(31)
    assert not device.is_on and await shown(holon) == ("off", "confirmed")
    await settle(HOUR)
    assert len(hass.calls) == 5 and len(set(hass.calls[1:])) == 1
    assert await alerts(holon) == []


async def test_a_lost_off_is_made_good_even_behind_an_echo_that_nothing_betrays(cluster, hass):
    device = hass.add_device("switch.pump")
    device.echoes = True
    holon = await armed(cluster, hass, "switch.pump")
    await holon.outputs.on("valve", 12)
    device.loses = lambda service: len(hass.calls) == 2
    await settle(13)
    assert device.is_on
    await settle(2)
    assert not device.is_on


ZIGBEE = {"platform": "mqtt", "unique_id": "0xa4c138a4716e0c02_switch_z2m"}
WRAPPER = {"platform": "switch_as_x", "options": {"switch_as_x": {"entity_id": "switch.inner"}}}


@pytest.mark.parametrize(
    ("entity", "attributes", "registry", "more", "why"),
    [
        ("switch.pump", {"assumed_state": True}, {}, "", "only assumes its state"),
        ("switch.pump", {}, {"switch.pump": ZIGBEE}, "", "comes from Zigbee2MQTT"),
        ("valve.bed", {}, {"valve.bed": WRAPPER, "switch.inner": ZIGBEE}, "", "comes from Zigbee2MQTT"),
        ("valve.bed", {}, {"valve.bed": WRAPPER}, "", "only assumes its state"),
        ("switch.all", {"entity_id": ["switch.a"]}, {}, "", "a group's state"),
        ("input_boolean.water", {}, {}, "", "no device behind it"),
        ("switch.pump", {}, {}, "echoes = true", "its table says"),
    ],
)
async def test_an_echo_never_confirms(cluster, hass, entity, attributes, registry, more, why):
    hass.registry = registry
    hass.set_state("switch.inner", "off", assumed_state="switch.inner" not in registry)
    device = hass.add_device(entity, **attributes)
    device.echoes = True
    holon = await armed(cluster, hass, entity, more)
    assert why in holon.warnings
    await holon.outputs.on("valve", 12)
    await settle()
    assert device.is_on and await shown(holon) == ("unknown", "echoed")
    device.loses = lambda service: True
    await settle(120)
    assert device.is_on and await shown(holon) == ("unknown", "echoed")
    assert (await holon.machine.node.make_safe())[0].safe == ()
    device.loses = lambda service: False
    await settle(60)
    assert not device.is_on


async def test_an_off_that_is_not_even_echoed_is_an_alert(cluster, hass):
    device = hass.add_device("switch.pump")
    holon = await armed(cluster, hass, "switch.pump", "echoes = true")
    await holon.outputs.on("valve", 5)
    device.loses = lambda service: True
    await settle(20)
    (text,) = await data(holon, "output.unconfirmed", "text")
    assert "Home Assistant shows it as on" in text


@pytest.mark.parametrize("more", ["", "echoes = true"])
async def test_an_output_that_somebody_switches_on_there_is_made_safe_at_once(cluster, hass, more):
    device = hass.add_device("switch.pump")
    await armed(cluster, hass, "switch.pump", more)
    await settle(HOUR)
    device.move(100)
    await settle()
    assert not device.is_on


async def test_a_successful_call_is_only_sent_and_an_old_state_does_not_confirm(cluster, hass):
    device = hass.add_device("switch.pump", watts=0)
    holon = await armed(cluster, hass, "switch.pump")
    device.loses = lambda service: True
    with refused("did not confirm"):
        await holon.outputs.on("valve", 60)
    hass.set_state("switch.pump", "off", watts=40)
    await settle()
    hass.set_state("switch.pump", "unavailable")
    await settle()
    hass.set_state("switch.pump", "off", watts=40)
    await settle(20)
    assert (await shown(holon))[1] == "sent"


@pytest.mark.parametrize(
    ("entity", "state", "more", "why"),
    [
        ("switch.pump", None, "", "Home Assistant has no entity switch.pump"),
        ("switch.pump", "unavailable", "", "switch.pump is unavailable"),
        ("cover.vent", "closed", "position = true", "takes no position"),
    ],
)
async def test_an_entity_that_cannot_be_switched_is_named_and_never_leased(
    cluster, hass, entity, state, more, why
):
    if state:
        hass.add_device(entity)
        hass.set_state(entity, state, supported_features=3)
    holon = await armed(cluster, hass, entity, more)
    assert why in holon.warnings
    with refused(why):
        await (holon.outputs.set("valve", 40, 60) if more else holon.outputs.on("valve", 60))
    if not more:
        assert (await holon.machine.node.make_safe())[0].unconfirmed == ("valve",)


async def test_a_service_that_fails_is_an_error_in_its_own_words(cluster, hass):
    device = hass.add_device("switch.pump")
    holon = await armed(cluster, hass, "switch.pump")
    hass.errors["turn_on"] = "Device is\nnot responding"
    with refused(r"refused turn_on for switch.pump: 'Device is\\nnot responding'"):
        await holon.outputs.on("valve", 60)
    assert not device.is_on


@pytest.mark.parametrize(
    ("entity", "features", "position"),
    [("valve.bed", 3, None), ("cover.vent", 15, None), ("cover.vent", 15, 60)],
)
async def test_a_valve_or_cover_that_travels_raises_no_alert(cluster, hass, entity, features, position):
    device = hass.add_device(entity, travel_s=40, supported_features=features)
    holon = await armed(cluster, hass, entity, "position = true" if position else "")
    await (holon.outputs.set("valve", position, 100) if position else holon.outputs.on("valve", 100))
    await settle(30)
    assert device.position == (position or 100) and await shown(holon) == (position or "on", "confirmed")
    await settle((await holon.outputs.status("valve")).left_s + 10)
    assert device.is_on and (await shown(holon))[1] == "sent"
    assert [each for each in (await holon.machine.node.doctor()).findings if "valve" in each.text] == []
    await settle(300)
    assert not device.is_on and await shown(holon) == (0 if position else "off", "confirmed")
    assert await alerts(holon) == []


@pytest.mark.parametrize("more", ["", "position = true"])
async def test_a_cover_that_somebody_opens_there_is_turned_back_on_its_way(cluster, hass, more):
    device = hass.add_device("cover.vent", travel_s=40, supported_features=15)
    holon = await armed(cluster, hass, "cover.vent", more)
    device.obey("open_cover", {})
    await settle(20)
    assert not device.is_on and await alerts(holon) == ["output.unexpected"]


@pytest.mark.parametrize("reconnects", [False, True])
async def test_a_valve_that_jams_as_it_closes_is_an_alert(cluster, hass, reconnects):
    device = hass.add_device("valve.bed", travel_s=10)
    holon = await armed(cluster, hass, "valve.bed")
    await holon.outputs.on("valve", 20)
    device.jams = True
    await settle(11)
    if reconnects:
        hass.stop()
        hass.start()
    await settle(130)
    (text,) = await data(holon, "output.unconfirmed", "text")
    assert "still closing" in text


@pytest.mark.parametrize("away_s", [10, 100])
async def test_a_lease_that_spans_a_restart_of_home_assistant_ends(cluster, hass, away_s):
    device = hass.add_device("switch.pump")
    holon = await armed(cluster, hass, "switch.pump")
    await holon.outputs.on("valve", 60)
    hass.stop()
    await settle(away_s)
    assert (await shown(holon))[0] == "unknown"
    assert ("output.unconfirmed" in await alerts(holon)) == (away_s > 60)
    hass.start()
    await settle(6)
    assert device.is_on == (away_s < 60)
    await settle(50)
    assert not device.is_on and await shown(holon) == ("off", "confirmed")


async def test_a_node_that_was_killed_in_a_run_makes_it_safe_when_it_starts(cluster, hass):
    device = hass.add_device("switch.pump")
    holon = await armed(cluster, hass, "switch.pump")
    await holon.outputs.on("valve", 60)
    await holon.machine.crash()
    await settle(100)
    assert device.is_on
    await holon.machine.start()
    await settle()
    assert not device.is_on


async def test_the_authority_for_https_is_the_one_in_the_table(cluster, hass):
    authorities = []
    hass.url, hass.table = hass.url.replace("ws:", "wss:"), hass.table.replace("http:", "https:")
    connect, hass.connect = hass.connect, lambda url, ca: authorities.append(ca) or connect()
    await holon_with(cluster, hass, f'ca = "/etc/home-ca.crt"\n{AIR}')
    assert authorities == ["/etc/home-ca.crt"]


async def test_states_follow_their_announcement_again_once_home_assistant_has_subscribed(cluster):
    await cluster.holon("bed", config="[mqtt]\nhome_assistant = true\n" + SOIL)
    await settle(100)
    cluster.broker.publish("homeassistant/status", "online")
    await settle(1)
    cluster.broker.log.clear()
    await settle(15)
    assert [text for _, topic, text in cluster.broker.log if topic.endswith("sensors/soil")] == ["None"] * 2


async def test_no_grant_may_name_home_assistant(cluster, hass):
    hass.add_device("switch.pump")
    holon = await holon_with(cluster, hass, output("switch.pump"))
    with refused("the Home Assistant of bed"):
        await holon.grant("installer", ["http://hass.test:8123"])


async def test_a_scan_lists_what_a_grower_needs_first_as_tables_that_can_be_applied(cluster, hass):
    for number in range(LISTED):
        hass.set_state(f"sensor.a{number}", "1", unit_of_measurement="W")
    hass.set_state("sensor.zone", "41", unit_of_measurement="°F", device_class="temperature")
    hass.set_state("sensor.soil", "unavailable", unit_of_measurement="%", device_class="moisture")
    hass.set_state("sensor.next_dawn", "2026-01-01T07:00:00+00:00")
    hass.set_state("weather.home", "rainy", humidity=80)
    hass.add_device("cover.vent", supported_features=15)
    hass.add_device("switch.pump")
    holon = await holon_with(cluster, hass, "")
    scan = await holon.sensors.scan(listen=1)
    found = {each.keys["home_assistant"]: each for each in scan.finds}
    assert (found["sensor.zone"].value, found["sensor.zone"].keys["unit"]) == (41, "°F")
    assert found["sensor.soil"].value == "unavailable" and "sensor.next_dawn" not in found
    assert found["weather.home"].keys["field"] == "humidity" and found["cover.vent"].keys["position"]
    assert len(found) == LISTED and [f"Only {LISTED} of" in each for each in scan.problems] == [True]
    chosen = "sensor.zone", "weather.home", "cover.vent", "switch.pump"
    await holon.apply(hass.table + "\n".join(found[each].toml for each in chosen))
    await settle()
    assert {each.value for each in await holon.sensors.list()} == {41, 80}


async def test_a_scan_says_why_it_could_not_ask_home_assistant(cluster, hass):
    holon = await holon_with(cluster, hass, "", token="wrong")
    (problem,) = (await holon.sensors.scan(listen=1)).problems
    assert "hass.test:8123 is out of reach: it refused the token" in problem
