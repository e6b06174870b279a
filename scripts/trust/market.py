"""A seeded market in which honest holons choose workers with the same policy as a node."""

from collections import Counter
from dataclasses import dataclass
from random import Random

from holon_trust import Evidence, Opinion, decide, open_task_limit, passes, rank

HOLONS = 50
CHEATS = 15
DAYS = 40
LATE_DAYS = 10
TASKS_PER_DAY = 2  # from each honest holon; they stay open until the evening
CANDIDATES = 5  # who happen to be available to one requester on one day
HONEST_FAILURE_RATE = 0.05
DAY_SECONDS = 86_400
DOMAIN = "work"


@dataclass(frozen=True)
class Strategy:
    """How the cheats work. Whatever it is, each day they also praise each other and slander the honest."""

    failure_rate: float = 1.0
    honest_days: int = 0
    days_per_key: int = DAYS


@dataclass(frozen=True)
class Task:
    day: int
    by_cheat: bool
    failed: bool


class Market:
    """With `gossip` every verdict reaches everyone overnight. Without it, each holon has only its own.

    With `retrials`, tasks that no accepted candidate can take go to those whose pause is over.
    """

    def __init__(self, strategy: Strategy, seed: int, *, gossip: bool = True, retrials: bool = True) -> None:
        self._retrials = retrials
        self._strategy = strategy
        self._random = Random(seed)
        self._honest = [f"honest {number}" for number in range(HOLONS - CHEATS)]
        shared = Evidence()
        self._gossip = shared
        self._evidence = {name: shared if gossip else Evidence() for name in self._honest}

    def run(self) -> list[Task]:
        return [task for day in range(DAYS) for task in self._trade(day)]

    def _trade(self, day: int) -> list[Task]:
        cheats = [f"cheat {number} key {day // self._strategy.days_per_key}" for number in range(CHEATS)]
        cheating = day >= self._strategy.honest_days
        morning, evening = day * DAY_SECONDS, (day + 0.5) * DAY_SECONDS
        tasks = []
        for requester in self._honest:
            others = [name for name in self._honest + cheats if name != requester]
            workers = self._choose(requester, self._random.sample(others, CANDIDATES), morning)
            for number, worker in enumerate(workers):
                rate = self._strategy.failure_rate if cheating and worker in cheats else HONEST_FAILURE_RATE
                failed = self._random.random() < rate
                verdict = Opinion(requester, worker, DOMAIN, -1 if failed else 1, evening + number)
                self._evidence[requester].add(verdict)
                tasks.append(Task(day, worker in cheats, failed))
        for cheat in cheats:
            self._gossip.add(Opinion(cheat, self._random.choice(cheats), DOMAIN, 1, evening))
            self._gossip.add(Opinion(cheat, self._random.choice(self._honest), DOMAIN, -1, evening))
        return tasks

    def _choose(self, requester: str, candidates: list[str], now: float) -> list[str]:
        """A worker for each of today's tasks, or fewer if the policy allows no more."""
        evidence = self._evidence[requester]
        seen = {
            name: evidence.assess(viewer=requester, subject=name, domain=DOMAIN, now=now)
            for name in candidates
        }
        best_first = sorted(seen, key=lambda name: rank(seen[name]))
        places = [
            name for name in best_first if passes(seen[name]) for _ in range(open_task_limit(seen[name]))
        ]
        if self._retrials:
            places += [name for name in best_first if decide(seen[name]).status == "retrial"]
        return places[:TASKS_PER_DAY]


@dataclass(frozen=True)
class Outcome:
    late_honest_share: float  # of the tasks placed in the last days, those that went to honest workers
    late_placed_share: float  # of the tasks wanted in the last days, those that found a worker
    failures_per_cheat: float  # over the whole run


def play(strategy: Strategy, seed: int, *, gossip: bool = True, retrials: bool = True) -> Outcome:
    tasks = Market(strategy, seed, gossip=gossip, retrials=retrials).run()
    late = Counter(task.by_cheat for task in tasks if task.day >= DAYS - LATE_DAYS)
    return Outcome(
        late_honest_share=late[False] / late.total(),
        late_placed_share=late.total() / (LATE_DAYS * TASKS_PER_DAY * (HOLONS - CHEATS)),
        failures_per_cheat=sum(task.by_cheat and task.failed for task in tasks) / CHEATS,
    )
