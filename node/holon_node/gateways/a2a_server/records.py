"""What A2A knows of a task and a holon does not: its context, and the ids of the caller's messages."""

from holon_node.core.hooks import Expired
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import number_key, text_table
from holon_node.work.tasks import records as tasks

GRANT = "a2a"

# The stand-in's rows. The first byte of a key says what it holds.
IDS = text_table("a2a_ids")
_CONTEXT, _LATEST, _MESSAGE = b"c", b"l", b"m"


def key_prefix(token_name: str) -> str:
    """How the key of a caller's stand-in starts."""
    return f"token:{token_name}:"


def context_of(caller: Scope, task_id: str) -> str:
    return caller.get(IDS, _CONTEXT + task_id.encode()) or task_id


def latest_in(caller: Scope, context_id: str) -> str | None:
    return caller.get(IDS, _LATEST + context_id.encode())


def message_id_at(caller: Scope, seq: int) -> str | None:
    return caller.get(IDS, _MESSAGE + number_key(seq))


def add_task(caller: Step, task_id: str, context_id: str) -> None:
    caller.put(IDS, _CONTEXT + task_id.encode(), context_id)
    caller.put(IDS, _LATEST + context_id.encode(), task_id)


def add_message(caller: Step, seq: int, message_id: str) -> None:
    caller.put(IDS, _MESSAGE + number_key(seq), message_id)


def forget(step: Step, event: Expired) -> None:
    if event.task is None or not step.holon.stands_in:
        return
    step.put(IDS, _MESSAGE + number_key(event.seq), None)
    if tasks.get(step, event.task) is None:
        if latest_in(step, context_id := context_of(step, event.task)) == event.task:
            step.put(IDS, _LATEST + context_id.encode(), None)
        step.put(IDS, _CONTEXT + event.task.encode(), None)
