"""The evidence that a holon holds, on disk and as the library's index."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, islice

import trio

from holon_node.core.holons import HOLONS, all_holons
from holon_node.core.loading import Loading
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Scope, Step, all_scopes
from holon_node.core.tables import bytes_table, number_table, table_of
from holon_protocol.evidence import Vouch
from holon_protocol.values import Items, Value
from holon_trust import Assessment, Evidence, Opinion

_CLOCK_UNSET_BEFORE_MS = 1_767_225_600_000  # 2026, before which this program did not exist
# Each task asks several times, and while the evidence stands an answer only fades, over months.
_ASSESSED_MS = 1000
_ASSESSED = 64
_PAGE = 100  # rows: a few milliseconds' work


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
    answered: bool = False  # its receipt carries the subject's answer
    reference: bool = False  # only its subject has shown it to us

    @property
    def quota(self) -> bytes | None:
        """The count that bounds it. Nothing bounds those of our own tasks."""
        return b"references" if self.reference else b"hearsay" if self.hops else None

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
# The keys of the references, each after its subject.
REFERENCES = bytes_table("references")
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


def in_pages(scope: Scope) -> Iterator[list[tuple[bytes, StoredVerdict]]]:
    """Every stored verdict. No scan stays open between two pages, so the caller may pause there."""
    after = None
    while rows := list(islice(scope.scan(TESTIMONIES, after=after), _PAGE)):
        after = rows[-1][0]
        yield rows


class EvidenceIndex:
    """One holon's evidence as of the last commit, once `loading` has run to its end."""

    def __init__(self, scope: Scope) -> None:
        self._viewer = scope.id
        self._latest_own = 0.0
        self._vouches: list[Opinion] = []
        self._evidence = Evidence()
        self._about: dict[str, dict[bytes, Opinion]] = {}  # the verdicts, by subject and key
        self._subjects: dict[bytes, str] = {}
        self._assessed: dict[tuple[str, str | None], Assessment] = {}
        self._assessed_ms = 0
        self._void: set[bytes] = set()
        self.answered: set[bytes] = set()
        self._unloaded: dict[bytes, Opinion] = {}
        self.loading = self._load(scope)

    def _load(self, scope: Scope) -> Iterator[None]:
        """Pauses after each page. A commit may come in any pause, and `note` then overrules what was read."""
        by_witness: dict[str, list[bytes]] = {}
        for rows in in_pages(scope):
            for key, testimony in rows:
                if (opinion := self._file(key, testimony)) is not None:
                    self._unloaded[key] = opinion
                    by_witness.setdefault(opinion.witness, []).append(key)
            yield
        # By witness, because the library sums up a witness again whenever it gains an opinion.
        for count, key in enumerate(chain.from_iterable(by_witness.values()), start=1):
            if (opinion := self._unloaded.pop(key, None)) is not None:
                self._add(opinion)
            if count % _PAGE == 0:
                self.catch_up(scope.time_ms)
                yield
        self._unloaded = {}
        self.reread_vouches(scope)

    def catch_up(self, time_ms: int) -> None:
        """Has the library merge the changes so far, which it would otherwise leave to the next query."""
        self._evidence.credibility(viewer="", now=self._now(time_ms))

    def note(self, key: bytes, testimony: StoredVerdict | None) -> None:
        self._assessed.clear()
        self._unloaded.pop(key, None)
        if (opinion := self._file(key, testimony)) is not None:
            self._add(opinion)

    def _file(self, key: bytes, testimony: StoredVerdict | None) -> Opinion | None:
        self.answered.discard(key)
        self._void.discard(key)
        if (subject := self._subjects.pop(key, None)) is not None:
            old = self._about[subject].pop(key)
            self._evidence.remove(old.witness, old.id or "")
            if not self._about[subject]:
                del self._about[subject]
        if testimony is None:
            return None
        opinion = testimony.opinion(key)
        self._subjects[key] = opinion.subject
        self._about.setdefault(opinion.subject, {})[key] = opinion
        if testimony.answered:
            self.answered.add(key)
        if testimony.void:
            self._void.add(key)
        return None if testimony.void else opinion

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

    def assess_with(self, extra: Mapping[bytes, Opinion], subject: str, time_ms: int) -> Assessment:
        """In all domains, as if `extra`, which has yet to be committed, were among the evidence."""
        new = [each for key, each in extra.items() if key not in self._subjects]
        for each in new:
            self._evidence.add(each)
        try:
            return self._evidence.assess(
                viewer=self._viewer, subject=subject, domain=None, now=self._now(time_ms)
            )
        finally:
            for each in new:
                self._evidence.remove(each.witness, each.id or "")

    def credibility(self, time_ms: int) -> Mapping[str, float]:
        return self._evidence.credibility(viewer=self._viewer, now=self._now(time_ms))

    def holons(self) -> set[str]:
        """Every witness and subject of a stored verdict."""
        return {*self._about, *(each.witness for about in self._about.values() for each in about.values())}

    def verdicts_on(self, subject: str) -> list[tuple[bytes, Opinion]]:
        """With their keys, the latest first."""
        found = (pair for pair in self._about.get(subject, {}).items() if pair[0] not in self._void)
        return sorted(found, key=lambda pair: -pair[1].at)

    def counted(self, subject: str, time_ms: int) -> list[tuple[bytes, Opinion]]:
        """The verdicts on a subject by this holon and by credible witnesses, the latest first."""
        credible, now = self.credibility(time_ms), self._now(time_ms)
        return [
            (key, each)
            for key, each in self.verdicts_on(subject)
            if each.at <= now and (each.witness == self._viewer or credible.get(each.witness))
        ]

    def _now(self, time_ms: int) -> float:
        """A Pi may boot in 1970. It must not then ignore all its evidence as lying in the future."""
        return max(time_ms / 1000, self._latest_own if time_ms < _CLOCK_UNSET_BEFORE_MS else 0)


