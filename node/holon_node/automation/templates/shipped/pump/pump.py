"""Pumps until the turn's time or litres are used up, or the flow is wrong, and tells the bed what it got."""

from contextlib import suppress

POLL_S = 1

turn, plan = results.pick, results.prepare


class Meter:
    """Follows a running total if there is one, or else a rate. Times count from the start of the pump."""

    def __init__(self):
        self.total = plan.total
        names = [each.name for each in sensors.list()]
        self.name = "flow" if self.total is None else "total"
        self.works = self.exists = self.name in names
        self.is_change_only = False  # a total that is always current, though its rise may come late
        self.litres = self.litres_a_second = 0.0
        self.read_at = self.flowed_at = 0.0

    def look(self, now):
        sensor = self.exists and sensors.status(self.name)
        self.works = bool(sensor) and sensor.value is not None
        self.is_change_only = self.works and self.total is not None and sensor.age_s == 0
        if not self.works or (at := now - sensor.age_s) <= self.read_at:
            return
        if self.total is None:
            self.litres_a_second = max(sensor.value, 0) / 60
            self.litres += self.litres_a_second * (at - self.read_at)
            self.flowed_at = now if sensor.value > settings.least_flow else self.flowed_at
        elif sensor.value > self.total or sensor.value < self.total * 0.9:  # a large fall is a reset
            rise = sensor.value - self.total if sensor.value > self.total else sensor.value
            self.litres, self.total, self.flowed_at = self.litres + rise, sensor.value, at
            self.litres_a_second = self.litres / at
        self.read_at = at

    def litres_by(self, now):
        return self.litres + self.litres_a_second * max(0, now - self.counted_at)

    @property
    def counted_at(self):
        return self.flowed_at if self.is_change_only else self.read_at

    def fault(self, now):
        is_flowing = self.total is None and self.litres_a_second * 60 > settings.least_flow
        is_flowing = is_flowing and now - self.read_at < settings.no_flow_after
        if not is_flowing and now - self.flowed_at >= settings.no_flow_after:
            if now - self.read_at > settings.no_flow_after / 2:
                return "the meter was silent; raise no_flow_after if it only reports slowly"
            return f"the meter showed no flow for {settings.no_flow_after:g} s"
        flow = self.litres_a_second * 60
        # An empty pipe fills fast, so the first moments do not count.
        if "most_flow" in settings and flow > settings.most_flow and self.read_at >= settings.no_flow_after:
            return f"the meter showed {flow:.1f} L/min, which is more than {settings.most_flow:g}"
        return None


def watch(meter):
    """Returns when the pump should stop: with what is wrong with the flow, if anything."""
    while (pump := outputs.pump.status()).left_s > 0:
        if not any(each.name == turn.valve and each.state == "open" for each in pump.valves):
            return None
        meter.look(pump.running_s)
        pause_s = min(POLL_S, pump.left_s)
        if meter.works:
            if fault := meter.fault(pump.running_s):
                return fault
            if (left := plan.litres - meter.litres_by(pump.running_s)) <= 0:
                return None
            pause_s = min(pause_s, left / meter.litres_a_second) if meter.litres_a_second else pause_s
        sleep(max(pause_s, 0.01))
    return None


def metered(meter, seconds):
    """The litres, or None if the meter cannot tell. A total is read again once the pump has stopped."""
    for poll in range(1, 0 if meter.total is None else int(min(settings.no_flow_after, 60)) + 1):
        sleep(POLL_S)
        meter.look(seconds + poll * POLL_S)
        if not meter.works or meter.counted_at >= seconds + POLL_S:
            break
    if meter.is_change_only:
        return round(meter.litres, 3)
    is_current = meter.read_at > max(0, seconds - settings.no_flow_after)
    return round(meter.litres_by(seconds), 3) if meter.works and is_current else None


def pump():
    try:
        began = outputs.pump.on(seconds=plan.seconds)
    except HolonError as error:
        return {"seconds": 0, "litres": None, "problem": str(error).rstrip(".")}
    meter = Meter()
    fault = watch(meter)
    with suppress(HolonError):  # you may have taken the pump over
        outputs.pump.off()
    seconds = outputs.pump.status().last_run_s or 0
    is_full = meter.works and meter.litres_by(seconds) >= plan.litres * 0.99
    litres = metered(meter, seconds)
    if events(stream="outputs", type="output.interrupted", after=plan.after).events:
        doubt = ", so it may have been less" if litres is None else ""
        return {"seconds": seconds, "litres": litres, "problem": f"the pump's node stopped meanwhile{doubt}"}
    if not fault and litres == 0 and seconds >= plan.seconds - 2:
        fault = "the meter showed no flow"
    if fault:
        fix = "Look at the tank, the pump, the pipes and the meter. The next good turn of that bed ends this."
        concerns.open(f"flow {turn.bed}", f"it stopped pumping for {turn.bed}: {fault}.", fix=fix)
        return {"seconds": seconds, "litres": litres, "problem": fault}
    if litres:
        concerns.close(f"flow {turn.bed}")
    lease_s = began.running_s + began.left_s if began.left_s else plan.seconds  # the guard may have cut it
    is_done = is_full or seconds >= lease_s - 1
    return {
        "seconds": seconds,
        "litres": litres,
        "problem": None if is_done else "the pump was stopped early",
    }


result = pump()
amount = "" if result["litres"] is None else f": {round(result['litres'], 1):g} litres (metered)"
lasted = round(result["seconds"]) or round(result["seconds"], 1)
text = f"Pumped for {turn.bed} for {lasted:g} s{amount}."
text += f" {problem[0].upper()}{problem[1:]}." if (problem := result["problem"]) else ""
emit("pump.ran", {**result, "bed": turn.bed, "text": text}, streams=["decisions"])
task.complete(turn.id, result)
