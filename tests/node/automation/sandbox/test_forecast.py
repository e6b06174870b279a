"""The forecast plugin, against a stand-in that answers in Open-Meteo's shape."""

import json
import time
from urllib.parse import parse_qs, urlsplit

from holon_plugins import bundled


def forecast(**changes):
    start = int(time.time()) - 1800
    hourly = {
        "time": [start + 3600 * hour for hour in range(72)],
        "temperature_2m": [99, *range(1, 72)],
        "precipitation": [99, *[0.5] * 71],
        "precipitation_probability": [None, 80, *[None] * 70],
        "et0_fao_evapotranspiration": [0.25] * 72,
    }
    return json.dumps({"hourly": hourly | changes}).encode()


async def outlook(holon, web, latitude=52.5219):
    done = await holon.code(f"plugins.forecast.outlook({latitude}, 13.4132, 12, server={web.origin!r})")
    return done.error.message if done.error else done.value


async def test_the_coming_hours_are_summed_up_and_asked_for_once(live, web):
    web.serve("/v1/forecast", forecast())
    await live.plugin.add("forecast")
    assert web.grant in await outlook(live, web) and not web.requests
    await live.grant("forecast", [web.grant])
    for _ in range(2):
        summed = await outlook(live, web)
        assert summed | {"age_s": 0} == {
            "low": 1,
            "high": 12,
            "rain_mm": 6,
            "rain_chance": 80,
            "evaporation_mm": 3,
            "age_s": 0,
        }
    (request,) = web.requests
    assert parse_qs(urlsplit(request.path).query)["latitude"] == ["52.52"]


async def test_a_bad_answer_is_an_error_and_never_a_dry_day(live, web):
    await live.plugin.add("forecast", grant=[web.grant])
    for latitude, (body, status, words) in enumerate(
        [
            (b'{"error": true, "reason": "No such place"}', 400, "No such place"),
            (b"<html>Log in to the Wi-Fi", 200, "no forecast"),
            (forecast(precipitation=[0]), 200, "do not line up"),
            (forecast(precipitation=[None] * 72), 200, "does not cover"),
        ]
    ):
        web.serve("/v1/forecast", body, status)
        assert words in await outlook(live, web, latitude)


async def test_an_old_forecast_serves_while_the_server_is_down(live, web):
    source = bundled()["forecast"].source().replace("FRESH_S = 3600", "FRESH_S = 0")
    await live.plugin.add("forecast.py", source=source, grant=[web.grant])
    for body, status in ((forecast(), 200), (b"", 503)):
        web.serve("/v1/forecast", body, status)
        assert (await outlook(live, web))["rain_mm"] == 6
    assert len(web.requests) == 2
