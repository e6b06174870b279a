"""Damages real stores, one fault at a time, and checks what the node then does.

    uv run python -m scripts.testing.failing_card [--trials 1000] [--first 0]

A holon with a peer, tasks, runs and waiting envelopes fills a real home. Each trial copies that home, as it
was closed or as it was killed, and flips a bit, zeroes a page or cuts a file. It then requires that

- damage to live data is reported, by `verify` or by a refusal to open,
- no read gives a wrong row, and the node runs beside its peer without ending,
- `repair` leaves a store that verifies, with each event either unchanged or reported as lost, and
- the holon then exchanges messages with its old peer.

Whether data was live is judged without the code under test: plain LMDB reads the damaged copy. Each trial is
a process of its own, so an abort is seen. The network and the clock are simulated. A trial's number is its
seed. With TMPDIR=/dev/shm, no trial waits for a flush.
"""

import argparse
import gc
import json
import logging
import os
import random
import shutil
import struct
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import lmdb
import trio
import trio.testing

from holon_node.adapters.store.database import Database
from holon_node.api.direct import Direct
from holon_node.api.handles import Node
from holon_node.assembly.machine import open_node
from holon_node.assembly.repair_home import repair
from holon_node.core.damage import Damaged
from holon_node.core.errors import HolonError
from holon_node.core.home import Home
from holon_node.upkeep.repair import Repaired
from tests.fixture_homes.on_disk import DECLARED, inline, opened
from tests.kit.cluster import Cluster, Machine, Resident, settle

PAGE_BYTES = os.sysconf("SC_PAGESIZE")
BLOCK_BYTES = 4096
FILES = {"data.mdb": 12, "data.redo": 6, "data.sums": 1, "data.spare": 1}  # how often each is hit
FAULTS = {"flipped bit": 4, "zeroed page": 4, "cut file": 2}
IP = "10.9.0.1"
CONFIG = """
[groups.note]
on = { type = "bed.seen" }
tracks = [{ name = "rest", wait_for = { delay = "0.01s" } }]

[groups.ripen]
on = { type = "bed.sown" }
tracks = [{ name = "rest", wait_for = { delay = "20s" } }]
"""

Rows = dict[str, dict[bytes, bytes]]


@dataclass
class Original:
    folder: Path  # with a home for each ending
    holon: str
    peer: Resident
    time_ms: int
    rows: dict[str, Rows]  # by ending
    folded: int  # the last event that was not in the log


def rows_in(store: Any) -> Rows:
    return {name: dict(store.scan(name, b"", b"\xff" * 64, False)) for name in DECLARED.tables}


async def live(folder: Path) -> Original:
    async with trio.open_nursery() as nursery:
        cluster = Cluster(nursery)
        tank = await cluster.holon("tank")
        with opened(cluster, folder / "closed", IP) as machine:
            await machine.start()
            bed = await machine.holon("bed", config=CONFIG)
            await cluster.connect(bed, tank)
            for number in range(36):
                await bed.send("tank", f"Dry again, for the {number}th time")
                await tank.send("bed", f"Noted, {number} times")
                await bed.emit("bed.sown" if number > 32 else "bed.seen", {"note": "x" * 150 * number})
                task = await bed.task.offer(
                    "tank", f"Water me, {number}. " + "Gently. " * 400, domain="water"
                )
                await settle(0.1)
                await tank.task.accept(task.id)
                if number % 10:
                    await tank.task.complete(task.id, "Watered")
            await settle()
            await tank.machine.stop()
            for number in range(30):
                await bed.send("tank", f"Are you there? {number} " + "Hello? " * 400)
            large = await bed.emit("bed.photographed", {"picture": "x" * 265_000})  # too large for the log
            for number in range(20):
                await bed.send("tank", f"Still waiting, {number}. " + "Hello? " * 30 * number)
            await machine.crash()
            shutil.copytree(folder / "closed", folder / "killed")
            rows, time_ms = rows_in(machine.store), machine.clock.time_ms()
        nursery.cancel_scope.cancel()
    return Original(folder, bed.id, tank, time_ms, {"closed": rows, "killed": rows}, large.seq)


