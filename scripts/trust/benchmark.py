"""Measures the CPU time of reputation queries, with a clock that moves on every call as it does in a node."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable
from itertools import accumulate, count
from pathlib import Path
from random import Random
from statistics import median, quantiles

from holon_trust import Evidence, Opinion
from scripts.trust.ratings import DOMAIN, RatingsError, read_ratings

OPINIONS = 35_000
HOLONS = 6_000
VIEWERS = 200
YEAR_SECONDS = 365 * 86_400


def synthetic(random: Random) -> list[Opinion]:
    """A few holons are very busy and most are not, as in real markets."""
    names = [f"did:key:z6Mk{random.getrandbits(176):044x}" for _ in range(HOLONS)]
    activity = list(accumulate(1 / (place + 10) for place in range(HOLONS)))
    return [
        Opinion(
            *random.choices(names, cum_weights=activity, k=2),
            domain=DOMAIN,
            value=-1 if random.random() < 0.1 else 1,
            at=YEAR_SECONDS * number / OPINIONS,
        )
        for number in range(OPINIONS)
    ]


def milliseconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    action(*arguments)
    return (time.process_time() - start) * 1000


def run(opinions: list[Opinion], random: Random) -> None:
    start = time.process_time()
    evidence = Evidence(opinions)
    print(f"Indexed {len(opinions):,} opinions in {time.process_time() - start:.2f} s.\n")
    clock = count(opinions[-1].at)
    busiest, ratings = Counter(opinion.subject for opinion in opinions).most_common(1)[0]

    def ask(viewer: str, subject: str) -> None:
        evidence.assess(viewer=viewer, subject=subject, domain=DOMAIN, now=next(clock))

    def rate_and_ask(viewer: str, subject: str) -> None:
        evidence.add(Opinion(viewer, subject, DOMAIN, 1, next(clock)))
        ask(viewer, subject)

    # Drawn by activity, because a viewer that trusts nobody is trivially fast.
    drawn = random.choices(opinions, k=VIEWERS * 10)
    viewers = list(dict.fromkeys(opinion.witness for opinion in drawn))[:VIEWERS]
    timings = [
        (
            milliseconds(ask, viewer, random.choice(opinions).subject),
            milliseconds(ask, viewer, random.choice(opinions).subject),
            milliseconds(ask, viewer, busiest),
            milliseconds(rate_and_ask, viewer, random.choice(opinions).subject),
        )
        for viewer in viewers
    ]
    labels = (
        "first query",
        "next query",
        f"next, about the most rated ({ratings})",
        "a new verdict, then a query",
    )
    print(f"{f'ms, over {len(viewers)} viewers':<36}{'median':>8}{'99 %':>8}{'worst':>8}")
    for label, times in zip(labels, zip(*timings, strict=True), strict=True):
        percentile = quantiles(times, n=100, method="inclusive")[-1]
        print(f"{label:<36}{median(times):>8.2f}{percentile:>8.2f}{max(times):>8.2f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", nargs="?", type=Path, help="a ratings CSV (default: synthetic opinions)")
    path = parser.parse_args().ratings
    random = Random(1)
    try:
        opinions = read_ratings(path) if path else synthetic(random)
        if len({opinion.witness for opinion in opinions}) < 2:
            raise RatingsError("a benchmark needs at least two raters")
    except RatingsError as error:
        print(f"{path}: {error}", file=sys.stderr)
        return 1
    run(opinions, random)
    return 0


if __name__ == "__main__":
    sys.exit(main())
