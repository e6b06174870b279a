"""Writes tests/fixture_homes/format-N/, for the store's present format. Its keys are made for it alone.

    uv run python -m scripts.compatibility.write_fixture_homes

A fixture that has been released is never written again: later versions have to open it as it is. So this
refuses a folder that exists, unless it is given --unreleased.
"""

import argparse
import io
import json
import lzma
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import trio
import trio.testing

from holon_node.adapters.store.trees import FORMAT
from holon_node.api.direct import Direct
from holon_node.api.handles import Node
from holon_node.assembly.machine import open_node
from holon_node.core.home import Home
from scripts.compatibility.fixture_story import Story
from tests.fixture_homes.on_disk import at_rest, opened, rows_of
from tests.kit.cluster import Cluster

REPOSITORY = Path(__file__).parents[2]
IPS = {"farm": "127.0.0.2", "neighbour": "127.0.0.3"}

# Not `doctor`, `story` or the like, whose sentences are made anew by each version.
OF_THE_NODE = ("status", "holarchy", "web.logins")
OF_EACH_HOLON = (
    *("config", "key.show", "requests", "balances", "grants", "spending", "mailbox.show", "verify"),
    *(f"{each}.list" for each in ("attachment", "harm", "secret", "group", "approval", "notes", "child")),
    *(f"{each}.list" for each in ("team", "sensors", "outputs")),
)


async def question(ask: Callable[..., Awaitable[Any]]) -> list[list[Any]]:
    """Each is an operation, the holon that it acts as, its arguments and its answer."""
    asked: list[list[Any]] = []

    async def note(operation: str, acting: str | None = None, /, **arguments: Any) -> Any:
        asked.append([operation, acting, arguments, await ask(operation, acting, arguments)])
        return asked[-1][-1]

    status, *_ = [await note(each) for each in OF_THE_NODE]
    for holon in (each["id"] for each in status["holons"]):
        for operation in OF_EACH_HOLON:
            await note(operation, holon)
        assert not (await note("events", holon, limit=1000))["more"]
        for peer in await note("peers", holon, all=True):
            await note("trust", holon, peer=peer["id"])
        for task in (await note("task.list", holon))["tasks"]:
            await note("task.show", holon, id=task["id"])
            await note("task.holders", holon, id=task["id"])
            if task["verdicts"]:
                await note("receipt.export", holon, id=task["id"])
        for run in await note("run.list", holon):
            await note("run.show", holon, id=run["id"])
        for sensor in await ask("sensors.list", holon, {}):
            await note("sensors.series", holon, name=sensor["name"])
        await note("plugin.list", holon)
    return asked


async def live(work: Path, written: Path) -> dict[str, Any]:
    async with trio.open_nursery() as nursery:
        cluster = Cluster(nursery, seed="fixture")  # or a test would make the same keys again
        with (
            opened(cluster, work / "closed/farm", IPS["farm"]) as farm,
            opened(cluster, work / "closed/neighbour", IPS["neighbour"]) as neighbour,
        ):
            story = Story(cluster, farm, neighbour)
            await story.tell()
            # With the stores still open, this is what a killed process leaves.
            shutil.copytree(work / "closed", work / "killed")
            (written / "anna.identity").write_text(story.known.pop("identity"))
            record = {"time_ms": farm.clock.time_ms(), "known": story.known, "homes": {}}
            for name, machine in (("farm", farm), ("neighbour", neighbour)):
                machine.clock.boot = b"a later one"
                with at_rest(cluster, machine) as ask:
                    answers = await question(ask)
                rows = {table: len(each) for table, each in rows_of(machine.store).items() if each}
                record["homes"][name] = {"ip": machine.ip, "rows": rows, "answers": answers}
        nursery.cancel_scope.cancel()
    return record


async def back_up(home: Path, file: Path, passphrase: str) -> None:
    async with open_node(Home(home), None) as runtime:
        await Node(Direct(runtime), None).backup(str(file), passphrase)


def packed(work: Path) -> bytes:
    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(fileobj=(whole := io.BytesIO()), mode="w") as archive:
        for name in ("closed", "killed"):
            archive.add(work / name, name, filter=plain)
    return whole.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--unreleased", action="store_true", help="no release holds this format's fixture")
    folder = REPOSITORY / "tests/fixture_homes" / f"format-{FORMAT}"
    if not parser.parse_args().unreleased and folder.exists():
        sys.exit(f"{folder} exists, and a released fixture is never written again. See --help.")
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        (written := work / "written").mkdir()
        record = trio.run(live, work, written, clock=trio.testing.MockClock(autojump_threshold=0))
        copy = shutil.copytree(work / "closed/farm", work / "copy")
        trio.run(back_up, copy, written / "farm.backup", record["known"]["passphrase"])
        for name, content in (("homes.tar", packed(work)), ("record.json", json.dumps(record).encode())):
            for path in (work, REPOSITORY, Path(sys.prefix), Path.home()):
                assert f"{path}/".encode() not in content, f"{name} names {path}"
            (written / f"{name}.xz").write_bytes(lzma.compress(content, preset=9 | lzma.PRESET_EXTREME))
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(written, folder)
    for path in sorted(folder.iterdir()):
        print(f"{path.relative_to(REPOSITORY)}: {path.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
