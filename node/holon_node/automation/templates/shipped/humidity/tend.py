"""Fogs dry air in pulses, and dries damp air with its fan or else by asking for the vent."""

from contextlib import contextmanager, suppress
from copy import deepcopy
from datetime import datetime

LEASE_S = 3600  # of the fan, and of a notice to a partner
REMEMBERED_S = 6 * 3600  # the humidity that a vent dries the air to
HUMIDITY_BAND = 5  # drying goes on for so far into the band
VPD_BAND = 0.1

now = datetime.fromisoformat(run.time).timestamp()
stored = saved.get("memory", {})
memory = {"heard": {}, "told": {}, "limits": {}, "drying": False, "would": False, "fogged": 0} | deepcopy(
    stored
)
gauges = {each.name: each for each in sensors.list()}
devices = {each.name: each for each in outputs.list()}
fogger, fan = devices.get("fogger"), devices.get("fan")
partners = [each for each in peers() if {"heating", "ventilation"}.intersection(each.charter.domains)]
by_vpd = "vpd_low" in settings
gauge = gauges["vpd" if by_vpd else "humidity"]
low, high = (settings.vpd_low, settings.vpd_high) if by_vpd else (settings.low, settings.high)
reading = "no reading" if gauge.value is None else f"{gauge.value:.3g} {gauge.unit}"


def within(time, seconds):
    return 0 <= now - time < seconds


def listen():
    if event.type == "message.received":
        notice = memory["heard"][event.data.peer] = {**event.data.data, "at": now}
        if "dries_to" in notice:
            memory["limits"][event.data.peer] = [notice["dries_to"], now]


def heard(doing):
    notices = memory["heard"].values()
    return any(each["climate"] == doing and within(each["at"], each.get("seconds", 0)) for each in notices)


def say(event_type, text, topic=None):
    """With a topic, it is said once and not at every look."""
    if topic is None or topic != memory.get("said"):
        emit(event_type, {"text": text}, streams=["decisions"])
    memory["said"] = topic


def report(device, error):
    """A refusal is a concern, unless the node already lists the output's problem."""
    name, why = f"{device.name}_held_back", str(error)[:250] if error and not device.problem else None
    if why != memory.get(name):
        if why:
            concerns.open(name, f"the {device.name} is held back: {why}", fix="See `holon-node outputs`.")
        else:
            concerns.close(name)
        memory[name] = why


@contextmanager
def switching(device):
    try:
        yield
    except HolonError as error:
        say("humidity.waiting", f"The {device.name} was not switched at {reading}. {error}", error.code)
        report(device, error)


def judge():
    """Whether the air is too dry, and whether it is too damp."""
    if gauge.value is None:
        return False, False
    margin = min(VPD_BAND if by_vpd else HUMIDITY_BAND, (high - low) / 2) if memory["drying"] else 0
    if by_vpd:
        return gauge.value > high, gauge.value < low + margin
    return gauge.value < low, gauge.value > high - margin


def against_drying():
    if heard("heating"):
        return "the heater is at work"
    if not all(each.online for each in partners if "heating" in each.charter.domains):
        return "the heating is out of reach"
    if "air_above" in settings and (air := gauges["air"].value) is not None and air <= settings.air_above:
        return "the air is too cold"
    return None


def against_fog():
    if heard("drying") or (fan and outputs.fan.status().left_s):
        return "the air is being dried"
    limits = [limit for limit, at in memory["limits"].values() if within(at, REMEMBERED_S)]
    if limits and gauges["humidity"].value >= min(limits):
        return f"the vent dries the air to {min(limits):g} %"
    return None


def run_fan(is_damp):
    why = against_drying() if is_damp else None
    is_on, wanted = bool(fan.left_s) if fan.armed else memory["would"], is_damp and not why
    done = f"{'started' if wanted else 'stopped'} at {reading}" + (f": {why}." if why else ".")
    memory["would"] = wanted and not fan.armed
    if fan.manual_s or (wanted and fan.armed and fan.rest_s):
        return
    if wanted and fan.armed and (not is_on or fan.left_s < min(LEASE_S / 2, fan.available_s)):
        outputs.fan.on(seconds=min(LEASE_S, fan.available_s or LEASE_S))  # with none, the guard says why
    elif is_on and fan.armed and not wanted:
        outputs.fan.off()
    if wanted != is_on and fan.armed:
        say("fan.started" if wanted else "fan.stopped", f"The fan {done}")
    elif wanted != is_on:
        say("fan.unarmed", f"The fan is not armed. It would have {done}")
    elif why:
        say("fan.waiting", f"The fan stays off at {reading}: {why}.", why)


def fog():
    # The trigger's rest paces the pulses. Other looks may only begin a series, or take one up again.
    is_due = event.type != "schedule.due" and (event.type != "message.received" or memory.get("said"))
    # One reading earns one pulse, or a slow hygrometer would have the crop soaked.
    is_new = not within(memory["fogged"], gauges["humidity"].age_s + settings.pulse_s)
    if why := against_fog():
        say("fogger.waiting", f"No fog at {reading}: {why}.", why)
    elif not fogger.armed:
        text = f"The fogger is not armed. It would have run for {settings.pulse_s:g} s at {reading}."
        say("fogger.unarmed", text, "unarmed")
    elif is_due and is_new and not (fogger.manual_s or fogger.left_s):
        outputs.fogger.on(seconds=settings.pulse_s)
        memory["fogged"] = now
        report(fogger, None)
        say("fogger.pulsed", f"The fogger runs for {settings.pulse_s:g} s at {reading}.")


def tell():
    """The heating hears of the fan. With no fan, the ventilation is asked to air the house."""
    is_open = fan and outputs.fan.status().left_s
    may_ask = not fan and all(each.armed for each in devices.values())
    for partner in partners:
        if "heating" in partner.charter.domains:
            doing, text = ("open", "The fan is on.") if is_open else ("idle", "The fan is off.")
        elif memory["drying"] and may_ask:
            doing, text = "needs_air", f"Please air the house: it is at {reading}."
        else:
            doing, text = "idle", "The house needs no more airing."
        told, at = memory["told"].get(partner.id, ("idle", 0))
        if partner.online and (told != doing or (told == "needs_air" and not within(at, LEASE_S / 3))):
            with suppress(HolonError):  # `health` names a permission that is missing
                send(partner.id, text, data={"climate": doing, "seconds": LEASE_S}, expires="5m")
                memory["told"][partner.id] = [doing, now]


listen()
is_dry, is_damp = judge()
if is_damp and not (memory["drying"] or fan):
    has_vent = any("ventilation" in each.charter.domains for each in partners)
    if not has_vent:
        say("humidity.waiting", f"The air is damp at {reading}, and there is no fan or vent to dry it.")
    elif fogger and not fogger.armed:
        say("humidity.unarmed", f"It is not armed. It would have asked for the vent at {reading}.")
    else:
        say("humidity.asked", f"It asks for the vent at {reading}.")
memory["drying"] = is_damp
if not (is_dry or is_damp):
    memory["said"] = None
if fogger and fogger.left_s and not fogger.manual_s and (heard("drying") or is_damp):
    with switching(fogger):
        outputs.fogger.off()
if fan:
    with switching(fan):
        run_fan(is_damp)
        report(fan, None)
if fogger and is_dry:
    with switching(fogger):
        fog()
elif fogger:
    report(fogger, None)
tell()
if memory != stored:
    saved["memory"] = memory
