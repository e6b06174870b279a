"""Collects what a backup holds: the whole home as of one commit."""

from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack

from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.holons import Holon, all_holons
from holon_node.core.ports import Snapshot
from holon_node.core.reports import Report
from holon_node.core.runtime import Runtime
from holon_node.core.transaction import Transaction
from holon_node.upkeep.moving import cargo_streams
from holon_protocol import cargo
from holon_protocol.cargo import PrivateKey, Record


class Saved(Report):
    name: str
    id: str
    identity_key: bool  # false if it is kept offline, and so is not in the backup


def _saved(runtime: Runtime, holon: Holon) -> Saved:
    return Saved(name=holon.name, id=holon.id, identity_key=runtime.keys.find(holon.identity) is not None)


def listing(runtime: Runtime, holons: Iterable[Holon]) -> tuple[Saved, ...]:
    """Without stand-ins, and without what is left of a holon that was removed."""
    found = ((each, _saved(runtime, each)) for each in holons if not each.stands_in)
    return tuple(listed for each, listed in found if listed.identity_key or not each.retired)


async def take_snapshot(
    runtime: Runtime, stack: AsyncExitStack
) -> tuple[Snapshot, tuple[Saved, ...], list[Record]]:
    """Keys are read at the instant of the snapshot, since a new seat deletes the old one's."""
    frozen: list[tuple[Snapshot, tuple[Saved, ...], list[Record]]] = []

    is_wanted = True

    def freeze(transaction: Transaction) -> None:
        if not is_wanted:  # its caller was cancelled, and nobody would close the snapshot
            return
        holons = all_holons(runtime.view, sealed_too=True)
        keys: list[Record] = [PrivateKey(seed=runtime.keys.node_key().seed, of_node=True)]
        for holon in holons:
            keys += [
                PrivateKey(seed=runtime.keys.load(holon.seat.key).seed),
                *cargo_streams.keys_of(runtime.keys, holon.id),
            ]
        snapshot = stack.enter_context(runtime.store.snapshot())
        frozen.append((snapshot, listing(runtime, holons), keys))

    try:
        await runtime.writer.decide(freeze)
    except HolonError:  # a full disk fails the whole batch, and is when a backup is most wanted
        if not frozen:
            raise
    finally:
        is_wanted = False
    return frozen[0]


def contents(runtime: Runtime, snapshot: Snapshot) -> Iterator[Record]:
    for table in features_of(runtime).tables:
        yield from cargo_streams.rows_of(snapshot, table)
    if (home := runtime.home) is not None:
        yield from cargo_streams.pieces_of(cargo_streams.files_under(home.folders), home.path)
    yield cargo.End()
