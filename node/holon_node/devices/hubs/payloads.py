"""Finds a number in what a device sent. Whatever is not clearly one is a fault, never a reading."""

import json
import math
import re
from contextlib import suppress
from datetime import datetime
from ipaddress import ip_address
from typing import Any, Literal

from holon_node.core.equipment import MqttMessage
from holon_node.core.errors import quoted
from holon_protocol.devices import State

PAYLOAD_BYTES = 64 * 1024

Reason = Literal[
    "stale", "offline", "invalid", "missing", "range", "stuck", "unreadable", "unit", "source", "input"
]

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_FLAGS = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}
_LIVENESS = {"online": True, "true": True, "1": True, "offline": False, "false": False, "0": False}


class Fault(Exception):
    """Why a message is no reading. Its text is shown after the sensor's name."""

    def __init__(self, reason: Reason, text: str) -> None:
        super().__init__(text)
        self.reason = reason
        self.text = text


class Absent(Fault):
    """The message is sound, and about other values. That does no harm to this one."""

    def __init__(self, path: str, text: str | None = None) -> None:
        super().__init__("missing", text or f"sends messages with no field {path}")


def message_of(topic: str, payload: object) -> MqttMessage:
    return MqttMessage(topic, (json.dumps(payload) if isinstance(payload, dict) else str(payload)).encode())


def text_of(payload: bytes) -> str:
    return payload[:PAYLOAD_BYTES].decode("utf-8-sig", errors="replace").strip("\0 \t\r\n")


def decoded(payload: bytes, most_bytes: int = PAYLOAD_BYTES) -> Any:
    """Its JSON value, or its text if it is not JSON."""
    text = payload[:most_bytes].decode("utf-8-sig", errors="replace").strip("\0 \t\r\n")
    try:
        return json.loads(text) if len(payload) <= most_bytes else text[:100] + "..."
    except (ValueError, RecursionError):
        return text


def at(document: Any, path: str | None) -> Any:
    """`a.b.0` leads through keys and lists. A key may itself hold dots."""
    if path is None:
        return document
    if document == "":
        raise Fault("invalid", "sent an empty message")
    found, steps = document, path.removeprefix("$.").replace("[", ".").replace("]", "").strip(".").split(".")
    while steps:
        keys = [".".join(steps[:count]) for count in range(len(steps), 0, -1)]
        if isinstance(found, dict) and (key := next((each for each in keys if each in found), None)):
            found, steps = found[key], steps[key.count(".") + 1 :]
        elif isinstance(found, list) and steps[0].isdecimal() and int(steps[0]) < len(found):
            found, steps = found[int(steps[0])], steps[1:]
        elif isinstance(document, dict | list):
            raise Absent(path)
        else:
            raise Fault("invalid", f"sent {quoted(str(document))}, which has no field {path}")
    return found


def number(value: Any, *, binary: bool = False) -> float:
    text = value.strip() if isinstance(value, str) else json.dumps(value) if _is_plain(value) else None
    if text is None:
        raise Fault("invalid", "sent several values where one was expected; say which with `field`")
    if binary and text.lower() in _FLAGS:
        return _FLAGS[text.lower()]
    if _NUMBER.fullmatch(text) and math.isfinite(found := float(text)):
        return found
    if not text:
        raise Fault("invalid", "sent an empty message")
    hint = "; for a switch, set `binary = true`" if text.lower() in _FLAGS else ""
    raise Fault("invalid", f"sent {quoted(text)}, which is not a number{hint}")


def state_of(value: Any, *, position: bool, on: str = "ON", off: str = "OFF") -> State:
    """An output's state. Raises Fault."""
    if position:
        if not 0 <= (found := round(number(value))) <= 100:
            raise Fault("range", f"sent the position {found:g}, which is not from 0 to 100")
        return found
    word = str(value).strip()
    if word.lower() not in (on.lower(), off.lower()):
        raise Fault("invalid", f"sent {quoted(word)}, which is neither {quoted(on)} nor {quoted(off)}")
    return "on" if word.lower() == on.lower() else "off"


def addresses_in(document: Any, *paths: str) -> str | None:
    """The IP addresses at those paths, for `Heard.address`. An interface that is down gives 0.0.0.0."""
    found = []
    for path in paths:
        with suppress(Fault, ValueError):
            if not (address := ip_address(str(at(document, path))[:45])).is_unspecified:
                found.append(str(address))
    return " ".join(found) or None


def _is_plain(value: Any) -> bool:
    return not isinstance(value, dict | list)


def time_ms(text: str) -> float:
    """Milliseconds since 1970, or ISO 8601. Raises ValueError."""
    return int(text) if text.isdecimal() else datetime.fromisoformat(text).timestamp() * 1000


def is_online(payload: bytes) -> bool | None:
    """Most devices say it in a word, and some inside JSON."""
    said = decoded(payload)
    word = said.get("state") if isinstance(said, dict) else said
    return _LIVENESS.get(str(word).lower()) if _is_plain(word) else None
