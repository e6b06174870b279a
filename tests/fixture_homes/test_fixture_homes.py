"""Homes, backups and identity files that earlier versions wrote still open, say the same, and carry on.

If a change breaks one of these tests, it breaks a user's home. Fix the change, and leave the fixture alone.
"""

import json
import lzma
import re
import socket
import tarfile
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import pytest

from holon_node.adapters.store.trees import FORMAT
from holon_node.api.direct import Direct
from holon_node.api.handles import Node
from holon_node.assembly.machine import open_node
from holon_node.assembly.restore_home import restore
from holon_node.core.damage import LONGEST_RETRY_S, Damaged, damaged
from holon_node.core.errors import HolonError
from holon_node.core.home import Home
from tests.fixture_homes.on_disk import DECLARED, at_rest, opened, rows_of
from tests.kit.cluster import Resident, settle
from tests.kit.ports import Clock
from tests.node.dashboard.visitors import Visitor

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))
# Tables that were added after the latest fixture was released. The next format's fixture has to fill them.
NEWER_TABLES = {
    "a2a_agents",
    "a2a_ids",
    "a2a_tasks",
    "accountabilities",
    "backup_allowances",
    "backup_outcomes",
    "backup_targets",
    "concerns",
    "group_failures",
    "inbox_marks",
    "learned_notes",
    "model_record_index",
    "model_records",
    "peer_skills",
    "program_listener",
    "pruned_streams",
    "parts_last_seen",
    "reported_concerns",
    "template_origins",
    "references",
    "removals",
    "retrials",
    "silent_outsiders",
    "skills",
    "skills_told",
    "stand_ins",
    "statistics_days",
    "statistics_hours",
    "statistics_intake",
    "statistics_series",
    "statistics_summary",
    "subscriptions",
    "summary_due",
    "telemetry_cursors",
    "telemetry_since",
    "tokens",
}

each_format = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
each_ending = pytest.mark.parametrize("ending", ["closed", "killed"])


@cache
def record_of(folder):
    return json.loads(lzma.decompress((folder / "record.json.xz").read_bytes()))


