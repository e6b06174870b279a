"""How a holon comes to live on this node, and how it leaves.

A move is a crash on one node and a start on another, for one holon. Features follow it by reacting to
the events below. All that a holon owns is in its rows (whose keys start with a prefix made from its id), its
keys and secrets, and its folder.
"""

import logging
import shutil
from functools import partial
from itertools import islice

import trio

from holon_node.core import history, timers
from holon_node.core.errors import HolonError, quoted
from holon_node.core.event_types import Case, Family
from holon_node.core.features import features_of
from holon_node.core.holons import HOLONS, NAMES, Hold, Holon, name_key
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Step
from holon_node.core.tables import ABSENT, PREFIX_BYTES, View, key_range, number_table, of_node, table_of
from holon_node.core.transaction import Transaction
from holon_protocol.identity import key_of
from holon_protocol.values import Items, Value

STREAM = "channels"  # users filter by it, so these events stay in the stream of the seats that they change

HOLON = Family("holon", STREAM, lasting=True)
# On this event, features stop acting for the holon.
HELD = HOLON.add(
    "holon.held", "The holon is moving, or is a stale copy.", "why text", "Was put on hold", alert=True
)
# On this one they skip or interrupt pending work, since another copy may have done it already.
RECOVERED = HOLON.add(
    "holon.recovered",
    "This copy took over from all others.",
    "epoch abandoned delivered",
    "This copy took over from all others",
)
# The holon's last write on this node: features cancel its trio tasks, and drop it from memory and indexes.
LEAVING = HOLON.add(
    "holon.leaving", "The holon is about to leave this node.", sentence="Began to leave this node"
)
# Features load the holon and resume its work, as they do when the node starts.
SETTLED = HOLON.add(
    "holon.settled",
    "The holon has arrived, or stays after all.",
    "moved",
    "Stays on this node",
    cases=(Case("moved", True, "Arrived on this node"),),
)
SEATED = HOLON.add(
    "holon.seated",
    "The holon took a new seat, for whatever reason.",
    "epoch node stolen",
    "Told its peers where it lives now",
)

HOLONS_ON_A_NODE = 10_000

_PURGED_AT_ONCE = 2000
_REMEMBERED = 1024
_RETRY_S = 30.0

log = logging.getLogger(__name__)


class Remains(Value):
    """The files of a removed holon that are still to be deleted, besides the rows under its prefix."""

    holon: str
    keys: Items[bytes]


COUNT = of_node(number_table("holon_count"))
REMAINS = of_node(table_of("remains", Remains))  # by prefix


def check_room(view: View, name: str) -> None:
    if view.get(NAMES, name_key(name)) is not None:
        raise HolonError(
            "refused", f"This node already has a holon called {quoted(name)}.", "Choose another name."
        )
    if (view.get(COUNT, b"holons") or 0) - (view.get(COUNT, b"removed") or 0) >= HOLONS_ON_A_NODE:
        raise HolonError(
            "refused", f"A node holds at most {HOLONS_ON_A_NODE:,} holons.", "Use another --home."
        )


def new_prefix(transaction: Transaction) -> bytes:
    """No prefix is used twice, so a holon that comes back never meets its old rows."""
    return _count(transaction, b"holons").to_bytes(PREFIX_BYTES)


def enter(transaction: Transaction, holon: Holon) -> None:
    transaction.put(HOLONS, holon.id.encode(), holon)
    transaction.put(NAMES, name_key(holon.name), holon.id)
    transaction.put(ABSENT, holon.prefix, None)


def seal(step: Step, hold: Hold) -> None:
    """Freezes a holon for copying: its rows no longer change, and the node's services no longer see it."""
    step.save_holon(step.holon.changed(hold=hold))
    history.record(step, Entry(LEAVING, {}, (STREAM,)))
    timers.park(step)
    step.save_holon(step.holon.changed(hold=hold.changed(sealed=True)))
    step.transaction.put(ABSENT, step.prefix, b"")


