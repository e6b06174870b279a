"""Measures the most that a ring of fakes can do to the order of candidates, on real ratings.

Rings of each size praise the bad or accuse the good, behind each kind of dupe, over several seeds. A row
gives its worst seed: the AUC that is lost, and the share of choices among five candidates that change.
"""

import argparse
import sys
from collections.abc import Sequence
from itertools import product
from random import Random

from holon_trust import Evidence, Opinion, rank
from scripts.trust.attacks import DUPES, FRIENDS_PER_FAKE, HONEST_EDGES, Ring
from scripts.trust.evaluate import add_reading_options, auc, predictable, read_window
from scripts.trust.ratings import RatingsError

SIZES = (100, 1000)
CANDIDATES = 5


class Trial:
    """The ratings to predict, and for each of their raters a choice among five of their targets."""

    def __init__(self, past: Sequence[Opinion], ratings: Sequence[Opinion]) -> None:
        if len({opinion.value > 0 for opinion in ratings}) < 2:
            raise RatingsError("an AUC needs both good and bad ratings to predict; use more ratings")
        self._past = past
        self._ratings: dict[str, list[Opinion]] = {}
        for opinion in ratings:
            self._ratings.setdefault(opinion.witness, []).append(opinion)
        random, targets = Random(0), [opinion.subject for opinion in ratings]
        self._candidates = {rater: random.choices(targets, k=CANDIDATES) for rater in self._ratings}
        self.auc, self._choices = self._run([])

    def damage(self, lies: list[Opinion]) -> tuple[float, float]:
        """The AUC that the lies cost, and the share of choices that they change."""
        attacked, choices = self._run(lies)
        changed = sum(old != new for old, new in zip(self._choices, choices, strict=True))
        return self.auc - attacked, changed / len(choices)

    def _run(self, lies: list[Opinion]) -> tuple[float, list[str]]:
        evidence, now = Evidence([*self._past, *lies]), self._past[-1].at
        predictions, choices = [], []
        for rater, ratings in self._ratings.items():
            seen = {
                subject: evidence.assess(viewer=rater, subject=subject, domain=None, now=now)
                for subject in {*self._candidates[rater], *(each.subject for each in ratings)}
            }
            predictions += [(seen[each.subject].score, each.value > 0) for each in ratings]
            choices.append(min(self._candidates[rater], key=lambda name: rank(seen[name])))
        return auc(predictions), choices


def report(past: list[Opinion], future: list[Opinion], options: argparse.Namespace) -> None:
    ratings = predictable(past, future)
    trial = Trial(past, ratings)
    print(f"AUC {trial.auc:.3f} with no ring. Each ring has {HONEST_EDGES} dupes.\n")
    print(f"{'dupes':<14}{'fakes':>6}{'lie':>10}{'AUC lost':>10}{'choices changed':>17}")
    for dupes, size, lie in product(options.dupes, options.sizes, (Ring.praising, Ring.accusing)):
        ring = Ring(size, dupes, options.friends, options.fronts)
        runs = [trial.damage(lie(ring, past, ratings, Random(seed))) for seed in range(1, options.seeds + 1)]
        lost, changed = map(max, zip(*runs, strict=True))
        print(f"{dupes:<14}{size:>6}{lie.__name__:>10}{lost:>10.3f}{changed:>17.1%}", flush=True)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_reading_options(parser)
    parser.add_argument("--seeds", type=int, default=10, help="how many rings of each kind (default: 10)")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="(default: 100 1000)")
    parser.add_argument("--dupes", nargs="+", choices=DUPES, default=list(DUPES), help="(default: all)")
    parser.add_argument(
        "--friends", type=int, default=FRIENDS_PER_FAKE, help="how many fakes each one praises"
    )
    parser.add_argument("--fronts", type=int, help="steer all the dupes to this many of the fakes")
    options = parser.parse_args(argv)
    if (
        min(options.seeds, *options.sizes, options.friends, 1 if options.fronts is None else options.fronts)
        < 1
    ):
        parser.error("--seeds, --sizes, --friends and --fronts need at least 1")
    try:
        report(*read_window(parser, options), options)
    except RatingsError as error:
        print(f"{options.ratings}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
