"""Decides where the vent should be, moves it, and tells the heating and the fogger what it is doing.

The first of these that applies wins: wind, overheating, a heater at work, rain, warmth, humidity.
The least time closed is the output's `rest`, which the node enforces.
"""

from contextlib import suppress
from copy import deepcopy
from datetime import datetime

# Air answers a vent within minutes, and strongly. Going the whole way at each look would make it hunt.
DAMPING = 0.2
LEAST_MOVE = 10
HUMIDITY_BAND = 5
BLIND_TO_WIND = 30  # the widest position while the wind gauge has failed
REMEMBERED_S = 3600  # a heater's target, after its notice has run out

now = datetime.fromisoformat(run.time).timestamp()
stored = saved.get("memory", {})
memory = {"heard": {}, "told": {}, "why": None, "moved": 0, "opened": 0, "would": 0} | deepcopy(stored)
vent, gauges = outputs.vent.status(), {each.name: each for each in sensors.list()}
partners = [each for each in peers() if {"heating", "humidity"}.intersection(each.charter.domains)]
air, has_position = gauges["air"].value, isinstance(vent.safe, int)
# Unarmed, it steers an imagined vent.
position = (vent.commanded if has_position else 100) if vent.left_s else 0 if vent.armed else memory["would"]


def within(time, seconds):
    return 0 <= now - time < seconds


def listen():
    if event.type == "message.received":
        memory["heard"][event.data.peer] = {**event.data.data, "at": now}


def heard(doing):
    notices = memory["heard"].values()
    return any(each["climate"] == doing and within(each["at"], each.get("seconds", 0)) for each in notices)


def setpoint():
    """It stays clear of what a heater aims for, or the two would take turns all night."""
    recent = (each for each in memory["heard"].values() if within(each["at"], REMEMBERED_S))
    return max([settings.setpoint, *(e["heats_to"] + settings.band for e in recent if "heats_to" in e)])


def worst(name):
    """A gust counts although it has passed. Once the vent is shut for it, so does any within `calm_for`."""
    values = [gauges[name].value or 0] if name in gauges else [0]
    if event.type == "sensor.reading" and event.data.sensor == name:
        values.append(event.data.value)
    if name in gauges and memory["why"] == name:
        values += [each.high for each in getattr(sensors, name).series(over=settings.calm_for).points]
    return max(values)


def for_warmth(target):
    is_open = position and memory["why"] != "humidity"
    if air < target - settings.band or (not is_open and air <= target):
        return 0
    if not has_position:
        return 100
    # Shut at `band` below the setpoint, half open at it, and wide open at `band` above.
    error = (air - target) / max(settings.band, 0.5)
    move = DAMPING * (50 + 50 * error - position)
    is_settling = within(memory["moved"], min(300, settings.lease_s / 12))
    if is_open and (is_settling or (abs(move) < LEAST_MOVE and abs(error) <= 1)):
        return position
    step = max(5, 5 * round(abs(move) / 5))
    return min(100, max(LEAST_MOVE, position + (step if move > 0 else -step)))


def for_humidity():
    goes_on = position and memory["why"] == "humidity"
    is_humid = heard("needs_air")
    if "humid_above" in settings and (humidity := gauges["humidity"].value) is not None:
        is_humid |= humidity > settings.humid_above - (HUMIDITY_BAND if goes_on else 0)
    # A heater that is out of reach may be fighting a frost, and cannot say so.
    may_chill = all(each.online for each in partners if "heating" in each.charter.domains)
    if is_humid and may_chill and air > settings.air_above + (0 if goes_on else 1):
        return round(settings.airing) if has_position else 100
    return 0


