"""How much water the bed should have now, if any, and why."""

valve = outputs.valve.status()


def weigh():
    if not valve.armed:
        return 0, "the valve is not armed; `holon-node arm` lets it open"
    if valve.manual_s or valve.rest_s or valve.available_s < 1:
        return 0, "the valve's limits, or your override, allow no watering now"
    share, why = 1, "a usual watering"
    if "latitude" in settings:
        try:
            day = plugins.forecast.outlook(settings.latitude, settings.longitude, server=settings.forecast)
        except HolonError:
            why = "a usual watering, for want of a forecast"
        else:
            rain, evaporation = day["rain_mm"], day["evaporation_mm"]
            if settings.get("outdoors") and rain >= 5:
                return 0, f"{rain:g} mm of rain is coming"
            if evaporation is not None:  # a fair summer's day takes about 4 mm
                share = min(max(evaporation / 4, 0.5), 1.5)
                why = f"{share * 100:.0f} % of a usual watering, as {evaporation:g} mm will evaporate"
    return min(settings.seconds * share, valve.available_s) * settings.litres_a_minute / 60, why


litres, why = weigh()
if litres or why != saved.get("why"):  # the same reason to wait is told only once
    text = f"The soil is at {event.data.value:g} %: {why}."
    emit("bed.weighed", {"litres": round(litres, 1), "text": text}, streams=["decisions"])
saved["why"] = why
{"litres": round(litres, 2), "hold_off": not litres and not valve.rest_s}
