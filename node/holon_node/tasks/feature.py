"""What tasks add to the node."""

from holon_node.channels import inbox
from holon_node.core import residence
from holon_node.core.features import Feature
from holon_node.tasks import leftovers, receiving, reconciling, records, requesting, serving, showing, working

TASKS = Feature(
    operations=(
        *(requesting.offer, requesting.revise, requesting.cancel, requesting.send_input, requesting.rate),
        *(working.accept, working.reject, working.counter, working.progress, working.ask),
        *(working.complete, working.fail, serving.claim),
        *(showing.show, showing.list_tasks, showing.wait),
    ),
    feeds=(serving.SERVE,),
    envelopes=(*receiving.KINDS, *reconciling.KINDS),
    tables=(
        *(records.TASKS, records.OPEN_TASKS, records.OPEN_COUNTS, records.INQUIRIES),
        *(records.OFFERS, records.COUNTERS, records.ENDINGS, records.HEADERS, records.SUBTASKS),
    ),
    sections=(requesting.SETTINGS,),
    event_families=("task",),
    timers={records.TIMER: receiving.time_is_up},
    reactions={
        residence.RECOVERED: reconciling.after_recovery,
        residence.SETTLED: serving.sweep,
        inbox.GAP: reconciling.after_gap,
    },
    busy=(serving.busy,),
    lasting=("task.completed",),
    needs=(leftovers.is_current,),
    tidies=(leftovers.shrink,),
    services=(serving.fail_abandoned, reconciling.ask_once_steady),
)