def decide():
    """The position, a word for the reason, and a sentence."""
    target, is_hot = setpoint(), air > max(settings.hot_above, settings.setpoint)
    if "wind_above" in settings and (wind := worst("wind")) > settings.wind_above:
        return 0, "wind", f"The wind has reached {wind:g} m/s."
    if heard("heating") and not is_hot:
        return 0, "heating", "The heater needs it shut."
    wanted, why, text = for_warmth(target), "warmth", f"The setpoint is {target:.3g} °C."
    if (airing := for_humidity()) > wanted:
        wanted, why, text = airing, "humidity", "The air is humid."
    if is_hot:
        wanted, why = 100, "overheated"
    is_blind = "wind" in gauges and gauges["wind"].state in ("stale", "fault")
    if is_blind and has_position and wanted > BLIND_TO_WIND:
        wanted, text = BLIND_TO_WIND, "The wind gauge has failed."
    if not is_hot and worst("rain") > 0:
        return min(wanted, round(settings.rain_position) if has_position else 0), "rain", "It is raining."
    if position and not wanted and within(memory["opened"], settings.least_on_s):
        return position, memory["why"], text
    return wanted, why, text


def say(event_type, text, topic=None):
    """With a topic, it is said once and not at every look."""
    if topic is None or topic != memory.get("said"):
        emit(event_type, {"text": text, "air": air}, streams=["decisions"])
    memory["said"] = topic


def report(error):
    """A refusal is a concern, unless the node already lists the output's problem."""
    why = str(error)[:250] if error and not vent.problem else None
    if why != memory.get("concern"):
        if why:
            concerns.open("held_back", f"the vent is held back: {why}", fix="See `holon-node outputs`.")
        else:
            concerns.close("held_back")
        memory["concern"] = why


def move(wanted):
    seconds = min(settings.lease_s, vent.available_s or settings.lease_s)  # with none, the guard says why
    if not wanted:
        outputs.vent.off()
    elif has_position:
        outputs.vent.set(position=wanted, seconds=seconds)
    else:
        outputs.vent.on(seconds=seconds)


def steer():
    wanted, memory["why"], text = decide()
    if wanted == position:
        if vent.left_s and vent.left_s < settings.lease_s / 2 and vent.available_s > vent.left_s:
            move(wanted)
        elif not wanted and air > settings.setpoint and memory["why"] != "warmth":
            say("vent.waiting", f"The vent stays shut at {air:g} °C. {text}", memory["why"])
        return position
    if not position and vent.armed and vent.rest_s:
        return position
    done = "closed" if not wanted else "moved" if position else "opened"
    what = f"{done} to {wanted} %" if has_position and wanted else done
    if vent.armed:
        move(wanted)
        say(f"vent.{done}", f"The vent {what} at {air:g} °C. {text}")
    else:
        say("vent.unarmed", f"The vent is not armed. It would have {what} at {air:g} °C. {text}")
    memory.update(moved=now, opened=memory["opened"] if position else now, would=0 if vent.armed else wanted)
    return wanted


def tell(is_open):
    """A notice that asks something of a partner runs out, so it is renewed."""
    doing = {"humidity": "drying", "overheated": "overheated"}.get(memory["why"]) if vent.armed else None
    if doing != "overheated" and not is_open:
        doing = "idle"
    notice = {"climate": doing or "open", "seconds": settings.lease_s}
    if doing == "drying" and "humid_above" in settings:
        notice["dries_to"] = settings.humid_above - HUMIDITY_BAND
    for partner in partners:
        told, at = memory["told"].get(partner.id, ("idle", 0))
        is_due = told in ("drying", "overheated") and not within(at, settings.lease_s / 2)
        if partner.online and (told != notice["climate"] or is_due):
            with suppress(HolonError):  # `health` names a permission that is missing
                send(partner.id, f"The vent is {notice['climate']}.", data=notice, expires="5m")
                memory["told"][partner.id] = [notice["climate"], now]


listen()
refusal = None
# If the thermometer has failed, the output's fallback is in charge, and an alert has gone out.
if air is None or vent.manual_s:
    memory["why"] = None
else:
    try:
        position = steer()
    except HolonError as error:
        say("vent.waiting", f"The vent did not move at {air:g} °C. {error}", error.code)
        refusal = error
report(refusal)
tell(vent.armed and position)
if memory != stored:
    saved["memory"] = memory
