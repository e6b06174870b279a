"""Lights the lamps as late as still reaches the day's target, so that the sun does all that it can.

It counts on half of the sun that the rest of yesterday brought. If less comes, the day may end short.
"""

from copy import deepcopy
from datetime import datetime, timedelta

TRUST_IN_SUN = 0.5
LEASE_S = 3600
MARGIN_S = 1800  # it starts this early, and so needs no more than two looks an hour
SLACK_S = 3600  # once lit, the lamps go off early only if they can stay off for this long
WORTHWHILE_S = 600

moment = datetime.fromisoformat(run.time)
now, today = moment.timestamp(), moment.date().isoformat()
stored = saved.get("memory", {})
memory = {"day": None, "sun": {}, "yesterday": {}, "lit": None, "seen": 0, "unseen": 0} | deepcopy(stored)
lamps, measured = outputs.lamps.status(), sensors.daily_light.status().value
mol_a_second = settings.lamps_give / 1e6


def at(clock):
    hour, minute = map(int, clock.split(":")[:2])
    return moment.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(hours=hour, minutes=minute)


def count_lamps():
    """Adds up the lamps' light since the last look. `lit` has when that was, and when they were to go off."""
    if lit := memory["lit"]:
        seconds = max(0, min(now, lit["until"]) - lit["at"])
        was_cut_short = lit["real"] and not lamps.left_s and now < lit["until"]
        if not was_cut_short:  # or else it is not known for how long they were on
            memory["seen" if lit["real"] and settings.sees_lamps else "unseen"] += seconds * mol_a_second
    if memory["day"] != today:
        memory.update(day=today, yesterday=memory["sun"], sun={}, seen=0, unseen=0)


def sun_to_come():
    memory["sun"].setdefault(str(moment.hour), round(max(0, measured - memory["seen"]), 2))
    later = [mol for hour, mol in memory["yesterday"].items() if int(hour) > moment.hour]
    return TRUST_IN_SUN * (max(later) - min(later)) if later else 0


def say(event_type, text, topic=None):
    """With a topic, it is said once and not at every look."""
    if topic is None or topic != memory.get("said"):
        emit(event_type, {"text": text}, streams=["decisions"])
    memory["said"] = topic


def report(error):
    """A refusal is a concern, unless the node already lists the output's problem."""
    why = str(error)[:250] if error and not lamps.problem else None
    if why != memory.get("concern"):
        if why:
            concerns.open("held_back", f"the lamps are held back: {why}", fix="See `holon-node outputs`.")
        else:
            concerns.close("held_back")
        memory["concern"] = why


def seconds_wanted(had, is_on):
    left_s = at(settings.lit_until).timestamp() - now
    missing_s = (settings.target - had) / mol_a_second
    spare_s = left_s - (missing_s - sun_to_come() / mol_a_second)
    if now < at(settings.lit_from).timestamp() or spare_s > MARGIN_S + (SLACK_S if is_on else 0):
        return 0
    seconds = min(left_s, missing_s, LEASE_S)
    return seconds if seconds >= (1 if is_on else WORTHWHILE_S) else 0


def steer():
    lit, memory["lit"] = memory["lit"], None
    is_on = bool(lamps.left_s) if lamps.armed else bool(lit and not lit["real"] and now < lit["until"])
    had = measured + memory["unseen"]
    seconds = seconds_wanted(had, is_on)
    if lamps.armed:
        if is_on or lamps.rest_s or lamps.available_s >= 60:  # or else the guard is to say why not
            seconds = min(seconds, lamps.available_s)  # none while they cool
        if seconds:
            outputs.lamps.on(seconds=seconds)
        elif is_on:
            outputs.lamps.off()
    if seconds:
        memory["lit"] = {"at": now, "until": now + seconds, "real": lamps.armed}
    if (not is_on) if seconds else lit or is_on:
        about = "an estimated " if memory["unseen"] else ""
        text = f"with {about}{had:.1f} of the day's {settings.target:g} mol/m²."
        if not lamps.armed:
            say(
                "lamps.unarmed",
                f"The lamps are not armed. They would be {'on' if seconds else 'off'}, {text}",
            )
        else:
            say(
                "lamps.lit" if seconds else "lamps.dark",
                f"The lamps are {'on' if seconds else 'off'}, {text}",
            )


def check_hours():
    if (is_wrong := at(settings.lit_from) >= at(settings.lit_until)) != memory.get("crossed", False):
        memory["crossed"] = is_wrong
        if is_wrong:
            text = f"its lamps may be on from {settings.lit_from} until {settings.lit_until}, which is never."
            concerns.open("hours", text, fix="Set `lit_until` later on the same day, at most to 23:59.")
        else:
            concerns.close("hours")


check_hours()
count_lamps()
refusal = None
# If the light sensor has failed, the node keeps the lamps off, and an alert has gone out.
if measured is None or lamps.manual_s:
    memory["lit"] = None
else:
    try:
        steer()
    except HolonError as error:
        say("lamps.waiting", f"The lamps were not switched. {error}", error.code)
        refusal = error
report(refusal)
if memory != stored:
    saved["memory"] = memory
