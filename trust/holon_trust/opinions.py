"""An opinion: what one holon says of another, once its signatures have been checked."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Opinion:
    """`witness` found `subject` bad (-1) to good (1) in `domain`, `at` a time in Unix seconds.

    A witness holds one opinion per `id`, so a revised verdict reuses the id of the first.

    A `vouch` has no task behind it. It makes its subject a credible witness and counts as hearsay, but
    is never own experience. Only a vouch may have the domain None, which means every domain.
    """

    witness: str
    subject: str
    domain: str | None
    value: float
    at: float
    id: str | None = None
    vouch: bool = False

    def __post_init__(self) -> None:
        if not -1 <= self.value <= 1:  # NaN fails this too
            raise ValueError(f"an opinion's value must be between -1 and 1, not {self.value}")
        if not math.isfinite(self.at):
            raise ValueError(f"an opinion's time must be a finite number of Unix seconds, not {self.at}")
        if self.domain is None and not self.vouch:
            raise ValueError("an opinion of work needs a domain: only a vouch can cover them all")
