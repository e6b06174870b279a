"""A peer keeps backups only as far as its owner agreed, reads nothing, and gives them to a new card."""

import os
from collections import namedtuple
from pathlib import Path

import pytest
import trio

from holon_node import HolonError
from holon_node.core.credentials import without_credentials
from holon_node.core.features import features_of
from holon_node.peering.channels import Links, queries
from holon_node.upkeep.backups import folders, keeper_side, transfers
from holon_protocol.frames import BackupAnswer, BackupOffer
from holon_protocol.tickets import read_backup_ticket
from tests.kit.cluster import settle
from tests.kit.homes import PASSPHRASE, fetch_backup, restore
from tests.kit.ports import Wire
from tests.node.devices.setups import armed
from tests.node.upkeep.backups.test_schedule import concerns, hours_pass, numbers

Pair = namedtuple("Pair", "a keeper folder")


@pytest.fixture
async def pair(cluster, tmp_path):
    a, keeper = await cluster.pair()
    return Pair(
        a, keeper, Path((await keeper.backups.keep("alder", "10 MB", folder=str(tmp_path / "kept"))).folder)
    )


async def grow(holon, kib):
    await holon.emit("bed.photographed", {"photo": "x" * 1024 * kib})


async def test_a_new_card_is_restored_from_the_keeper_with_only_the_passphrase(cluster, pair, tmp_path):
    a, keeper, folder = pair
    await a.secret.set("KEY", "hunter2")
    await a.backups.to_peer("birch", PASSPHRASE, keep=2)
    await grow(a, 200)
    for _ in range(2):
        await hours_pass(24, a)
    assert numbers(folder) == [2, 3] and not await concerns(a)
    stored = b"".join(each.read_bytes() for each in folder.iterdir())
    assert not [word for word in (b"hunter2", b"alder", b"xxxxxxxx") if word in stored]
    await a.machine.crash()
    a = await restore(cluster, a, await fetch_backup(cluster, keeper, "alder", tmp_path / "fetched"))
    await a.recover()
    await a.send("birch", "back")
    await settle(60)
    await hours_pass(72, a)
    assert await keeper.texts() == ["back"] and numbers(folder) == [3, 4]
    assert a.machine.keys.secrets(a.id) == {"KEY": "hunter2"} and await a.history("bed.photographed")


async def test_nothing_is_kept_without_the_owners_word_or_after_it_is_withdrawn(cluster, pair):
    a, keeper, folder = pair
    with pytest.raises(HolonError, match=r"has not agreed.*backups keep birch --quota"):
        await keeper.backups.to_peer("alder", PASSPHRASE)
    assert not (await keeper.machine.node.backups.list()).targets
    await a.backups.to_peer("birch", PASSPHRASE)
    assert (await keeper.machine.node.backups.drop("Alder")).backups == 1 and not folder.exists()
    await hours_pass(24, a)
    assert len(await concerns(a)) == 1 and not folder.exists()


async def test_another_node_cannot_send_in_a_peers_name(cluster, pair):
    a, keeper, _ = pair
    await cluster.connect(keeper, other := await cluster.holon("cedar"))
    link = other.machine.runtime.part(Links).up[keeper.machine.id].link
    offer = BackupOffer(query=0, holon=a.id, keeper=keeper.id, size=1, hash=bytes(32))
    answer = await queries.ask(
        other.machine.runtime, link, lambda n: offer.changed(query=n), BackupAnswer, 5, ""
    )
    assert answer.outcome == "not-allowed"


async def test_a_released_peer_is_told_apart_at_once_and_is_sent_nothing(cluster):
    a, old = await cluster.holon("alder"), await cluster.holon("birch")
    features_of(old.machine.runtime).extensions = ()
    await cluster.connect(a, old)
    with trio.fail_after(1), pytest.raises(HolonError, match=r"cannot keep backups.*upgrade"):
        await a.backups.to_peer("birch", PASSPHRASE)
    assert not any(b"backup.offer" in data for *_, data in cluster.lan.traffic)


async def test_the_quota_is_never_passed_and_never_costs_the_last_good_backup(pair):
    a, keeper, folder = pair
    await keeper.backups.keep("alder", "256KiB")
    await grow(a, 60)
    await a.backups.to_peer("birch", PASSPHRASE)
    for _ in range(4):
        assert (await a.machine.node.backups.now())[0].problem is None
        assert sum(each.stat().st_size for each in folder.iterdir()) <= 256 * 1024
    assert numbers(folder) == [3, 4, 5]
    await grow(a, 150)
    assert "allows 256 KiB, too little" in (await a.machine.node.backups.now())[0].problem
    assert numbers(folder) == [3, 4, 5] and len(await concerns(a)) == 1


