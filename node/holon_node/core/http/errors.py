"""An error that has an HTTP status of its own."""

import math
from collections.abc import Mapping

from holon_node.core.errors import Code, HolonError

_CODES: dict[int, Code] = {404: "unknown", 405: "unknown", 408: "timeout", 413: "invalid"}


class HttpError(HolonError):
    def __init__(
        self, status: int, problem: str, fix: str = "", headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(_CODES.get(status, "refused"), problem, fix)
        self.status = status
        self.headers = dict(headers or {})


def too_fast(problem: str, wait_s: float) -> HttpError:
    seconds = math.ceil(wait_s)
    return HttpError(
        429, problem, f"Nothing was done. Try again in {seconds} s.", {"retry-after": str(seconds)}
    )
