"""Whether there can be anything to do. Most looks end here, which takes a fraction of the time."""

values = {each.name: each.value for each in sensors.list() if each.value is not None}
is_warm = values.get("air", -273) > settings.setpoint
is_humid = values.get("humidity", 0) > settings.get("humid_above", 100)
is_warm or is_humid or event.type != "schedule.due" or not saved.get("memory", {}).get("at_rest")
