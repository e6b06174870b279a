"""The keeper's side: it stores a peer's encrypted backups within a quota, and gives them out for a ticket.

The files are outside every holon's folder, so they are in none of the keeper's own backups.
"""

import logging
import shutil
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import trio

from holon_node.core.atomic_files import flush_to_disk, in_thread, sync_folder
from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.peering.channels import Link, routes
from holon_node.peering.connections import peers
from holon_node.upkeep.backups import folders
from holon_node.upkeep.backups.files import FLUSH_BYTES
from holon_node.upkeep.backups.records import ALLOWANCES, Allowance
from holon_node.upkeep.backups.transfers import hash_of
from holon_protocol.connections import State
from holon_protocol.encoding import digest
from holon_protocol.expiry import Stamp, best_age_ms
from holon_protocol.frames import PIECE_BYTES, BackupAnswer, BackupFetch, BackupOffer, BackupPart

TICKET_MS = 86_400_000
MOST_KEPT = 1000
SPARE_BYTES = 128 * 1024 * 1024  # of its disk, which a keeper leaves free

_INCOMING = "incoming"
_IDLE_S = 3600.0  # a backup that is not yet whole is dropped after this long without a part
_WAITING = 4  # questions about one peer's backups. An honest node asks one at a time

Question = BackupOffer | BackupPart | BackupFetch

log = logging.getLogger(__name__)


@dataclass
class _Incoming:
    offer: BackupOffer
    received: int = 0
    is_kept: bool = False


class Desk:
    """All work on one peer's files, one piece at a time. It is only memory, so a restart drops a transfer."""

    def __init__(self) -> None:
        self.lock = trio.StrictFIFOLock()
        self.waiting = 0
        self.incoming: _Incoming | None = None
        self.heard_at = trio.current_time()
        self.problem = ""  # why the latest backup was not kept


class Keeper:
    def __init__(self, runtime: Runtime) -> None:
        self.nursery: trio.Nursery | None = None
        self.desks: dict[str, Desk] = {}

    def desk(self, peer: str) -> Desk:
        return self.desks.get(peer) or self.desks.setdefault(peer, Desk())


def folder_of(runtime: Runtime, allowance: Allowance) -> Path:
    """It blocks, and raises HolonError if the folder's disk is not mounted."""
    name = allowance.peer.removeprefix("did:key:")
    if allowance.place is not None:
        return folders.find(allowance.place) / name
    assert runtime.home is not None
    return runtime.home.path / "kept-backups" / name


async def run_keeper(runtime: Runtime) -> None:
    """Owns the tasks that answer, and deletes what a sender or a restart left unfinished."""
    keeper, is_start = runtime.part(Keeper), True
    try:
        async with trio.open_nursery() as keeper.nursery:
            while True:
                for _, allowance in list(runtime.view.scan(ALLOWANCES)):
                    async with (desk := keeper.desk(allowance.peer)).lock:
                        if trio.current_time() - desk.heard_at > _IDLE_S if desk.incoming else is_start:
                            await _drop_incoming(runtime, allowance, desk)
                is_start = False
                while not any(runtime.view.scan(ALLOWANCES)):
                    await runtime.signals.wait(ALLOWANCES)
                await trio.sleep(_IDLE_S)
    finally:
        keeper.nursery = None
        keeper.desks.clear()


async def _drop_incoming(runtime: Runtime, allowance: Allowance, desk: Desk) -> None:
    desk.incoming = None
    with suppress(OSError, HolonError):
        await in_thread(runtime, lambda: (folder_of(runtime, allowance) / _INCOMING).unlink())


async def asked(runtime: Runtime, link: Link, question: Question) -> None:
    """The disk work is done in a task of its own, so that the link's envelopes never wait for it."""
    keeper = runtime.part(Keeper)
    try:
        found = _allowance_for(runtime, link, question)
    except HolonError:
        found = "storage"
    if isinstance(found, str) or keeper.nursery is None or keeper.desk(found.peer).waiting >= _WAITING:
        link.post(BackupAnswer(query=question.query, outcome=found if isinstance(found, str) else "busy"))
        return
    link.welcome()
    keeper.desk(found.peer).waiting += 1
    keeper.nursery.start_soon(_answer, runtime, link, question, keeper.desk(found.peer))


def _allowance_for(runtime: Runtime, link: Link, question: Question) -> Allowance | str:
    """The allowance that covers the question, or else the outcome that refuses it."""
    if isinstance(question, BackupFetch):
        ticket = digest(question.secret)
        found = next((each for _, each in runtime.view.scan(ALLOWANCES) if each.ticket == ticket), None)
        if found is None:
            return "ticket-unknown"
        is_expired = best_age_ms(Stamp(*found.ticket_stamp), runtime.clock.stamp()) >= TICKET_MS
        return "ticket-expired" if is_expired else found
    found = runtime.view.get(ALLOWANCES, question.holon.encode())
    if found is None or runtime.view.get(HOLONS, found.keeper.encode()) is None:
        return "not-allowed"
    scope = Scope(runtime, runtime.view, found.keeper)
    route = routes.route_to(scope, found.peer)
    is_connected = peers.peer_or_new(scope, found.peer).state is State.CONNECTED
    is_keeper = not isinstance(question, BackupOffer) or question.keeper == found.keeper
    return found if is_connected and is_keeper and route and route.node == link.node else "not-allowed"


