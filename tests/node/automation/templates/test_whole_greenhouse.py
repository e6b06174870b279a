"""A whole greenhouse from the shipped templates: nothing is given but the answers to their questions."""

import pytest

from holon_node.demos.simulated_greenhouse import AIR, BEDS, PUMP, TOTAL, Relay
from tests.kit.cluster import settle
from tests.kit.glasshouse import Site, decisions

ZONE = {"timezone": "Europe/Berlin"}
LIT = {"lit_from": "00:01", "lit_until": "23:59", "target": 30}
PARTS = {
    "tank": ("water-tank", {}),
    "pump": (
        "pump",
        {"pump": PUMP, "valves": "bed1.valve, bed2.valve, bed3.valve", "meter": TOTAL, "counts": "yes"},
    ),
    **{f"bed{number}": ("irrigation", bed | {"seconds": 30}) for number, bed in enumerate(BEDS, start=1)},
    "vents": ("ventilation", {"least_on": 60}),
    "heating": ("heating", ZONE | {"air": AIR, "heater": "tasmota=heater", "frost": 16}),
    "humidity": ("humidity", {"humidity": "topic=house/humidity", "fogger": "tasmota=fogger"}),
    "lights": ("lights", ZONE | LIT | {"light": "topic=house/light", "lamps": "tasmota=lamps"}),
    "whole": ("greenhouse", {}),
}


@pytest.mark.slow
async def test_three_beds_a_pump_a_tank_a_meter_a_vent_a_heater_a_fogger_and_lights_need_no_code(
    cluster, monkeypatch
):
    site = Site(cluster, monkeypatch)
    house, heater, fogger, lamps = site.house, Relay(), Relay(), Relay()
    house.tasmota |= {"heater": heater, "fogger": fogger, "lamps": lamps}
    house.has_pump, house.cooling = True, 0
    anna = await site.part("anna")
    made = {name: await site.part(name, kind, beside=anna, **given) for name, (kind, given) in PARTS.items()}

    async def weather(minutes, air, humidity):
        house.air = air
        for _ in range(minutes * 3):
            site.wired.publish("house/humidity", str(humidity))
            site.wired.publish("house/light", "20")
            await site.live(20, every_s=20)

    await weather(1, air=18, humidity=70)
    for bed, soil in zip(house.beds, (29, 28, 28.5), strict=True):
        bed.soil = soil
    await weather(5, air=30, humidity=40)
    assert house.fan.state == "ON" and fogger.runs and not heater.runs
    order = sorted(range(3), key=lambda number: house.beds[number].valve.runs)
    assert order == [1, 2, 0] and len(house.pump.runs) == 3
    for number, bed in enumerate(house.beds, start=1):
        (booked,) = await made[f"bed{number}"].history("bed.watered")
        assert booked.data["litres"] == pytest.approx(bed.litres, abs=0.02) and bed.litres > 1.9
        assert booked.data["measured"] == "metered" and "from tank" in booked.data["text"]

    await weather(20, air=15, humidity=70)
    assert (heater.state, house.fan.state, lamps.state) == ("ON", "OFF", "ON")
    assert house.fan.runs[-1][1] <= heater.since
    for holon in made.values():
        await decisions(holon)  # no run has failed

    await anna.send("whole", "How are you doing?")
    await settle(10)
    first, *lines = (await anna.texts())[-1].split("\n")
    assert first == "All is well." and {line.partition(":")[0] for line in lines} == PARTS.keys() - {"whole"}
    assert (await anna.machine.node.health()).state == "fine"
