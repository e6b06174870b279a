"""Remembers findings: what was learnt, from which source, when it was observed, and until when it holds.

Give a finding a `subject`, such as "bed1/crop", when it answers one question. Two current findings
on a subject that say different things are in conflict, until a third supersedes them or one is forgotten.
"""

import hashlib
import math
import re
import time
import unicodedata
from datetime import UTC, datetime
from typing import Any, Literal, TypedDict

from holon import function, persists, saved

persists("Every finding, with its source, until it is forgotten.")

FINDINGS = 5000
TEXT_CHARACTERS = 2000
RESULTS = 50

_EVENT = re.compile(r"\s*event[:\s#]*0*([1-9][0-9]{0,17})\s*", re.IGNORECASE)
_ACCENTS = re.compile(r"[\u0300-\u036f]")
# Scripts that are written without spaces are searched by the character.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")


class Finding(TypedDict):
    id: int
    text: str
    source: str
    subject: str | None
    observed: str
    expires: str | None
    supersedes: list[int]
    superseded_by: int | None
    status: Literal["current", "expired", "superseded"]
    conflicts: list[int]


def _words(text: str) -> list[str]:
    return _WORD.findall(_ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())))


def _entry(record: dict[str, Any]) -> dict[str, Any]:
    """What searching needs of a finding. It is saved too: making it anew at each start takes too long."""
    words = _words(f"{record['text']} {record['subject'] or ''} {record['source']}")
    said = " ".join(record["text"].casefold().split())
    kept = {key: record[key] for key in ("id", "subject", "expires", "superseded_by")}
    return {**kept, "words": " " + " ".join(words), "said": hashlib.sha256(said.encode()).hexdigest()[:16]}


class _Index:
    """The entries, in memory."""

    def __init__(self) -> None:
        self.words: dict[int, str] = {}
        self.ends: dict[int, float] = {}  # when each stops being current
        self.subjects: dict[str, dict[int, str]] = {}

    def add(self, entry: dict[str, Any]) -> None:
        number = entry["id"]
        self.words[number] = entry["words"]
        self.ends[number] = 0 if entry["superseded_by"] else _seconds(entry["expires"])
        if entry["subject"] is not None:
            self.subjects.setdefault(entry["subject"], {})[number] = entry["said"]

    def drop(self, numbers: list[int]) -> None:
        for number in numbers:
            del self.words[number], self.ends[number]
        self.subjects = {
            subject: kept
            for subject, said in self.subjects.items()
            if (kept := {each: text for each, text in said.items() if each in self.words})
        }

    def conflicts(self, number: int, subject: str | None) -> list[int]:
        now, said = time.time(), self.subjects.get(subject or "", {})
        if self.ends[number] <= now:
            return []
        return [other for other, text in said.items() if self.ends[other] > now and text != said[number]]


def _seconds(moment: str | None) -> float:
    return math.inf if moment is None else datetime.fromisoformat(moment).timestamp()


def _key(number: int, part: str = "finding") -> str:
    return f"{part}/{number:010}"


def _citations(record: dict[str, Any]) -> list[str]:
    """While `saved` has such a key, the event is not pruned."""
    found = _EVENT.fullmatch(record["source"])
    return [f"event:{found[1]}/{record['id']}"] if found else []


_index = _Index()
for _, _each in saved.scan("entry/"):
    _index.add(_each)


def _stored(number: int) -> dict[str, Any]:
    if number not in _index.words:
        raise LookupError(f"there is no finding {number}; search() finds the ones that there are")
    record: dict[str, Any] = saved[_key(number)]
    return record


def _shown(record: dict[str, Any]) -> Finding:
    number = record["id"]
    current = "current" if _index.ends[number] > time.time() else "expired"
    status = "superseded" if record["superseded_by"] else current
    shown: Any = {**record, "status": status, "conflicts": _index.conflicts(number, record["subject"])}
    return shown  # type: ignore[no-any-return]


