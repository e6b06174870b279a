"""What a person has seen. It is stored on the node, so that their phone and their laptop agree."""

from contextlib import suppress

from holon_node.core.damage import Damaged
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import number_table

# Each number only grows. A lost row brings an item back, and does no other harm.
MARKS = number_table("inbox_marks")

ALL_CHATS = b"chats"  # its number is an event, up to which every chat counts as read


def of_chat(peer: str) -> bytes:
    """Its number is the last event that was read."""
    return f"chat {peer}".encode()


def of_task(task: str, kind: str = "") -> bytes:
    """Its number is the version of that kind of news."""
    return f"task {task} {kind}".encode()


def of_kind(kind: str) -> bytes:
    """Its number is an event. All news of that kind up to there has been cleared."""
    return f"kind {kind}".encode()


def get(scope: Scope, key: bytes) -> int:
    with suppress(Damaged):
        return scope.get(MARKS, key) or 0
    return 0


def raise_to(step: Step, key: bytes, number: int) -> None:
    if number > get(step, key):
        step.put(MARKS, key, number)
