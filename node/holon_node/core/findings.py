"""What a feature's health check tells `doctor`."""

from typing import Literal

from holon_node.core.reports import Report


class Finding(Report):
    level: Literal["ok", "warning", "problem"]
    text: str
    fix: str = ""
