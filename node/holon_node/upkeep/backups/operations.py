"""The operations that make this node's backups, by hand and on a schedule."""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import trio
from pydantic import Field

from holon_node.core.atomic_files import FilePath, in_thread
from holon_node.core.durations import clean_duration, duration_ms
from holon_node.core.errors import HolonError, quoted
from holon_node.core.holons import name_key
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import Duration, Reference, Report, as_time
from holon_node.core.runtime import Runtime
from holon_node.core.transaction import Transaction
from holon_node.peering.connections import peers
from holon_node.upkeep.backups import concerns, files, folders, keeper_operations, records, schedule
from holon_node.upkeep.backups.keeper_operations import KeptBackups
from holon_node.upkeep.backups.records import BY_HAND, OUTCOMES, TARGETS, Outcome, Target
from holon_node.upkeep.moving import backup_writer, encryption
from holon_protocol.encoding import digest
from holon_protocol.identity import Key

MOST_TARGETS = 8
SHORTEST_MS = 600_000
USUAL_EVERY_MS = 86_400_000
USUAL_KEEP = 7

Keep = Annotated[int, Field(ge=2, le=1000)]

_SAME_DISK = "That is the disk that the node runs on, so the backup would be lost with it."


class Backup(Report):
    file: str
    size_bytes: int
    time: datetime
    holons: tuple[backup_writer.Saved, ...]
    warnings: tuple[str, ...] = ()


class BackupTarget(Report):
    name: str  # a folder's path, or a peer's name
    peer: str | None
    every: str
    keep: int
    last_good: datetime | None
    size_bytes: int
    same_disk: bool  # as the node's store
    spared: int  # beyond `keep`: they hold what the newer ones lack, or do not open with this passphrase
    overdue: bool
    problem: str | None  # why the latest attempt failed


class Backups(Report):
    targets: tuple[BackupTarget, ...]
    kept: tuple[KeptBackups, ...]  # for peers


@procedure("backup", on_node=True, offline=True)
async def backup(call: Call, file: FilePath, passphrase: encryption.Passphrase) -> Backup:
    """Writes every holon, with its keys and secrets, to `file` on the node's machine, while the node runs.

    It refuses a store that is damaged, and never replaces a backup that holds more.
    """
    runtime, path, warnings = call.runtime, Path(file), []
    async with files.making(runtime, path, passphrase) as made:
        if (why := await _reason_to_keep(runtime, path, passphrase, made)) is not None:
            aside = path.with_name(f"{path.name}.earlier-{runtime.random(3).hex()}")
            await in_thread(runtime, partial(path.rename, aside))
            warnings.append(f"The earlier backup {why}. It is kept as {aside}.")
        await in_thread(runtime, made.draft.put_in_place)
    if not made.holons:
        warnings.append("This node has no holon. If it should have some, check --home.")
    if made.is_beside_store and (
        point := await in_thread(runtime, partial(folders.absent_disk, path.parent))
    ):
        warnings.append(f"No disk is mounted at {point}. {_SAME_DISK}")
    outcome = Outcome(
        time_ms=made.time_ms,
        size_bytes=made.size_bytes,
        where=f"in {file}",
        is_beside_store=made.is_beside_store,
    )
    await records.note(runtime, BY_HAND, outcome)
    return Backup(
        file=file,
        size_bytes=made.size_bytes,
        time=as_time(made.time_ms),
        holons=made.holons,
        warnings=tuple(warnings),
    )


async def _reason_to_keep(runtime: Runtime, path: Path, passphrase: str, made: files.Made) -> str | None:
    """Why the earlier backup must stay beside the new one. It refuses a loss that nobody has been told of."""
    try:
        earlier = await files.contents_of(runtime, path, passphrase)
    except HolonError:
        return "has another passphrase or version"
    except OSError as error:
        return f"could not be read: {error.strerror}"
    if earlier is None or (loss := earlier.beyond(made.contents, runtime)) is None:
        return None
    if not loss.is_known:
        fix = "No file was changed. Name a new file, or `restore` that one into a new --home."
        raise HolonError("refused", f"The backup in {path} holds {loss.what}.", fix)
    return f"holds {loss.what}"


@procedure("backups.to_folder", on_node=True, offline=True)
async def to_folder(
    call: Call,
    folder: FilePath,
    passphrase: encryption.Passphrase,
    *,
    every: Duration | None = None,
    keep: Keep | None = None,
) -> BackupTarget:
    """Backs the node up to a folder now and, if that works, on a schedule. It keeps the newest `keep`.

    `every` and `keep` stay as they were for that folder, and are at first 1d and 7.
    """
    place = await in_thread(call.runtime, partial(folders.choose, folder, call.runtime.home))
    return await _schedule(call.runtime, passphrase, every, keep, name=place.folder, place=place)


@procedure("backups.to_peer")
async def to_peer(
    call: Call,
    peer: Reference,
    passphrase: encryption.Passphrase,
    *,
    every: Duration | None = None,
    keep: Keep | None = None,
) -> BackupTarget:
    """Like `backups.to_folder`, to a peer whose owner has run `backups.keep`. The peer can read nothing."""
    keeper = peers.connected_peer(call.scope(), peer)
    return await _schedule(
        call.runtime, passphrase, every, keep, name=keeper.name, holon=call.holon_id, keeper=keeper.id
    )


