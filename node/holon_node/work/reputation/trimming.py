"""Trims a full store of receipts in the background, a few at a time, so that the node goes on meanwhile."""

from collections.abc import Callable
from functools import partial

import trio

from holon_node.core.envelope_kinds import Postpone
from holon_node.core.large_data import in_slices
from holon_node.core.operations import Call
from holon_node.core.steps import Scope, Step
from holon_node.core.timers import add_job
from holon_node.work.reputation import evidence_store, receipt_intake, thefts
from holon_node.work.reputation.evidence_store import StoredVerdict
from holon_trust import retention

JOB = "evidence.trim"
OVERFLOW = 2000  # what may still come in while a trim runs

_TRIM_TO = 0.9  # so that a trim, which reads them all, is rare
_DROPPED_AT_ONCE = 50


def _limits() -> dict[bytes, int]:
    return {b"hearsay": receipt_intake.HEARSAY, b"references": receipt_intake.REFERENCES}


def excess(scope: Scope, quota: bytes) -> int:
    return (scope.get(evidence_store.COUNTS, quota) or 0) - _limits()[quota]


def check_room(scope: Scope) -> None:
    """A flood must wait for the trim. Its sender keeps what we have not acknowledged."""
    if excess(scope, b"hearsay") > OVERFLOW:
        raise Postpone


def trim_if_full(step: Step) -> None:
    for quota in _limits():
        if excess(step, quota) > 0:
            add_job(step, JOB, quota.decode())


async def trim(call: Call, name: str) -> Callable[[Step], object]:
    quota, scope = name.encode(), call.scope()
    if excess(scope, quota) <= 0:
        return trim_if_full
    index = await evidence_store.loaded_index(scope)
    marked = [key.decode() for key, _ in scope.scan(thefts.THEFTS)]
    held: list[retention.Held] = []
    numbers: dict[bytes, int] = {}
    for rows in evidence_store.in_pages(scope):
        held += (_as_held(key, each, scope.time_ms) for key, each in rows if each.quota == quota)
        numbers |= {key: each.number for key, each in rows}
        await trio.lowlevel.checkpoint()
    keep = int(_limits()[quota] * _TRIM_TO)
    keys = await in_slices(retention.surplus_in_slices(held, index.credibility(scope.time_ms), keep))

    def drop(some: list[bytes], step: Step) -> None:
        for key in some:
            testimony = step.get(evidence_store.TESTIMONIES, key)
            if testimony is not None and testimony.number == numbers[key]:  # else it has changed since
                receipt_intake.drop(step, key, testimony)

    for start in range(0, len(keys), _DROPPED_AT_ONCE):
        await call.decide(partial(drop, keys[start : start + _DROPPED_AT_ONCE]))
        index.catch_up(call.scope().time_ms)

    def finish(step: Step) -> None:
        thefts.forget(step, set(marked) - index.holons() if marked else ())
        trim_if_full(step)

    return finish


def _as_held(key: bytes, each: StoredVerdict, now_ms: int) -> retention.Held:
    time_ms = each.time_ms if each.time_ms <= now_ms else 0  # the future must not pass for the freshest
    is_proof = bool(each.contradicted)
    return retention.Held(
        key, each.witness, each.subject, each.domain, time_ms, each.supplier, each.hops, is_proof
    )
