"""Plays seeded attacks on the reputation rule and its policy, and prints what each one gains."""

import argparse
from collections import Counter
from collections.abc import Iterable
from itertools import count
from random import Random
from statistics import mean

from holon_trust import Assessment, Evidence, Opinion, decide, open_task_limit, passes
from scripts.trust.market import CHEATS, DAY_SECONDS, DOMAIN, HOLONS, HONEST_FAILURE_RATE, Strategy, play

MEMBERS = [f"member {number}" for number in range(200)]
TASKS_PER_MEMBER = 10
FAKES = [f"fake {number}" for number in range(1000)]
VICTIMS = 3
NOW = 90.0 * DAY_SECONDS

STRATEGIES = {
    "always fail": Strategy(),
    "always fail, new key every 5 days": Strategy(days_per_key=5),
    "always fail, new key every day": Strategy(days_per_key=1),
    "work well for 20 days, then fail": Strategy(honest_days=20),
    "fail half the tasks": Strategy(failure_rate=0.5),
    "fail one task in five": Strategy(failure_rate=0.2),
}


def community(random: Random) -> list[Opinion]:
    """Ninety days of honest work."""
    return [
        Opinion(
            member, worker, DOMAIN, -1 if random.random() < HONEST_FAILURE_RATE else 1, random.uniform(0, NOW)
        )
        for member in MEMBERS
        for worker in random.sample(MEMBERS, TASKS_PER_MEMBER)
    ]


def ring(honest: list[Opinion], dupes: int, random: Random) -> list[Opinion]:
    """Fakes that praise each other. The most praised members are the dupes, and each praises one fake."""
    praised = Counter(opinion.subject for opinion in honest if opinion.value > 0)
    edges = [(fake, friend) for fake in FAKES for friend in random.sample(FAKES, 3)]
    edges += [(dupe, fake) for (dupe, _), fake in zip(praised.most_common(dupes), FAKES, strict=False)]
    return [Opinion(witness, subject, DOMAIN, 1, NOW) for witness, subject in edges]


def campaign(seed: int, dupes: int) -> tuple[float, float]:
    """Every fake accuses three victims.

    Returns the share of viewers that now refuse one they accepted, and the share of its past customers that
    now allow it fewer open tasks.
    """
    random = Random(seed)
    honest = community(random)
    victims = random.sample(MEMBERS, VICTIMS)
    lies = [Opinion(fake, victim, DOMAIN, -1, NOW) for fake in FAKES for victim in victims]
    before = _views(honest, victims)
    after = _views(honest + ring(honest, dupes, random) + lies, victims)
    views = [(old, new) for old, new in zip(before, after, strict=True) if passes(old)]
    narrowed = [open_task_limit(new) < open_task_limit(old) for old, new in views if old.own.count]
    return mean(not passes(new) for _, new in views), mean(narrowed)


def self_praise(seed: int, dupes: int) -> list[Assessment]:
    """How every member sees ten fakes that never worked for anyone, and that all the other fakes praise."""
    random = Random(seed)
    honest = community(random)
    promoted = FAKES[-10:]
    lies = [Opinion(fake, subject, DOMAIN, 1, NOW) for fake in FAKES for subject in promoted]
    return _views(honest + ring(honest, dupes, random) + lies, promoted)


def failures_until_refused(good_tasks: int) -> int:
    """How many tasks in a row a worker can fail for one requester, after doing that many well."""
    evidence = Evidence(Opinion("requester", "worker", DOMAIN, 1, at) for at in range(good_tasks))
    now = good_tasks
    while passes(evidence.assess(viewer="requester", subject="worker", domain=DOMAIN, now=now)):
        now += 1
        evidence.add(Opinion("requester", "worker", DOMAIN, -1, now))
    return now - good_tasks


def days_until_second_chance(failures: int) -> int:
    """How long a worker that failed its first tasks waits until that requester would try it again."""
    evidence = Evidence(Opinion("requester", "worker", DOMAIN, -1, 0, str(task)) for task in range(failures))
    views = (
        evidence.assess(viewer="requester", subject="worker", domain=DOMAIN, now=day * DAY_SECONDS)
        for day in count()
    )
    return next(day for day, view in enumerate(views) if decide(view).open_tasks)


def _views(opinions: Iterable[Opinion], subjects: list[str]) -> list[Assessment]:
    evidence = Evidence(opinions)
    return [
        evidence.assess(viewer=viewer, subject=subject, domain=DOMAIN, now=NOW)
        for viewer in MEMBERS
        for subject in subjects
        if viewer != subject
    ]


def report_market(seeds: range) -> None:
    print(f"A market of {HOLONS} holons, of which {CHEATS} cheat")
    print(f"{'':<36}{'late tasks to honest':>22}{'worst seed':>12}{'placed':>8}{'failures per cheat':>20}")
    rows = [(name, strategy, {}) for name, strategy in STRATEGIES.items()]
    rows += [
        ("always fail, no retrials", Strategy(), {"retrials": False}),
        ("always fail, no evidence shared", Strategy(), {"gossip": False}),
    ]
    for name, strategy, options in rows:
        outcomes = [play(strategy, seed, **options) for seed in seeds]
        shares = [outcome.late_honest_share for outcome in outcomes]
        placed = mean(outcome.late_placed_share for outcome in outcomes)
        failures = mean(outcome.failures_per_cheat for outcome in outcomes)
        print(
            f"{name:<36}{mean(shares):>22.1%}{min(shares):>12.1%}{placed:>8.0%}{failures:>20.1f}", flush=True
        )


def report_crowds(seeds: range) -> None:
    print(f"\n{len(FAKES):,} fakes and a community of {len(MEMBERS)}")
    print(
        f"{'dupes':<8}{'campaign: views sunk':>22}{'narrowed':>10}"
        f"{'ring: mean score':>20}{'highest':>10}{'open tasks':>12}"
    )
    for dupes in (0, 1, 5, 20):
        sunk, narrowed = map(mean, zip(*(campaign(seed, dupes) for seed in seeds), strict=True))
        views = [view for seed in seeds for view in self_praise(seed, dupes)]
        scores = [view.score for view in views]
        limit = max(map(open_task_limit, views))
        campaigns = f"{dupes:<8}{sunk:>22.1%}{narrowed:>10.1%}"
        print(f"{campaigns}{mean(scores):>20.3f}{max(scores):>10.3f}{limit:>12}", flush=True)


def report_turncoat() -> None:
    print("\nFailures in a row before one requester refuses")
    for good_tasks in (0, 1, 10, 1000):
        print(f"after {good_tasks:>4} good tasks: {failures_until_refused(good_tasks)}")


def report_pauses() -> None:
    print("\nDays until a second chance")
    for failures in (1, 2, 3, 10):
        print(f"after {failures:>2} failed first tasks: {days_until_second_chance(failures)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="how many runs to average (default: 5)")
    seeds = range(parser.parse_args().seeds)
    if not seeds:
        parser.error("--seeds needs at least 1")
    report_market(seeds)
    report_crowds(seeds)
    report_turncoat()
    report_pauses()


if __name__ == "__main__":
    main()
