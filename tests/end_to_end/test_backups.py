"""Scheduled backups and `remove`, through the CLI, on real disks, links and a real broker."""

import errno
import shutil
from pathlib import Path

import pytest

from holon_node.upkeep.backups import folders
from holon_node.upkeep.moving import encryption
from tests.end_to_end.namespaces import Disk
from tests.end_to_end.processes import Node
from tests.end_to_end.test_devices import aside, growing, mosquitto  # noqa: F401
from tests.end_to_end.test_moving import files_in, passphrase  # noqa: F401
from tests.kit.cli import InProcessCli
from tests.needs import need_program, need_root
from tests.node.upkeep.repair.cards import zero_pages_with
from tests.node.upkeep.repair.test_repair import NOTES, homes, notes  # noqa: F401


@pytest.fixture
def bed(tmp_path, monkeypatch):
    monkeypatch.setattr(encryption, "MEMORY_KIB", 8)
    (node := InProcessCli(tmp_path / "bed")).run("new", "bed")
    return node


def test_a_folder_restores_from_its_newest_whole_backup_and_names_the_damaged_one(bed, tmp_path):
    folder, card = tmp_path / "backups", InProcessCli(tmp_path / "card")
    assert "would be lost with it" in bed.run("backups", "schedule", folder, "--every", "6 hours").stderr
    bed.run("backups", "now")
    older, newer = sorted(folder.iterdir())
    whole = older.read_bytes()
    for each in (older, newer):
        each.write_bytes(each.read_bytes()[:200] + bytes(8) + each.read_bytes()[208:])
    assert "none is whole" in card.run("restore", folder, status=1).stderr and not card.home.exists()
    older.write_bytes(whole)
    assert card.json("restore", folder)["skipped"] == [f"{newer} is damaged."]


@pytest.mark.parametrize("fault", ["empty", "zeroed", "unreadable"])
def test_a_newest_backup_that_has_no_start_does_not_hide_the_earlier(bed, tmp_path, monkeypatch, fault):
    bed.run("backups", "schedule", folder := tmp_path / "backups")
    bed.run("backups", "now")
    newer, read = max(folder.iterdir()), encryption.Opener._read

    def failing(opener, length):
        if opener._name == str(newer):
            raise OSError(errno.EIO, "Input/output error")
        return read(opener, length)

    if fault == "unreadable":
        monkeypatch.setattr(encryption.Opener, "_read", failing)
    else:
        newer.write_bytes(b"" if fault == "empty" else bytes(512) + newer.read_bytes()[512:])
    (skipped,) = InProcessCli(tmp_path / "card").json("restore", folder)["skipped"]
    assert str(newer) in skipped


