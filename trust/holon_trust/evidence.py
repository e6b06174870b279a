"""The opinions that a holon knows of, and the questions that they answer."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from holon_trust.assessment import Assessment, Experience, Hearsay, Witness
from holon_trust.opinions import Opinion


class Evidence:
    def __init__(self, opinions: Iterable[Opinion] = ()) -> None:
        self._opinions: dict[object, Opinion] = {}
        for opinion in opinions:
            self.add(opinion)

    def add(self, opinion: Opinion) -> None:
        self._opinions[opinion if opinion.id is None else (opinion.witness, opinion.id)] = opinion

    def remove(self, witness: str, id: str) -> None:
        self._opinions.pop((witness, id), None)

    def credibility(self, *, viewer: str, now: float) -> Mapping[str, float]:
        return {witness: weight for witness, (weight, _) in self._walk(viewer, now).items()}

    def assess(self, *, viewer: str, subject: str, domain: str | None, now: float) -> Assessment:
        walk = self._walk(viewer, now) | {viewer: (1.0, (viewer,))}
        about = [o for o in self._known(now) if o.subject == subject]
        about = [o for o in about if domain is None or o.domain in (None, domain)]
        own = [o.value for o in about if o.witness == viewer and not o.vouch]
        said = {o.witness: o.value for o in about if o.witness in walk and (o.witness != viewer or o.vouch)}
        total = sum(walk[witness][0] for witness in said)
        witnesses = tuple(Witness(w, value, walk[w][0] / total, walk[w][1]) for w, value in said.items())
        hearsay = Hearsay(0.5 + sum(w.value * w.weight for w in witnesses) / 2, len(said), witnesses)
        good, bad = sum(v for v in own if v > 0), -sum(v for v in own if v < 0)
        experience = Experience(good, bad, len(own), good / (good + 4 * bad) if good or bad else 0.5)
        own_share = (good + bad) / (good + bad + 0.5)
        hearsay_share = (1 - own_share) * total / (total + 0.5)
        score = 0.5 + own_share * (experience.score - 0.5) + hearsay_share * (hearsay.score - 0.5)
        return Assessment(score, own_share + hearsay_share, experience, hearsay, own_share, hearsay_share)

    def _known(self, now: float) -> list[Opinion]:
        return [o for o in self._opinions.values() if o.at <= now and o.witness != o.subject]

    def _walk(self, viewer: str, now: float) -> dict[str, tuple[float, tuple[str, ...]]]:
        praise: dict[str, dict[str, float]] = defaultdict(dict)
        for opinion in self._known(now):
            if opinion.value > 0:
                praise[opinion.witness][opinion.subject] = opinion.value
        reached: dict[str, tuple[float, tuple[str, ...]]] = {}
        front: dict[str, tuple[float, tuple[str, ...]]] = {viewer: (1.0, (viewer,))}
        for _ in range(4):
            front = {
                subject: (0.85 * mass * value / sum(praise[witness].values()), (*path, subject))
                for witness, (mass, path) in front.items()
                for subject, value in praise[witness].items()
                if subject != viewer and subject not in reached
            }
            reached |= front
        return reached
