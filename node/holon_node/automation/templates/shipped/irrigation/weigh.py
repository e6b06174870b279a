"""How much water the bed should have now, if any, in how many cycles, and why."""

import math
import re
from datetime import datetime

MOST_CYCLES = 24
UNITS_S = {"d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}

valve, now = outputs.valve.status(), datetime.fromisoformat(run.time).timestamp()
# An unarmed bed counts what it would have used, so that it keeps the day's limit too.
imagined = [] if valve.armed else [each for each in saved.get("imagined", []) if 0 <= now - each[0] < 86_400]
left_today_s = (valve.max_per_day_s or math.inf) - valve.used_s - sum(seconds for _, seconds in imagined)


def in_seconds(duration):
    return sum(int(count) * UNITS_S[unit] for count, unit in re.findall(r"(\d+)([a-z]+)", duration))


is_soaking = valve.rest_s or (valve.idle_s is not None and valve.idle_s < in_seconds(settings.soak))
cycle_s = min(settings.get("cycle", math.inf), valve.max_on_s)
most_s = min(cycle_s * MOST_CYCLES, left_today_s) if "cycle" in settings else valve.available_s


def weigh():
    if valve.manual_s:
        return 0, "you have taken the valve over"
    if is_soaking:
        return 0, "the last watering is still soaking in"
    if valve.available_s < 1 or left_today_s < 1:
        return 0, "the valve's limits allow no watering now"
    share, why = 1, "a usual watering"
    if "latitude" in settings:
        try:
            day = plugins.forecast.outlook(settings.latitude, settings.longitude, server=settings.forecast)
        except HolonError:
            why = "a usual watering, for want of a forecast"
        else:
            rain, evaporation = day["rain_mm"], day["evaporation_mm"]
            if settings.get("outdoors") and rain >= 5:
                return 0, f"{rain:g} mm of rain is coming"
            if evaporation is not None:  # a fair summer's day takes about 4 mm
                share = min(max(evaporation / 4, 0.5), 1.5)
                why = f"{share * 100:.0f} % of a usual watering, as {evaporation:g} mm will evaporate"
    return max(1, min(settings.seconds * share, most_s, left_today_s)), why


seconds, why = weigh()
litres, cycles = seconds * settings.litres_a_minute / 60, math.ceil(seconds / cycle_s)
text = f"The soil is at {event.data.value:g} %: {why}{f', in {cycles} cycles' if cycles > 1 else ''}."
if seconds and not valve.armed:
    text += f" The valve is not armed. It would have watered for {seconds:.0f} s, about {litres:.1f} litres."
    emit("bed.unarmed", {"seconds": seconds, "text": text}, streams=["decisions"])
    saved["imagined"], litres = [*imagined, (now, seconds)], 0
elif seconds or why != saved.get("why"):  # the same reason to wait is told only once
    emit("bed.weighed", {"litres": round(litres, 1), "text": text}, streams=["decisions"])
saved["why"] = why
if litres:
    saved["dose"] = {
        "litres": litres,
        "cycles": cycles,
        "cycle_s": seconds / cycles,
        "over_s": min(seconds + (cycles - 1) * in_seconds(settings.cycle_soak), 86_400),
        "patience_s": in_seconds(settings.patience),
        "poured": [],
    }
{"litres": litres, "hold_off": not litres and not is_soaking}
