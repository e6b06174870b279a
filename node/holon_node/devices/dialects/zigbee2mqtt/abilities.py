"""What one output's device can do, as far as its description shows.

The description says nothing of `on_time`, and for some Tuya devices it promises a `get` that their converter
lacks. The rules here fill those gaps. A test holds them against every switch that the converters define.
They credit a few switches with a timer wrongly, and for those the bridge logs an error at the first run.
"""

import re
from dataclasses import dataclass
from typing import Any

from holon_node.core.errors import quoted
from holon_node.devices.dialects.zigbee2mqtt.bridge import Description, Expose
from holon_node.devices.hubs.payloads import Fault

_SWITCH_NAMES = re.compile(r"state|switch|valve(_\d+)?|(\w+_)?valve_state")
_WORDS = (("ON", "OFF"), ("OPEN", "CLOSE"))
# Their converters return no echo, which no description shows. A later version may, so this confirms nothing.
_VALVES_WITHOUT_ECHO = ("QT06_1", "QT06_2", "PSBZS A1")


@dataclass(frozen=True)
class Abilities:
    """The defaults are for a device that the bridge has not described."""

    on: Any = "ON"
    off: Any = "OFF"
    answers_get: bool | None = None  # None is unknown
    timer_key: str | None = None
    speaks_for_itself: bool = False  # what looks like an echo is then a sign of life


def abilities_of(description: Description, field: str, *, position: bool) -> Abilities | None:
    """None if the description has no such field. Raises Fault."""
    if (found := description.find(field)) is None:
        return None
    group, value = found
    if not value.is_settable():
        raise Fault("invalid", f"cannot have its {quoted(field)} set, says the bridge")
    answers_get = value.is_gettable() and not _has_only_datapoints(description)
    if position:
        if value.type in ("binary", "enum"):
            raise Fault("invalid", f"takes no number as its {quoted(field)}, so leave out `position`")
        return Abilities(answers_get=answers_get)
    if value.type == "numeric" or _has_position(group):
        raise Fault("invalid", "takes a position, so give the output `position = true`")
    if (words := _words(group, value)) is None:
        raise Fault("invalid", f"is described with no values for on and off in its {quoted(field)}")
    timer_key = "on_time" + (f"_{value.endpoint}" if value.endpoint else "")
    has_timer = answers_get and words == _WORDS[0] and _takes_on_time(description, group, value)
    speaks_for_itself = description.model in _VALVES_WITHOUT_ECHO
    return Abilities(*words, answers_get, timer_key if has_timer else None, speaks_for_itself)


def outputs_of(description: Description) -> dict[str, bool]:
    """The fields that move something, and for each whether it is a position."""
    found = {}
    for field, (group, value) in description.values.items():
        if not value.is_settable() or value.category:
            continue
        if _has_position(group):
            if _name(value) == "position":
                found[field] = True
        elif _words(group, value) and (group.type == "switch" or _SWITCH_NAMES.fullmatch(_name(value))):
            found[field] = False
    return found


def _name(value: Expose) -> str:
    return value.name or value.property or ""


def _has_position(group: Expose) -> bool:
    return group.type == "cover" and any(_name(each) == "position" for each in group.features)


def _words(group: Expose, value: Expose) -> tuple[Any, Any] | None:
    if value.type == "enum":
        return next((pair for pair in _WORDS if all(word in value.values for word in pair)), None)
    words = value.value_on, value.value_off
    if group.type == "switch" and not value.type and words == (None, None):
        return _WORDS[0]
    is_plain = all(isinstance(word, str | int) and len(str(word)) <= 40 for word in words)
    return words if is_plain and str(words[0]).lower() != str(words[1]).lower() else None


def _has_only_datapoints(description: Description) -> bool:
    """Tuya's own protocol, whose converters take no `get` and throw at `on_time`."""
    is_tuya = "manuSpecificTuya" in description.clusters and "genOnOff" not in description.clusters
    return is_tuya or description.model_id == "TS0601"


def _takes_on_time(description: Description, group: Expose, value: Expose) -> bool:
    if group.type not in ("switch", "light") or _name(value) != "state":
        return False
    if description.clusters and "genOnOff" not in description.clusters:
        return False
    # Tuya uses Zigbee's timed command for a countdown of its own, and such a converter has no `on_time`.
    return all(each.name != "countdown" for _, each in description.values.values())
