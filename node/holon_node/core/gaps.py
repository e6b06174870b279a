"""Where a holon's history has been pruned, and the checkpoint that vouches for it."""

from contextlib import suppress

import trio

from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import Table, bytes_table, number_key
from holon_protocol import checkpoints
from holon_protocol.checkpoints import Gap
from holon_protocol.errors import Invalid
from holon_protocol.seats import Seat


def _encode(gap: Gap) -> bytes:
    return number_key(gap.first) + number_key(gap.last) + gap.before + gap.after


def _decode(raw: bytes) -> Gap:
    return Gap(int.from_bytes(raw[:8]), int.from_bytes(raw[8:16]), raw[16:48], raw[48:])


GAPS = Table("gaps", _encode, _decode)  # by `last`. Adjacent gaps are joined into one
CHECKPOINTS = bytes_table("checkpoints")


class PruningLock:
    """Keeps the gaps from changing. `verify` holds it for its whole walk, and pruning for one commit."""

    def __init__(self, runtime: Runtime) -> None:
        self.lock = trio.Lock()


def next_gap(scope: Scope, after: int) -> Gap | None:
    """The first gap that ends after the event numbered `after`."""
    return next((gap for _, gap in scope.scan(GAPS, after=number_key(after))), None)


def any_pruned(scope: Scope, first: int, last: int) -> bool:
    gap = next_gap(scope, first - 1) if first <= last else None
    return gap is not None and gap.first <= last


def is_pruned(scope: Scope, seq: int) -> bool:
    return any_pruned(scope, seq, seq)


def signed_product(scope: Scope) -> int:
    """Raises Invalid if the checkpoint does not verify."""
    return checkpoints.open_checkpoint(scope.get(CHECKPOINTS), scope.holon.seat)


def sign_product(step: Step, product: int) -> None:
    step.put(CHECKPOINTS, b"", checkpoints.sign_checkpoint(step.signing_key, step.holon.seat, product))


def carry_over(step: Step, old_seat: Seat) -> None:
    """Signs the checkpoint again under a new seat. One that did not verify is left, so it keeps failing."""
    if (signed := step.get(CHECKPOINTS)) is not None:
        with suppress(Invalid):
            sign_product(step, checkpoints.open_checkpoint(signed, old_seat))