def test_a_peers_name_is_not_taken_for_a_folder(bed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "--peer" in bed.run("backups", "schedule", "anna", status=2).stderr
    assert not (tmp_path / "anna").exists()


def test_an_interval_may_be_a_word(bed, tmp_path):
    assert bed.json("backups", "schedule", tmp_path / "backups", "--every", "Weekly")["every"] == "7d"


@pytest.mark.slow
def test_backups_go_on_after_a_repair_and_the_last_from_before_it_stays(homes, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(encryption, "MEMORY_KIB", 8)
    node, folder = InProcessCli(shutil.copytree(homes / "closed", tmp_path / "home")), tmp_path / "backups"
    node.run("backups", "schedule", folder, "--keep", "2")
    node.run("backups", "now")
    node.run("backup", file := tmp_path / "nightly")
    zero_pages_with(node.home, b"needle 20.")
    node.run("backups", "now", status=1)
    assert node.json("repair")["holons"][0]["lost_events"]
    assert "before `repair`" in node.json("backup", file)["warnings"][0]
    assert not node.json("backup", file)["warnings"]
    for _ in range(3):
        node.run("backups", "now")
    assert [each.number for each in folders.backups_in(folder)] == [2, 4, 5]
    assert "has 1 more" in node.run("backups").stderr
    for number, kept in enumerate((min(folder.iterdir()), *tmp_path.glob("nightly.earlier-*"), file)):
        (card := InProcessCli(tmp_path / f"card{number}")).run("restore", kept)
        card.run("verify")
        assert (len(notes(card)) == NOTES) == (kept != file)


def test_a_store_that_was_cut_to_nothing_leaves_the_good_backup_which_restores_it(bed, tmp_path, monkeypatch):
    bed.run("backup", file := tmp_path / "home.backup")
    good = file.read_bytes()
    (bed.home / "store/data.mdb").write_bytes(b"")
    bed.run("backup", file, status=1)
    assert file.read_bytes() == good
    before = files_in(bed.home)
    with monkeypatch.context() as patch:
        patch.setenv("HOLON_PASSPHRASE", "wrong")
        bed.run("restore", file, status=1)
    assert files_in(bed.home) == before
    restored = bed.json("restore", file)
    assert [each["name"] for each in restored["holons"]] == ["bed"]
    assert len(files_in(Path(restored["set_aside"], "keys"))) == 3
    bed.run("verify")


def test_remove_needs_a_confirmation_and_on_a_stopped_node_leaves_no_key_or_file(bed):
    folder = bed.home / "holons" / bed.json("key", "show")["id"].removeprefix("did:key:")
    folder.mkdir(parents=True)
    (folder / "notes").write_text("mine")
    assert "--yes" in bed.run("remove", "bed", status=1).stderr and folder.exists()
    assert bed.json("remove", "bed", "--yes")["until"] is None
    assert [each.name for each in (bed.home / "keys").iterdir()] == ["node.key"] and not folder.exists()


@pytest.mark.slow
def test_a_card_with_no_keys_is_restored_from_the_keeper(running, tmp_path, monkeypatch):
    tank, anna = running("tank", "anna")
    tank.join(anna)
    anna.call("backups.keep", peer="tank", quota="10MB")
    tank.call("backups.to_peer", peer="anna", passphrase="correct horse battery")
    tank.kill()
    mail = f"Here you are:\n> {anna.call('backups.ticket', peer='tank')['ticket']}\nAnna"
    with InProcessCli(tmp_path / "card") as card:
        with monkeypatch.context() as patch:
            patch.setenv("HOLON_PASSPHRASE", "wrong")
            assert "not the passphrase" in card.run("restore", "--from", mail, status=1).stderr
        assert not files_in(card.home)
        card.run("restore", "--from", "-", stdin=mail)
        card.run("recover")
        card.start().call("send", peer="anna", text="back")
        card.delivered()
        assert anna.received() == ["back"] and "Traceback" not in anna.log()


@pytest.mark.slow
def test_a_real_disk_that_is_full_read_only_or_unmounted_loses_nothing_and_says_why(tmp_path):
    need_root()
    need_program("unshare")
    with Disk(tmp_path / "usb", megabytes=1) as disk, Node(tmp_path / "bed") as node:
        point, seen = tmp_path / "usb.mount", tmp_path / "usb/backups"
        node.start(under=disk.enter).call("new", name="bed")
        node.call("backups.to_folder", folder=str(point / "backups"), passphrase="correct horse battery")
        good = files_in(seen)
        disk.fill()
        assert "No space left" in node.call("backups.now")[0]["problem"]
        disk.make_room()
        disk.make_read_only()
        assert "Read-only file system" in node.call("backups.now")[0]["problem"]
        assert files_in(seen) == good and len(good) == 1
        disk.run("umount", point)
        assert f"No disk is mounted at {point}" in node.call("backups.now")[0]["problem"]
        assert not list(point.iterdir()) and "backup to a folder failed" in str(node.call("health"))


@pytest.mark.slow
async def test_on_a_stopped_node_remove_switches_off_what_a_kill_left_on(tmp_path, mosquitto, nursery):  # noqa: F811
    with Node(tmp_path / "bed") as node:
        valve, _ = await growing(node, mosquitto, nursery)
        await aside(node.call, "outputs.on", name="valve", seconds=300)
        node.kill()
        valve.switch(True)
        removed = await aside(node.json, "remove", "bed", "--yes")
        assert (removed["safe"], removed["warnings"], valve.is_on) == (["valve", "mister"], [], False)
        assert not (node.home / "outputs").exists() and not list(node.home.glob("holons/*"))
