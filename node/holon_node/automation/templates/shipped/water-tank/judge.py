"""True accepts an offer, text rejects it, and other terms counter it."""

from datetime import datetime

now = datetime.fromisoformat(run.time).timestamp()
# The level does not show yet what was granted a moment ago, or is still being drawn.
grants = saved.get("grants", [])
grants = [each for each in grants if 0 <= now - each["at"] < each["over_s"] + settings.drawn_within_s]


def spare():
    try:
        level = sensors.level.read().value
    except HolonError:  # a broken sensor should not leave the beds dry
        return settings.ration, "my level is unknown"
    litres = (level - settings.reserve) / 100 * settings.capacity - sum(each["litres"] for each in grants)
    return min(litres, settings.ration) if level < settings.low_below else litres, f"I am at {level:.0f} %"


def judge():
    wanted = offer.input.litres
    most, why = spare()
    if wanted <= most:
        saved["grants"] = [*grants, {"at": now, "litres": wanted, "over_s": offer.input.get("over_s", 0)}]
        return True
    if most < 0.1:
        return f"{why}, and have none to spare"
    litres = int(most * 10) / 10
    return {"goal": f"{litres:g} litres", "input": {**offer.input, "litres": litres}, "text": why}


judge()
