"""Homes on a disk that is really full."""

import pytest

from tests.end_to_end.namespaces import Disk
from tests.end_to_end.processes import LOOPBACK, Node, wait_until
from tests.needs import need_program, need_root

pytestmark = pytest.mark.slow

# More than the free pages that a young store can use again.
LARGE = "x" * 500_000


@pytest.fixture
def disk(tmp_path):
    """Holds the home called `cramped`."""
    need_root()
    need_program("unshare")
    with Disk(tmp_path / "cramped", megabytes=48) as made:
        yield made


def health(node):
    return node.call("status")["holons"][0]["health"]


def test_a_sender_with_a_full_disk_says_so_and_sends_only_what_it_stored(disk, running):
    sender, receiver = running("cramped", "roomy")
    sender.join(receiver)
    sender.run("send", "roomy", "before")
    sender.delivered()

    sender.begin_log()
    disk.fill()
    complaint = " ".join(sender.run("send", "roomy", "--lines", stdin=LARGE, status=1).stderr.split())
    assert "is full" in complaint
    assert "Free some space" in complaint

    disk.make_room()
    sender.run("send", "roomy", "after")
    sender.delivered()
    assert receiver.received() == ["before", "after"]
    assert health(sender) == "ok"
    sender.run("verify")


def test_a_receiver_with_a_full_disk_acknowledges_nothing_until_it_has_room(disk, running):
    receiver, sender = running("cramped", "roomy")
    sender.join(receiver)
    for node in (sender, receiver):
        node.delivered()

    receiver.begin_log()
    disk.fill()
    sender.run("send", "cramped", "--lines", stdin=f"{LARGE}\nbehind it\n")
    wait_until(lambda: health(receiver) == "cannot-store", "the receiver fails to store")
    assert "is full" in receiver.log()
    assert "is full" in " ".join(receiver.run("doctor", status=1).stdout.split())
    assert receiver.received() == []
    assert sender.undelivered() == 2

    disk.make_room()
    sender.delivered()
    assert receiver.received() == [LARGE, "behind it"]
    assert health(receiver) == "ok"
    receiver.run("verify")


def test_a_node_restarts_on_a_full_disk_with_its_history(disk, running):
    (node,) = running("cramped")
    node.begin_log()
    node.run("emit", "bed.weeded")
    node.kill()
    disk.fill()
    node.start()
    assert len(node.events("bed.weeded")) == 1


@pytest.mark.parametrize("free_pages", [0, 1, 3])
def test_a_first_start_on_a_full_disk_says_so_and_works_once_there_is_room(disk, tmp_path, free_pages):
    """It runs out at the node's key, at LMDB's lock file, and half-way through the data file's header."""
    with Node(tmp_path / "cramped") as node:
        disk.fill(leave_bytes=4096 * free_pages)
        assert "Free some space" in " ".join(node.run("run", *LOOPBACK, status=1).stderr.split())
        disk.make_room()
        node.run("new", "tank")
