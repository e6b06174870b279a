"""True accepts an offer, text rejects it, and other terms counter it."""

from datetime import datetime

now = datetime.fromisoformat(run.time).timestamp()
# The level does not show yet what was granted a moment ago.
granted = [(at, litres) for at, litres in saved.get("granted", []) if 0 <= now - at < settings.drawn_within_s]


def spare():
    try:
        level = sensors.level.read().value
    except HolonError:  # a broken sensor should not leave the beds dry
        return settings.ration, "my level is unknown"
    litres = (level - settings.reserve) / 100 * settings.capacity - sum(each for _, each in granted)
    return min(litres, settings.ration) if level < settings.low_below else litres, f"I am at {level:.0f} %"


def judge():
    wanted = offer.input.get("litres") if isinstance(offer.input, dict) else None
    if type(wanted) not in (int, float) or wanted <= 0:
        return 'ask with an input like {"litres": 10}'
    most, why = spare()
    if wanted <= most:
        saved["granted"] = [*granted, (now, wanted)]
        return True
    if most < 0.1:
        return f"{why}, and have none to spare"
    litres = int(most * 10) / 10
    return {"goal": f"{litres:g} litres", "input": {"litres": litres}, "text": why}


judge()
