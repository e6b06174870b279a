"""Against a real broker, on real time."""

import pytest
import trio

from holon_node.adapters.mqtt import session
from tests.kit.mosquitto import PASSWORD, USERNAME, until
from tests.kit.relays import EspHome, Tasmota, Zigbee
from tests.node.devices.setups import SOIL, alerts, as_code, data, each_dialect, refused, valve


async def shows(holon, **wanted):
    async def look():
        status = await holon.outputs.status("valve")
        return all(getattr(status, key) == value for key, value in wanted.items())

    await until(look, f"the valve shows {wanted}")


async def armed(live, kind, more=""):
    relay = await live.broker.plug(live.nursery, kind("valve1"))
    holon = await live.holon("bed", config=live.broker.table + valve(kind, more))
    await holon.arm()
    await shows(holon, settled=True)
    return holon, relay


async def sensor_shows(live, holon, topic, payload, **wanted):
    """It is sent again and again, since nothing says when the node has subscribed."""

    async def look():
        await live.broker.publish(topic, payload)
        status = (await holon.sensors.list())[0]
        return all(getattr(status, key) == value for key, value in wanted.items())

    await until(look, f"the sensor shows {wanted}")


async def finding(holon, text):
    async def look():
        return any(text in each.text for each in (await holon.machine.node.doctor()).findings)

    await until(look, f"doctor says {text}")


@each_dialect
async def test_each_dialect_switches_and_confirms(live, kind):
    holon, relay = await armed(live, kind)
    assert (await holon.outputs.on("valve", "5m")).confirmed == "on"
    assert relay.is_on
    await holon.outputs.off("valve")
    await shows(holon, confirmed="off")
    assert not relay.is_on and len(relay.runs) == 1


async def test_a_lost_off_is_repeated_until_confirmed_with_an_alert(live):
    """A valve left open by a lost command, as reported at
    https://github.com/petergridge/Irrigation-V5/issues/296
    """
    holon, relay = await armed(live, Zigbee, 'confirm_within = "1500ms"')
    await holon.outputs.on("valve", "5m")
    relay.ignores = lambda topic, text: "OFF" in text
    relay.heard.clear()
    assert not (await holon.outputs.off("valve")).settled
    await finding(holon, "valve has not confirmed that it is off")
    assert relay.is_on
    relay.ignores = lambda topic, text: False
    await shows(holon, confirmed="off")
    assert sum("OFF" in text for _, text in relay.heard) >= 3
    assert await alerts(holon) == ["output.unconfirmed", "output.confirmed"]


async def test_when_wifi_drops_the_devices_timer_closes_it_and_we_show_unknown(live):
    """A relay left on when Wi-Fi dropped, as reported at
    https://github.com/rgc99/irrigation_unlimited/issues/43
    """
    holon, relay = await armed(live, Tasmota)
    await holon.outputs.on("valve", 2)
    relay.lose_wifi()
    relay.heard.clear()
    await shows(holon, confirmed="unknown", problem="its device is offline")
    await until(lambda: not relay.is_on, "its own timer closes it")
    await shows(holon, commanded="off", confirmed="unknown")
    assert not relay.heard
    relay.find_wifi()
    await shows(holon, commanded="off", confirmed="off")


async def test_off_is_sent_on_time_though_the_devices_timer_runs_far_too_long(live):
    """A device timer that ran far too long, as reported at
    https://github.com/Koenkk/zigbee2mqtt/issues/27465
    """
    holon, relay = await armed(live, Zigbee)
    relay.timer_factor = 1000
    await holon.outputs.on("valve", 2)
    await until(lambda: not relay.is_on, "it is closed")
    assert [text for topic, text in relay.heard if topic.endswith("/set")][-1] == '{"state": "OFF"}'
    assert await data(holon, "output.off", "reason") == ["time"]


async def test_error_codes_nan_and_unavailable_are_faults_never_readings(live):
    """A sensor's error code taken for a reading, as reported at
    https://github.com/kizniche/Mycodo/issues/404
    """
    config = '[sensors.air]\nesphome = "shed/ds18b20"'
    holon, topic = await live.holon("bed", config=live.broker.table + config), "shed/sensor/ds18b20/state"
    for bad in ("85", "-127.0", "nan", "unavailable", ""):
        await sensor_shows(live, holon, topic, "21.5", state="ok", value=21.5)
        await sensor_shows(live, holon, topic, bad, state="fault", value=None)
    assert set(await data(holon, "sensor.reading", "value")) == {21.5}
    assert await data(holon, "sensor.fault", "reason") == ["invalid"] * 5


async def test_a_sensor_that_falls_silent_sends_the_heater_to_its_fallback(live):
    """A heater left on by a silent sensor, as reported at
    https://github.com/home-assistant/core/issues/63419
    """
    more = 'needs = "air"\n[sensors.air]\ntopic = "air"\nstale_after = "%s"'
    holon, relay = await armed(live, Tasmota, more % "1h")
    await sensor_shows(live, holon, "air", "2", state="ok")
    await as_code(holon, "outputs.on", name="valve", seconds=300)
    await holon.apply(live.broker.table + valve(Tasmota, more % "500ms"))
    await until(lambda: not relay.is_on, "the heater is off")
    assert (await holon.sensors.status("air")).state == "stale"
    assert await alerts(holon) == ["sensor.fault", "output.fallback"]


