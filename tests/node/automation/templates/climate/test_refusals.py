import pytest

from tests.node.automation.templates.climate.house import amend, concerns, decisions

LATE = {"lit_from": "12:00", "lit_until": "14:00"}


@pytest.mark.parametrize(
    ("template", "output", "answers", "readings"),
    [
        ("heating", "heater", {"look_every": "10m"}, {"air": 2}),
        ("ventilation", "vent", {}, {"air": 30}),
        ("humidity", "fan", {"fan": "tasmota=fan"}, {"humidity": 95}),
        ("lights", "lamps", LATE, {"light": 0}),
    ],
)
@pytest.mark.slow
async def test_a_limit_that_refuses_is_a_concern_until_the_output_runs(
    house, template, output, answers, readings
):
    device = await house.relay(output)
    holon = await house.part(template, **answers)
    table, limit = f"[outputs.{output}]\n", 'max_per_day = "1m"\n'
    await amend(holon, table, table + limit)
    await house.live(50, every=5, **readings)
    assert not device.is_on and "max_per_day" in (await decisions(holon))[-1]
    assert "held back" in await concerns(holon)
    await amend(holon, limit, "")
    await house.live(15, every=5)
    assert device.is_on and "held back" not in await concerns(holon)
