"""Taking samples fairly, and printing them beside their targets."""

import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

SETTLE_S = 35.0  # a node gives back what a burst took once it has been quiet for a while


@dataclass(frozen=True)
class Row:
    what: str
    samples: list[float]
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        notes = []
        if len(self.samples) > 1:
            notes.append(f"{_figure(min(self.samples))} to {_figure(max(self.samples))}")
        if self.at_least is not None:
            notes.append(self._verdict("at least", self.at_least, self.median >= self.at_least))
        if self.at_most is not None:
            notes.append(self._verdict("at most", self.at_most, self.median <= self.at_most))
        return f"{self.what:<44}{_figure(self.median):>8} {self.unit:<12}{'; '.join(notes)}".rstrip()

    def _verdict(self, bound: str, target: float, met: bool) -> str:
        return f"{'met' if met else 'MISSED'}: {bound} {target:g} ({self.median / target:.2f} of it)"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def interleaved(rounds: int, *measures: Callable[[], T]) -> list[list[T]]:
    """Each measure's samples. They take turns, so that a change in the machine's load hits all alike."""
    turns = [[measure() for measure in measures] for _ in range(rounds)]
    return [list(samples) for samples in zip(*turns, strict=True)]


def say_load() -> None:
    print("Load average: {:.2f} {:.2f} {:.2f}".format(*os.getloadavg()), flush=True)