async def test_a_retained_message_is_neither_a_command_nor_a_reading_nor_a_confirmation(live):
    """An old retained message taken for a new one, as reported at
    https://github.com/arendst/Tasmota/issues/5228
    """
    broker = live.broker
    await broker.publish("zigbee2mqtt/bed1", '{"soil_moisture": 3}', retain=True)
    await broker.publish("stat/valve1/POWER", "OFF", retain=True)
    holon = await live.holon("bed", config=broker.table + SOIL + valve())
    await holon.arm()
    await sensor_shows(live, holon, "zigbee2mqtt/bed1", '{"soil_moisture": 40}', value=40)
    assert set(await data(holon, "sensor.reading", "value")) == {40}
    status = await holon.outputs.status("valve")
    assert (status.confirmed, status.settled) == ("unknown", False)

    relay = await broker.plug(live.nursery, Tasmota("valve1"))
    await shows(holon, settled=True)
    await holon.outputs.on("valve", "5m")
    relay.lose_wifi()
    relay.heard.clear()
    relay.find_wifi()  # it is now given any command that was retained
    await until(lambda: ("cmnd/valve1/STATUS", "5") in relay.heard, "the node greets it")
    assert ("cmnd/valve1/POWER", "ON") not in relay.heard


async def test_a_reading_that_its_device_publishes_as_retained_counts_when_it_is_new(live):
    holon = await live.holon("bed", config=live.broker.table + '[sensors.air]\nesphome = "shed/air"')

    async def is_read():
        await live.broker.publish("shed/sensor/air/state", "7.5", retain=True)
        return (await holon.sensors.status("air")).value == 7.5

    await until(is_read, "it is read")


async def test_through_a_broker_restart_off_arrives_no_on_is_queued_and_readings_resume(live):
    holon, relay = await armed(live, EspHome, SOIL)
    await holon.outputs.on("valve", "5m")
    live.broker.stop()
    await shows(holon, confirmed="unknown")
    with refused("the broker is out of reach"):
        await holon.outputs.on("valve", "5m")
    with trio.move_on_after(0.1):
        await holon.outputs.off("valve")
    await finding(holon, f"the broker 127.0.0.1:{live.broker.port} is out of reach")
    assert relay.is_on
    live.broker.start()
    await shows(holon, confirmed="off", settled=True)
    await sensor_shows(live, holon, "zigbee2mqtt/bed1", '{"soil_moisture": "23.5"}', value=23.5)
    assert not relay.is_on and len(relay.runs) == 1


async def test_a_password_and_tls_work_and_each_mistake_in_them_is_named(live):
    broker = live.broker
    table = f'[mqtt]\nport = {broker.tls_port}\nusername = "{USERNAME}"\npassword = {{ secret = "MQTT" }}\n'
    trusted = f'tls = true\nca = "{broker.ca}"\n'
    holon = await live.holon("bed", config=table + trusted + SOIL)
    await finding(holon, "has no secret called MQTT")
    await holon.secret.set("MQTT", "wrong")
    await finding(holon, "it refused the username or the password")
    await holon.secret.set("MQTT", PASSWORD)
    await sensor_shows(live, holon, "zigbee2mqtt/bed1", '{"soil_moisture": 31}', value=31)
    for mistake, named in (
        ("tls = true\n", "its certificate is not trusted"),
        (trusted + 'host = "localhost"\n', "not valid for 'localhost'"),
        ('tls = true\nca = "/no/such.crt"\n', "the `ca` file /no/such.crt cannot be used"),
        ("", "need `tls = true`?"),
    ):
        await holon.apply(table + mistake + SOIL)
        await finding(holon, named)
    assert PASSWORD not in str(await holon.history())


async def test_an_oversized_message_is_a_fault_and_the_connection_goes_on(live):
    holon = await live.holon("bed", config=live.broker.table + '[sensors.air]\ntopic = "air"')
    await sensor_shows(live, holon, "air", "1" * 100_000, state="fault")
    await sensor_shows(live, holon, "air", "5", value=5)


@pytest.mark.parametrize("greets", [False, True])
async def test_a_broker_that_falls_silent_is_given_up(nursery, monkeypatch, greets):
    monkeypatch.setattr(session, "KEEP_ALIVE_S", 1)
    monkeypatch.setattr(session, "CONNECT_S", 60 if greets else 0.2)

    async def mute(stream):
        await stream.receive_some()
        if greets:
            await stream.send_all(bytes.fromhex("2003000000"))
        await trio.sleep_forever()

    (listener,) = await nursery.start(
        lambda task_status: trio.serve_tcp(mute, 0, host="127.0.0.1", task_status=task_status)
    )
    with pytest.raises(session.Unreachable, match="fell silent" if greets else "does not answer"):
        async with session.connect(
            session.MqttLogin("127.0.0.1", listener.socket.getsockname()[1], "x")
        ) as opened:
            await opened.receive()
