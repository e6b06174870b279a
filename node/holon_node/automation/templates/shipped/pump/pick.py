"""Waits until the valves are shut, and then accepts or rejects the offer of the driest bed."""

from contextlib import suppress
from datetime import datetime

LONGEST_WAIT_S = 2900
CLOSING_S = 5


def waiting():
    found, after = [], None
    while True:
        page = task.list(open=True, domain="pump", after=after)
        found += [each for each in page.tasks if each.side == "worker"]
        if (after := page.cursor) is None:
            return found


def number(asked, key):
    value = asked.input.get(key) if isinstance(asked.input, dict) else None
    return value if type(value) in (int, float) else 0


def wait_until_shut(waited_s):
    """A valve that is out of reach counts as open until the lease of its last turn is over."""
    last = saved.get("last", {"valve": None, "until": 0})
    lease_s = min(last["until"] - datetime.fromisoformat(run.time).timestamp(), LONGEST_WAIT_S)

    def may_be_open(valve):
        is_recent = valve.age_s < CLOSING_S or (valve.name == last["valve"] and waited_s < lease_s)
        return valve.state == "open" or (valve.state == "unknown" and is_recent)

    while (in_use := [each.name for each in outputs.pump.status().valves if may_be_open(each)]) and waiting():
        if waited_s >= LONGEST_WAIT_S:
            break
        sleep(0.5)
        waited_s += 0.5
    return in_use


def objection(bed, valve, in_use):
    pump = outputs.pump.status()
    if valve is None:
        return f"{bed.name}.valve is not in its while_open; add it, or `holon-node set pump none` at the bed"
    if not pump.armed:
        return f"it is not armed. It would have pumped for {bed.name} now"
    if in_use:
        return f"{in_use[0]} stays open"
    if pump.manual_s or pump.available_s < 1:
        return "its limits, or your override, allow no pumping now"
    return None


def pick():
    if not waiting():
        return {}
    sleep(settings.gather)
    in_use = wait_until_shut(settings.gather)
    # A task that is accepted already is this run's own, from before a restart.
    bed = max(waiting(), key=lambda each: (each.state == "accepted", number(each, "dry_by")), default=None)
    if bed is None:
        return {}
    valves = [each.name for each in outputs.pump.status().valves]
    names = (bed.name.lower(), bed.peer.lower())
    valve = next((each for each in valves if each.rpartition(".")[0].lower() in names), None)
    with suppress(HolonError):  # the offer may just have expired
        if bed.state != "accepted" and (why := objection(bed, valve, in_use)):
            task.reject(bed.id, why)
            emit("pump.refused", {"text": f"No turn for {bed.name}: {why}."}, streams=["decisions"])
            return {}
        if bed.state != "accepted":
            task.accept(bed.id)
        within_s = min(max(number(bed, "ready_within_s"), 30), 900)
        return {"id": bed.id, "bed": bed.name, "valve": valve, "ready_within_s": within_s}
    return {}


pick()