def differences(then, now, place=""):
    """A later version may add keys, and nothing else."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then:
            yield from differences(then[key], now.get(key, "(missing)"), f"{place}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif now != (pytest.approx(then) if isinstance(then, float) else then):
        yield f"{place} was {then!r}, and is {now!r}"


@pytest.fixture(autouse=True)
def nobody_is_contacted(monkeypatch):
    tried = []

    def refuse(_, *arguments):
        tried.append(arguments)
        raise OSError("a fixture home must contact nobody")

    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, refuse)
    yield
    assert not tried


@pytest.fixture
def homes(cluster, folder, ending, tmp_path):
    """Copies of both, rebooted at the instant when they were written, and not yet running."""
    record = record_of(folder)
    with tarfile.open(folder / "homes.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Debian 12's Python has none
        archive.extractall(tmp_path)
    with ExitStack() as stack:
        machines = {}
        for name, home in record["homes"].items():
            machine = machines[name] = stack.enter_context(
                opened(cluster, tmp_path / ending / name, home["ip"])
            )
            machine.clock.boot = b"a later one"
            machine.clock.set(record["time_ms"])
        yield machines


def test_the_present_format_has_a_fixture_in_which_every_table_holds_a_row():
    homes = record_of(Path(__file__).with_name(f"format-{FORMAT}"))["homes"].values()
    assert DECLARED.tables.keys() - {table for home in homes for table in home["rows"]} == NEWER_TABLES


@each_format
def test_it_names_no_address_but_loopback(folder):
    for name in ("homes.tar.xz", "record.json.xz"):
        content = lzma.decompress((folder / name).read_bytes())
        hosts = set(re.findall(rb"(?:/ip[46]/|/dns[46]?/|https?://)([\w.]+)", content))
        assert hosts and all(each.startswith(b"127.0.0.") for each in hosts), hosts


@each_format
@each_ending
async def test_every_row_decodes_every_chain_verifies_and_every_answer_is_as_it_was(cluster, homes, folder):
    for name, machine in homes.items():
        written, rows = record_of(folder)["homes"][name], rows_of(machine.store)
        assert {table: len(rows[table]) for table in written["rows"]} == written["rows"]
        with at_rest(cluster, machine) as ask:
            assert (await ask("verify", None, {}))["ok"]
            for operation, acting, arguments, answer in written["answers"]:
                assert not list(differences(answer, await ask(operation, acting, arguments), operation))


@each_format
@each_ending
async def test_it_carries_on_where_it_stopped(cluster, homes, folder):
    known, farm, neighbour = record_of(folder)["known"], homes["farm"], homes["neighbour"]
    garden, anna, diary = (Resident(farm, name, name) for name in ("garden", "anna", "diary"))
    tank = Resident(neighbour, "tank", "tank")
    farm.models.script("Sow in May.", when="Plan the season")
    farm.models.script("All is quiet.", when="objective")
    for machine in homes.values():
        await machine.start()
    try:
        await tank.task.complete(known["open task"], "Watered")  # a track that was cut short waits for it
        await settle(10)
        await check_statistics(garden)
        await check_deliveries(garden, tank)
        await check_work(garden, tank, known)
        await check_secrets(cluster, garden, anna, known, (folder / "anna.identity").read_text())
        assert (await diary.emit("page.written")).seq  # its move was called off
        for machine in homes.values():
            machine.clock.slept_ms += 3_600_000
        await settle(30)
        assert [run.state for run in await garden.run.list(group="ripen")] == ["completed"] * 2
        for machine in homes.values():
            assert (await machine.node.holon().verify()).ok
    finally:
        for machine in homes.values():
            await machine.crash()


async def check_statistics(garden):
    readings = [event.data["sensor"] for event in await garden.history("sensor.reading")]
    assert readings
    for name in set(readings):
        days = (await garden.sensors.series(name, "10 years", by="day")).points
        assert sum(day.count for day in days) == readings.count(name)


async def check_deliveries(garden, tank):
    texts = await tank.texts()
    assert [each for each in texts if "key" in each] == ["Under the old key", "Under the new key"]
    assert [each for each in texts if "letter" in each] == ["An earlier letter", "A letter"]
    await garden.send("tank", "The plan", files=["plan.md"], key="the-plan")
    await settle()
    assert await tank.texts() == texts
    assert await tank.attachment.read("bill.txt") == "40 litres\n" * 30_000


async def check_work(garden, tank, known):
    async def value_of(group):
        (run,) = await garden.run.list(group=group)
        assert run.state == "completed", run
        return (await garden.run.show(run.id)).tracks[-1].value

    await garden.emit("rain.came", {"mm": 3})
    await garden.task.rate(known["open task"], "good")
    await settle()
    assert await value_of("sow") == {"sown": 42, "mm": 3}
    assert await value_of("ponder") == "Sow in May."
    assert await value_of("harvest") == len(await garden.history("barn.filled")) == 1
    ((ours,), (theirs,)) = await garden.balances("tank"), await tank.balances("garden")
    assert ours.balance == -theirs.balance == -12
    children = {each.name: each.state for each in await garden.child.list()}
    assert children == dict.fromkeys(("looker", "counter", "watcher"), "completed")
    assert (await garden.plugin.call("tally", "add", {"amount": 2})).value == 42
    await garden.outputs.on("valve", 5)
    assert garden.machine.hardware.levels == {17: True}


async def check_secrets(cluster, garden, anna, known, identity):
    assert garden.machine.keys.secrets((await garden.key.show()).id) == {"TOKEN": "made up"}
    assert (await Visitor(garden.machine, known["login"]).call("view.me"))["name"] == "anna"
    assert (await anna.key.add(identity, known["passphrase"])).identity_here
    guest = await garden.machine.holon("guest")
    assert (await guest.join(known["ticket"])).state == "connected"


@each_format
async def test_the_backup_restores_with_every_event(folder, tmp_path):
    record, home, clock = record_of(folder), Home(tmp_path / "home"), Clock()
    clock.set(record["time_ms"])
    await restore(home, folder / "farm.backup", lambda: record["known"]["passphrase"], new_node=False)
    async with open_node(home, None, clock=clock) as runtime:
        node = Node(Direct(runtime), None)
        histories = [each for each in record["homes"]["farm"]["answers"] if each[0] == "events"]
        assert len(rows_of(runtime.store)["holons"]) >= len(histories) > 5
        for _, holon, _, page in histories:
            events = (await node.holon(holon).events(limit=len(page["events"]))).events
            assert not list(differences(page["events"], [each.model_dump(mode="json") for each in events]))
        await node.recover_all()
        assert (await node.holon().verify()).ok
        assert (await node.holon("garden").key.show()).epoch > 2


class Failing:
    """Stands before a store, and fails each read of some tables."""

    def __init__(self, store):
        self._store = store
        self.tables = ()
        self.failures = 0
        self.read = set()

    def __getattr__(self, name):
        return getattr(self._store, name)

    def _check(self, table):
        self.read.add(table)
        if table in self.tables:
            self.failures += 1
            assert self.failures < 20_000, f"something spins on {table}"
            raise damaged(f"The table {table} is damaged.")

    def get(self, table, key):
        self._check(table)
        return self._store.get(table, key)

    def scan(self, table, *bounds):
        self._check(table)
        yield from self._store.scan(table, *bounds)


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "ending"), [(FOLDERS[-1], "closed")])
@pytest.mark.parametrize("at_start", [False, True])
async def test_a_busy_node_outlives_damage_to_each_table_in_turn(cluster, homes, caplog, at_start):
    farm, neighbour = homes["farm"], homes["neighbour"]
    garden, tank = Resident(farm, "garden", "garden"), Resident(neighbour, "tank", "tank")
    store = farm.store = Failing(farm.store)
    farm.models.script("All is quiet.", forever=True)
    for machine in homes.values():
        await machine.start()
    try:
        await settle(20)
        tables = [each for each in DECLARED.tables if each in store.read]
        assert len(tables) > 30
        for table in tables:
            store.tables, store.failures = [table], 0
            farm.runtime.view.forget()
            if at_start:
                await farm.restart()
            else:
                cluster.lan.drop_wires(farm.ip)
            await tank.send("garden", table)
            with suppress(HolonError):
                await garden.emit("bed.watered")
            await settle(6)
            assert at_start or (await farm.node.doctor()).findings
        store.tables = ()
        await garden.send("tank", "It goes on")
        await settle(2 * LONGEST_RETRY_S)
        assert "It goes on" in await tank.texts()
        assert [each for each in await garden.texts() if each in tables] == tables
    finally:
        for machine in homes.values():
            await machine.crash()
    # Work that meets the damage may log how it failed. Any other traceback is a bug.
    records = caplog.get_records("call")
    records[:] = [each for each in records if not (each.exc_info and is_damage(each.exc_info[1]))]


def is_damage(error):
    return (
        error.split(Damaged)[1] is None if isinstance(error, ExceptionGroup) else isinstance(error, Damaged)
    )
