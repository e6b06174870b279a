"""The operations with which an owner keeps a peer's backups, hands them back, and deletes them."""

import shutil
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from holon_node.core import history
from holon_node.core.atomic_files import FilePath, in_thread
from holon_node.core.errors import HolonError, quoted
from holon_node.core.holons import name_key
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import Reference, Report, as_time
from holon_node.core.runtime import Runtime
from holon_node.core.setting_types import WrittenSize, size_bytes
from holon_node.core.steps import Entry, Step
from holon_node.core.transaction import Transaction
from holon_node.peering.connections import peers, tickets
from holon_node.upkeep.backups import events, folders
from holon_node.upkeep.backups.keeper_side import TICKET_MS, Keeper, folder_of
from holon_node.upkeep.backups.records import ALLOWANCES, Allowance
from holon_protocol.connections import SECRET_BYTES
from holon_protocol.encoding import digest
from holon_protocol.tickets import BackupTicket, write_backup_ticket

MOST_PEERS = 100


class KeptBackups(Report):
    name: str
    peer: str
    quota_bytes: int
    folder: str | None = None  # None if its disk is not mounted
    backups: int = 0
    size_bytes: int = 0
    latest: datetime | None = None
    problem: str | None = None


class RestoreTicket(Report):
    ticket: str
    expires: datetime


@procedure("backups.keep", offline=True)
async def keep(
    call: Call, peer: Reference, quota: WrittenSize, *, folder: FilePath | None = None
) -> KeptBackups:
    """Agrees to keep a peer's encrypted backups, up to `quota`, in the home or in `folder`."""
    runtime = call.runtime
    place = (
        None if folder is None else await in_thread(runtime, partial(folders.choose, folder, runtime.home))
    )
    found = peers.connected_peer(call.scope(), peer)
    earlier = runtime.view.get(ALLOWANCES, found.id.encode())
    if earlier and place and place.folder != (earlier.place and earlier.place.folder):
        kept = await _report(runtime, earlier)
        if kept.backups:
            fix = f"Move that folder into {place.folder} first, or run `holon-node backups drop`."
            raise HolonError("refused", f"Backups of {found.name} are kept in {kept.folder} already.", fix)
    allowance = Allowance(
        keeper=call.holon_id,
        peer=found.id,
        name=found.name,
        quota_bytes=size_bytes(quota),
        place=place or (earlier.place if earlier else None),
    )

    def decide(step: Step) -> None:
        if earlier is None and len(list(step.view.scan(ALLOWANCES))) >= MOST_PEERS:
            fix = "End one with `holon-node backups drop`."
            raise HolonError("refused", f"A node keeps backups for at most {MOST_PEERS} peers.", fix)
        step.transaction.put(ALLOWANCES, found.id.encode(), allowance)
        step.signal(ALLOWANCES)
        data = {"peer": found.id, "name": found.name, "quota_bytes": allowance.quota_bytes}
        history.record(step, Entry(events.ALLOWED, data, (peers.STREAM,)))

    await call.decide(decide)
    return await _report(runtime, allowance)


@procedure("backups.ticket", on_node=True)
async def ticket(call: Call, peer: Reference, *, at: Reference | None = None) -> RestoreTicket:
    """Makes a ticket with which a new machine fetches that peer's backups. It ends any earlier ticket."""
    runtime, secret, stamp = call.runtime, call.runtime.random(SECRET_BYTES), call.runtime.clock.stamp()
    if not (kept := await _report(runtime, _find(runtime, peer))).backups:
        problem = kept.problem or f"No backup of {kept.name} has arrived here."
        raise HolonError("unknown", problem, "`holon-node backups` lists those that are kept.")
    made = BackupTicket(node=runtime.node, addresses=tickets.addresses_for(runtime, at), secret=secret)

    def decide(transaction: Transaction) -> None:
        allowance = _find(runtime, kept.peer).changed(ticket=digest(secret), ticket_stamp=tuple(stamp))
        transaction.put(ALLOWANCES, kept.peer.encode(), allowance)

    await runtime.writer.decide(decide)
    return RestoreTicket(ticket=write_backup_ticket(made), expires=as_time(stamp.time_ms + TICKET_MS))


@procedure("backups.drop", on_node=True, offline=True)
async def drop(call: Call, peer: Reference) -> KeptBackups:
    """Stops keeping a peer's backups, and deletes those that are here."""
    runtime, allowance = call.runtime, _find(call.runtime, peer)

    def delete() -> None:
        with folders.explained(folder := folder_of(runtime, allowance)), suppress(FileNotFoundError):
            shutil.rmtree(folder)

    async with (desk := runtime.part(Keeper).desk(allowance.peer)).lock:
        kept, desk.incoming = await _report(runtime, allowance), None
        if kept.folder is not None:  # else its disk is gone, perhaps for good
            await in_thread(runtime, delete)
        await runtime.writer.decide(lambda stored: stored.put(ALLOWANCES, allowance.peer.encode(), None))
        desk.problem = ""
    return kept


def _find(runtime: Runtime, reference: str) -> Allowance:
    every = [each for _, each in runtime.view.scan(ALLOWANCES)]
    found = [each for each in every if peers.abbreviates(reference, each.peer)]
    found = found or [each for each in every if name_key(each.name) == name_key(reference)]
    peers.choose(reference, [each.peer for each in found])
    if not found:
        problem = f"This node keeps no backups for {quoted(reference)}."
        raise HolonError("unknown", problem, "`holon-node backups` lists those that it keeps.")
    return found[0]


async def all_kept(runtime: Runtime) -> tuple[KeptBackups, ...]:
    every = sorted((each for _, each in runtime.view.scan(ALLOWANCES)), key=lambda each: each.name)
    return tuple([await _report(runtime, each) for each in every])


async def _report(runtime: Runtime, allowance: Allowance) -> KeptBackups:
    problem = runtime.part(Keeper).desk(allowance.peer).problem or None
    described = partial(
        KeptBackups, name=allowance.name, peer=allowance.peer, quota_bytes=allowance.quota_bytes
    )

    def look() -> KeptBackups:
        with folders.explained(folder := folder_of(runtime, allowance)):
            found = folders.backups_in(folder)
            latest = datetime.fromtimestamp(found[-1].path.stat().st_mtime, UTC) if found else None
        size = sum(each.size_bytes for each in found)
        return described(
            folder=str(folder), backups=len(found), size_bytes=size, latest=latest, problem=problem
        )

    try:
        return await in_thread(runtime, look)
    except HolonError as error:
        return described(problem=error.problem)
