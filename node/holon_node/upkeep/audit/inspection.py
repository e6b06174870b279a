"""Looks for damage in every table: for `verify`, for `doctor`, and unasked, slowly, while the node runs.

The store checks its own files against their checksums. This also checks that each row decodes and that each
waiting envelope verifies, which finds damage that is older than the checksums.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import trio

from holon_node.core.concerns import Concern, look_again
from holon_node.core.damage import WAY_BACK, Damaged
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.holons import all_holons
from holon_node.core.operations import Call
from holon_node.core.ports import Row
from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, Scope
from holon_node.core.tables import Table, decoded, key_range
from holon_node.peering.channels import damaged_envelopes, outbox

FIRST_PASS_S = 10.0
SHORTEST_REST_S = 600.0
LONGEST_REST_S = 24 * 3600.0
_REST_FACTOR = 200  # between two passes it rests so many times as long as one took
_GLANCE_S = 2.0
_STOPPED_GLANCE_S = 15.0  # no background pass has looked
_ROWS_IN_A_TURN = 100
_ROW_BYTES = 2048  # a larger row counts as several
_ENVELOPE_ROWS = 5  # and so does an envelope, for its signature
_GENTLE_PAUSE_S = 0.05


class Findings:
    def __init__(self, runtime: Runtime) -> None:
        self.in_rows: list[str] = []
        self.in_histories: dict[str, str] = {}  # by holon, as of its latest `verify`


def found(runtime: Runtime) -> list[str]:
    """The damage that is known, apart from broken histories. Each is a clause."""
    return [*(runtime.disk.damage() if runtime.disk else ()), *runtime.part(Findings).in_rows]


async def inspect(runtime: Runtime, *, is_gentle: bool = False) -> Sequence[Row]:
    """Adds to what `found` gives. Returns the rows that are damaged on disk, but could be recovered."""
    before = found(runtime)
    recovered = await runtime.disk.inspect(is_gentle=is_gentle) if runtime.disk else ()
    in_rows: list[str] = []
    work = 0
    for rows in _check_rows(runtime, in_rows):
        if (work := work + rows) >= _ROWS_IN_A_TURN:
            work = 0
            await trio.sleep(_GENTLE_PAUSE_S if is_gentle else 0)
    runtime.part(Findings).in_rows = in_rows
    if found(runtime) != before:
        with suppress(Damaged):
            for holon in all_holons(runtime.view):
                look_again(runtime, holon.id)
    return recovered


async def glance(runtime: Runtime) -> None:
    """As much of an inspection as a person will wait for. That is all of it, for a small store."""
    if runtime.disk is not None:
        with trio.move_on_after(_GLANCE_S if runtime.network else _STOPPED_GLANCE_S):
            await inspect(runtime)


async def inspect_now_and_then(runtime: Runtime) -> None:
    rest_s = FIRST_PASS_S
    while runtime.disk is not None:
        await trio.sleep(rest_s)
        began = trio.current_time()
        with suppress(HolonError):  # a full disk, or damage to the list of holons
            await inspect(runtime, is_gentle=True)
            for holon in all_holons(runtime.view) if found(runtime) else ():
                if holon.hold is None:  # a courier would do it, but mail goes without one
                    await Call(runtime, holon.id, NODE).decide(damaged_envelopes.clear_fronts)
        rest_s = min(max(_REST_FACTOR * (trio.current_time() - began), SHORTEST_REST_S), LONGEST_REST_S)


def concerns(runtime: Runtime) -> Iterator[Concern]:
    broken = runtime.part(Findings).in_histories
    if damage := [*found(runtime), *(text for holon, text in broken.items() if holon not in runtime.removed)]:
        more = f", and {len(damage) - 1:,} more: see `holon-node verify`" if damage[1:] else ""
        yield Concern(
            "machine:damage", "problem", "The store is damaged.", WAY_BACK, f"Found: {damage[0]}{more}."
        )


def _check_rows(runtime: Runtime, problems: list[str]) -> Iterator[int]:
    """Yields how many rows it has just read. No scan is open then, so the caller may await."""
    for table in features_of(runtime).tables.values():
        try:
            if table.decode is not bytes:  # those have only their checksums
                yield from _check_table(runtime, table)
        except Damaged:
            problems.append(f"some rows of the table {table.name} cannot be read")
    with suppress(Damaged):  # which is in the tables above
        for holon in all_holons(runtime.view):
            scope = Scope(runtime, runtime.view, holon.id)
            for peer in [key.decode() for key, channel in scope.scan(outbox.SENDING) if channel.undelivered]:
                yield from _check_outbox(scope, peer, problems)
            yield 1


def _check_table(runtime: Runtime, table: Table[Any]) -> Iterator[int]:
    after, work = None, _ROWS_IN_A_TURN
    while work >= _ROWS_IN_A_TURN:
        work = 0
        for key, raw in runtime.store.scan(table.name, *key_range(b"", after), False):
            decoded(table, raw)
            after = key
            if (work := work + 1 + len(raw) // _ROW_BYTES) >= _ROWS_IN_A_TURN:
                break
        yield work


def _check_outbox(scope: Scope, peer: str, problems: list[str]) -> Iterator[int]:
    place, last = 0, outbox.sending(scope, peer).n
    # Acknowledgements, a recovery or a move may empty it between two turns.
    while (place := max(place, (now := outbox.sending(scope, peer)).acknowledged_n) + 1) <= min(last, now.n):
        if damaged_envelopes.is_damaged(scope, peer, place):
            problems.append(
                f"an envelope from {scope.holon.name} that waits for {peer} is missing or altered"
            )
            return
        yield _ENVELOPE_ROWS
