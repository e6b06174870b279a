"""What a feature's health check tells `doctor`."""

from typing import Literal

from pydantic import Field

from holon_node.core.reports import Report


class Finding(Report):
    level: Literal["ok", "warning", "problem"]
    text: str
    fix: str = ""
    # It tells of the past, of the inbox or of how the machine is set up, and not of a trouble just now.
    is_aside: bool = Field(default=False, exclude=True)