class _Indexes(dict[str, EvidenceIndex]):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__()


def _begun(scope: Scope) -> EvidenceIndex:
    runtime = scope.runtime
    indexes = runtime.part(_Indexes)
    if scope.id not in indexes:
        if runtime.view.get(HOLONS, scope.id.encode()) is None:  # it was made in this very batch
            return EvidenceIndex(scope)
        indexes[scope.id] = EvidenceIndex(Scope(runtime, runtime.view, scope.id))
    return indexes[scope.id]


def _loading(scope: Scope, index: EvidenceIndex) -> Iterator[None]:
    try:
        for _ in index.loading:  # not `yield from`, which would close it when one caller gives up
            yield
    except Exception:
        scope.runtime.part(_Indexes).pop(scope.id, None)  # half an index must never give an answer
        raise


def index_of(scope: Scope) -> EvidenceIndex:
    """A decision cannot wait, so one that comes while the index is loading does the rest at once."""
    index = _begun(scope)
    for _ in _loading(scope, index):
        pass
    return index


async def loaded_index(scope: Scope) -> EvidenceIndex:
    for _ in _loading(scope, _begun(scope)):
        await trio.lowlevel.checkpoint()
    return index_of(scope)


async def load_indexes(runtime: Runtime) -> None:
    """At a start, loads each store that would take more than a moment."""
    loading = runtime.part(Loading)
    large = [scope for scope in all_scopes(runtime) if (scope.get(COUNTS, b"log") or 0) > _PAGE]
    try:
        for scope in large:
            loading.begin(scope.id)
        for scope in large:
            await loaded_index(scope)
            loading.end(scope.id)
    finally:
        for scope in large:
            loading.end(scope.id)


def forget_index(step: Step, entry: Entry) -> None:
    step.transaction.after_commit(
        (_Indexes, step.id), partial(step.runtime.part(_Indexes).pop, step.id, None)
    )


def assess(scope: Scope, subject: str, domain: str | None) -> Assessment:
    return index_of(scope).assess(subject, domain, scope.time_ms)


def references_of(scope: Scope, subject: str) -> dict[bytes, StoredVerdict]:
    keys = [key for key, _ in scope.scan(REFERENCES, subject.encode())]
    return {key: testimony for key in keys if (testimony := scope.get(TESTIMONIES, key)) is not None}


def assess_newcomer(scope: Scope, subject: str) -> Assessment:
    """In all domains. The references in its request count, although they are not yet committed."""
    shown = {key: each.opinion(key) for key, each in references_of(scope, subject).items() if not each.void}
    return index_of(scope).assess_with(shown, subject, scope.time_ms)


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
