"""From the number that a device sent to the value of a reading: error codes, units, calibration and range."""

import math
from contextlib import suppress

from holon_node.core.errors import quoted
from holon_node.core.typed import units
from holon_node.core.typed.amounts import read_number, read_yes_no
from holon_node.devices.hubs.payloads import Fault
from holon_node.devices.sensors.settings import DS18B20_ERRORS, SensorSettings

_LARGEST = 1e18


def value_of(sensor: SensorSettings, raw: float, given: str | None, wanted: str) -> float:
    """`given` is the unit that the device names, and `wanted` the sensor's own. Raises Fault."""
    if _is_error_code(sensor, raw, given or sensor.device_unit):
        raise Fault("invalid", f"sent {raw:g}, which is its code for an error")
    value = _calibrated(sensor, raw, given, wanted)
    low, high = sensor.range or (-_LARGEST, _LARGEST)
    if not low <= (value := float(f"{value:.12g}")) <= high:
        raise Fault("range", f"reads {value:g}, outside its range of {low:g} to {high:g}")
    return value


def typed_value(sensor: SensorSettings, typed: float | str, wanted: str) -> float:
    """What a person has typed, as the number that a device would have sent. Raises ValueError."""
    if sensor.binary:
        with suppress(ValueError):
            return float(read_yes_no(typed))
    # A scale changes the unit into one that the person's instrument does not show.
    unit = (sensor.device_unit or wanted) if sensor.slope == 1 else None
    if unit == wanted:
        with suppress(ValueError):  # the range may tell which of two readings is meant
            return float(read_number(typed, unit, sensor.range))
    return float(read_number(typed, unit))


def _is_error_code(sensor: SensorSettings, raw: float, given: str | None) -> bool:
    if sensor.error_values is not None or not sensor.is_ds18b20:
        return raw in (sensor.error_values or ())
    # 85 °F is a warm day, and the probe's 85 °C arrives as 185 °F.
    to_celsius = units.conversion(given or sensor.unit or "°C", "°C") if given or sensor.slope == 1 else None
    return round(to_celsius.of(raw) if to_celsius else raw, 2) in DS18B20_ERRORS


def _calibrated(sensor: SensorSettings, raw: float, given: str | None, wanted: str) -> float:
    if stated := sensor.device_unit:
        # The calibration gives the stated unit, as a register in tenths of a degree needs.
        named = units.conversion(given, stated) if given else None
        value = sensor.calibrated(named.of(raw) if named else raw)
        return onward.of(value) if (onward := units.conversion(stated, wanted)) else value
    return sensor.calibrated(_converted(sensor, raw, given, wanted))


def _converted(sensor: SensorSettings, raw: float, given: str | None, wanted: str) -> float:
    if not given or not wanted:
        return raw
    conversion = units.conversion(given, wanted)
    if conversion is not None:
        return raw if _stands_in_for(sensor, conversion) else conversion.of(raw)
    # A table that turns volts into per cent says so by its calibration. An unknown `unit` is only a label.
    if sensor.is_calibrated or (sensor.unit and not units.is_known(sensor.unit)):
        return raw
    fix = "correct `unit`" if units.is_known(given) else "say what that is with `device_unit`"
    raise Fault("unit", f"reports in {quoted(given)}, which cannot be converted to {wanted}; {fix}")


def _stands_in_for(sensor: SensorSettings, conversion: units.Conversion) -> bool:
    """Whether the table's own `scale`, `offset` or `calibrate` is nearer to that conversion than to none."""
    if conversion.factor == 1:
        return abs(sensor.calibrated(0) - conversion.shift) < abs(sensor.calibrated(0))
    slope = abs(sensor.slope)
    return slope > 0 and abs(math.log(slope / conversion.factor)) < abs(math.log(slope))
