"""The address probe: a node asks its relay which address it is seen at, and whether it is reachable there."""

from typing import Annotated

from pydantic import Field

from holon_protocol.values import Address, Addresses, TimeMs, Value

PROTOCOL_ID = "/holon/look/1.0.0"
MESSAGE_BYTES = 4096


class Look(Value):
    port: Annotated[int, Field(ge=1, le=65535)] | None = None  # asks to be dialled there


class Seen(Value):
    address: Address  # where the asker's connection comes from
    time: TimeMs
    allowed: bool = False
    relay: bool = False
    dht: bool = False
    addresses: Addresses = ()  # the answerer's own, as its owner declared them
    reached: bool | None = None  # None if it did not try
