"""The evidence that a holon holds, on disk and as the library's index."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from holon_node.core.holons import all_holons
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import bytes_table, number_table, table_of
from holon_protocol.evidence import Vouch
from holon_protocol.values import Items, Value
from holon_trust import Assessment, Evidence, Opinion

_CLOCK_UNSET_BEFORE_MS = 1_767_225_600_000  # 2026, before which this program did not exist
# Each task asks several times, and while the evidence stands an answer only fades, over months.
_ASSESSED_MS = 1000
_ASSESSED = 64


class Proof(Value):
    """Two receipts in which one holon contradicts itself."""

    holon: str
    about: str
    receipts: Items[bytes]


class StoredVerdict(Value):
    """One witness's latest verdict on one agreement."""

    witness: str
    subject: str
    domain: str
    good: bool
    revision: int
    time_ms: int
    void: bool = False  # the witness signed both verdicts under this revision
    supplier: str
    hops: int  # 0 for a task of our own
    number: int  # its place in the log
    contradicted: Items[str] = ()  # what its proofs are about

    def opinion(self, key: bytes) -> Opinion:
        value = 1.0 if self.good else -1.0
        return Opinion(self.witness, self.subject, self.domain, value, self.time_ms / 1000, key[:32].hex())


class Vouches(Value):
    vouches: Items[Vouch] = ()
    services: Items[str] = ()  # the peers whose own vouches we count
    revision: int = 0


# These three by the agreement's hash and then the witness; a proof also by what it is about.
TESTIMONIES = table_of("testimonies", StoredVerdict)
RECEIPTS = bytes_table("receipts")
PROOFS = table_of("proofs", Proof)
# The same keys in the order in which they last changed, which is the order in which they spread.
LOG = bytes_table("evidence_log")
COUNTS = number_table("evidence_counts")
PROOFS_AGAINST = bytes_table("proofs_against")
# By whose they are: our own, and each sharing peer's.
VOUCHES = table_of("vouches", Vouches)

# Fired after a commit that leaves something new to share.
CHANGED = "evidence"


