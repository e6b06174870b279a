"""The weather of the coming hours, from Open-Meteo. Its data is licensed CC BY 4.0.

It needs the grant http:https://api.open-meteo.com, or one for a server of your own.
"""

import math
import time
from typing import Any, TypedDict

from holon import Denied, HolonError, function, http, saved

SERVER = "https://api.open-meteo.com"
FRESH_S = 3600
USABLE_S = 24 * 3600  # while the server is out of reach
HOURS = 48

_SERIES = ("temperature_2m", "precipitation", "precipitation_probability", "et0_fao_evapotranspiration")


class Outlook(TypedDict):
    low: float
    high: float
    rain_mm: float
    rain_chance: float | None
    evaporation_mm: float | None
    age_s: int


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _fetch(server: str, latitude: float, longitude: float) -> dict[str, list[Any]]:
    asked = {"latitude": latitude, "longitude": longitude, "hourly": ",".join(_SERIES)}
    response = http.get(
        f"{server}/v1/forecast", params={**asked, "timeformat": "unixtime", "forecast_days": 4}
    )
    try:
        answer = response.json()
        if response.status != 200:
            raise HolonError(f"{server} refused: {str(answer['reason'])[:200]}")
        hourly = {name: list(answer["hourly"][name]) for name in ("time", *_SERIES)}
    except (ValueError, KeyError, TypeError):
        raise HolonError(f"{server} answered with status {response.status}, and no forecast.") from None
    if len({len(each) for each in hourly.values()}) > 1 or not all(map(_is_number, hourly["time"])):
        raise HolonError(f"{server} answered with hours that do not line up.")
    return hourly


@function(effect="idempotent")
def outlook(latitude: float, longitude: float, hours: int = 24, server: str = SERVER) -> Outlook:
    """Sums up the next `hours`: temperatures in °C, rain, its highest chance in %, and reference evaporation.

    It asks at most once an hour, and gives the server your place only to about a kilometre. While the server
    is out of reach, it answers from a forecast of up to a day old, as `age_s` shows.
    """
    if not (-90 <= latitude <= 90 and -180 <= longitude <= 180 and 1 <= hours <= HOURS):
        raise ValueError(f"latitude is -90 to 90, longitude -180 to 180, and hours 1 to {HOURS}")
    place, now = (server.rstrip("/"), round(latitude, 2), round(longitude, 2)), time.time()
    kept = saved.get(key := "{} {} {}".format(*place))
    if kept is None or not 0 <= now - kept["at"] < FRESH_S:
        try:
            kept = saved[key] = {"at": now, "hourly": _fetch(*place)}
        except HolonError as error:
            if isinstance(error, Denied) or kept is None or not 0 <= now - kept["at"] < USABLE_S:
                raise
    # Rain and evaporation are given for the hour that ends at each time.
    coming = [index for index, at in enumerate(kept["hourly"]["time"]) if now < at <= now + hours * 3600]
    warmth, rain, chance, evaporation = (
        [value for index in coming if _is_number(value := kept["hourly"][name][index])] for name in _SERIES
    )
    if min(len(warmth), len(rain)) < hours:
        raise HolonError(
            f"The forecast does not cover the next {hours} hours. Is this machine's clock right?"
        )
    return Outlook(
        low=min(warmth),
        high=max(warmth),
        rain_mm=round(sum(rain), 1),
        rain_chance=max(chance, default=None),
        evaporation_mm=round(sum(evaporation), 1) if len(evaporation) == hours else None,
        age_s=int(now - kept["at"]),
    )
