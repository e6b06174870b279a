"""Opens the valve for one cycle, within what the tank has granted, and tells the pump to start."""

from contextlib import suppress

LEAD_S = 5  # on a pump, the valve is open for this much longer than the pump runs
LONGEST_TURN_S = 3000

dose, turn = saved["dose"], results.queue.get("id") and task.show(results.queue.id)


def refused(why):
    return {"litres": 0, "how": why, "is_refused": True}


def granted():
    """The litres for the whole watering, and on whose word."""
    wanted, share = dose["litres"], settings.unanswered_share
    if results.ask.get("mains"):
        return {"how": "with no tank to ask" if turn else "from the mains"}
    if tank := results.ask.get("paused"):
        return {"litres": wanted * share, "how": f"without asking {tank}, which is not trusted for now"}
    answer = task.show(results.ask.id)
    wanted = min(wanted, answer.input.litres)  # the latest terms, after any counters
    if answer.state == "completed" and not answer.result_error:
        if answer.result.litres <= 0:
            return refused(f"{answer.name} grants none") | {"water": answer.id}
        return {"litres": min(wanted, answer.result.litres), "how": f"from {answer.name}", "water": answer.id}
    if answer.state == "completed":
        how = f"as the answer of {answer.name} gives no number of litres"
        return {"litres": wanted * share, "how": how}
    if answer.state in ("rejected", "failed"):
        return refused(f"{answer.name} refuses: {answer.text[:200].rstrip('.') or 'it gives no reason'}")
    with suppress(HolonError):
        task.cancel(answer.id, "the bed cannot wait")
    return {"litres": wanted * share, "how": "with no word from the tank"}


def pour():
    if problem := results.queue.get("problem"):
        return {"problem": problem}
    if turn and turn.state == "expired":
        return {"problem": f"{turn.name} gave it no turn within {settings.turn_within}"}
    if turn and turn.state != "accepted":
        return {"problem": f"{turn.name} refuses: {turn.text[:200] or turn.state}"}
    if "how" not in dose:
        dose.update(granted())
        saved["dose"] = dose
    # The reading that woke this run is old by now. After a cycle, though, damp soil is no reason to stop.
    soil = event.data.value if dose["poured"] else sensors.soil.status().value
    if soil is None:
        return {"why": "the soil sensor has failed"}
    if not dose["poured"] and soil >= settings.dry_below:
        return {"why": "the soil is no longer dry"}
    if "water_below" in settings and soil >= settings.water_below:
        return {"why": "the time for watering is over"}
    litres = dose["litres"] - sum(each["litres"] for each in dose["poured"])
    seconds = round(min(litres * 60 / settings.litres_a_minute, dose["cycle_s"]), 3)
    if seconds < 1:
        too_little = f"less than a second's water may be taken {dose['how']}"
        return {"why": dose["how"] if dose.get("is_refused") else too_little}
    available_s = outputs.valve.status().available_s
    seconds = min(seconds, available_s - 2, LONGEST_TURN_S) if turn else min(seconds, available_s)
    if seconds < 1:
        return {"why": "the valve's limits allow no more now"}
    litres = seconds * settings.litres_a_minute / 60
    try:
        valve = outputs.valve.on(seconds=min(seconds + LEAD_S, available_s) if turn else seconds)
    except HolonError as error:
        return {"problem": str(error).rstrip(".")}
    if turn:
        with suppress(HolonError):  # booking finds out what became of the turn
            task.input(turn.id, "The valve is open", data={"seconds": seconds, "litres": litres})
    cycle = f" (cycle {len(dose['poured']) + 1} of {dose['cycles']})" if dose["cycles"] > 1 else ""
    text = f"Watering for {seconds:.0f} s{cycle}: up to {round(litres, 1):g} litres {dose['how']}."
    began = emit("bed.watering", {"seconds": seconds, "text": text}, streams=["decisions"]).seq
    late_s = valve.running_s if valve.running_s > 1 else 0  # the device was slow to open
    return {"seconds": seconds, "late_s": late_s, "soil": soil, "began": began, "by_gravity": not turn}


poured = pour()
if turn and turn.state == "accepted" and "seconds" not in poured:
    with suppress(HolonError):
        task.cancel(turn.id, "the bed will not water now")
poured