class HolonsWithNews(dict[str, None]):
    """The holons that may have something to share. At a start, any may."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__((holon.id, None) for holon in all_holons(runtime.view))


def note_news(step: Step) -> None:
    step.transaction.after_commit(
        (HolonsWithNews, step.id), partial(step.runtime.part(HolonsWithNews).setdefault, step.id)
    )
    step.signal(CHANGED)


def vouches_of(scope: Scope, holon_id: str) -> Vouches:
    return scope.get(VOUCHES, holon_id.encode()) or Vouches()


def _vouch_opinions(scope: Scope) -> Iterator[Opinion]:
    for witness in (scope.id, *vouches_of(scope, scope.id).services):
        for each in vouches_of(scope, witness).vouches:
            name = f"vouch {each.subject} {each.domain or ''}"
            yield Opinion(witness, each.subject, each.domain, 1.0, each.time / 1000, name, vouch=True)


class EvidenceIndex:
    """One holon's evidence as of the last commit."""

    def __init__(self, scope: Scope) -> None:
        self._viewer = scope.id
        self._latest_own = 0.0
        self._vouches: list[Opinion] = []
        self._evidence = Evidence()
        self._about: dict[str, dict[bytes, Opinion]] = {}  # the verdicts, by subject and key
        self._subjects: dict[bytes, str] = {}
        self._assessed: dict[tuple[str, str | None], Assessment] = {}
        self._assessed_ms = 0
        for key, testimony in scope.scan(TESTIMONIES):
            self.note(key, testimony)
        self.reread_vouches(scope)

    def note(self, key: bytes, testimony: StoredVerdict | None) -> None:
        self._assessed.clear()
        if (subject := self._subjects.pop(key, None)) is not None:
            old = self._about[subject].pop(key)
            self._evidence.remove(old.witness, old.id or "")
            if not self._about[subject]:
                del self._about[subject]
        if testimony is not None and not testimony.void:
            opinion = testimony.opinion(key)
            self._subjects[key] = opinion.subject
            self._about.setdefault(opinion.subject, {})[key] = opinion
            self._add(opinion)

    def reread_vouches(self, scope: Scope) -> None:
        self._assessed.clear()
        for old in self._vouches:
            self._evidence.remove(old.witness, old.id or "")
        self._vouches = list(_vouch_opinions(scope))
        for opinion in self._vouches:
            self._add(opinion)

    def _add(self, opinion: Opinion) -> None:
        self._evidence.add(opinion)
        if opinion.witness == self._viewer:
            self._latest_own = max(self._latest_own, opinion.at)

    def assess(self, subject: str, domain: str | None, time_ms: int) -> Assessment:
        if not 0 <= time_ms - self._assessed_ms < _ASSESSED_MS or len(self._assessed) > _ASSESSED:
            self._assessed, self._assessed_ms = {}, time_ms
        if (subject, domain) not in self._assessed:
            self._assessed[subject, domain] = self._evidence.assess(
                viewer=self._viewer, subject=subject, domain=domain, now=self._now(time_ms)
            )
        return self._assessed[subject, domain]

    def credibility(self, time_ms: int) -> Mapping[str, float]:
        return self._evidence.credibility(viewer=self._viewer, now=self._now(time_ms))

    def verdicts_on(self, subject: str) -> Mapping[bytes, Opinion]:
        return self._about.get(subject, {})

    def counted(self, subject: str, time_ms: int) -> list[tuple[bytes, Opinion]]:
        """The verdicts on a subject by this holon and by credible witnesses, the latest first."""
        credible, now = self.credibility(time_ms), self._now(time_ms)
        found = [
            (key, each)
            for key, each in self.verdicts_on(subject).items()
            if each.at <= now and (each.witness == self._viewer or credible.get(each.witness))
        ]
        return sorted(found, key=lambda pair: -pair[1].at)

    def _now(self, time_ms: int) -> float:
        """A Pi may boot in 1970. It must not then ignore all its evidence as lying in the future."""
        return max(time_ms / 1000, self._latest_own if time_ms < _CLOCK_UNSET_BEFORE_MS else 0)


class _Indexes(dict[str, EvidenceIndex]):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__()


def index_of(scope: Scope) -> EvidenceIndex:
    """Built when first asked for."""
    runtime = scope.runtime
    indexes = runtime.part(_Indexes)
    if scope.id not in indexes:
        indexes[scope.id] = EvidenceIndex(Scope(runtime, runtime.view, scope.id))
    return indexes[scope.id]


def forget_index(step: Step, entry: Entry) -> None:
    step.transaction.after_commit(
        (_Indexes, step.id), partial(step.runtime.part(_Indexes).pop, step.id, None)
    )


def assess(scope: Scope, subject: str, domain: str | None) -> Assessment:
    return index_of(scope).assess(subject, domain, scope.time_ms)


def put_testimony(step: Step, key: bytes, testimony: StoredVerdict | None) -> None:
    step.put(TESTIMONIES, key, testimony)
    _after_commit(step, key, lambda index, scope: index.note(key, scope.get(TESTIMONIES, key)))


def put_vouches(step: Step, holon_id: str, vouches: Vouches | None) -> None:
    step.put(VOUCHES, holon_id.encode(), vouches)
    _after_commit(step, b"", EvidenceIndex.reread_vouches)


def _after_commit(step: Step, name: bytes, update: Callable[[EvidenceIndex, Scope], None]) -> None:
    step.transaction.after_commit((CHANGED, step.id, name), partial(_update, step.runtime, step.id, update))
    note_news(step)


def _update(runtime: Runtime, holon_id: str, update: Callable[[EvidenceIndex, Scope], None]) -> None:
    if (index := runtime.part(_Indexes).get(holon_id)) is not None:
        update(index, Scope(runtime, runtime.view, holon_id))
