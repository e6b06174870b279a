"""Lets calls of one command that stand next to each other in the writer's queue be decided in one go.

They would share a commit anyway. This also shares the work that each would repeat, such as finding the peer.
It must never show: each caller gets the result, or the error, that it would have got alone.
"""

from collections.abc import Callable, Sequence
from typing import Any

from holon_node.core.transaction import Transaction
from holon_protocol.values import Trusted

JOINT_DECISIONS = 64  # the writer looks at its clock only between two of these


class Joint(Trusted, frozen=True):
    key: object  # equal for the calls that can be decided together
    arguments: dict[str, Any]
    decide: Callable[[Transaction, list[dict[str, Any]]], Sequence[Any]]  # gives a result for each

    def is_like(self, other: "Joint | None") -> bool:
        return other is not None and other.key == self.key


def decide_jointly(transaction: Transaction, joints: Sequence[Joint | None]) -> Sequence[Any] | None:
    """None if that failed, which leaves no trace. Deciding each by itself then shows whose error it was."""
    alike = [each for each in joints if each is not None]
    try:
        return transaction.attempt(alike[0].decide, transaction, [each.arguments for each in alike])
    except Exception:
        return None