async def _schedule(
    runtime: Runtime, passphrase: str, every: str | float | None, keep: int | None, **fields: Any
) -> BackupTarget:
    if every is not None and duration_ms(every) < SHORTEST_MS:
        raise HolonError("invalid", "Backups are at least 10 minutes apart.", "Give a longer time, like 1d.")
    target = Target(
        every_ms=USUAL_EVERY_MS,
        keep=USUAL_KEEP,
        since_ms=runtime.clock.time_ms(),
        key=b"",
        # The same each time, so that the same passphrase opens the files of an earlier schedule.
        salt=digest(b"holon backup salt" + runtime.keys.node_key().seed)[:16],
        passes=encryption.PASSES,
        memory_kib=encryption.MEMORY_KIB,
        **fields,
    )
    async with schedule.attempts_of(runtime, target).lock:
        earlier = runtime.view.get(TARGETS, target.id)
        target = target.changed(
            every_ms=(earlier or target).every_ms if every is None else duration_ms(every),
            keep=keep or (earlier or target).keep,
        )
        if earlier is None and len(records.targets(runtime)) >= MOST_TARGETS:
            fix = "End one with `holon-node backups stop`."
            raise HolonError("refused", f"A node backs up to at most {MOST_TARGETS} places.", fix)
        derived = await in_thread(runtime, partial(encryption.VaultKey.of, passphrase, target.salt))
        target = target.changed(key=(key := Key(derived.key)).public)
        # The target is stored before its first backup, so that a node which is restored from that goes on.
        make = await schedule.prepare(runtime, target, derived)
        await runtime.keys.save(key)
        try:
            await runtime.writer.decide(partial(_store, runtime, target.id, target))
            await records.note(runtime, target.id, await make())
        except HolonError:
            await runtime.writer.decide(partial(_store, runtime, target.id, earlier))
            raise
        finally:
            with trio.CancelScope(shield=True):
                await _forget_keys(runtime, target, earlier)
    return _report(runtime, target)


def _store(runtime: Runtime, key: bytes, target: Target | None, transaction: Transaction) -> None:
    transaction.put(TARGETS, key, target)
    if target is None:
        transaction.put(OUTCOMES, key, None)
    transaction.after_commit(TARGETS, partial(runtime.signals.fire, TARGETS))
    transaction.after_commit(OUTCOMES, partial(records.update_concerns, runtime))


async def _forget_keys(runtime: Runtime, *targets: Target | None) -> None:
    for key in {each.key for each in targets if each} - {each.key for each in records.targets(runtime)}:
        await runtime.keys.forget(key)


@procedure("backups.now", on_node=True, offline=True)
async def now(call: Call) -> list[BackupTarget]:
    """Makes a backup at every target. One that fails has its `problem`."""
    if not (targets := records.targets(call.runtime)):
        fix = "Run `holon-node backups schedule FOLDER`, or for a single one `holon-node backup FILE`."
        raise HolonError("unknown", "No backups are scheduled.", fix)
    for target in sorted(targets, key=lambda each: each.place is None):
        await schedule.attempt(call.runtime, target)
    return [_report(call.runtime, each) for each in targets]


@procedure("backups.stop", on_node=True, offline=True)
async def stop(call: Call, name: FilePath) -> BackupTarget:
    """Ends the schedule for a folder or a peer. The backups that are there stay."""
    runtime, wanted = call.runtime, name_key(str(Path(name.strip())))
    targets = records.targets(runtime)
    found = [each for each in targets if name in (each.name, each.keeper)]
    found = found or [each for each in targets if name_key(each.name) == wanted]
    peers.choose(name, [each.keeper or each.name for each in found])
    if not found:
        raise HolonError("unknown", f"No backups go to {quoted(name)}.", "`holon-node backups` lists them.")
    report = _report(runtime, found[0])
    await runtime.writer.decide(partial(_store, runtime, found[0].id, None))
    await _forget_keys(runtime, found[0])
    return report


@procedure("backups.list", on_node=True, offline=True)
async def list_backups(call: Call) -> Backups:
    """Where this node's backups go and how the latest went, and the backups that it keeps for peers."""
    targets = tuple(_report(call.runtime, each) for each in records.targets(call.runtime))
    return Backups(targets=targets, kept=await keeper_operations.all_kept(call.runtime))


def _report(runtime: Runtime, target: Target) -> BackupTarget:
    last = records.outcome_of(runtime, target.id)
    return BackupTarget(
        name=target.name,
        peer=target.keeper or None,
        every=clean_duration(target.every_ms / 1000),
        keep=target.keep,
        last_good=as_time(last.time_ms) if last and last.time_ms else None,
        size_bytes=last.size_bytes if last else 0,
        same_disk=last is not None and last.is_beside_store,
        spared=last.spared if last else 0,
        overdue=concerns.is_overdue(runtime, target, last),
        problem=f"{last.problem} {last.fix}".strip() if last and last.problem else None,
    )
