"""What reputation adds to the node."""

from holon_node.core.features import Feature
from holon_node.core.residence import LEAVING, RECOVERED, SETTLED
from holon_node.core.steps import Entry, Step
from holon_node.reputation import (
    accounts,
    assessing,
    choosing,
    harm,
    keeping,
    policy,
    portable,
    sharing,
    stored,
    thefts,
    vouching,
)
from holon_node.tasks import records
from holon_protocol.tasks import State


def _task_changed(step: Step, entry: Entry) -> None:
    record = records.find(step, entry.task or "")
    is_rated = bool(record.our_rating or record.their_rating)
    if is_rated:
        keeping.keep_own(step, record)
    is_priced = record.conditions.price or record.conditions.stake
    if is_rated or is_priced or step.get(accounts.POSTINGS, record.id.encode()) is not None:
        accounts.post(step, record)


REPUTATION = Feature(
    operations=(
        *(assessing.trust, choosing.find, choosing.choose, vouching.vouch, accounts.balances),
        *(portable.export, portable.verify, portable.add),
        *(harm.trace, harm.mark, harm.list_notices, harm.forward, harm.dismiss),
    ),
    envelopes=(*sharing.KINDS, harm.KIND),
    tables=(
        *(stored.TESTIMONIES, stored.RECEIPTS, stored.PROOFS, stored.PROOFS_AGAINST),
        *(stored.LOG, stored.COUNTS, stored.VOUCHES, sharing.SHARES, thefts.THEFTS),
        *(accounts.ACCOUNTS, accounts.POSTINGS, accounts.DISPUTES),
        *(harm.NOTICES, harm.SEEN),
    ),
    sections=(policy.SETTINGS,),
    event_families=("evidence", "trust", "harm"),
    reactions={
        **{f"task.{what}": _task_changed for what in (*State, "rated", "reconciled")},
        **{
            f"connection.{what}": sharing.reconsider
            for what in ("established", "allowed", "granted", "closed", "blocked")
        },
        "connection.card_changed": sharing.card_changed,
        RECOVERED: sharing.start_over,
        LEAVING: stored.forget_index,
        SETTLED: lambda step, _: stored.note_news(step),
    },
    admissions=(policy.check_trust, accounts.check_credit),
    lasting=("evidence.*", "trust.*"),
    needs=(harm.awaits_decision,),
    settled={"harm.noticed": harm.is_decided},
    tidies=(harm.forget,),
    services=(sharing.run_sharing,),
    checks=(sharing.check_sharing,),
)
