"""What tasks add to the node."""

from holon_node.core import residence
from holon_node.core.features import Feature
from holon_node.peering.channels import GAP
from holon_node.work.tasks import (
    events,
    incoming,
    pruning,
    reconciliation,
    records,
    requester_operations,
    task_reports,
    task_servers,
    worker_operations,
)

TASKS = Feature(
    operations=(
        *(
            requester_operations.offer,
            requester_operations.revise,
            requester_operations.cancel,
            requester_operations.send_input,
            requester_operations.rate,
        ),
        *(
            worker_operations.accept,
            worker_operations.reject,
            worker_operations.counter,
            worker_operations.progress,
            worker_operations.ask,
        ),
        *(worker_operations.complete, worker_operations.fail, task_servers.claim),
        *(task_reports.show, task_reports.list_tasks, task_reports.wait),
    ),
    feeds=(task_servers.SERVE,),
    envelopes=(*incoming.KINDS, *reconciliation.KINDS),
    tables=(
        *(records.TASKS, records.OPEN_TASKS, records.OPEN_COUNTS, records.INQUIRIES),
        *(records.OFFERS, records.COUNTERS, records.ENDINGS, records.HEADERS, records.SUBTASKS),
    ),
    sections=(requester_operations.SETTINGS,),
    events=(events.TASK,),
    timers={records.TIMER: incoming.time_is_up},
    reactions={
        residence.RECOVERED: reconciliation.after_recovery,
        residence.SETTLED: task_servers.sweep,
        GAP: reconciliation.after_gap,
    },
    busy=(task_servers.busy,),
    needs=(pruning.is_current,),
    on_prune=(pruning.shrink,),
    services=(task_servers.fail_abandoned, reconciliation.ask_once_steady),
)
