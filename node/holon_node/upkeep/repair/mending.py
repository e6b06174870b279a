"""Brings each holon in a salvaged store back into working order. The runtime has no network."""

from collections.abc import Callable, Set
from functools import partial

from holon_node.core import gaps, history, residence, timers
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.holons import NAMES, SEATS, Hold, Holon, all_holons
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Entry, Scope, Step
from holon_node.core.tables import ABSENT, PREFIX_BYTES
from holon_node.core.transaction import Transaction
from holon_node.peering.channels import damaged_envelopes, outbox, routes
from holon_node.upkeep.audit import REPAIRED, Rechained, check_with_annexes, rebuild_index
from holon_node.upkeep.moving import source_records
from holon_node.upkeep.repair.losses import Losses, RepairedHolon
from holon_node.upkeep.statistics import DAYS, HOURS

_LISTED_GAPS = 100
_REASON = "part of what it had stored was lost, and `repair` rebuilt the rest"
# What is lost from these leaves the holon's state, as its peers know it, as it was.
_RECORDS_ONLY = {
    each.name for each in (history.EVENTS, gaps.GAPS, outbox.WAITING, outbox.SENT_AS, HOURS, DAYS)
}


async def mend(runtime: Runtime, losses: Losses, verified: Set[str]) -> tuple[list[RepairedHolon], int]:
    """`verified` have whole histories. Also returns how many holons are lost altogether."""
    lost_holons = await runtime.writer.decide(partial(_rebuild_node_tables, runtime))
    mended = [
        await _mend_holon(runtime, each.id, losses, each.id in verified)
        for each in all_holons(runtime.view, sealed_too=True)
    ]
    listed = {each.id for each in all_holons(runtime.view, sealed_too=True) if each.is_listed}
    return [each for each in mended if each.id in listed], lost_holons


def _rebuild_node_tables(runtime: Runtime, transaction: Transaction) -> int:
    """Derives the node's indexes from its holons, and hides the rows of any whose own record is lost."""
    holons = {each.id: each for each in all_holons(transaction, sealed_too=True)}
    known = {each.prefix for each in holons.values()} | {key for key, _ in transaction.scan(ABSENT)}
    orphans = {key[:PREFIX_BYTES] for key, _ in transaction.scan(history.HEADS)} - known
    for prefix in orphans:
        transaction.put(ABSENT, prefix, b"")
    highest = max(map(int.from_bytes, known | orphans), default=0)
    transaction.put(
        residence.COUNT, b"holons", max(transaction.get(residence.COUNT, b"holons") or 0, highest)
    )
    for key, timer in list(transaction.scan(timers.TIMERS)):
        if timer.holon not in holons:
            transaction.put(timers.TIMERS, key, None)
    for key, holon_id in list(transaction.scan(NAMES)):
        if holon_id not in holons:
            transaction.put(NAMES, key, None)
    for key, _ in list(transaction.scan(routes.BY_NODE)):
        transaction.put(routes.BY_NODE, key, None)
    for holon in holons.values():
        transaction.put(SEATS, holon.seat.hash, holon.signed_seat)
        if not holon.is_sealed:
            _list(Step(runtime, transaction, holon.id, NODE))
    return len(orphans)


def _list(step: Step) -> None:
    if step.holon.is_listed:
        residence.enter(step.transaction, step.holon)
    routes.set_listed(step, True)
    for _, route in list(step.scan(routes.ROUTES)):
        if route.seat is not None:
            step.transaction.put(SEATS, route.seat.hash, route.seat.signed)


