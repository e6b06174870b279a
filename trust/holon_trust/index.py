"""Merged testimony, arranged to say whom a witness trusts and who speaks of a subject."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from holon_trust.archive import Pair
from holon_trust.opinions import Opinion
from holon_trust.testimony import PairRecord, fade


@dataclass(frozen=True, slots=True)
class Stance:
    """Whom one witness trusts and distrusts, over all domains."""

    trusted: Mapping[str, float]  # each one's share of the witness's trust, the largest first
    distrusted: frozenset[str]


@dataclass(frozen=True, slots=True)
class Complaints:
    """How many subjects a witness has lately complained of, as of the time `at`."""

    subjects: float
    at: float


class Index:
    def __init__(self) -> None:
        self.about: dict[str, dict[str, PairRecord]] = {}  # by subject, then witness
        self.by: dict[str, dict[str, PairRecord]] = {}  # by witness, then subject
        self.stances: dict[str, Stance] = {}
        self.complaints: dict[str, Complaints] = {}

    def update(self, changes: Mapping[Pair, list[Opinion]]) -> set[str]:
        """Replaces what is known of each pair, and returns the witnesses whose stance has changed."""
        for (witness, subject), opinions in changes.items():
            record = PairRecord(opinions) if opinions else None
            _put(self.about, subject, witness, record)
            _put(self.by, witness, subject, record)
        before = {witness: self.stances.get(witness) for witness, _ in changes}
        for witness in before:
            self._summarise(witness)
        return {witness for witness, stance in before.items() if stance != self.stances.get(witness)}

    def _summarise(self, witness: str) -> None:
        if records := self.by.get(witness):
            self.stances[witness] = _stance(records)
            self.complaints[witness] = _complaints(records.values())
        else:
            self.stances.pop(witness, None)
            self.complaints.pop(witness, None)


def _put(table: dict[str, dict[str, PairRecord]], row: str, column: str, record: PairRecord | None) -> None:
    if record is not None:
        table.setdefault(row, {})[column] = record
    elif row in table:
        table[row].pop(column, None)
        if not table[row]:
            del table[row]


def _stance(records: Mapping[str, PairRecord]) -> Stance:
    words = {subject: word for subject, record in records.items() if (word := record.word(None))}
    # Equals go by name, so that the order in which opinions arrived cannot decide between two paths.
    strengths = sorted(
        ((word.strength, subject) for subject, word in words.items() if word.value > 0), reverse=True
    )
    total = sum(strength for strength, _ in strengths)
    return Stance(
        trusted={subject: strength / total for strength, subject in strengths},
        distrusted=frozenset(subject for subject, word in words.items() if word.value < 0),
    )


def _complaints(records: Iterable[PairRecord]) -> Complaints:
    times = [at for record in records if (at := record.latest_complaint()) is not None]
    latest = max(times, default=0.0)
    return Complaints(math.fsum(fade(latest - at, bad=True) for at in times), latest)
