"""`verify`: every link of the chain, every envelope's signature, the signed head and the checkpoint."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import trio

from holon_node.core import gaps, history
from holon_node.core.damage import Damaged
from holon_node.core.events import HASH_BYTES, Filter, read_page, repairs
from holon_node.core.features import features_of
from holon_node.core.holons import all_holons, find_seat
from holon_node.core.large_data import in_slices
from holon_node.core.ports import Row
from holon_node.core.reports import Report
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.core.tables import PREFIX_BYTES, number_key
from holon_node.upkeep.audit import inspection
from holon_protocol.checkpoints import Gap
from holon_protocol.errors import Invalid
from holon_protocol.seats import Seat
from holon_protocol.transcripts import Walk, skim

_BETWEEN_PAUSES = 200
_BYTES_BETWEEN_PAUSES = 1024 * 1024
_LARGE_BYTES = 64 * 1024


class Checked(Report):
    name: str
    id: str
    epoch: int  # of the seat that signed the head
    events: int  # that are whole
    pruned: int  # that the checkpoint accounts for
    signatures: int
    lost: int = 0  # to damage, as `repair` recorded. The checkpoint covers these too
    broken_at: int | None = None
    problem: str | None = None


class Verification(Report):
    ok: bool
    holons: tuple[Checked, ...]
    damage: tuple[str, ...] = ()  # anywhere in the store, apart from the holons' `problem`


class Observer:
    """Is shown each part of a history, in order, once that part has verified."""

    def begin(self, seat: Seat, head: bytes, checkpoint: bytes | None) -> None: ...

    def signer(self, seat: Seat) -> None:
        """The seat that signed the next event's envelope."""

    def event(self, event: bytes) -> None: ...

    def gap(self, gap: Gap) -> None: ...

    async def pause(self) -> None:
        await trio.lowlevel.checkpoint()


def report(name: str, walk: Walk, problem: str | None) -> Checked:
    return Checked(
        name=name,
        id=walk.seat.holon,
        epoch=walk.seat.epoch,
        events=walk.seq - walk.pruned,
        pruned=walk.pruned,
        signatures=walk.signatures,
        broken_at=None if problem is None else walk.seq + 1,
        problem=problem,
    )


async def check(scope: Scope, observer: Observer) -> Checked:
    """The caller holds the lock of `gaps.PruningLock`."""
    walk, problem = Walk(scope.holon.seat, partial(_find_signer, scope, observer)), None
    try:
        # All at one instant: the history grows, and may get a new seat, while we read it.
        _begin(scope, walk, observer)
        last = next(scope.scan(history.EVENTS, reverse=True), (b"", b""))[0]
        while walk.seq < walk.head.seq:
            if (large := _advance(scope, walk, observer)) is not None:
                event = large[HASH_BYTES:]
                walk.take(event, large[:HASH_BYTES], await in_slices(skim(event)))
                observer.event(event)
            await observer.pause()
        walk.end()
        if last != number_key(walk.head.seq):
            raise Invalid("altered", "there are events beyond the signed head")
    except Invalid as error:
        problem = str(error)
    except Damaged:
        problem = "the event cannot be read from the disk"
    return report(scope.holon.name, walk, problem)


def with_losses(checked: Checked, lost: int) -> Checked:
    lost = min(lost, checked.pruned)
    return checked.model_copy(update={"lost": lost, "pruned": checked.pruned - lost})


async def verify(runtime: Runtime, holon_id: str | None) -> Verification:
    """Every table, since holons share their pages, and the history of that holon or of each."""
    runtime.view.forget()  # it is what is stored that may be damaged
    recovered, checked = await inspection.inspect(runtime), []
    async with runtime.part(gaps.PruningLock).lock:
        with suppress(Damaged):  # the inspection has found it too
            for each in [holon_id] if holon_id else [holon.id for holon in all_holons(runtime.view)]:
                checked.append(await _check_stored(Scope(runtime, runtime.view, each), recovered))
    broken = runtime.part(inspection.Findings).in_histories
    for holon in checked:
        broken.pop(holon.id, None)
        if holon.problem is not None:
            broken[holon.id] = _clause(holon)
    damage = tuple(inspection.found(runtime))
    is_ok = not damage and all(each.problem is None for each in checked)
    return Verification(ok=is_ok, holons=tuple(checked), damage=damage)


