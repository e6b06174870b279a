"""What reputation adds to the node."""

from holon_node.core.features import Feature, operations_in, tables_in
from holon_node.core.residence import LEAVING, RECOVERED, SETTLED
from holon_node.core.steps import Entry, Step
from holon_node.work.reputation import (
    answers,
    credit_accounts,
    events,
    evidence_exchange,
    evidence_store,
    harm,
    operations,
    policy,
    receipt_intake,
    references,
    repairs,
    retrials,
    settings,
    thefts,
    trimming,
)
from holon_node.work.tasks import records
from holon_protocol.tasks import Side, State

_OUR_COMMITMENTS = (("task.offered", Side.REQUESTER), ("task.accepted", Side.WORKER))


def _task_changed(step: Step, entry: Entry) -> None:
    record = records.find(step, entry.task or "")
    if (entry.type, record.side) in _OUR_COMMITMENTS:
        policy.note_retrial(step, record)
    is_rated = bool(record.our_rating or record.their_rating)
    if is_rated:
        receipt_intake.keep_own(step, record)
    is_priced = record.conditions.price or record.conditions.stake
    if is_rated or is_priced or step.get(credit_accounts.POSTINGS, record.id.encode()) is not None:
        credit_accounts.post(step, record)


REPUTATION = Feature(
    operations=operations_in(operations),
    envelopes=(*evidence_exchange.KINDS, answers.KIND, harm.KIND),
    tables=tables_in(evidence_store, evidence_exchange, thefts, credit_accounts, harm, retrials),
    sections=(settings.SETTINGS,),
    events=(events.TRUST, events.EVIDENCE, events.HARM),
    reactions={
        **{f"task.{what}": _task_changed for what in (*State, "rated", "reconciled")},
        **{
            f"connection.{what}": evidence_exchange.reconsider
            for what in ("established", "allowed", "granted", "closed", "blocked")
        },
        "connection.card_changed": evidence_exchange.card_changed,
        RECOVERED: evidence_exchange.start_over,
        LEAVING: evidence_store.forget_index,
        SETTLED: lambda step, _: evidence_store.note_news(step),
    },
    admissions=(policy.check_trust, credit_accounts.check_credit),
    references=(references.to_show,),
    on_references=(references.take,),
    jobs={trimming.JOB: trimming.trim},
    needs=(harm.awaits_decision,),
    settled={"harm.noticed": harm.is_decided},
    on_prune=(harm.forget,),
    repairs=(repairs.repair,),
    services=(evidence_exchange.run_sharing, evidence_store.load_indexes),
    checks=(evidence_exchange.check_sharing,),
)
