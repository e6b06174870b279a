"""Asks the most trusted tank in reach. One that has let the bed down is still better than none.

It asks once for all cycles, and only when its turn has come, so scarce water goes to the driest bed.
"""

RESULT = {"type": "object", "required": ["litres"], "properties": {"litres": {"type": "number"}}}

dose = saved["dose"]


def ask():
    if dose["poured"] or "problem" in results.queue:
        return {}
    if "id" in results.queue and results.turn.state != "accepted":
        return {}
    tanks = [each for each in peers() if "water" in each.charter.domains]
    if not tanks:
        return {"mains": True}
    tank = max(tanks, key=lambda each: (each.online, trust(each.id, domain="water").score))
    litres = round(dose["litres"], 2) or dose["litres"]
    terms = {
        "domain": "water",
        "input": {"litres": litres, "over_s": dose["over_s"]},
        "result_schema": RESULT,
    }
    try:
        return {"id": task.offer(tank.id, f"{litres:g} litres", expires=settings.patience, **terms).id}
    except HolonError:
        if trust(tank.id, domain="water").status == "accepted":
            raise
        return {"paused": tank.name}  # it gets a retrial in some days, and the bed cannot wait that long


ask()
