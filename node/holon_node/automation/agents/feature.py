"""What agents add to the node. Their kind of track is `track.agent_track`."""

from holon_node.automation.agents import (
    ask,
    budgets,
    code_calls,
    complaints,
    conversations,
    events,
    guards,
    ledger,
    notes,
    record,
    settings,
    spending,
    sponsors,
    transcripts,
)
from holon_node.core.concerns import Watch
from holon_node.core.features import Annex, Feature, operations_in, tables_in
from holon_node.core.residence import RECOVERED
from holon_node.core.steps import Entry, Step


def _on_unfinished_run(step: Step, entry: Entry) -> None:
    ledger.note_outcome(step, entry)
    conversations.reply_with_failure(step, entry)


AGENTS = Feature(
    operations=operations_in(ask, code_calls, transcripts, spending, notes),
    tables=tables_in(ledger, record, sponsors, conversations, notes),
    sections=(settings.AGENT, settings.MODELS, settings.BUDGET),
    events=(events.AGENT,),
    reactions={
        "config.changed": sponsors.reconfigured,
        **dict.fromkeys(("run.completed", "run.retried"), ledger.note_outcome),
        **dict.fromkeys(("run.failed", "run.cancelled"), _on_unfinished_run),
        "task.rated": complaints.task_rated,
        "harm.noticed": complaints.harm_noticed,
        "connection.blocked": complaints.peer_blocked,
        RECOVERED: budgets.after_recovery,
    },
    needs=(record.is_built_on,),
    on_prune=(record.forget,),
    annexes=dict.fromkeys(events.RECORDED, Annex(record.size_of, record.problem_with)),
    guards=guards.GUARDS,
    concerns=(Watch(spending.model_concerns, after=("secret.set", "secret.removed")),),
    checks=(spending.check_agents,),
)
