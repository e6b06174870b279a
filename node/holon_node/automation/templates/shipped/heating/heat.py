"""A thermostat that has the vents shut first. Its value says when this run is to look again, if at all.

The least time off is the output's `rest`, which the node enforces. Heating blind is done here and not by
the output's `fallback`, since that knows nothing of the vents, and code cannot end it.
"""

from contextlib import suppress
from copy import deepcopy
from datetime import datetime

SHUTTING_S = 180  # how long a vent may take to shut, before that is a concern
TRAVEL_S = 120  # what is allowed for a vent that does not report its position
ARRIVED = 3  # a vent that is within this of a position has reached it
OVERHEATED = "The vent's thermometer says that the house is overheating."

now = datetime.fromisoformat(run.time).timestamp()
stored = saved.get("memory", {})
memory = {"told": {}, "overheated": {}, "asked": None, "would": None, "run": 0} | deepcopy(stored)
heater, gauge = outputs.heater.status(), sensors.air.status()
air = gauge.value
heats_blind = "blind_s" in settings and heater.armed and gauge.state in ("stale", "fault")
reading = "with no thermometer" if air is None else f"at {air:g} °C"
partners = [each for each in peers() if {"ventilation", "humidity"}.intersection(each.charter.domains)]
target = max(settings.frost, settings.get("target", settings.frost))
# Unarmed, it steers an imagined heater.
is_on = bool(heater.left_s) if heater.armed else memory["would"] is not None
running_s = heater.running_s if heater.armed or not is_on else now - memory["would"]
aim = (
    f"It heats for {settings.blind_s / 60:g} min an hour."
    if heats_blind
    else f"It heats below {target:.3g} °C."
)


def within(time, seconds):
    return 0 <= now - time < seconds


def listen():
    if event.type == "message.received" and run.id > memory["run"]:
        notice = event.data.data
        seconds = notice.get("seconds", 0) if notice["climate"] == "overheated" else 0
        memory["overheated"][event.data.peer] = [now, seconds]


def is_overheated():
    return any(within(*each) for each in memory["overheated"].values())


def is_at(state, safe):
    return abs(state - safe) <= ARRIVED if isinstance(state, int) else state == safe


def state_of(vent):
    if vent.left_s or (vent.confirmed != "unknown" and not is_at(vent.confirmed, vent.safe)):
        return "open"
    is_blind = isinstance(vent.safe, int) and not vent.can_confirm
    if is_blind and vent.get("idle_s") is not None and vent.idle_s < TRAVEL_S:
        return "open"
    return "unknown" if vent.confirmed == "unknown" and vent.can_confirm and not vent.presumed else "shut"


def vents():
    """Yields the name and the state of each vent and extractor fan."""
    for partner in partners:
        seen = None
        with suppress(HolonError):
            seen = observe(partner.id, timeout="2s").outputs if partner.online else None
        if seen is None:
            yield partner.name, "unknown"
        for each in seen or ():
            if each.name in ("vent", "fan"):
                yield f"{partner.name}.{each.name}", state_of(each)


def obstacle():
    """Why it may not heat. Frost does not wait for a vent that cannot be seen, which shuts by itself."""
    states = dict(vents())
    if opened := [name for name, state in states.items() if state == "open"]:
        return f"{', '.join(opened)} is open"
    unknown = [name for name, state in states.items() if state == "unknown"]
    if unknown and air is not None and air >= settings.frost + (settings.band if is_on else 0):
        return f"{', '.join(unknown)} is not known to be shut, so it heats only against frost"
    return None


def tell(doing):
    """The notice runs out if this holon dies, so it is renewed. True if it was news to a partner."""
    notice = {"climate": doing, "seconds": settings.lease_s, "heats_to": target + settings.band}
    text, is_news = "Keep the vent shut: I am heating." if doing == "heating" else "The heater is off.", False
    for partner in partners:
        told, at = memory["told"].get(partner.id, ("idle", 0))
        if partner.online and (told != doing or (told != "idle" and not within(at, settings.lease_s / 2))):
            with suppress(HolonError):  # `health` names a permission that is missing
                send(partner.id, text, data=notice, expires="5m")
                memory["told"][partner.id] = [doing, now]
                is_news |= told != doing
    return is_news