async def _mend_holon(runtime: Runtime, holon_id: str, losses: Losses, is_verified: bool) -> RepairedHolon:
    call = Call(runtime, holon_id, NODE)
    holon = (scope := Scope(runtime, runtime.view, holon_id)).holon
    tables = losses.tables_of(holon.prefix)
    if history.INDEX.name in tables:
        tables.remove(history.INDEX.name)
        await rebuild_index(scope)
        is_verified = False  # the check of annexes goes by the index
    rechained = None
    # A seat or an index that has been rebuilt may be all that it lacked.
    if not is_verified and (await check_with_annexes(scope)).problem is not None:
        await (rechained := Rechained(scope)).run()
        await rebuild_index(scope)
    else:  # whatever its neighbours in those tables lost
        tables -= {history.EVENTS.name, gaps.GAPS.name}
    is_stale = losses.may_lack_commits or bool(tables - _RECORDS_ONLY)
    if not (rechained or is_stale):
        if not holon.is_sealed:
            await call.decide(damaged_envelopes.restore_all)
        return RepairedHolon(
            name=holon.name, id=holon.id, state="running" if tables else "whole", tables=tuple(sorted(tables))
        )
    lost = rechained.lost if rechained else []
    report = RepairedHolon(
        name=holon.name,
        id=holon.id,
        state="running",
        lost_events=sum(last - first + 1 for first, last in lost),
        gaps=tuple(lost[:_LISTED_GAPS]),
        tables=tuple(sorted(tables)),
    )
    if is_stale or holon.is_sealed:
        report = report.model_copy(update=await _recover(call, holon, losses))
    await call.decide(partial(_admit, report, rechained, losses.may_lack_commits))
    await call.decide(damaged_envelopes.restore_all)
    return report


async def _recover(call: Call, holon: Holon, losses: Losses) -> dict[str, object]:
    """One that was held already stays so: another copy may be running, which only its owner can know."""
    await call.runtime.writer.decide(partial(_hold, call.runtime, holon))
    features = features_of(call.runtime)
    lost = features.tables.keys() if losses.may_lack_commits else losses.tables_of(holon.prefix)
    for repair in features.repairs:
        await call.decide(partial(_with_lost, repair, lost))
    if (hold := holon.hold) is not None:
        # A node that ran on without its last commits looks like an old copy to its peers.
        is_explained = losses.may_lack_commits and (hold.why, hold.epoch) == ("copy", holon.seat.epoch)
        if not is_explained:
            return {"state": "held", "why_held": hold.reason}
    try:
        recovery = await features.operations["recover"].run(call, {})
    except HolonError as error:
        if error.code != "refused":  # as when its identity key is offline
            raise
        return {"state": "held", "why_held": error.problem}
    return {"state": "recovered", "abandoned": recovery.abandoned}


def _with_lost(repair: Callable[[Step, Set[str]], None], lost: Set[str], step: Step) -> None:
    repair(step, lost)


def _hold(runtime: Runtime, holon: Holon, transaction: Transaction) -> None:
    step = Step(runtime, transaction, holon.id, NODE)
    hold = holon.hold or Hold(reason=_REASON, epoch=holon.seat.epoch)
    if hold.why == "moving":
        source_records.give_up(step)
        hold = hold.changed(reason=_REASON)
    hold = hold.changed(why="restored", sealed=False)
    if holon.is_sealed:
        residence.settle(residence.unseal(step, hold), moved=False)
    else:
        step.save_holon(holon.changed(hold=hold))


def _admit(report: RepairedHolon, rechained: Rechained | None, may_lack_commits: bool, step: Step) -> None:
    if rechained is not None:
        gaps.sign_product(step, rechained.product)
    lost = [
        *([f"{report.lost_events:,} of its events"] if report.lost_events else []),
        *(["perhaps its latest changes"] if may_lack_commits else []),
        *([f"perhaps rows of {', '.join(report.tables)}"] if report.tables else []),
    ]
    text = f"The store was damaged, and `repair` rebuilt it. Lost: {'; '.join(lost) or 'the old signature'}."
    data = {
        "lost_events": report.lost_events,
        "gaps": [list(each) for each in report.gaps],
        "tables": list(report.tables),
        "text": text,
    }
    history.record(step, Entry(REPAIRED, data, (residence.STREAM, history.ALERTS)))
