"""A thermostat with hysteresis. The least time closed is the output's `rest`, which the node enforces."""

vent, setpoint = outputs.vent.status(), settings.setpoint


def keep_open():
    seconds = min(settings.lease_s, vent.available_s)
    if isinstance(vent.safe, int):
        outputs.vent.set(position=100, seconds=seconds)
    else:
        outputs.vent.on(seconds=seconds)


def steer(air):
    if not vent.left_s:
        if air > setpoint and not vent.rest_s:
            keep_open()
            return "opened"
    elif air < setpoint - settings.band and vent.running_s >= settings.least_on_s:
        outputs.vent.off()
        return "closed"
    elif vent.left_s < settings.lease_s / 2:
        keep_open()
    return None


# If the thermometer has failed, the output's fallback is in charge, and an alert has gone out.
if vent.armed and not vent.manual_s and sensors.air.status().state == "ok":
    air = sensors.air.read().value
    if done := steer(air):
        text = f"The vent {done} at {air:g} °C. The setpoint is {setpoint:g} °C."
        emit(f"vent.{done}", {"text": text}, streams=["decisions"])
