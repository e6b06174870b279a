"""Measures how well each reputation rule predicts whether later ratings are good or bad.

The figure is the AUC: the chance that a rule scores a good rating's target above a bad one's, each from
the standpoint of its rater. 0.5 is guessing. A rating is predicted only if its rater and its target have
both appeared before, unless --newcomers is given.
"""

import argparse
import sys
from collections.abc import Sequence
from itertools import groupby, pairwise
from pathlib import Path
from random import Random

from holon_trust import Opinion
from scripts.trust.attacks import ATTACKS, FAKES, HONEST_EDGES
from scripts.trust.ratings import RatingsError, read_ratings
from scripts.trust.rules import RULES, Rule

CHUNKS = 20

Prediction = tuple[float, bool]  # the score, and whether the rating was good


def auc(predictions: Sequence[Prediction]) -> float:
    """The share of (good, bad) pairs that are in the right order. A tie counts half."""
    right = 0.0
    goods = bads = 0
    for _, tied in groupby(sorted(predictions), key=lambda prediction: prediction[0]):
        outcomes = [good for _, good in tied]
        right += outcomes.count(True) * (bads + outcomes.count(False) / 2)
        goods += outcomes.count(True)
        bads += outcomes.count(False)
    return right / (goods * bads)


def predictable(past: Sequence[Opinion], future: Sequence[Opinion], newcomers: bool = False) -> list[Opinion]:
    """The ratings to predict. They are chosen before any attack, so that fakes cannot change the test."""
    seen = {name for opinion in past for name in (opinion.witness, opinion.subject)}
    return [each for each in future if each.value and (newcomers or {each.witness, each.subject} <= seen)]


def predict(rule: Rule, past: Sequence[Opinion], ratings: Sequence[Opinion]) -> list[Prediction]:
    score = rule(past, max(opinion.at for opinion in past))
    by_rater = sorted(ratings, key=lambda opinion: opinion.witness)  # so that a rule can reuse its walk
    return [(score(each.witness, each.subject), each.value > 0) for each in by_rater]


def trained_once(rule: Rule, past: Sequence[Opinion], ratings: Sequence[Opinion]) -> float:
    return auc(predict(rule, past, ratings))


def refreshed(
    rule: Rule, past: Sequence[Opinion], future: Sequence[Opinion], newcomers: bool = False
) -> float:
    """Predicts the future a chunk at a time, learning each chunk before the next."""
    cuts = sorted({len(future) * chunk // CHUNKS for chunk in range(CHUNKS + 1)})
    predictions = []
    for start, end in pairwise(cuts):
        known = [*past, *future[:start]]
        predictions += predict(rule, known, predictable(known, future[start:end], newcomers))
    return auc(predictions)


def split(ratings: list[Opinion], start: int = 80, end: int = 100) -> tuple[list[Opinion], list[Opinion]]:
    """The ratings before `start` per cent, and those from there to `end`."""
    first, last = len(ratings) * start // 100, len(ratings) * end // 100
    return ratings[:first], ratings[first:last]


def report(past: list[Opinion], future: list[Opinion], newcomers: bool, attack_seed: int | None) -> None:
    ratings = predictable(past, future, newcomers)
    bad = sum(opinion.value < 0 for opinion in ratings)
    summary = f"{len(past):,} ratings to learn from; {len(ratings):,} of the next {len(future):,} to predict"
    summary += f", {bad:,} of them bad"
    if not past or not 0 < bad < len(ratings):
        raise RatingsError(
            f"{summary}. An AUC needs a past, and both good and bad ratings to predict; "
            "use more ratings, another --window, or --newcomers"
        )
    print(f"{summary}.")
    attacks = {}
    if attack_seed is not None:
        print(
            f"Attacks: {FAKES:,} fakes behind {HONEST_EDGES} honest edges, seed {attack_seed}, trained once."
        )
        attacks = {name: attack(past, ratings, Random(attack_seed)) for name, attack in ATTACKS.items()}
    print(f"\n{'AUC':<22}" + "".join(f"{name:>14}" for name in ["trained once", "refreshed", *attacks]))
    for name, rule in RULES.items():
        figures = [trained_once(rule, past, ratings), refreshed(rule, past, future, newcomers)]
        figures += [trained_once(rule, past + lies, ratings) for lies in attacks.values()]
        print(f"{name:<22}" + "".join(f"{figure:>14.3f}" for figure in figures), flush=True)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ratings", type=Path, help="a CSV file of rater, target, rating, time")
    parser.add_argument(
        "--window",
        nargs=2,
        type=int,
        default=(80, 100),
        metavar=("START", "END"),
        help="the ratings to predict, in per cent by time (default: 80 100)",
    )
    parser.add_argument(
        "--scale", nargs=2, type=float, metavar=("WORST", "BEST"), help="for ratings not centred on 0"
    )
    parser.add_argument(
        "--time-format",
        metavar="FORMAT",
        help="for ambiguous times: a strptime format, `seconds`, or a spreadsheet's `days`",
    )


def read_window(
    parser: argparse.ArgumentParser, options: argparse.Namespace
) -> tuple[list[Opinion], list[Opinion]]:
    if not 0 < options.window[0] < options.window[1] <= 100:
        parser.error("--window needs 0 < START < END <= 100")
    if options.scale and not 0 < options.scale[1] - options.scale[0] < float("inf"):
        parser.error("--scale needs finite numbers, with WORST below BEST")
    return split(read_ratings(options.ratings, options.scale, options.time_format), *options.window)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_reading_options(parser)
    parser.add_argument("--newcomers", action="store_true", help="also predict ratings by and of the unseen")
    parser.add_argument("--attacks", action="store_true", help="also add crowds of fakes")
    parser.add_argument("--seed", type=int, default=1, help="for the attacks (default: 1)")
    options = parser.parse_args(argv)
    try:
        report(*read_window(parser, options), options.newcomers, options.seed if options.attacks else None)
    except RatingsError as error:
        print(f"{options.ratings}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
