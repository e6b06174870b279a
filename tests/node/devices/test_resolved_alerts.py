"""`doctor` lists an alert about a device for as long as its cause lasts."""

from holon_node.devices import resolved_alerts
from tests.kit.cluster import settle
from tests.kit.doctor import standing
from tests.kit.relays import EspHome
from tests.node.devices.setups import HOUR, SOIL, alerts, armed, refused, report


async def test_a_failed_sensor_and_its_fallback_stand_until_it_is_back(cluster, monkeypatch):
    holon, _ = await armed(cluster, more=f'needs = ["soil"]\n{SOIL}')

    async def says(expected):
        await settle(400)
        assert await standing(holon) == expected
        with monkeypatch.context() as patched:  # as with the node stopped
            patched.setattr(resolved_alerts, "station_of", lambda _: None)
            assert await standing(holon) == expected

    await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": "nan"})
    await says({"sensor.fault", "output.fallback"})
    await report(cluster, "zigbee2mqtt/bed1", {"soil_moisture": 40})
    await says(set())


async def test_a_lost_off_stands_until_it_is_confirmed(cluster):
    holon, relay = await armed(cluster, EspHome)
    await holon.outputs.on("valve", "1m")
    relay.ignores = lambda topic, text: True
    await settle(120)
    assert await standing(holon) == {"output.unconfirmed"}
    await holon.machine.restart()
    await settle(60)
    assert await standing(holon) == {"output.unconfirmed"}
    relay.ignores = lambda topic, text: False
    await settle(60)
    assert "output.confirmed" in await alerts(holon)
    assert await standing(holon) == set()


async def test_a_run_that_a_crash_cut_short_stands_until_the_output_is_safe(cluster):
    holon, relay = await armed(cluster)
    await holon.outputs.on("valve", "2m")
    relay.ignores = lambda topic, text: True
    await holon.machine.restart()
    await settle(1)
    assert await standing(holon) == {"output.interrupted"}
    relay.ignores = lambda topic, text: False
    await settle(60)
    assert await standing(holon) == set()


async def test_an_output_that_came_on_by_itself_stands_until_it_has_had_a_run(cluster):
    holon, relay = await armed(cluster)
    relay.switch(True)
    await settle(HOUR)
    assert await standing(holon) == {"output.unexpected"}
    await holon.outputs.on("valve", "1m")
    await settle(400)
    assert await standing(holon) == set()


async def test_a_stop_stands_until_arm(cluster):
    holon, _ = await armed(cluster)
    await holon.machine.node.stop_all()
    await settle(5)
    assert await standing(holon) == {"output.stopped"}
    await holon.arm()
    assert await standing(holon) == set()


async def test_a_lost_broker_and_a_refusal_for_it_stand_until_it_is_back(cluster):
    holon, _ = await armed(cluster)
    cluster.broker.stop()
    await settle(600)
    with refused("cannot be switched"):
        await holon.outputs.on("valve", "1m")
    await settle(1)
    assert await standing(holon) == {"mqtt.lost", "output.refused"}
    cluster.broker.start()
    await settle(120)
    assert await standing(holon) == set()
