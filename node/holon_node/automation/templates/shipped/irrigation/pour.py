"""Opens the valve for the water that was granted, and asks plant health to judge the outcome."""

from contextlib import suppress


def granted():
    wanted, answer = results.weigh.litres, results.get("answer")
    if results.ask.get("mains"):
        return wanted, None, "from the mains"
    if tank := results.ask.get("paused"):
        return (
            wanted * settings.unanswered_share,
            None,
            f"without asking {tank}, which is not trusted for now",
        )
    if answer and answer.state == "completed":
        return min(wanted, answer.result.litres), answer.id, f"from {answer.name}"
    if answer and answer.state == "rejected":
        return 0, None, f"{answer.name} refuses: {answer.text}"
    return wanted * settings.unanswered_share, None, "with no word from the tank"


litres, water, how = granted()
soil = sensors.soil.read(max_age="15m")  # the reading that woke this run may be old by now
seconds = min(litres * 60 / settings.litres_a_minute, outputs.valve.status().available_s)
if soil.value >= settings.dry_below:
    seconds, how = 0, "the soil is no longer dry"
if seconds < 1:
    emit("bed.not_watered", {"text": f"No water this time: {how}."}, streams=["decisions"])
else:
    outputs.valve.on(seconds=seconds)
    text = f"Watering for {seconds:.0f} s: {litres:g} litres {how}."
    emit("bed.watered", {"litres": litres, "text": text}, streams=["decisions"])
    with suppress(HolonError):  # there may be nobody to judge
        facts = {"before": soil.value, "litres": litres, "water": water}
        task.offer(
            choose("plant-health").id,
            "Judge this watering",
            domain="plant-health",
            input=facts,
            expires="10m",
        )
