"""Asks the pump for a turn, if the bed is on one. The pump accepts when that turn has come."""

RESULT = {
    "type": "object",
    "required": ["seconds", "litres", "problem"],
    "properties": {
        "seconds": {"type": "number", "minimum": 0},
        "litres": {"type": ["number", "null"], "minimum": 0},  # null unless they were metered
        "problem": {"type": ["string", "null"]},
    },
}


def queue():
    dose, named, known = saved["dose"], settings.get("pump", "").lower(), peers()
    pumps = [each for each in known if "pump" in each.charter.domains]
    pumps = [each for each in pumps if not named or named in (each.name.lower(), each.id.lower())]
    if named == "none" or not known or not (named or pumps):
        return {}
    if len(pumps) != 1:
        found = f"{len(pumps)} pumps could serve it" if pumps else f"no pump called {named} is connected"
        return {"problem": f"{found}; name one with `holon-node set pump NAME`"}
    soil = sensors.soil.status().value
    facts = {
        "dry_by": settings.dry_below - (event.data.value if soil is None else soil),
        "ready_within_s": dose["patience_s"] + 30,  # it asks the tank once the turn has come
    }
    try:
        terms = {"domain": "pump", "input": facts, "result_schema": RESULT, "expires": settings.turn_within}
        return {"id": task.offer(pumps[0].id, "A turn at the pump", **terms).id}
    except HolonError as error:
        return {"problem": f"{pumps[0].name} could not be asked: {error}"}


queue()
