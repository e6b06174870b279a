"""Has something looked at again: at once, or at a time. A look is a decision of its own.

Reactions only set an alarm. So no move of a task is made from inside another, and a fault in a look
cannot make a peer's envelope fail.
"""

import logging
from collections.abc import Callable
from functools import partial

from holon_node.core.errors import HolonError
from holon_node.core.steps import Step
from holon_node.core.tables import number_table
from holon_node.core.timers import move_timer

RETRY_MS = 30_000

ALARMS = number_table("team_alarms")

Look = Callable[[Step, str], None]

log = logging.getLogger(__name__)


def set_alarm(step: Step, kind: str, subject: str, in_ms: int = 0) -> None:
    """Of two alarms the earlier holds, since its look sets the next."""
    key = f"{kind} {subject}".encode()
    old_ms, due_ms = step.get(ALARMS, key), step.time_ms + in_ms if in_ms > 0 else 0
    if old_ms is None or due_ms < old_ms:
        step.put(ALARMS, key, due_ms)
        move_timer(step, kind, subject, old_ms, due_ms)


def timers(looks: dict[str, Look]) -> dict[str, Look]:
    return {kind: partial(_ring, kind, look) for kind, look in looks.items()}


def _ring(kind: str, look: Look, step: Step, subject: str) -> None:
    if step.holon.hold is not None:  # the row stays, for `ring_all`
        return
    step.put(ALARMS, f"{kind} {subject}".encode(), None)
    try:
        step.transaction.attempt(partial(look, step, subject))
    except Exception as error:
        level = logging.WARNING if isinstance(error, HolonError) else logging.ERROR
        log.log(
            level, "%s: %s %s: %s", step.holon.name, kind, subject, error, exc_info=level == logging.ERROR
        )
        set_alarm(step, kind, subject, RETRY_MS)


def ring_all(step: Step) -> None:
    """After a hold."""
    for key, due_ms in list(step.scan(ALARMS)):
        kind, _, subject = key.decode().partition(" ")
        move_timer(step, kind, subject, due_ms, None)
        step.put(ALARMS, key, None)
        set_alarm(step, kind, subject)
