"""Makes each target's backups when they are due, retries those that fail, and rotates a folder's."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import gettempdir

import trio

from holon_node.core.atomic_files import in_thread
from holon_node.core.errors import HolonError
from holon_node.core.holons import all_holons, held_error
from holon_node.core.runtime import Runtime
from holon_node.upkeep.backups import files, folders, records
from holon_node.upkeep.backups.contents import Contents
from holon_node.upkeep.backups.records import TARGETS, Outcome, Target
from holon_node.upkeep.backups.transfers import Upload
from holon_node.upkeep.moving import encryption

LOOK_S = 60.0  # also the wait after a start, in which disks are mounted and links come up
FIRST_RETRY_S = 300.0

log = logging.getLogger(__name__)


class Attempts:
    """One target's, since the node started."""

    def __init__(self) -> None:
        self.lock = trio.Lock()
        self.wait_s = 0.0
        self.retry_at = 0.0


def _all_attempts(runtime: Runtime) -> dict[bytes, Attempts]:
    return {}


def attempts_of(runtime: Runtime, target: Target) -> Attempts:
    return runtime.part(_all_attempts).setdefault(target.id, Attempts())


async def run_schedule(runtime: Runtime) -> None:
    async with trio.open_nursery() as nursery:
        while True:
            while not records.targets(runtime):
                await runtime.signals.wait(TARGETS)
            await trio.sleep(LOOK_S)
            for target in records.targets(runtime):
                with suppress(HolonError):  # a damaged row is a concern, and must not end the others' work
                    if _is_due(runtime, target):
                        nursery.start_soon(_attempt_quietly, runtime, target)


def _is_due(runtime: Runtime, target: Target) -> bool:
    attempts, last = attempts_of(runtime, target), records.outcome_of(runtime, target.id)
    if attempts.lock.locked() or trio.current_time() < attempts.retry_at:
        return False
    # A clock that was set back must not put the next one off for as long.
    return (
        last is None or bool(last.problem) or abs(runtime.clock.time_ms() - last.time_ms) >= target.every_ms
    )


async def _attempt_quietly(runtime: Runtime, target: Target) -> None:
    with suppress(HolonError):
        await attempt(runtime, target)


async def attempt(runtime: Runtime, target: Target) -> None:
    """Makes a backup, and notes how that went."""
    attempts = attempts_of(runtime, target)
    async with attempts.lock:
        if runtime.view.get(TARGETS, target.id) != target:  # it was stopped or changed meanwhile
            return
        make = None
        try:
            make = await prepare(runtime, target, target.vault_key(runtime))
            await records.note(runtime, target.id, await make())
            attempts.wait_s = attempts.retry_at = 0
        except Exception as error:
            if not isinstance(error, HolonError):
                log.exception("The backup to %s failed", target.name)
                error = HolonError("internal", f"A bug stopped it: {error!r}.", "See the node's log.")
            if make is not None:  # it cost more than a look, and may have worn the card
                attempts.wait_s = min(max(2 * attempts.wait_s, FIRST_RETRY_S), target.every_ms / 4000)
                attempts.retry_at = trio.current_time() + attempts.wait_s
            last = records.outcome_of(runtime, target.id) or Outcome(time_ms=0, size_bytes=0, where="")
            if last.problem != error.problem:
                log.warning("The backup to %s failed: %s", target.name, error)
                await records.note(runtime, target.id, last.changed(problem=error.problem, fix=error.fix))


async def prepare(
    runtime: Runtime, target: Target, key: encryption.VaultKey
) -> Callable[[], Awaitable[Outcome]]:
    """Makes the checks that cost nothing, and returns the work that is left."""
    holons = [each for each in all_holons(runtime.view, sealed_too=True) if each.is_listed]
    if not holons:
        fix = "If it should have some, check --home, or restore it. Otherwise run `holon-node backups stop`."
        raise HolonError("refused", "This node has no holon, so it is not backed up.", fix)
    if all(each.hold for each in holons):  # a stale copy must not rotate the real one's away
        raise held_error(holons[0])
    if target.place is not None:
        folder = await in_thread(runtime, partial(folders.find, target.place))
        return partial(_to_folder, runtime, target, key, folder)
    if runtime.network is None:
        raise HolonError(
            "stopped", "Only a running node can reach a peer.", "Start it with `holon-node run`."
        )
    await (upload := Upload(runtime, target)).check_welcome()
    return partial(_to_peer, runtime, target, key, upload)


async def _to_folder(runtime: Runtime, target: Target, key: encryption.VaultKey, folder: Path) -> Outcome:
    series = folders.series_of(runtime.node)
    path = await in_thread(runtime, partial(folders.next_path, folder, series, runtime.clock.time_ms()))
    async with files.making(runtime, path, key) as made:
        await in_thread(runtime, made.draft.put_in_place)
    surplus = (await in_thread(runtime, partial(folders.backups_in, folder, series)))[: -target.keep]
    return Outcome(
        time_ms=made.time_ms,
        size_bytes=made.size_bytes,
        where=f"in {folder}",
        is_beside_store=made.is_beside_store,
        spared=await _rotate(runtime, [each.path for each in surplus], key, made.contents),
    )


async def _rotate(runtime: Runtime, surplus: list[Path], key: encryption.VaultKey, newest: Contents) -> int:
    """Deletes each that is known to hold no more than a newer one that stays. Returns how many are left."""
    staying, left = [newest], len(surplus)
    for path in reversed(surplus):
        try:
            old = await files.contents_of(runtime, path, key)
        except (HolonError, OSError):  # another passphrase or version, or a disk that may yet give it
            continue
        if old is not None and all(old.beyond(each, runtime) for each in staying):
            staying.append(old)
        else:
            with folders.explained(path):
                await in_thread(runtime, partial(path.unlink, missing_ok=True))
            left -= 1
    return left


async def _to_peer(runtime: Runtime, target: Target, key: encryption.VaultKey, upload: Upload) -> Outcome:
    """It goes by way of a draft, so that a slow link holds no snapshot open, and a broken one can resume."""
    folder = runtime.home.path if runtime.home else Path(gettempdir())
    async with files.making(runtime, folder / "outgoing.backup", key) as made:
        await upload.send(made.draft.file, made.size_bytes)
    return Outcome(time_ms=made.time_ms, size_bytes=made.size_bytes, where=f"at the peer {target.name}")