def damage_of(verified: Verification) -> list[str]:
    return [*verified.damage, *(_clause(each) for each in verified.holons if each.problem is not None)]


async def damage_in(runtime: Runtime, holon_id: str | None = None) -> str | None:
    """One sentence on why `verify` would fail, or None if the stored data is sound."""
    found = damage_of(await verify(runtime, holon_id))
    return f"The store is damaged: {found[0]}." if found else None


def _clause(checked: Checked) -> str:
    return f"the history of {checked.name} is broken at event {checked.broken_at}: {checked.problem}"


async def _check_stored(scope: Scope, recovered: Sequence[Row]) -> Checked:
    checked = await check_with_annexes(scope)
    with suppress(Damaged):
        checked = with_losses(checked, sum(each.data["lost_events"] for each in repairs(scope)))
    own = (each.key for each in recovered if each.table == history.EVENTS.name)
    seqs = [int.from_bytes(key[PREFIX_BYTES:]) for key in own if key.startswith(scope.prefix)]
    if checked.problem is None and seqs:
        problem = "the event was altered on the disk, though `repair` can put it right"
        return checked.model_copy(update={"broken_at": min(seqs), "problem": problem})
    return checked


async def check_with_annexes(scope: Scope) -> Checked:
    """Also checks the data that events vouch for by its hash, which a transcript leaves out."""
    if (checked := await check(scope, Observer())).problem is not None:
        return checked
    problems: dict[int, str] = {}  # the first of each type
    for event_type, annex in features_of(scope.runtime).annexes.items():
        after, more = 0, True
        while more:
            try:
                page = read_page(scope, Filter(event_type), after, _BETWEEN_PAUSES // 10)
            except Damaged:
                problems[after + 1] = "the index of the events cannot be read"
                break
            found = {each.seq: problem for each in page.events if (problem := annex.problem(scope, each))}
            problems |= found
            after, more = page.cursor, page.more and not found
            await trio.lowlevel.checkpoint()
    if not problems:
        return checked
    return checked.model_copy(update={"broken_at": min(problems), "problem": problems[min(problems)]})


def _begin(scope: Scope, walk: Walk, observer: Observer) -> None:
    try:
        stored = history.head(scope)
    except Damaged:
        raise Invalid("altered", "the head is damaged") from None
    checkpoint = scope.get(gaps.CHECKPOINTS)
    walk.begin(stored.signed, checkpoint)
    if (walk.head.seq, walk.head.hash) != (stored.seq, stored.hash):
        raise Invalid("altered", "the head is not the one that was signed")
    observer.begin(walk.seat, stored.signed, checkpoint)


def _advance(scope: Scope, walk: Walk, observer: Observer) -> bytes | None:
    """Verifies one batch of events. It stops at a large one and returns that, to be read in slices."""
    size_bytes = 0
    for count, (key, stored) in enumerate(scope.scan(history.EVENTS, after=number_key(walk.seq)), 1):
        if key != number_key(walk.seq + 1) and (gap := gaps.next_gap(scope, walk.seq)) is not None:
            walk.cross(gap)
            observer.gap(gap)
        if key != number_key(walk.seq + 1):
            break
        if len(stored) > _LARGE_BYTES:
            return stored
        walk.take(event := stored[HASH_BYTES:], stored[:HASH_BYTES])
        observer.event(event)
        size_bytes += len(event)
        if walk.seq == walk.head.seq or count == _BETWEEN_PAUSES or size_bytes >= _BYTES_BETWEEN_PAUSES:
            return None
    raise Invalid("missing", "the event is missing")


def _find_signer(scope: Scope, observer: Observer, seat_hash: bytes) -> Seat | None:
    if (seat := find_seat(scope.view, seat_hash)) is not None:
        observer.signer(seat)
    return seat