def say(event_type, text, topic=None):
    """With a topic, it is said once and not at every look."""
    if topic is None or topic != memory.get("said"):
        emit(event_type, {"text": text, "air": air}, streams=["decisions"])
    memory["said"] = topic


def lease():
    """With nothing available it asks all the same, so that the guard says why."""
    seconds = min(settings.lease_s, heater.available_s or settings.lease_s)
    outputs.heater.on(seconds=min(seconds, settings.blind_s - running_s) if heats_blind else seconds)


def switch(on, why):
    done = "started" if on else "stopped"
    if not heater.armed:
        memory["would"] = now if on else None
        say("heater.unarmed", f"The heater is not armed. It would have {done} {reading}. {why}")
        return
    memory["would"] = None
    if on:
        lease()
    else:
        outputs.heater.off()
    say(f"heater.{done}", f"The heater {done} {reading}. {why}")


def report(why):
    if why != memory.get("concern"):
        if why:
            fix = "See `holon-node outputs` for this holon and for its partners."
            what = f"it {'may be' if air is None else 'is'} cold, and the heater is held back"
            if heater.by == "fallback":
                what, fix = (
                    "the heater runs by its fallback",
                    "Shut the vent. Answer `blind` in place of a fallback.",
                )
            concerns.open("held_back", f"{what}: {why[:250]}.", fix=fix)
        else:
            concerns.close("held_back")
        memory["concern"] = why


def heat():
    """It is cold. Returns when to look again."""
    if memory["asked"] is None:
        memory["asked"] = now
    if tell("heating") and not is_on:
        return "soon"  # a vent that was just about to open hears of it first
    if why := obstacle():
        is_early = within(memory["asked"], SHUTTING_S)
        if is_on:
            switch(False, f"{why}.")
            if heats_blind:  # a pause follows, in which it would not try again
                report(why)
        elif not is_early:
            say("heater.waiting", f"The heater stays off {reading}: {why}.", why)
            report(why)
        return "soon" if is_early else "later"
    if not is_on and heater.rest_s:
        return "later"
    is_last_lease = heats_blind and running_s + heater.left_s > settings.blind_s - 5
    if not is_on:
        switch(True, aim)
    elif heater.left_s < min(settings.lease_s / 2, heater.available_s) and not is_last_lease:
        lease()
    report(None)
    return "later"


def steer_blind():
    """A run that was cut short is followed by a pause that is shorter in proportion."""
    pause_s = min(heater.last_run_s or 0, settings.blind_s) * (3600 / settings.blind_s - 1)
    is_due = running_s < settings.blind_s if is_on else heater.idle_s is None or heater.idle_s >= pause_s
    if is_due and not is_overheated():
        return heat()
    if is_on:
        switch(False, OVERHEATED if is_due else aim)
    memory["asked"] = None
    tell("idle")
    if is_due:
        report("another thermometer says that the house is overheating")
    elif memory.get("concern"):
        report(obstacle())
    return "later"


def steer():
    if heats_blind and not heater.manual_s:
        return steer_blind()
    # The owner or the output's fallback is in charge, and the vents are still to keep shut for it.
    if air is None or heater.manual_s:
        tell("heating" if heater.left_s else "idle")
        report(obstacle() if heater.by == "fallback" else None)
        return "later" if heater.left_s or heats_blind else None
    is_cold = air < target or (is_on and (air < target + settings.band or running_s < settings.least_on_s))
    why = aim
    if is_overheated():
        is_cold, why = False, OVERHEATED
    if is_cold and heater.armed:
        return heat()
    if is_cold != is_on:
        switch(is_cold, why)
    memory["asked"] = None
    tell("idle")
    report("another thermometer says that the house is overheating" if air < target and not is_cold else None)
    # The trigger may be resting when the air next turns cold.
    return "later" if heater.armed and within(memory.get("cold", 0), 600) else None


again = None
if run.id >= memory["run"]:  # or else a newer run has taken over
    listen()
    if air is not None and air < target and run.id > memory["run"]:
        memory["cold"] = now
    try:
        again = steer()
    except HolonError as error:
        say("heater.waiting", f"The heater was not switched. {error}", error.code)
        report(str(error).rstrip("."))
        again = "later"
    if again or event.type == "message.received":
        memory["run"] = run.id
    if memory != stored:
        saved["memory"] = memory
{"again": again}