def log_records(image: bytes) -> list[range]:
    """The bytes of the log that matter: its header, and each record of the lap that comes first."""
    found, place = [range(40)], BLOCK_BYTES
    while image[place : place + 24] == image[BLOCK_BYTES : BLOCK_BYTES + 24]:
        size = 32 + struct.unpack_from(">I", image, place + 24)[0]
        found.append(range(place, place + size))
        place += -(-size // BLOCK_BYTES) * BLOCK_BYTES
    return found


def spoil(path: Path, fault: str, chance: random.Random) -> None:
    data = bytearray(path.read_bytes())
    is_log = path.name == "data.redo"
    # Most of the log is unused, and hitting that would prove little.
    size, unit = (
        (log_records(bytes(data))[-1].stop + 2 * BLOCK_BYTES, BLOCK_BYTES)
        if is_log
        else (len(data), PAGE_BYTES)
    )
    place = chance.randrange(size)
    if path.name == "data.mdb" and chance.random() < 0.05:  # LMDB's commit records, which chance would miss
        place = chance.randrange(2) * PAGE_BYTES + chance.randrange(152)
    if fault == "flipped bit":
        data[place] ^= 1 << chance.randrange(8)
    elif fault == "zeroed page":
        start = place // unit * unit
        data[start : start + unit] = bytes(len(data[start : start + unit]))
    else:
        del data[0 if chance.random() < 0.1 else place :]
    path.write_bytes(data)


def as_lmdb_reads(path: Path) -> int:
    with lmdb.open(str(path), subdir=False, readonly=True, lock=False, max_dbs=512) as environment:
        with environment.begin() as transaction:
            names = [name for name, _ in transaction.cursor()]
        tables = [environment.open_db(name, create=False) for name in names]
        with environment.begin() as transaction:
            return hash((*names, *(tuple(transaction.cursor(each)) for each in tables)))


def hit_live_data(whole: Path, spoilt: Path, lmdb_read: int) -> bool:
    if whole.name == "data.mdb":
        return in_a_child(partial(as_lmdb_reads, spoilt), is_quiet=True) != lmdb_read
    before, after = whole.read_bytes(), spoilt.read_bytes()
    records = log_records(before) if whole.name == "data.redo" else []
    return any(before[each.start : each.stop] != after[each.start : each.stop] for each in records)


def check_reads(store: Database, truth: Rows) -> None:
    """Every row is right or refused, and none is left out in silence."""
    if any("commits may be lost" in each for each in store.damage()):
        return  # it says that it is an earlier state
    for name, rows in truth.items():
        scanned: list[tuple[bytes, bytes]] = []
        try:
            scanned.extend(store.scan(name, b"", b"\xff" * 64, False))
        except Damaged:
            assert scanned == list(rows.items())[: len(scanned)], f"wrong rows in {name}"
            for key, value in rows.items():
                with suppress(Damaged):
                    assert store.get(name, key) == value, f"a wrong row in {name}"
        else:
            assert scanned == list(rows.items()), f"wrong rows in {name}"


def check_events(store: Database, truth: Rows, repaired: Repaired, folded: int, has_run: bool) -> None:
    """Events after `folded` were only in the log."""
    if all(each.state == "whole" for each in repaired.holons) and not has_run:
        assert rows_in(store) == truth, "it says that nothing is lost, and the rows differ"
    gaps = [gap for holon in repaired.holons for gap in holon.gaps]
    missing, kept = [], dict(store.scan("events", b"", b"\xff" * 64, False))
    for key, stored in truth["events"].items():
        if kept.get(key, b"")[32:] != stored[32:]:
            missing.append(seq := int.from_bytes(key[4:]))
            is_told = key not in kept and any(first <= seq <= last for first, last in gaps)
            assert is_told or (repaired.may_lack_commits and seq > folded), (
                f"event {seq} is changed, or lost in silence"
            )
    if not missing:
        assert not gaps or repaired.lost_rows, "it says that events are lost, and none is"


async def try_out(original: Original, home: Home, truth: Rows, runs_damaged: bool) -> dict[str, Any]:
    async with trio.open_nursery() as nursery:
        cluster = Cluster(nursery, seed=2)
        peer = Machine(cluster, original.peer.machine.keys)
        peer.store.restore(original.peer.machine.store.contents())
        peer.ip = original.peer.machine.ip
        peer.clock.set(original.time_ms)
        tank = Resident(peer, "tank", original.peer.id)
        await peer.start()

        async def talk(text: str, seconds: float) -> tuple[bool, bool]:
            with opened(cluster, home.path, IP) as machine:
                machine.clock.set(peer.clock.time_ms())
                await machine.start()
                bed = Resident(machine, "bed", original.holon)
                try:
                    await tank.send("bed", text)
                    await bed.send("tank", text)
                    await bed.emit("bed.seen")
                    await settle(seconds)
                    assert await machine.node.health() and await bed.task.list() and await bed.run.list()
                    return text in await bed.texts(), text in await tank.texts()
                finally:
                    await machine.stop()

        try:
            async with open_node(home, None) as runtime:
                with suppress(Damaged):
                    assert isinstance(runtime.store, Database)
                    check_reads(runtime.store, truth)
                outcome = "sound" if (await Node(Direct(runtime), None).holon().verify()).ok else "reported"
        except* Damaged:
            outcome = "refused"
        if outcome == "reported" and runs_damaged:
            with suppress(Damaged):
                await talk("Before the repair", 3)
        repaired = await repair(home)
        assert repaired.repaired == (outcome != "sound"), f"{outcome}, but repaired is {repaired.repaired}"
        async with open_node(home, None) as runtime:
            assert (await Node(Direct(runtime), None).holon().verify()).ok, "the repaired store fails"
            assert isinstance(runtime.store, Database)
            check_events(
                runtime.store, truth, repaired, original.folded, outcome == "reported" and runs_damaged
            )
        assert await talk("After the repair", 40) == (True, True), "it does not reach its peer"
        nursery.cancel_scope.cancel()
    is_whole = all(each.state == "whole" for each in repaired.holons)
    return {"outcome": outcome, "is_whole": is_whole}


class Tracebacks(logging.Handler):
    """Work that meets damage may log how it failed. Any other traceback is a bug."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and ExceptionGroup("", [record.exc_info[1]]).split(HolonError)[1]:  # type: ignore[type-var]
            self.seen.append("".join(traceback.format_exception(*record.exc_info)))


def simulated(work: Callable[..., Any], *arguments: Any) -> Any:
    logging.getLogger().handlers = [tracebacks := Tracebacks()]
    with patch("holon_node.adapters.store.worker.run", inline):
        result = trio.run(work, *arguments, clock=trio.testing.MockClock(autojump_threshold=0))
    assert not tracebacks.seen, tracebacks.seen[0]
    return result


def in_a_child(work: Callable[[], Any], *, is_quiet: bool = False) -> Any:
    """Its result, or a text that says how it failed."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            if is_quiet:
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            result = work()
        except BaseException:
            result = traceback.format_exc()
        with os.fdopen(writing, "w") as pipe:
            json.dump(result, pipe)
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        answer = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return json.loads(answer) if status == 0 else f"The process ended with status {status}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first trial's number")
    options = parser.parse_args()
    tally: Counter[tuple[str, str, str]] = Counter()
    failures = 0
    with tempfile.TemporaryDirectory() as temporary:
        original: Original = simulated(live, Path(temporary))
        read = {each: as_lmdb_reads(original.folder / each / "store/data.mdb") for each in original.rows}
        # An undamaged home must pass as sound. This also loads all that a trial would otherwise load anew.
        control = Home(shutil.copytree(original.folder / "killed", original.folder / "control"))
        assert simulated(try_out, original, control, original.rows["killed"], False)["outcome"] == "sound"
        gc.freeze()
        for seed in range(options.first, options.first + options.trials):
            chance = random.Random(seed)
            file, fault = (chance.choices([*each], [*each.values()])[0] for each in (FILES, FAULTS))
            ending = "killed" if file == "data.redo" else chance.choice(["closed", "killed"])
            home = Home(shutil.copytree(original.folder / ending, original.folder / "trial"))
            spoil(home.store / file, fault, chance)
            is_live = hit_live_data(
                original.folder / ending / "store" / file, home.store / file, read[ending]
            )
            trial = partial(simulated, try_out, original, home, original.rows[ending], chance.random() < 0.5)
            result = in_a_child(trial)
            if isinstance(result, dict) and is_live and result["outcome"] == "sound":
                result = "It hit live data, and was not reported."
            shutil.rmtree(home.path)
            if seed % 50 == 49:
                print(f"Trial {seed} is done.", file=sys.stderr)
            if isinstance(result, str):
                failures += 1
                print(f"Trial {seed} failed ({fault} in {file}, {ending}):\n{result}", flush=True)
                continue
            is_found = result["outcome"] != "sound"
            facts = {
                "trials": True,
                "live": is_live,
                "reported": is_found,
                "lossless": is_found and result["is_whole"],
            }
            tally.update((file, fault, fact) for fact, holds in facts.items() if holds)
    columns = ("trials", "live", "reported", "lossless")
    print(f"{'file':<11}{'fault':<12}" + "".join(f"{each:>10}" for each in columns))
    for file in FILES:
        for fault in FAULTS:
            print(f"{file:<11}{fault:<12}" + "".join(f"{tally[file, fault, each]:>10}" for each in columns))
    print(f"{options.trials - failures:,} of {options.trials:,} trials passed.")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
