"""Against a real Home Assistant Core, on real time. Opt-in: see tests/kit/home_assistant.py."""

import json
import re

import pytest
import trio
from trio.to_thread import run_sync

from holon_node.adapters.system.websocket import connect
from holon_node.core.equipment import MqttLogin
from tests.end_to_end.processes import Node, wait_until
from tests.kit.cluster import Cluster
from tests.kit.home_assistant import HomeAssistant, opt_in
from tests.kit.home_assistant_stand_in import TOKEN, StandIn
from tests.kit.mosquitto import Mosquitto, until
from tests.kit.relays import EspHome
from tests.node.devices.setups import alerts, refused
from tests.zigbee import bridges

pytestmark = opt_in

RELAYS = "".join(
    f"""
  - switch:
      name: {name}
      command_topic: {name}/switch/relay/command
      state_topic: {name}/switch/relay/state
      availability_topic: {name}/status"""
    for name in ("plain", "restarted", "orphan")
)
ENTITIES = f"""
template:
  - switch:
      - {{name: broken, state: "{{{{ false }}}}", turn_on: [{{action: no.such}}], turn_off: []}}
  - trigger: [{{trigger: event, event_type: measured}}]
    sensor: [{{name: restored, unique_id: restored, state: "{{{{ trigger.event.data.value }}}}"}}]
mqtt:{RELAYS}
  - switch: {{name: assumed, unique_id: assumed, command_topic: assumed/switch/relay/command}}
  - switch: {{name: inner, unique_id: inner, command_topic: inner/switch/relay/command}}
  - switch: {{name: away, command_topic: away/set, state_topic: away/state, availability_topic: away/status}}
  - valve: {{name: ball, command_topic: ball/set, state_topic: ball/state}}
  - cover: {{name: vent, state_topic: vent/state, position_topic: vent/at, set_position_topic: vent/set}}
  - sensor: {{name: rain rate, state_topic: rain, unit_of_measurement: in/h, availability_topic: rain/status}}
"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("mosquitto")) as broker:
        yield broker


@pytest.fixture(scope="module")
def hass(tmp_path_factory, broker):
    with HomeAssistant(tmp_path_factory.mktemp("hass"), broker, ENTITIES) as hass:
        yield hass


@pytest.fixture
async def live(nursery, broker, caplog):
    cluster = Cluster(nursery)
    cluster.broker = broker
    yield cluster
    assert not [each.getMessage() for each in caplog.get_records("call") if each.exc_info]


async def holon_with(live, hass, tables, token=None):
    machine = await live.machine()
    machine.hardware.websockets[hass.websocket_url] = connect
    holon = await machine.holon("bed", config=hass.table + tables)
    await holon.secret.set("HASS", token or hass.token)
    return holon


async def armed(live, hass, entity, more=""):
    await hass.shows(entity, lambda state: state != "unavailable")
    holon = await holon_with(live, hass, f'[outputs.valve]\nhome_assistant = "{entity}"\n{more}')
    await output_shows(holon, problem=None, armed=False)

    async def is_heard():
        holon.warnings = " ".join((await holon.arm()).warnings)
        return "cannot be switched" not in holon.warnings

    await until(is_heard, "Home Assistant has told of the entity")

    async def is_free():
        return (await holon.outputs.status("valve")).available_s > 0

    await until(is_free, "it can be leased")
    return holon


async def _shows(status, wanted):
    async def look():
        found = await status()
        return found if all(getattr(found, key) == value for key, value in wanted.items()) else None

    return await until(look, f"it shows {wanted}")


async def output_shows(holon, **wanted):
    return await _shows(lambda: holon.outputs.status("valve"), wanted)


async def sensor_shows(holon, name, **wanted):
    return await _shows(lambda: holon.sensors.status(name), wanted)


async def test_the_stand_in_answers_as_the_real_one_does(nursery, hass):
    def shape(text):
        """Without the times, and what the node does not read."""
        text = re.sub(r"\d{10}\.\d+", "0", text)
        unread = "ha_version", "context", "message"

        def tidy(pairs):
            return {
                key: each
                for key, each in pairs
                if key not in unread
                and not key.startswith("translation")
                and not (key == "c" and "sensor.compared" not in each)
            }

        return json.loads(text, object_pairs_hook=tidy)

    async def talk(server, connecting, token):
        async with connecting as websocket:
            heard = [await websocket.receive()]

            async def say(count, **command):
                await websocket.send(json.dumps(command))
                heard.extend([await websocket.receive() for _ in range(count)])

            await say(1, type="auth", access_token=token)
            server.set_state("sensor.compared", "1", gone=1)
            await say(2, id=1, type="subscribe_entities", entity_ids=["sensor.compared", "sensor.none"])
            for state, attributes in ("1", {"gone": 1, "new": 2}), ("2", {"new": 2}), (None, {}), ("3", {}):
                if state is None:
                    server.remove("sensor.compared")
                else:
                    server.set_state("sensor.compared", state, **attributes)
                heard.append(await websocket.receive())
            server.set_state("sensor.compared", "3")  # of which no event tells
            await say(1, id=2, type="config/entity_registry/get", entity_id="sensor.compared")
            for number, entity in enumerate(("switch.none", "switch.away"), 3):
                call = {"domain": "switch", "service": "turn_on", "service_data": {}}
                await say(1, id=number, type="call_service", target={"entity_id": entity}, **call)
            await say(1, id=5, type="unsubscribe_events", subscription=1)
        return [shape(each) for each in heard]

    await hass.shows("switch.away", "unavailable")
    stand_in = StandIn(nursery)
    stand_in.set_state("switch.away", "unavailable")
    real = await talk(hass, connect(hass.websocket_url, None), hass.token)
    assert await talk(stand_in, stand_in.connect(), TOKEN) == real


async def test_sensors_are_converted_and_fail_one_by_one(live, hass):
    hass.set_state("weather.home", "rainy", temperature=41, temperature_unit="°F")
    hass.set_state("binary_sensor.door", "on")
    holon = await holon_with(
        live,
        hass,
        """
        [sensors]
        rain = { home_assistant = "sensor.rain_rate", unit = "mm/h" }
        air = { home_assistant = "weather.home", field = "temperature", unit = "°C" }
        door = { home_assistant = "binary_sensor.door" }
        typo = { home_assistant = "sensor.rian_rate" }
        """,
    )
    await sensor_shows(holon, "rain", fault="rain is unavailable in Home Assistant")
    await live.broker.publish("rain/status", "online", retain=True)
    await sensor_shows(holon, "rain", fault="rain is unknown to Home Assistant")
    await live.broker.publish("rain", "0.5", retain=True)
    await sensor_shows(holon, "rain", value=pytest.approx(12.7), unit="mm/h")
    await live.broker.publish("rain/status", "offline", retain=True)
    await sensor_shows(holon, "rain", state="fault", value=None)
    await sensor_shows(holon, "air", value=pytest.approx(5))
    await sensor_shows(holon, "door", value=1)
    assert "has no entity sensor.rian_rate" in (await holon.sensors.status("typo")).fault


async def test_a_timed_sensor_goes_by_home_assistants_last_report(live, hass):
    hass.set_state("sensor.timed", "5")
    await trio.sleep(3.1)
    table = '[sensors.air]\nhome_assistant = "sensor.timed"\nreports = "always"\nstale_after = "3s"'
    holon = await holon_with(live, hass, table)
    await sensor_shows(holon, "air", state="stale")
    assert await holon.history("sensor.reading") == []

    async def is_fresh():
        hass.set_state("sensor.timed", "5")
        return (await holon.sensors.status("air")).value == 5

    await until(is_fresh, "a report of the same value counts")


async def test_a_switch_is_confirmed_by_its_device_and_a_lost_off_is_repeated(live, hass):
    relay = await live.broker.plug(live.nursery, EspHome("plain"))
    holon = await armed(live, hass, "switch.plain")
    assert (await holon.outputs.on("valve", "5m")).confirmed == "on" and relay.is_on
    relay.ignores = lambda topic, text: True
    relay.heard.clear()
    live.nursery.start_soon(holon.outputs.off, "valve")
    await until(lambda: len(relay.heard) > 1, "off is repeated")
    await output_shows(holon, commanded="off", confirmed="on", evidence="sent")
    relay.ignores = lambda topic, text: False
    await output_shows(holon, confirmed="off", evidence="confirmed")
    assert not relay.is_on


@pytest.mark.parametrize("entity", ["switch.assumed", "valve.inner"])
async def test_an_assumed_state_is_only_an_echo_even_if_it_is_shown_as_a_valve(live, hass, entity):
    if entity == "valve.inner":
        await hass.shows("switch.inner", lambda state: True)
        hass.add_integration("switch_as_x", entity_id="switch.inner", target_domain="valve", invert=False)
    relay = await live.broker.plug(live.nursery, EspHome(entity.partition(".")[2]))
    holon = await armed(live, hass, entity)
    assert "only assumes its state" in holon.warnings
    await holon.outputs.on("valve", "5m")
    await until(lambda: relay.is_on, "it is on")
    relay.ignores = lambda topic, text: True
    await holon.outputs.off("valve")
    await output_shows(holon, commanded="off", confirmed="unknown", evidence="echoed")
    assert relay.is_on and hass.state(entity)["state"] in ("off", "closed")
    relay.ignores = lambda topic, text: False
    await until(lambda: not relay.is_on, "off is repeated")


async def test_the_echo_of_the_real_zigbee2mqtt_confirms_nothing_and_a_lost_off_is_made_good(live, hass):
    bridges.install()
    with bridges.Bridge(live.broker.port, {"tap": "TS0049"}, homeassistant={"enabled": True}) as bridge:
        holon = await armed(live, hass, "switch.tap")
        assert "comes from Zigbee2MQTT" in holon.warnings
        await holon.outputs.on("valve", "5m")
        await until(lambda: bridge.is_open("tap"), "it is open")
        bridge.order("lose", "tap", "off", "all")
        await holon.outputs.off("valve")
        await hass.shows("switch.tap", "off")
        await output_shows(holon, commanded="off", confirmed="unknown", evidence="echoed")
        assert bridge.is_open("tap")
        bridge.order("mend", "tap")
        await until(lambda: not bridge.is_open("tap"), "off is repeated")


async def test_a_service_that_fails_is_an_error(live, hass):
    holon = await armed(live, hass, "switch.broken", 'confirm_within = "3s"')
    with refused("Home Assistant refused turn_on for switch.broken: '.*no.such"):
        await holon.outputs.on("valve", "5m")


async def test_a_valve_is_confirmed_only_when_it_has_stopped_travelling(live, hass):
    await live.broker.publish("ball/state", "closed", retain=True)
    await hass.shows("valve.ball", "closed")
    holon = await armed(live, hass, "valve.ball")
    for switch, goal, passing, end in (
        (lambda: holon.outputs.on("valve", "5m"), "on", "opening", "open"),
        (lambda: holon.outputs.off("valve"), "off", "closing", "closed"),
    ):
        live.nursery.start_soon(switch)
        await output_shows(holon, commanded=goal, evidence="sent")
        await live.broker.publish("ball/state", passing)
        await output_shows(holon, confirmed="unknown", evidence="sent")
        await live.broker.publish("ball/state", end)
        await output_shows(holon, confirmed=goal, evidence="confirmed")
    assert await alerts(holon) == []


async def test_a_cover_goes_to_its_position_and_back_with_no_alert(live, hass):
    async def travel(task_status):
        async with live.broker.connect(MqttLogin(client="vent", **live.broker.login)) as session:
            await session.subscribe(["vent/set"])
            await session.publish("vent/at", b"0", True)
            await session.publish("vent/state", b"closed", True)
            task_status.started()
            at = 0
            while True:
                if (target := int((await session.receive()).payload)) != at:
                    await session.publish("vent/state", b"opening" if target > at else b"closing")
                    while at != target:
                        at += 10 if target > at else -10
                        await session.publish("vent/at", str(at).encode())
                        await trio.sleep(0.2)
                    await session.publish("vent/state", b"open" if at else b"closed")

    await live.nursery.start(travel)
    await hass.shows("cover.vent", "closed")
    holon = await armed(live, hass, "cover.vent", "position = true")
    await holon.outputs.set("valve", 60, "5m")
    await output_shows(holon, confirmed=60, evidence="confirmed")
    await holon.outputs.off("valve")
    await output_shows(holon, confirmed=0, evidence="confirmed")
    assert await alerts(holon) == []


async def test_a_revoked_token_is_named_and_a_new_one_works_at_once(live, hass):
    hass.set_state("sensor.guarded", "5")
    table = '[sensors.air]\nhome_assistant = "sensor.guarded"'
    holon = await holon_with(live, hass, table, await hass.new_token("revoked"))
    await sensor_shows(holon, "air", value=5)
    await hass.revoke_token("revoked")

    async def is_named():
        return any("refused the token" in each.text for each in (await holon.machine.node.doctor()).findings)

    await until(is_named, "doctor names the token")
    hass.set_state("sensor.guarded", "6")
    await holon.secret.set("HASS", hass.token)
    await sensor_shows(holon, "air", value=6)


async def test_a_restart_in_a_lease_ends_with_off_and_makes_no_old_state_fresh(live, hass):
    relay = await live.broker.plug(live.nursery, EspHome("restarted"))
    table = '[sensors.air]\nhome_assistant = "sensor.restored"\nreports = "always"'
    holon = await armed(live, hass, "switch.restarted", f'confirm_within = "5s"\n{table}')
    await hass.ask("fire_event", event_type="measured", event_data={"value": 5})
    await sensor_shows(holon, "air", value=5)
    measured_at = trio.current_time()
    await holon.outputs.on("valve", "6s")
    await run_sync(hass.stop)
    await until(lambda: holon.history("output.unconfirmed"), "the owner is told")
    assert relay.is_on
    await run_sync(hass.start)
    await output_shows(holon, confirmed="off", evidence="confirmed")
    assert not relay.is_on and len(relay.runs) == 1
    await hass.shows("sensor.restored", "5")
    least_s = trio.current_time() - measured_at - 1
    assert (await sensor_shows(holon, "air", value=5)).age_s > least_s


async def test_the_command_line_scans_and_makes_safe_with_the_node_stopped(live, hass, tmp_path):
    relay = await live.broker.plug(live.nursery, EspHome("orphan"))
    await hass.shows("switch.orphan", "off")

    def die_in_a_run(node):
        config = tmp_path / "holon.toml"
        config.write_text(
            live.broker.table + hass.table + '[outputs.valve]\nhome_assistant = "switch.orphan"'
        )
        node.start()
        node.run("new", "bed")
        node.run("secret", "set", "HASS", stdin=hass.token)
        node.run("apply", config)
        node.run("arm")
        wait_until(lambda: node.json("outputs")[0]["available_s"], "it can be leased")
        node.run("output", "valve", "on", "--for", "5m")
        node.kill()

    with Node(tmp_path / "home") as node:
        await run_sync(die_in_a_run, node)
        assert relay.is_on
        await run_sync(node.run, "make-safe")
        assert not relay.is_on
        scan = await run_sync(node.run, "sensors", "--scan", "--for", "1s")
        assert 'home_assistant = "valve.ball"' in scan.stdout


async def test_home_assistant_takes_the_nodes_discovery_messages(live, hass):
    relay = await live.broker.plug(live.nursery, EspHome("shown"))
    units = "°C", "°F", "K", "lx", "hPa", "kPa", "V", "%", "mm/h", "bananas"
    tables = "".join(f'[sensors.s{n}]\ntopic = "s"\nunit = "{unit}"\n' for n, unit in enumerate(units))
    tables += '[outputs.vent]\nesphome = "nobody/vent"\nposition = true\n'
    valve, mqtt = '[outputs.valve]\nesphome = "shown/relay"\n', f"{live.broker.table}home_assistant = true\n"
    logged = len(hass.log)
    holon = await live.holon("shown", config=mqtt + tables + valve)
    await holon.arm()
    await hass.shows("binary_sensor.shown_valve", "off")
    await live.broker.publish("s", "41")
    for number in range(len(units)):
        await hass.shows(f"sensor.shown_s{number}", "5.0" if units[number] == "°F" else "41.0")
    await live.broker.publish("s", "nan")
    await hass.shows("sensor.shown_s0", "unknown")
    await hass.shows("sensor.shown_vent", "unknown")
    await holon.outputs.on("valve", "5m")
    await hass.shows("binary_sensor.shown_valve", "on")
    relay.lose_wifi()
    await hass.shows("binary_sensor.shown_valve", "unknown")
    await holon.apply(mqtt + valve)
    await until(lambda: hass.state("sensor.shown_s0") is None, "the entity goes with its table")
    assert not re.findall(r"(?:WARNING|ERROR).*", hass.log[logged:])