@pytest.mark.parametrize(
    ("fault", "words"), [("full", "no room on its disk"), ("rotten", "did not read back")]
)
async def test_a_keepers_bad_disk_is_reported_and_destroys_nothing(pair, monkeypatch, fault, words):
    a, keeper, folder = pair
    first = await a.backups.to_peer("birch", PASSPHRASE, keep=2)
    if fault == "full":
        monkeypatch.setattr(keeper_side, "SPARE_BYTES", 2**60)
    else:
        monkeypatch.setattr(keeper_side, "flush_to_disk", lambda file: os.pwrite(file.fileno(), bytes(9), 99))
    for _ in range(3):
        (target,) = await a.machine.node.backups.now()
        assert words in target.problem and target.last_good == first.last_good
    assert numbers(folder) == [1] and len(list(folder.iterdir())) == 1
    assert str(folder) in (await keeper.machine.node.backups.list()).kept[0].problem


@pytest.mark.parametrize("fault", ["the link breaks", "the keeper restarts"])
async def test_an_interrupted_transfer_ends_as_one_whole_backup(cluster, pair, monkeypatch, fault):
    a, keeper, folder = pair
    await grow(a, 200)
    take, offsets = keeper_side._take, []

    async def interrupting(runtime, desk, folder, part):
        answer = await take(runtime, desk, folder, part)
        offsets.append(part.offset)
        if len(offsets) == 4:
            runtime.part(Links).up[a.machine.id].link.close()
            if fault == "the keeper restarts":
                cluster.nursery.start_soon(keeper.machine.restart)
        return answer

    monkeypatch.setattr(keeper_side, "_take", interrupting)
    await a.backups.to_peer("birch", PASSPHRASE)
    assert offsets.count(0) == (1 if fault == "the link breaks" else 2)
    (kept,) = folder.iterdir()
    assert await (await restore(cluster, a, kept)).history("bed.photographed")


async def test_on_a_slow_link_a_backup_arrives_and_stop_all_passes_it(cluster, tmp_path, monkeypatch):
    holon, relay = await armed(cluster)
    await cluster.connect(laptop := await cluster.holon("laptop"), holon, "message,stop")
    await holon.backups.keep("laptop", "1MB", folder=str(tmp_path))
    await grow(laptop, 200)
    await holon.outputs.on("valve", "5m")
    send = Wire.send

    async def at_32_kbits(wire, data):
        await trio.sleep(len(data) / 4000)
        await send(wire, data)

    monkeypatch.setattr(Wire, "send", at_32_kbits)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(laptop.backups.to_peer, holon.name, PASSPHRASE)
        await settle(30)
        nursery.start_soon(laptop.machine.node.stop_all)
        assert relay.is_on
        await settle(1.5)
        assert not relay.is_on and not (await holon.machine.node.backups.list()).kept[0].backups
    assert (await holon.machine.node.backups.list()).kept[0].backups == 1


async def test_a_keeper_that_was_away_gets_the_backup_when_it_is_back(pair):
    a, keeper, folder = pair
    await a.backups.to_peer("birch", PASSPHRASE)
    await keeper.machine.crash()
    await hours_pass(24, a)
    await settle(60)
    assert len(await concerns(a)) == 1
    await keeper.machine.start()
    await settle(90)
    assert numbers(folder) == [1, 2] and not await concerns(a)


async def test_a_ticket_gives_each_backup_newest_first_until_it_ends(cluster, pair, tmp_path):
    a, keeper, folder = pair
    await a.backups.to_peer("birch", PASSPHRASE)
    await a.machine.node.backups.now()
    await keeper.disconnect("alder")
    earlier, text = [(await keeper.machine.node.backups.ticket("alder")).ticket for _ in range(2)]
    assert without_credentials(text.encode()) == b"[a ticket]"
    stranger = await cluster.machine()

    async def fetch(download):
        with (tmp_path / "fetched").open("w+b") as file:
            return (
                await download.next_into(stranger.runtime, file, lambda *_: None)
                and Path(file.name).read_bytes()
            )

    download = transfers.Download(read_backup_ticket(text))
    kept = [each.path.read_bytes() for each in folders.backups_in(folder)]
    assert [await fetch(download) for _ in range(3)] == [kept[1], kept[0], False]
    for ticket in (earlier, text):
        with pytest.raises(HolonError, match="ticket has expired"):
            await fetch(transfers.Download(read_backup_ticket(ticket)))
        keeper.machine.clock.slept_ms += keeper_side.TICKET_MS


async def test_a_disk_that_fills_during_a_transfer_keeps_its_spare_room(pair, monkeypatch):
    a, _, folder = pair
    await grow(a, 200)
    store = keeper_side._store

    def filling(*arguments):
        store(*arguments)
        monkeypatch.setattr(keeper_side, "SPARE_BYTES", 2**60)

    monkeypatch.setattr(keeper_side, "_store", filling)
    with pytest.raises(HolonError, match="no room on its disk"):
        await a.backups.to_peer("birch", PASSPHRASE)
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("side", "words"), [(0, "no longer go to birch"), (1, "alder can no longer back up")]
)
async def test_removing_either_holon_says_that_the_backups_end_and_deletes_none(pair, side, words):
    await pair.a.backups.to_peer("birch", PASSPHRASE)
    (warning,) = (await pair[side].machine.node.remove(pair[side].name)).warnings
    assert words in warning and numbers(pair.folder) == [1]
