"""Looks at the bed's own sensor, and compares it with what the bed said before it watered."""


def look():
    before, litres = offer.input.before, offer.input.litres
    try:
        soil = next((each for each in observe(offer.peer).sensors if each.name == "soil"), None)
    except HolonError:
        soil = None
    # A reading from before the watering says nothing about it.
    if soil is None or soil.state != "ok" or soil.age_s > run.age_s:
        return "unknown", f"{offer.name} has no reading since its watering."
    told = f"{litres:g} litres took {offer.name} from {before:g} to {soil.value:g} %."
    if soil.value - before < settings.least_rise:
        return "bad", f"{told} Is a pipe blocked, or the sensor out of the soil?"
    return "soaked" if soil.value > settings.soaked_above else "good", told


verdict, text = look()
streams = ["findings", "alerts"] if verdict in ("bad", "soaked") else ["findings"]
emit("watering.judged", {"verdict": verdict, "text": text}, streams=streams)
{"verdict": verdict, "text": text}
