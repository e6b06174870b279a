"""Flow is a leak if two readings in a row show it, each taken well after everything was shut."""

meters = {each.name: each for each in sensors.list()}
flow, meter, pump = meters["flow"], meters.get("total") or meters["flow"], outputs.pump.status()
watch = saved["watch"] if run.round > 1 else {"looked_at": None, "first": None, "is_leak": False}
read_at = run.age_s - (meter.age_s or 0)


def shut_for_s():
    """A valve whose state is unknown does not hide a leak, and the concern names it."""
    if pump.confirmed == "on":  # something else may run a pump that is not armed
        return 0
    ages_s = [0 if each.state == "open" else each.age_s for each in pump.valves]
    return min(ages_s if pump.idle_s is None else [pump.idle_s, *ages_s])


def leak():
    """In litres a minute. None if this look cannot tell."""
    drained_s = None if watch["looked_at"] is None else run.age_s - watch["looked_at"]
    if drained_s is None or meter.value is None or shut_for_s() - meter.age_s < drained_s:
        watch["first"] = None
        return None
    first = watch["first"]
    if first and read_at - first["at"] < drained_s / 2:  # the meter has not reported since
        return None
    watch["first"] = {"at": read_at, "value": meter.value}
    if first is None:
        return None
    return meter.value if meter is flow else (meter.value - first["value"]) * 60 / (read_at - first["at"])


is_over = flow.value is not None and flow.value <= settings.least_flow
if is_over:
    concerns.close("leak")
elif (litres := leak()) is not None and litres > settings.least_flow and not watch["is_leak"]:
    unknown = [each.name for each in pump.valves if each.state != "shut"]
    flowed = f"{litres:.1f} L/min flowed with the pump off and"
    text = f"there is a leak: {flowed} every valve shut."
    if unknown:
        text = f"there may be a leak: {flowed} {unknown[0]} not known to be shut."
    concerns.open("leak", text, fix="Look for a burst pipe, or a valve that does not seal.")
    watch["is_leak"] = True
saved["watch"] = watch | {"looked_at": run.age_s}
{"again": not is_over and (flow.value is not None or watch["is_leak"])}
