"""The events that record a task's thread. Both sides record each move, and `by` says which side made it."""

from holon_node.core.event_types import Case, Family

_TERMS = "by goal text files input follows result_schema domain deadline price stake"
_REMARK = "by text data files"

# The terms are public, and the work itself is not.
TASK = Family("task", "tasks", "peer name side", "side by domain deadline price stake verdict", personal=True)
add = TASK.add
add(
    "task.offered",
    "The requester offered a task, or revised its offer.",
    _TERMS,
    "Offered {name} a task[ in {domain}]",
    from_peer="{name} offered a task[ in {domain}]",
)
add(
    "task.countered",
    "The worker proposed other terms.",
    _TERMS,
    "Suggested other terms to {name}",
    from_peer="{name} suggested other terms",
)
add(
    "task.accepted",
    "The worker accepted the offer.",
    _REMARK,
    "Accepted the task from {name}",
    from_peer="{name} accepted the task",
)
add(
    "task.rejected",
    "The worker turned the offer down, or its node refused it.",
    f"{_REMARK} reason",
    "Turned down the task from {name}",
    from_peer="{name} turned the task down",
    cases=(Case("reason", True, "The node of {name} refused the offer"),),
    shown="reason",
)
add(
    "task.progress",
    "The worker reported progress.",
    _REMARK,
    "Reported progress to {name}",
    from_peer="{name} reported progress",
)
add(
    "task.asked",
    "The worker asked a question.",
    _REMARK,
    "Put a question to {name}",
    from_peer="{name} asked a question",
)
add(
    "task.input",
    "The requester sent an answer, or more input.",
    _REMARK,
    "Sent more to {name}",
    from_peer="{name} added something",
)
add(
    "task.completed",
    "The worker delivered the result.",
    "by text files result result_error",
    "Completed the task for {name}",
    from_peer="{name} completed the task",
    lasting=True,
)
add(
    "task.failed",
    "The worker gave up.",
    _REMARK,
    "Could not do the task for {name}",
    from_peer="{name} could not do the task",
)
add(
    "task.cancel_requested",
    "The requester asked to cancel.",
    _REMARK,
    "Asked to cancel the task with {name}",
    from_peer="{name} asked to cancel",
)
add(
    "task.rated",
    "One side gave its verdict on the other.",
    f"{_REMARK} verdict revision",
    "Gave {name} a {verdict} verdict",
    from_peer="{name} gave a {verdict} verdict",
)
add(
    "task.verdict_answered",
    "One side answered the verdict on it.",
    "by text revision",
    "Answered the verdict of {name}",
    from_peer="{name} answered the verdict",
)
add(
    "task.cancelled",
    "The worker confirmed that an accepted task is cancelled.",
    _REMARK,
    "The task with {name} was cancelled",
)
add(
    "task.withdrawn",
    "The offer was cancelled before it was accepted.",
    f"{_REMARK} reason",
    "Withdrew the offer to {name}",
    from_peer="{name} withdrew the offer",
)
add(
    "task.expired",
    "The offer was not accepted in time.",
    f"{_REMARK} reason provisional",
    "The offer of a task with {name} expired",
)
add(
    "task.overdue", "The deadline of an accepted task has passed.", sentence="The task with {name} is overdue"
)
RECONCILED = add(
    "task.reconciled",
    "The peer's copy corrected this one.",
    "state was text",
    "The task with {name} was corrected from their copy",
    alert=True,
)
