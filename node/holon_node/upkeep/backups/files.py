"""Makes one backup file: from a sound store only, and read back whole before it takes its place."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import trio

from holon_node.core.atomic_files import DraftFile, drafting, flush_to_disk, in_thread
from holon_node.core.errors import HolonError
from holon_node.core.runtime import Runtime
from holon_node.upkeep.audit import damage_in
from holon_node.upkeep.backups import contents, folders, records
from holon_node.upkeep.backups.contents import Contents
from holon_node.upkeep.moving import backup_writer, cargo_streams, encryption
from holon_protocol import cargo

SPARE_BYTES = 64 * 1024 * 1024  # of the store's disk, which a backup leaves to the node
FLUSH_BYTES = 4 * 1024 * 1024  # so that a commit on the same card never queues behind much more
TURN_S = 1800.0  # a backup waits this long for another, whose disk may hang for ever


@dataclass(frozen=True)
class Made:
    draft: DraftFile
    time_ms: int
    size_bytes: int
    holons: tuple[backup_writer.Saved, ...]
    contents: Contents
    is_beside_store: bool


def _one_at_a_time(runtime: Runtime) -> trio.Lock:
    return trio.Lock()


@asynccontextmanager
async def _in_turn(runtime: Runtime) -> AsyncIterator[None]:
    """One at a time, which bounds the memory."""
    async with AsyncExitStack() as stack:
        with trio.move_on_after(TURN_S):
            await stack.enter_async_context(runtime.part(_one_at_a_time))
        yield


@asynccontextmanager
async def making(runtime: Runtime, file: Path, key: str | encryption.VaultKey) -> AsyncIterator[Made]:
    """Yields a backup that is known to be good. It is deleted unless the caller puts it in place."""
    async with drafting(runtime, str(file), encryption.BACKUP.magic, "a backup") as draft:
        async with _in_turn(runtime):
            await _check_store(runtime)
            if isinstance(key, str):
                key = await in_thread(runtime, partial(encryption.VaultKey.of, key, runtime.random(16)))
            is_beside = await in_thread(runtime, partial(folders.is_beside_store, file.parent, runtime.home))
            time_ms = runtime.clock.time_ms()
            holons = await _write(runtime, draft, key, time_ms, is_beside)
            size_bytes = draft.file.tell()
            try:
                found = await contents.read(runtime, draft.file, key, file.name)
            except HolonError:
                problem = f"The disk of {file.parent} did not give back the backup that was written to it."
                raise HolonError("storage", problem, "No file was changed. Replace that disk.") from None
        yield Made(draft, time_ms, size_bytes, holons, found, is_beside)


async def _check_store(runtime: Runtime) -> None:
    if (damage := await damage_in(runtime)) is not None:
        fix = "No file was changed. Stop the node, and run `holon-node repair`, or `restore` a backup."
        raise HolonError("refused", f"{damage} A damaged store is not backed up.", fix)


async def _write(
    runtime: Runtime, draft: DraftFile, key: encryption.VaultKey, time_ms: int, is_beside_store: bool
) -> tuple[backup_writer.Saved, ...]:
    sealer, flushed = encryption.Sealer(draft.file, encryption.BACKUP, key), 0
    async with AsyncExitStack() as stack:
        snapshot, holons, keys = await backup_writer.take_snapshot(runtime, stack)
        # With these, a restored node goes on making its backups.
        for target in records.targets(runtime):
            with suppress(HolonError):  # a damaged one fails only its own target
                keys.append(cargo.PrivateKey(seed=runtime.keys.load(target.key).seed))
        begin = cargo.Begin(layout=cargo.LAYOUT, time=time_ms)
        for chunk in cargo_streams.chunks_of(chain([begin], keys, backup_writer.contents(runtime, snapshot))):
            await in_thread(runtime, partial(sealer.write, chunk))
            if draft.file.tell() - flushed >= FLUSH_BYTES:
                flushed = draft.file.tell()
                await in_thread(runtime, partial(flush_to_disk, draft.file))
                if is_beside_store and runtime.store.free_bytes() < SPARE_BYTES:
                    problem = f"A backup in {draft.path.parent} would fill the disk that the node runs on."
                    raise HolonError("storage", problem, "No file was changed. Free some space there.")
    await in_thread(runtime, sealer.finish)
    await in_thread(runtime, partial(flush_to_disk, draft.file))
    return holons


async def contents_of(runtime: Runtime, earlier: Path, key: str | encryption.VaultKey) -> Contents | None:
    """None if nothing can be restored from it. Raises HolonError or OSError if that cannot be told."""
    try:
        with await in_thread(runtime, lambda: earlier.open("rb")) as file:
            return await contents.read(runtime, file, key, str(earlier))
    except (FileNotFoundError, encryption.Broken):
        return None