async def _answer(runtime: Runtime, link: Link, question: Question, desk: Desk) -> None:
    async with desk.lock:
        desk.heard_at, found = trio.current_time(), None
        try:
            if isinstance(found := _allowance_for(runtime, link, question), str):  # withdrawn while it waited
                answer = _said(found)
            else:
                folder = await in_thread(runtime, partial(folder_of, runtime, found))
                with folders.explained(folder):
                    answer = await _work(runtime, found, desk, folder, question)
        except HolonError as error:
            log.warning("A peer's backup could not be kept or read: %s", error)
            answer, desk.problem = _said("storage"), error.problem
        if answer.outcome in ("storage", "damaged", "full") and isinstance(found, Allowance):
            await _drop_incoming(runtime, found, desk)
    desk.waiting -= 1
    link.post(answer.changed(query=question.query))


def _work(
    runtime: Runtime, allowance: Allowance, desk: Desk, folder: Path, question: Question
) -> Awaitable[BackupAnswer]:
    if isinstance(question, BackupOffer):
        return in_thread(runtime, partial(_consider, allowance, desk, folder, question))
    if isinstance(question, BackupPart):
        return _take(runtime, desk, folder, question)
    return in_thread(runtime, partial(_give, folder, question))


def _said(outcome: str, **more: int | bytes) -> BackupAnswer:
    return BackupAnswer(query=0, outcome=outcome).changed(**more)


def _consider(allowance: Allowance, desk: Desk, folder: Path, offer: BackupOffer) -> BackupAnswer:
    if offer.hash is None or not offer.size:
        return _said("ready")
    if desk.incoming and (desk.incoming.offer.hash, desk.incoming.offer.size) == (offer.hash, offer.size):
        return _progress(desk.incoming, "ready")
    desk.incoming = None
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / _INCOMING).unlink(missing_ok=True)
    kept, doomed = folders.backups_in(folder), []
    # The quota covers the one that is arriving, so older ones may have to go first. The newest never does.
    while offer.size + sum(each.size_bytes for each in kept) > allowance.quota_bytes:
        if len(kept) <= 1:
            desk.problem = "Its latest backup did not fit the quota."
            return _said("quota", size=allowance.quota_bytes)
        doomed.append(kept.pop(0))
    if shutil.disk_usage(folder).free + sum(each.size_bytes for each in doomed) < offer.size + SPARE_BYTES:
        return _too_full(desk, folder)
    (folder / _INCOMING).touch(0o600)
    for each in doomed:
        each.path.unlink()
    desk.incoming = _Incoming(offer)
    return _said("ready")


def _too_full(desk: Desk, folder: Path) -> BackupAnswer:
    desk.problem = f"The disk of {folder} is too full for its latest backup."
    return _said("full")


def _progress(incoming: _Incoming, outcome: str) -> BackupAnswer:
    return _said("kept") if incoming.is_kept else _said(outcome, offset=incoming.received)


async def _take(runtime: Runtime, desk: Desk, folder: Path, part: BackupPart) -> BackupAnswer:
    if (incoming := desk.incoming) is None or part.offset + len(part.piece) > incoming.offer.size:
        return _said("dropped")
    if part.offset != incoming.received or incoming.is_kept:  # a repeat, after the link broke
        return _progress(incoming, "more")
    end = part.offset + len(part.piece)
    flushes = end == incoming.offer.size or end // FLUSH_BYTES > part.offset // FLUSH_BYTES
    # Other senders, and the node itself, may have taken the room that the offer found.
    if flushes and (await in_thread(runtime, partial(shutil.disk_usage, folder))).free < SPARE_BYTES:
        return _too_full(desk, folder)
    await in_thread(runtime, partial(_store, folder / _INCOMING, part, flushes))
    incoming.received = end
    if end == incoming.offer.size:
        with await in_thread(runtime, lambda: (folder / _INCOMING).open("rb")) as file:
            if await hash_of(runtime, file) != incoming.offer.hash:
                desk.problem = f"The disk of {folder} did not give back its latest backup."
                return _said("damaged")
        await in_thread(runtime, partial(_shelve, folder, incoming.offer, runtime.clock.time_ms()))
        incoming.is_kept, desk.problem = True, ""
    return _progress(incoming, "more")


def _store(path: Path, part: BackupPart, flushes: bool) -> None:
    with path.open("r+b") as file:
        file.seek(part.offset)
        file.write(part.piece)
        if flushes:
            flush_to_disk(file)


def _shelve(folder: Path, offer: BackupOffer, time_ms: int) -> None:
    (folder / _INCOMING).replace(folders.next_path(folder, folders.series_of(offer.holon), time_ms))
    sync_folder(folder)
    for above in folder.parents[:2]:  # the first backup may have made two folders
        with suppress(PermissionError):
            sync_folder(above)
    for old in folders.backups_in(folder)[: -min(offer.keep or MOST_KEPT, MOST_KEPT)]:
        old.path.unlink()


def _give(folder: Path, fetch: BackupFetch) -> BackupAnswer:
    wanted = [e for e in folders.backups_in(folder) if fetch.number is None or e.number <= fetch.number]
    if not wanted:
        return _said("none")
    newest, piece = wanted[-1], b""
    # What cannot be read is sent as nothing. The asker then has a file that is cut short, and tries an older.
    with suppress(OSError), newest.path.open("rb") as file:
        file.seek(min(fetch.offset, newest.size_bytes))
        piece = file.read(min(fetch.size, PIECE_BYTES))
    return _said("ok", number=newest.number, size=newest.size_bytes, piece=piece)
