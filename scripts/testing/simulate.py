"""Runs the real node code under seeded faults. docs/explanation/simulation.md says what is checked.

uv run python -m scripts.testing.simulate 1-1000
uv run python -m scripts.testing.simulate 17 --trace
uv run python -m scripts.testing.simulate 1-300 --pumps
uv run python -m scripts.testing.simulate --planted
"""

import argparse
import gc
import sys
from collections import Counter

from tests.simulation.plans import FAULTS, WORK, plan_of
from tests.simulation.planted import BUGS
from tests.simulation.seed_run import simulate

REPORT_EVERY = 100


def seed_range(text: str) -> range:
    first, dash, last = text.partition("-")
    if not first.isdecimal() or (dash and not (last.isdecimal() and int(first) <= int(last))):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a seed, like 17, nor a range, like 1-1000")
    return range(int(first), int(last or first) + 1)


def run(seeds: list[int], *, trace: bool, digests: bool, pumps: bool) -> bool:
    counts, failed, cpu_s = Counter[str](), [], 0.0
    for done, seed in enumerate(seeds, start=1):
        outcome = simulate(seed, print if trace else None, pumps=pumps)
        counts += outcome.counts
        cpu_s += outcome.cpu_s
        if digests or trace:
            print(f"seed {seed}: digest {outcome.digest}")
        for invariant, text in outcome.violations[: None if trace else 3]:
            print(f"seed {seed}: FAILED {invariant}: {text}", flush=True)
        failed += [seed] * bool(outcome.violations)
        if done % REPORT_EVERY == 0:
            print(f"through seed {seed}: {len(failed)} failed, {cpu_s:.0f} s of CPU", flush=True)
    if not digests:
        for what in sorted(counts):
            print(f"{counts[what]:12,}  {what}")
        print(f"{len(seeds):,} seeds in {cpu_s:.1f} s of CPU, and {len(failed)} failed", *failed)
    return not failed


def hunt_planted(seeds: list[int], *, pumps: bool) -> bool:
    missed = 0
    for bug in (each for each in BUGS if each.needs == "pumps" or not pumps):
        caught = bug.first_caught(seeds)
        missed += caught is None
        found = "MISSED" if caught is None else "seed {}, try {}".format(*caught)
        print(f"{found:18} {bug.invariant:12} {bug.name}", flush=True)
    return not missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("seeds", nargs="*", type=seed_range, help="seeds and ranges; by default 1-100")
    parser.add_argument("--trace", action="store_true", help="print every command, fault, write and commit")
    parser.add_argument("--digests", action="store_true", help="print each seed's digest, and no counts")
    parser.add_argument("--planted", action="store_true", help="find the first seed that catches each bug")
    parser.add_argument("--pumps", action="store_true", help="play three beds that share a pump instead")
    parser.add_argument(
        "--with",
        dest="having",
        action="append",
        default=[],
        choices=[*WORK, *FAULTS, "pumps"],
        metavar="NAME",
        help="only the seeds that have this work or fault: %(choices)s",
    )
    arguments = parser.parse_args()
    seeds = [seed for each in arguments.seeds or [range(1, 101)] for seed in each]
    seeds = [seed for seed in seeds if plan_of(seed).has(arguments.having)]
    gc.freeze()
    gc.set_threshold(50_000)
    if arguments.planted:
        return 0 if hunt_planted(seeds, pumps=arguments.pumps) else 1
    return 0 if run(seeds, trace=arguments.trace, digests=arguments.digests, pumps=arguments.pumps) else 1


if __name__ == "__main__":
    sys.exit(main())