def unseal(step: Step, hold: Hold | None = None) -> Step:
    """Returns a step that can write again. The caller records SETTLED, once all is in order."""
    enter(step.transaction, step.holon.changed(hold=hold))
    step = Step(step.runtime, step.transaction, step.id, step.source, step.cause)
    timers.unpark(step)
    return step


def settle(step: Step, *, moved: bool) -> None:
    history.record(step, Entry(SETTLED, {"moved": moved}, (STREAM,)))


def remove(step: Step) -> None:
    """Takes the holon off this node for good. What it owned is deleted in the background."""
    if not step.holon.is_sealed:
        seal(step, Hold(reason="it was removed from this node", epoch=step.holon.seat.epoch))
    holon, removed = step.holon, step.runtime.removed
    removed[holon.id] = holon
    if len(removed) > _REMEMBERED:
        del removed[next(iter(removed))]
    step.transaction.put(HOLONS, holon.id.encode(), None)
    step.transaction.put(NAMES, name_key(holon.name), None)
    step.signal(history.topic(holon.id))
    step.signal(history.end_topic(holon.id))
    discard(step.runtime, step.transaction, holon.prefix, holon.id, holon.seat.key)


def discard(runtime: Runtime, transaction: Transaction, prefix: bytes, holon_id: str, key: bytes) -> None:
    _count(transaction, b"removed")
    transaction.put(REMAINS, prefix, Remains(holon=holon_id, keys=(key,)))
    transaction.after_commit(REMAINS, partial(runtime.signals.fire, REMAINS))


def _count(transaction: Transaction, name: bytes) -> int:
    count = (transaction.get(COUNT, name) or 0) + 1
    transaction.put(COUNT, name, count)
    return count


async def purge_remains(runtime: Runtime) -> None:
    while True:
        if (first := next(runtime.view.scan(REMAINS), None)) is None:
            await runtime.signals.wait(REMAINS)
            continue
        try:
            await purge(runtime, *first)
        except HolonError as error:
            log.warning("What is left of %s could not be deleted yet: %s", first[1].holon, error)
            await trio.sleep(_RETRY_S)


async def purge(runtime: Runtime, prefix: bytes, remains: Remains) -> None:
    await delete_files(runtime, remains)
    while await runtime.writer.decide(partial(_purge_rows, runtime, prefix)):
        pass


async def purged(runtime: Runtime, holon_id: str) -> None:
    """Waits until the holon's old data is gone. If it came back sooner, the purge would take its new keys."""
    while any(each.holon == holon_id for _, each in runtime.view.scan(REMAINS)):
        await runtime.signals.wait(Remains)


async def delete_files(runtime: Runtime, remains: Remains) -> None:
    """Its identity key and the given signing keys, its secrets and its folder."""
    for public in (*remains.keys, key_of(remains.holon)):
        await runtime.keys.forget(public)
    await runtime.keys.save_secrets(remains.holon, {})
    if runtime.home is not None and (folder := runtime.home.folder_of(remains.holon)).exists():
        await trio.to_thread.run_sync(partial(shutil.rmtree, folder, ignore_errors=True))


def _purge_rows(runtime: Runtime, prefix: bytes, transaction: Transaction) -> bool:
    """Deletes one batch of rows, and returns whether there may be more."""
    rows = (
        (table, key)
        for table in features_of(runtime).tables.values()
        if not table.of_node
        for key, _ in runtime.store.scan(table.name, *key_range(prefix, None), False)
    )
    doomed = list(islice(rows, _PURGED_AT_ONCE))
    for table, key in doomed:
        transaction.put(table, key, None)
    if not doomed:
        transaction.put(REMAINS, prefix, None)
        transaction.put(ABSENT, prefix, None)
        transaction.after_commit(Remains, partial(runtime.signals.fire, Remains))
    return bool(doomed)
