"""Books what flowed in this cycle. After the last, it tells the total and has plant health judge it."""

from contextlib import suppress

NO_RESULT = "the pump gave no result, so it may have been less"

dose, poured, turn = saved["dose"], results.pour, results.queue.get("id")


def pumped():
    """The pump's result, once it has stopped, or None if it gives none. Then the valve can close."""
    with suppress(HolonError):
        task.wait(turn, timeout=poured.seconds + 90)
    ended = task.show(turn)
    with suppress(HolonError):  # you may have taken the valve over
        outputs.valve.off()
    if ended.state == "accepted":
        with suppress(HolonError):
            task.cancel(turn, "the valve has closed")
    return ended.result if ended.state == "completed" and not ended.result_error else None


def open_time():
    """The seconds for which the valve was open, and what leaves them in doubt."""
    while (left_s := outputs.valve.status().left_s) > 0:
        sleep(min(left_s, 5))
    for _ in range(120):
        if (valve := outputs.valve.status()).idle_s:
            break
        sleep(0.25)
    seconds = max(0, (valve.last_run_s or 0) - poured.late_s)
    if not valve.idle_s:
        return seconds, "the valve has not confirmed that it is shut"
    if events(stream="outputs", type="output.interrupted", after=poured.began).events:
        return seconds or poured.seconds, "the node stopped meanwhile, so it may have been less"
    return seconds, None


def measure():
    pump = pumped() if turn else None
    seconds, problem = open_time()
    if pump:
        seconds, problem = min(seconds, pump.seconds), pump.problem and pump.problem[:200]
    elif turn:
        seconds, problem = min(seconds, poured.seconds), NO_RESULT
    elif not problem and seconds < poured.seconds - poured.late_s - 2:
        problem = "the valve was closed early"
    is_metered = bool(pump) and pump.litres is not None
    litres = pump.litres if is_metered else seconds * settings.litres_a_minute / 60
    cycle = {"seconds": seconds, "litres": litres, "is_metered": is_metered, "soil": poured.soil}
    dose["poured"].append(cycle)
    return problem


def sum_up(why):
    litres = round(sum(each["litres"] for each in dose["poured"]), 2)
    seconds = round(sum(each["seconds"] for each in dose["poured"]), 1)
    if not litres:
        text = f"No water this time: {why or 'nothing flowed'}."
        emit("bed.not_watered", {"text": text}, streams=["decisions"])
        return
    measured = "metered" if all(each["is_metered"] for each in dose["poured"]) else "estimated"
    lasted = f"{round(seconds) or seconds:g} s"
    text = f"Watered for {lasted}: {round(litres, 1):g} litres {dose['how']} ({measured})."
    text += f" {why[0].upper()}{why[1:]}." if why else ""
    facts = {"litres": litres, "seconds": seconds, "measured": measured, "text": text}
    emit("bed.watered", facts, streams=["decisions"])
    if why:  # a watering that was cut short says nothing of the tank or the pipes
        return
    with suppress(HolonError):  # there may be nobody to judge
        facts = {"before": dose["poured"][0]["soil"], "litres": litres, "water": dose.get("water")}
        judge = choose("plant-health").id
        task.offer(judge, "Judge this watering", domain="plant-health", input=facts, expires="10m")


why, more = poured.get("problem") or poured.get("why"), False
has_failed = "problem" in poured
if "seconds" in poured:
    why = measure()
    has_failed = why == NO_RESULT or (bool(why) and not dose["poured"][-1]["seconds"])
    left_s = (dose["litres"] - sum(each["litres"] for each in dose["poured"])) * 60 / settings.litres_a_minute
    more = not why and left_s >= 1 and len(dose["poured"]) < dose["cycles"]
if has_failed:
    fix = "See `holon-node events --stream decisions`. The next watering ends this."
    concerns.open("watering", f"its latest watering failed: {why[:250]}.", fix=fix)
elif "seconds" in poured:
    concerns.close("watering")
if more:
    saved["dose"] = dose
else:
    sum_up(why)
{"more": more}
