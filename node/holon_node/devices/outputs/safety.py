"""The outcome of making one holon's outputs safe."""

import operator
from typing import Annotated

from pydantic import Field

from holon_node.core.reports import Report
from holon_protocol.devices import Doubt

Doubts = Annotated[tuple[Doubt, ...], Field(exclude_if=operator.not_)]  # why each is unconfirmed


class Safety(Report):
    holon: str
    safe: tuple[str, ...]
    unconfirmed: tuple[str, ...]
    doubts: Doubts = ()
