"""The library's rule and three published ones, behind one interface.

A rule learns from past opinions, and returns a function that scores a subject for a viewer.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from holon_trust import Evidence, Opinion

Scorer = Callable[[str, str], float]
Rule = Callable[[Sequence[Opinion], float], Scorer]
Graph = dict[str, list[tuple[str, float]]]

RESTART = 0.15
EIGENTRUST_STEPS = 50
PAGERANK_STEPS = 10  # it runs once per viewer, and later steps hardly change the order
BETA_HALF_LIFE_SECONDS = 90 * 86_400


def holon(opinions: Sequence[Opinion], now: float) -> Scorer:
    evidence = Evidence(opinions)
    return lambda viewer, subject: evidence.assess(viewer=viewer, subject=subject, domain=None, now=now).score


def eigentrust(opinions: Sequence[Opinion], now: float) -> Scorer:
    """One ranking for all viewers, with everyone equally pre-trusted."""
    everyone = dict.fromkeys(name for opinion in opinions for name in (opinion.witness, opinion.subject))
    ranks = _pagerank(_local_trust(opinions), dict.fromkeys(everyone, 1 / len(everyone)), EIGENTRUST_STEPS)
    return lambda viewer, subject: ranks.get(subject, 0.0)


def personalised_pagerank(opinions: Sequence[Opinion], now: float) -> Scorer:
    graph = _local_trust(opinions)
    ranks_for = lru_cache(maxsize=1)(lambda viewer: _pagerank(graph, {viewer: 1.0}, PAGERANK_STEPS))
    return lambda viewer, subject: ranks_for(viewer).get(subject, 0.0)


def beta(opinions: Sequence[Opinion], now: float) -> Scorer:
    """The expected share of good ratings, with decay, believing every rater alike."""
    good: dict[str, float] = defaultdict(float)
    bad: dict[str, float] = defaultdict(float)
    for opinion in opinions:
        if opinion.value:
            side = good if opinion.value > 0 else bad
            side[opinion.subject] += 0.5 ** ((now - opinion.at) / BETA_HALF_LIFE_SECONDS)
    return lambda viewer, subject: (good[subject] + 1) / (good[subject] + bad[subject] + 2)


RULES: dict[str, Rule] = {
    "EigenTrust": eigentrust,
    "personalised PageRank": personalised_pagerank,
    "Beta with decay": beta,
    "holon_trust": holon,
}


def _local_trust(opinions: Sequence[Opinion]) -> Graph:
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    for opinion in opinions:
        if opinion.witness != opinion.subject:
            sums[opinion.witness][opinion.subject] += opinion.value
    graph: Graph = {}
    for witness, values in sums.items():
        positive = +values
        total = positive.total()
        graph[witness] = [(subject, value / total) for subject, value in positive.items()]
    return graph


def _pagerank(graph: Graph, roots: Mapping[str, float], steps: int) -> Mapping[str, float]:
    ranks = roots
    for _ in range(steps):
        arrived: dict[str, float] = defaultdict(float)
        for witness, rank in ranks.items():
            passed_on = (1 - RESTART) * rank
            for subject, share in graph.get(witness, ()):
                arrived[subject] += passed_on * share
        restarted = 1 - sum(arrived.values())  # includes what reached those who trust nobody
        for root, share in roots.items():
            arrived[root] += restarted * share
        ranks = arrived
    return ranks
