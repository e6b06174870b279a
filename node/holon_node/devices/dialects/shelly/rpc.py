"""Shelly's RPC frames. A request goes to PREFIX/rpc, and is answered on the topic that its `src` names."""

import re
from typing import Any, NamedTuple

from holon_node.core.equipment import MqttMessage
from holon_node.core.errors import quoted
from holon_node.devices.hubs.payloads import Fault, decoded, message_of

COMPONENT = re.compile(r"([a-z][a-z0-9_]*)(?::(\d{1,3}))?", re.ASCII)

# A request's id says only what was asked, so that the same request is always the same message.
DEVICE_STATUS, COMPONENT_STATUS, COMMAND = 1, 2, 3

_NAMESPACES = {
    name.lower(): name
    for name in ("BTHomeDevice", "BTHomeSensor", "DevicePower", "EM", "EM1", "EM1Data", "EMData", "PM1")
}


class Frame(NamedTuple):
    id: Any  # of the request that it answers
    components: dict[str, Any]  # the status of each, or what has changed in it
    error: str | None = None  # in words that follow "its device"
    is_whole: bool = False  # so a value that it lacks does not exist


def frame_in(message: MqttMessage, component: str = "") -> Frame:
    """`component` is the one that an answer to COMPONENT_STATUS is about. Raises Fault."""
    said = decoded(message.payload)
    if not isinstance(said, dict):
        raise Fault("invalid", f"sent {quoted(str(said))}, which is not an RPC frame")
    request, method = said.get("id"), said.get("method")
    if (error := said.get("error")) is not None:
        text = error.get("message", error.get("code")) if isinstance(error, dict) else error
        return Frame(request, {}, f"answered with the error {quoted(str(text))}")
    if method in ("NotifyStatus", "NotifyFullStatus"):
        request, status = None, said.get("params")
    elif method is None and request in (DEVICE_STATUS, COMPONENT_STATUS):
        status = said.get("result") if request == DEVICE_STATUS else {component: said.get("result")}
    else:
        return Frame(request if "result" in said else None, {})
    if not isinstance(status, dict) or not isinstance(status.get(component, {}), dict):
        raise Fault("invalid", "sent a status that is not a JSON object")
    return Frame(request, status, is_whole=request == COMPONENT_STATUS)


def errors_in(status: dict[str, Any]) -> list[str]:
    errors = status.get("errors")
    return [str(each) for each in errors[:8]] if isinstance(errors, list) else []


class Channel:
    """The requests of one asker. Its answers come below the device's prefix, where an ACL lets that write."""

    def __init__(self, prefix: str, asker: str, component: str = "") -> None:
        self.component = component
        self.online_topic = f"{prefix}/online"
        self._source = f"{prefix}/{asker}/{component}".removesuffix("/")
        self._topic = f"{prefix}/rpc"
        self.answers, self.notifications = f"{self._source}/rpc", f"{prefix}/events/rpc"

    def device_status(self) -> MqttMessage:
        return message_of(
            self._topic, {"id": DEVICE_STATUS, "src": self._source, "method": "Shelly.GetStatus"}
        )

    def call(self, request: int, method: str, **parameters: object) -> MqttMessage:
        """A method of the component."""
        kind, _, number = self.component.partition(":")
        frame = {
            "id": request,
            "src": self._source,
            "method": f"{_NAMESPACES.get(kind, kind.capitalize())}.{method}",
            "params": {**({"id": int(number)} if number else {}), **parameters},
        }
        return message_of(self._topic, frame)
