"""What tasks add to the node."""

from holon_node.core import residence
from holon_node.core.features import Feature, operations_in, tables_in
from holon_node.peering.channels import GAP
from holon_node.work.tasks import (
    events,
    incoming,
    pruning,
    reconciliation,
    records,
    repairs,
    requester_operations,
    settings,
    skill_operations,
    skills,
    task_reports,
    task_servers,
    worker_operations,
)

TASKS = Feature(
    operations=operations_in(
        requester_operations, worker_operations, task_servers, task_reports, skill_operations
    ),
    feeds=(task_servers.SERVE,),
    envelopes=(*incoming.KINDS, *reconciliation.KINDS, *skills.KINDS),
    tables=tables_in(records, skills),
    sections=(settings.SETTINGS,),
    events=(events.TASK,),
    timers={records.TIMER: incoming.time_is_up},
    reactions={
        **task_servers.REACTIONS,
        residence.RECOVERED: reconciliation.after_recovery,
        residence.SETTLED: task_servers.sweep,
        "connection.established": skills.notice_card,
        "connection.card_changed": skills.notice_card,
        GAP: reconciliation.after_gap,
    },
    busy=(task_servers.busy,),
    needs=(pruning.is_current,),
    on_prune=(pruning.shrink,),
    repairs=(repairs.repair,),
    services=(task_servers.fail_abandoned, reconciliation.ask_once_steady, skills.catch_up_at_start),
)