def _moment(text: str, name: str) -> str:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise ValueError(f"{name} must be a time like 2027-05-01 or 2027-05-01T09:30:00+02:00") from None
    return _written(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def _written(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def _subject(typed: str | None) -> str | None:
    return " ".join((typed or "").casefold().split()) or None


@function(effect="once")
def remember(
    text: str,
    source: str,
    subject: str | None = None,
    observed: str | None = None,
    expires: str | None = None,
    supersedes: list[int] | None = None,
) -> Finding:
    """Keeps a finding, and returns it with the ids of any that it conflicts with.

    `source` says where it comes from: a URL, a peer, or an event like "event:42", which is then kept for
    as long as the finding. Times are ISO 8601, and UTC unless they say otherwise; `observed` is now by
    default. `supersedes` lists the ids that it replaces.
    """
    for name, value, most in (("text", text, TEXT_CHARACTERS), ("source", source, 500)):
        if not value.strip() or len(value) > most:
            raise ValueError(f"{name} must have 1 to {most:,} characters")
    if len(subject or "") > 200 or len(supersedes or ()) > 100:
        raise ValueError("subject may have 200 characters, and supersedes 100 ids")
    if len(_index.words) >= FINDINGS:
        raise ValueError(f"the memory holds {FINDINGS:,} findings; make room with prune() or forget(id)")
    number = saved.get("last", 0) + 1
    replaced = [_stored(each) for each in dict.fromkeys(supersedes or ())]
    for each in replaced:
        if each["superseded_by"]:
            raise ValueError(f"finding {each['id']} is already superseded by {each['superseded_by']}")
        each["superseded_by"] = number
    record: dict[str, Any] = {
        "id": number,
        "text": text,
        "source": source,
        "subject": _subject(subject) or next((each["subject"] for each in replaced), None),
        "observed": _written(datetime.now(UTC)) if observed is None else _moment(observed, "observed"),
        "expires": None if expires is None else _moment(expires, "expires"),
        "supersedes": [each["id"] for each in replaced],
        "superseded_by": None,
    }
    if _seconds(record["expires"]) <= _seconds(record["observed"]):
        raise ValueError("expires must be later than observed")
    findings = {_key(each["id"]): each for each in (*replaced, record)}
    entries = {_key(each["id"], "entry"): _entry(each) for each in findings.values()}
    saved.update({"last": number, **findings, **entries, **dict.fromkeys(_citations(record), True)})
    for each in entries.values():
        _index.add(each)
    return _shown(record)


@function(effect="read")
def search(
    query: str = "", subject: str | None = None, limit: int = 10, stale: bool = False
) -> list[Finding]:
    """The best matches first, and with no query the newest. A word also matches those that start with it.

    Case and accents do not matter. With `stale`, expired and superseded findings are included.
    """
    if not 1 <= limit <= RESULTS:
        raise ValueError(f"limit must be from 1 to {RESULTS}")
    now, wanted = time.time(), _subject(subject)
    among = _index.words if wanted is None else _index.subjects.get(wanted, {})
    texts = {each: _index.words[each] for each in among if stale or _index.ends[each] > now}
    scores = _scores(_words(query)[:20], texts) if query.strip() else dict.fromkeys(texts, 0.0)
    best = sorted(scores, key=lambda each: (scores[each], each), reverse=True)[:limit]
    return [_shown(_stored(each)) for each in best]


def _scores(terms: list[str], texts: dict[int, str]) -> dict[int, float]:
    """BM25, with its usual constants."""
    scores: dict[int, float] = {}
    usual_length = sum(map(len, texts.values())) / max(len(texts), 1)
    for term in dict.fromkeys(terms):
        counts = {each: count for each, text in texts.items() if (count := text.count(f" {term}"))}
        rarity = math.log(1 + (len(texts) - len(counts) + 0.5) / (len(counts) + 0.5))
        for each, count in counts.items():
            damping = 1.2 * (0.25 + 0.75 * len(texts[each]) / usual_length)
            scores[each] = scores.get(each, 0) + rarity * count * 2.2 / (count + damping)
    return scores


@function(effect="read")
def get(id: int) -> Finding:
    """One finding, whatever its status."""
    return _shown(_stored(id))


@function(effect="read")
def conflicts() -> dict[str, list[int]]:
    """Each subject on which current findings disagree, with their ids."""
    now, found = time.time(), {}
    for subject, said in _index.subjects.items():
        current = {each: text for each, text in said.items() if _index.ends[each] > now}
        if len(set(current.values())) > 1:
            found[subject] = list(current)
    return found


@function(effect="idempotent")
def forget(id: int) -> bool:
    """Deletes a finding, and says whether it was there. What it superseded stays superseded."""
    if id not in _index.words:
        return False
    _delete([id])
    return True


@function(effect="idempotent")
def prune() -> int:
    """Deletes the expired and superseded findings, and says how many there were."""
    now = time.time()
    stale = [each for each, end in _index.ends.items() if end <= now]
    for start in range(0, len(stale), 300):
        _delete(stale[start : start + 300])
    return len(stale)


def _delete(numbers: list[int]) -> None:
    keys = [_key(each, part) for each in numbers for part in ("finding", "entry")]
    saved.change(remove=keys + [key for each in numbers for key in _citations(_stored(each))])
    _index.drop(numbers)
