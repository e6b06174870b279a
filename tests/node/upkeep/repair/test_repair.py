"""`verify`, `doctor`, `repair` and `compact` on real homes that are damaged, through the command line."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import trio

from holon_node.adapters.store import failures, redo, replacement, walks
from holon_node.adapters.store.database import Database
from holon_node.api.direct import Direct
from holon_node.api.handles import Node
from holon_node.assembly.machine import open_node
from holon_node.core.home import Home
from tests.kit.cli import InProcessCli
from tests.needs import REPOSITORY
from tests.node.upkeep.repair.cards import files_in, flip_bits_in, zero_pages_with

NOTES = 40


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    """One home, as it was closed and as it was killed. Its history is too large for spare copies."""
    folder = tmp_path_factory.mktemp("homes")

    async def live():
        async with open_node(Home(folder / "closed"), None) as runtime:
            node = Node(Direct(runtime), None)
            for name in ("bed", "tank"):
                await node.new(name)
            bed = node.holon("bed")
            await bed.emit("bed.photographed", {"picture": "x" * walks.SMALL_TABLE_BYTES})
            for number in range(NOTES):
                await bed.emit("bed.seen", {"note": f"needle {number}.", "more": "x" * 900})
            shutil.copytree(folder / "closed", folder / "killed")

    trio.run(live)
    return folder


@pytest.fixture
def ending():
    return "closed"


@pytest.fixture
def cli(homes, ending, tmp_path):
    return InProcessCli(shutil.copytree(homes / ending, tmp_path / "home"))


def notes(cli):
    lines = cli.run("events", "--as", "bed", "--type", "bed.seen", "--json").stdout.splitlines()
    return {event["seq"]: event["data"]["note"] for event in map(json.loads, lines)}


def by_name(result):
    return {each["name"]: each for each in result["holons"]}


def test_a_sound_store_is_left_alone(cli):
    before = files_in(cli.home / "store")
    assert "No damage was found" in cli.run("repair").stdout
    assert files_in(cli.home / "store") == before and not list(cli.home.glob("*store-*"))


def test_a_flipped_bit_is_reported_and_never_served_and_repair_loses_nothing(cli):
    before = notes(cli)
    flip_bits_in(cli.home, b"needle 20.")
    assert notes(cli) == before
    assert "is damaged: page" in cli.run("verify", status=1).stderr
    assert "holon-node repair" in cli.run("doctor", status=1).stdout
    damaged = files_in(cli.home / "store")
    repaired = cli.json("repair")
    assert {each["state"] for each in repaired["holons"]} == {"whole"}
    assert files_in(Path(repaired["kept"])) == damaged
    assert cli.json("verify")["ok"] and notes(cli) == before


def test_lost_events_are_named_and_admitted_for_good_and_cost_no_other_holon(cli, tmp_path):
    before = notes(cli)
    zero_pages_with(cli.home, b"needle 20.")
    assert "bed: broken at event" in cli.run("verify", status=1).stdout
    bed, tank = by_name(cli.json("repair")).values()
    lost = {seq for first, last in bed["gaps"] for seq in range(first, last + 1)}
    assert 0 < len(lost) == bed["lost_events"] < NOTES and (bed["state"], tank["state"]) == (
        "running",
        "whole",
    )
    assert notes(cli) == {seq: note for seq, note in before.items() if seq not in lost}
    assert "lost to damage" in cli.run("why", min(lost), "--as", "bed", status=1).stderr
    cli.run("key", "change", "--as", "bed")
    cli.run("transcript", tmp_path / "transcript", "--as", "bed")
    for checked in (
        by_name(cli.json("verify"))["bed"],
        cli.json("verify", tmp_path / "transcript")["holons"][0],
    ):
        assert (checked["lost"], checked["pruned"], checked["problem"]) == (len(lost), 0, None)


def test_damage_that_is_older_than_the_checksums_is_found_and_costs_only_its_event(cli):
    before = notes(cli)
    flip_bits_in(cli.home, b"needle 20.")
    (cli.home / "store/data.sums").unlink()
    assert "does not match its hash" in cli.run("verify", status=1).stdout
    assert by_name(cli.json("repair"))["bed"]["lost_events"] == 1
    assert cli.json("verify")["ok"]
    assert notes(cli) == {seq: note for seq, note in before.items() if note != "needle 20."}


@pytest.mark.parametrize("ending", ["killed"])
def test_after_damage_early_in_the_log_repair_saves_the_commits_behind_it(cli):
    with (cli.home / "store" / redo.FILE).open("r+b") as file:
        file.seek(2 * redo.BLOCK_BYTES)
        file.write(bytes(redo.BLOCK_BYTES))
    assert "holon-node repair" in cli.run("verify", status=1).stderr
    repaired = cli.json("repair")
    assert repaired["may_lack_commits"] and {each["state"] for each in repaired["holons"]} == {"recovered"}
    assert cli.json("verify")["ok"] and len(notes(cli)) == NOTES - 1


@pytest.mark.parametrize("left", ["an empty file", "no file", "no folder"])
def test_a_store_that_is_gone_is_not_taken_for_a_new_one(cli, left):
    data = cli.home / "store/data.mdb"
    {"an empty file": lambda: data.write_bytes(b""), "no file": data.unlink}.get(
        left, lambda: shutil.rmtree(data.parent)
    )()
    keys = files_in(cli.home / "keys")
    for command in (("verify",), ("new", "pump"), ("doctor",)):
        complaint = cli.run(*command, status=1).stderr
        assert "empty or missing" in complaint and "restore" in complaint
    assert files_in(cli.home / "keys") == keys and not (data.exists() and data.read_bytes())
    if left == "no folder":
        assert "restore" in cli.run("repair", status=1).stderr
    else:  # the spare copies hold the holons
        assert by_name(cli.json("repair")).keys() == {"bed", "tank"} and cli.json("verify")["ok"]


def test_with_no_holon_to_save_repair_changes_nothing_and_names_the_way_back(cli):
    zero_pages_with(cli.home, b"signed_card")
    (cli.home / "store/data.spare").unlink()
    before = files_in(cli.home / "store")
    assert "holon-node restore" in cli.run("repair", status=1).stderr
    assert files_in(cli.home / "store") == before and not list(cli.home.glob("*store-*"))


def test_a_holon_whose_identity_key_is_offline_stays_held_and_is_told_how_to_go_on(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOLON_PASSPHRASE", "a long enough passphrase")
    cli.run("key", "offline", tmp_path / "identity", "--as", "bed")
    (cli.home / "store/damage.txt").write_text("a block was wiped, so commits may be lost\n")
    assert "holon-node recover --as bed" in cli.run("repair").stdout
    cli.run("recover", "--as", "bed", "--identity", tmp_path / "identity")
    assert cli.json("verify")["ok"]


@pytest.mark.parametrize("command", ["repair", "compact"])
def test_without_room_for_a_new_store_it_says_how_much_it_needs(cli, command, monkeypatch):
    monkeypatch.setattr(failures, "free_bytes", lambda _: 2 * 1024 * 1024)
    assert "MiB, and 2 MiB is free" in cli.run(command, status=1).stderr


def test_a_half_built_store_is_never_used_and_a_linked_one_is_never_replaced(cli, tmp_path):
    (cli.home / "store").rename(tmp_path / "disk")
    shutil.copytree(tmp_path / "disk", cli.home / ".store-new")
    assert "empty or missing" in cli.run("verify", status=1).stderr
    (cli.home / "store").rmdir()
    (cli.home / "store").symlink_to(tmp_path / "disk")
    assert "is a link or a mount point" in cli.run("compact", status=1).stderr


@pytest.mark.parametrize("ending", ["killed"])
def test_a_garbled_commit_before_a_torn_one_is_damage_to_repair_too(cli):
    data = bytearray((log := cli.home / "store" / redo.FILE).read_bytes())
    last = len(data.rstrip(b".")) // redo.BLOCK_BYTES * redo.BLOCK_BYTES
    for place in (last - redo.BLOCK_BYTES, last):
        data[place + 50 : place + 60] = b"overwrites"
    log.write_bytes(data)
    cli.run("compact", status=1)
    assert cli.json("repair")["may_lack_commits"]


class PowerCut(BaseException):
    pass


@pytest.mark.parametrize("flushes", range(4))
def test_a_power_cut_at_any_step_of_the_swap_leaves_a_whole_store(cli, flushes, tmp_path, monkeypatch):
    before, left = notes(cli), iter(range(flushes))
    flip_bits_in(cli.home, b"needle 20.")

    def sync_folder(_):
        if next(left, None) is None:
            shutil.copytree(cli.home, tmp_path / "cut")
            raise PowerCut

    with monkeypatch.context() as patched, pytest.raises(PowerCut):
        patched.setattr(replacement, "sync_folder", sync_folder)
        cli.run("repair")
    cut = InProcessCli(tmp_path / "cut")
    assert notes(cut) == before and not list(cut.home.glob(".store-*"))
    assert cut.run("verify", status=None).returncode == (0 if flushes > 1 else 1)


def test_compact_gives_freed_space_back_and_keeps_every_row(cli):
    async def fill_and_prune():
        store = Database(cli.home / "store", ["saved"])
        for value in (bytes(100_000), None):
            await store.commit({"saved": {b"\0\0\0\1%d" % number: value for number in range(40)}})
        store.close()

    trio.run(fill_and_prune)
    before, sizes = notes(cli), cli.json("compact")
    assert sizes["after_bytes"] < sizes["before_bytes"] - 3_000_000
    assert sum(map(len, files_in(cli.home / "store").values())) == sizes["after_bytes"]
    assert cli.json("verify")["ok"] and notes(cli) == before and not list(cli.home.glob("*store-*"))


def test_compact_leaves_a_damaged_store_to_repair(cli):
    flip_bits_in(cli.home, b"needle 20.")
    assert "holon-node repair" in cli.run("compact", status=1).stderr


@pytest.mark.slow
def test_a_few_of_the_thousand_damages():
    command = [sys.executable, "-m", "scripts.testing.failing_card", "--trials", "16"]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0 and "16 of 16 trials passed" in done.stdout, done.stdout + done.stderr
