"""`repair` and `compact`: each copies a stopped node's store into a new one, and then swaps the two."""

import shutil
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from holon_node.adapters.store import failures, replacement
from holon_node.adapters.store.claim import claim
from holon_node.adapters.store.database import Database
from holon_node.adapters.store.keyfiles import KeyFiles, has_holons
from holon_node.adapters.store.salvage import Hole, Salvage
from holon_node.assembly.features import FEATURES
from holon_node.assembly.lifetime import running
from holon_node.assembly.machine import check_not_lost, runtime_on
from holon_node.core.damage import WAY_BACK, Damaged
from holon_node.core.errors import HolonError
from holon_node.core.features import Features
from holon_node.core.holons import all_holons
from holon_node.core.home import Home
from holon_node.core.reports import Report
from holon_node.core.runtime import Runtime
from holon_node.core.tables import Table, decoded
from holon_node.upkeep.audit import damage_in, damage_of, verify
from holon_node.upkeep.repair import Losses, Repaired, mend

_COMMIT_BYTES = 4 * 1024 * 1024
_ROW_BYTES = 128  # what a row costs in memory, besides its key and value
_SPARE_ROOM_BYTES = 8 * 1024 * 1024


class Compacted(Report):
    before_bytes: int
    after_bytes: int


class _PatientKeys(KeyFiles):
    """Deletes no key until the new store is in place, since the old store still needs it."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, first_use=False)
        self._needless: list[bytes] = []

    async def forget(self, public: bytes) -> None:
        self._needless.append(public)

    async def forget_now(self) -> None:
        for public in self._needless:
            await super().forget(public)


async def repair(home: Home) -> Repaired:
    with _claimed(home), closing(Salvage(home.store)) as salvage:
        keys = _PatientKeys(home.keys)
        with _draft(home, salvage) as draft:
            losses = await _copy(salvage, draft)
            async with _opened(home, draft, keys) as runtime:
                # In the copy, because opening the old store would write to it.
                verified = await verify(runtime, None)
                damage = (*salvage.damage(), *damage_of(verified))
                damage += tuple(f"some rows of the table {name} cannot be read" for name in losses.lost_rows)
                if not damage:
                    return Repaired(repaired=False)
                if has_holons(home.keys) and not all_holons(runtime.view, sealed_too=True):
                    raise Damaged(
                        "storage",
                        f"No holon can be saved from the store in {home.store}: {damage[0]}.",
                        "Nothing was changed. Use `holon-node restore` with a backup and a new --home.",
                    )
                holons, lost_holons = await mend(
                    runtime, losses, {each.id for each in verified.holons if each.problem is None}
                )
            async with _opened(home, draft, keys) as runtime:
                if (problem := await damage_in(runtime)) is not None:
                    fix = "Nothing was changed. Copy the whole home to a sound disk, and repair it there."
                    raise HolonError("storage", f"The new store is not sound either. {problem}", fix)
            replacement.swap(home, kept := _name_for_damaged(home))
        await keys.forget_now()
    return Repaired(
        repaired=True,
        damage=tuple(dict.fromkeys(damage)),
        kept=str(kept),
        saved_rows=losses.saved_rows,
        lost_rows=losses.lost_rows,
        may_lack_commits=losses.may_lack_commits,
        lost_holons=lost_holons,
        holons=tuple(holons),
    )


async def compact(home: Home) -> Compacted:
    with _claimed(home), closing(Salvage(home.store)) as salvage, _draft(home, salvage) as draft:
        before_bytes = _size_of(home.store)
        if salvage.damage() or (await _copy(salvage, draft)).lost_rows:
            raise Damaged(
                "storage", f"The store in {home.store} is damaged, so it was left as it is.", WAY_BACK
            )
        if _size_of(draft) < before_bytes:
            replacement.swap(home, None)
        return Compacted(before_bytes=before_bytes, after_bytes=_size_of(home.store))


@contextmanager
def _claimed(home: Home) -> Iterator[None]:
    if not (home.store.is_dir() or home.keys.is_dir()):
        raise HolonError("unknown", f"There is no home in {home.path}.", "Check --home and HOLON_HOME.")
    if home.store.is_symlink() or home.store.is_mount():
        raise HolonError(
            "refused",
            f"{home.store} is a link or a mount point, so a new store cannot take its place.",
            "Nothing was changed. Do this on a copy of the home in which it is a plain folder.",
        )
    try:
        with claim(home):
            replacement.settle(home)
            if not any(home.store.iterdir()):
                check_not_lost(home)
                raise HolonError(
                    "unknown", f"The home {home.path} has no store yet.", "There is nothing to do."
                )
            yield
    except OSError as error:
        raise failures.failed(home.path, "rebuilt", error.strerror or str(error)) from None


@contextmanager
def _draft(home: Home, salvage: Salvage) -> Iterator[Path]:
    needed_bytes = salvage.used_bytes + _SPARE_ROOM_BYTES
    if (free_bytes := failures.free_bytes(home.path)) < needed_bytes:
        raise HolonError(
            "storage",
            f"A new store needs {(needed_bytes >> 20) + 1:,} MiB, and {free_bytes >> 20:,} MiB is free.",
            "Nothing was changed. Free some space, or do this on a copy of the home on a larger disk.",
        )
    (draft := replacement.draft_of(home)).mkdir(mode=0o700)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@asynccontextmanager
async def _opened(home: Home, folder: Path, keys: KeyFiles) -> AsyncIterator[Runtime]:
    with closing(Database(folder, Features(FEATURES).tables)) as store:
        async with running(runtime_on(home, store, keys)) as runtime:
            yield runtime


async def _copy(salvage: Salvage, draft: Path) -> Losses:
    declared = Features(FEATURES).tables
    losses = Losses(declared, may_lack_commits=salvage.may_lack_commits)
    names = sorted(salvage.tables | declared.keys())  # another version may have had more
    batch: dict[str, dict[bytes, bytes | None]] = {}
    size_bytes = 0
    with closing(Database(draft, names)) as store:
        for name in names:
            for key, value in _readable_rows(salvage, name, declared, losses):
                batch.setdefault(name, {})[key] = value
                if (size_bytes := size_bytes + _ROW_BYTES + len(key) + len(value)) >= _COMMIT_BYTES:
                    await store.commit(batch)
                    batch, size_bytes = {}, 0
        await store.commit(batch)
    return losses


def _readable_rows(
    salvage: Salvage, name: str, declared: Mapping[str, Table[Any]], losses: Losses
) -> Iterator[tuple[bytes, bytes]]:
    later, total, read, undecodable = salvage.later(name), salvage.count(name), 0, 0
    holes: list[Hole] = []

    def newest() -> Iterator[tuple[bytes, bytes]]:
        nonlocal read
        for row in salvage.rows(name):
            if isinstance(row, Hole):
                holes.append(row)
            else:
                read += 1
                if row[0] not in later:
                    yield row
        yield from ((key, value) for key, value in later.items() if value is not None)

    for key, value in newest():
        try:
            if name in declared:
                decoded(declared[name], value)
        except Damaged:
            losses.add(name, key, key)
            undecodable += 1
        else:
            losses.saved_rows += 1
            yield key, value
    if read == total:  # only a branch was lost, and all its leaves were found
        holes.clear()
    for hole in holes:
        losses.add(name, *hole)
    if holes or undecodable:
        losses.lost_rows[name] = None if total is None else max(0, total - read) + undecodable


def _name_for_damaged(home: Home) -> Path:
    stem = f"store-damaged-{time.strftime('%Y-%m-%d')}"
    names = (home.path / (f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(path for path in names if not path.exists())


def _size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())
