"""Backups, restores and clones: noticed, with no silent loss or repeat, and a way back."""

import io

import pytest
import trio
from nacl import bindings, pwhash

from holon_node import HolonError
from holon_node.upkeep.moving import cargo_streams, encryption
from holon_protocol import cargo, frames
from holon_protocol.errors import Invalid
from tests.kit.cluster import settle
from tests.kit.homes import PASSPHRASE, back_up, restore
from tests.kit.puppet import Puppet
from tests.protocol.test_specs import cddl


async def test_an_old_backup_is_held_then_recovers_with_no_silent_loss_or_repeat(cluster, tmp_path):
    """Trouble after restoring an old backup, as reported at https://github.com/staltz/manyverse/issues/111"""
    a, b = await cluster.pair()
    cluster.lan.cut_off.add(b.machine.ip)
    waiting = await a.send("birch", "in the backup's outbox")
    file = await back_up(a, tmp_path / "backup")
    cluster.lan.cut_off.clear()
    await a.send("birch", "after the backup")
    await b.send("alder", "lost with the card")
    await b.allow("alder", ["message"])
    await settle(60)
    await a.machine.crash()
    await b.send("alder", "still waiting")
    a = await restore(cluster, a, file)
    await settle(60)
    assert (await a.standing()).health == "held" and not await a.texts()
    with pytest.raises(HolonError, match=r"restored from a backup.*holon-node recover"):
        await a.send("birch", "too soon")
    assert [each.events for each in (await a.recover()).abandoned] == [(waiting.seq,)]
    await a.send("birch", "back")
    await settle(60)
    assert await b.texts() == ["in the backup's outbox", "after the backup", "back"]
    assert await a.texts() == ["still waiting"]
    assert [(e.data["first"], e.data["last"]) for e in await a.history("channel.gap", stream="alerts")] == [
        (1, 2)
    ]
    assert (await a.peer(b)).granted == ("message",)
    assert (await a.verify()).ok and (await b.verify()).ok


@pytest.mark.parametrize("clone_speaks", [False, True])
async def test_of_two_running_copies_the_stale_one_is_held_and_the_other_goes_on(cluster, clone_speaks):
    """Two running copies of one identity, as reported at
    https://github.com/syncthing/syncthing/issues/3997
    """
    a, b = await cluster.pair()
    clone = cluster.clone(a)
    await a.send("birch", "from the original")
    await settle()
    cluster.lan.cut_off.add(clone.machine.ip)
    await clone.machine.start()
    if clone_speaks:
        await clone.send("birch", "from the clone")
    cluster.lan.cut_off.clear()
    for number in range(20):
        await b.send("alder", str(number))
        await settle(3)
    assert [(await each.standing()).health for each in (a, clone)] == ["ok", "held"]
    dials = len(cluster.lan.dialled)
    await a.send("birch", "undisturbed")
    await settle(300)
    assert len(cluster.lan.dialled) == dials
    assert await b.texts() == ["from the original", "undisturbed"]
    assert await a.texts() == [str(number) for number in range(20)]


async def test_a_stale_clone_does_not_get_an_original_that_only_listens_held(cluster):
    a, b = await cluster.pair()
    clone = cluster.clone(a)
    await b.send("alder", "the clone lacks this")
    await settle()
    await clone.machine.start()
    await settle(400)
    assert await clone.history("channel.gap", stream="alerts")
    await a.send("birch", "at last")
    await settle(60)
    assert [(await each.standing()).health for each in (a, clone)] == ["ok", "held"]


async def test_an_original_that_was_left_running_is_held_by_the_recovered_copy(cluster, tmp_path):
    a, b = await cluster.pair()
    copy = await restore(cluster, a, await back_up(a, tmp_path / "backup"))
    await copy.recover()
    await settle(120)
    await b.send("alder", "which one?")
    await settle(120)
    assert ((await a.standing()).health, await a.texts(), await copy.texts()) == ("held", [], ["which one?"])


async def test_one_recover_is_enough_whatever_seats_were_taken_after_the_backup(cluster, tmp_path):
    a, b = await cluster.pair()
    file = await back_up(a, tmp_path / "backup")
    for turn in "012":
        await a.key.change()
        await a.key.change()
        await settle(10)
        await a.machine.crash()
        a = await restore(cluster, a, file)
        await a.recover()
        await a.send("birch", turn)
        await settle(10)
    assert await b.texts() == list("012")


async def test_a_backup_made_under_a_stream_is_of_one_commit(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(cargo_streams, "CHUNK_BYTES", 2048)
    a, b = await cluster.pair()
    await a.secret.set("KEY", "hunter2")
    await a.machine.holon("neighbour")

    async def slowly(runtime, work):
        await b.send("alder", "more")
        await settle()
        return work()

    monkeypatch.setattr("holon_node.upkeep.backups.files.in_thread", slowly)
    file = await back_up(a, tmp_path / "backup")
    copy = await restore(cluster, a, file)
    assert (await copy.verify()).ok and 0 < len(await copy.texts()) < len(await a.texts()) - 3
    assert copy.machine.keys.secrets(a.id) == {"KEY": "hunter2"}
    assert [each.name for each in (await copy.machine.node.recover_all()).recovered] == ["alder", "neighbour"]
    assert not [word for word in (b"hunter2", b"alder", a.id.encode()) if word in file.read_bytes()]


async def test_a_backup_replaces_only_a_backup_and_leaves_nothing_when_it_fails(cluster, tmp_path):
    a = await cluster.holon("alder")
    (notes := tmp_path / "notes").write_text("mine")
    for file, words in [
        (notes, "not a backup"),
        (tmp_path, "not a backup"),
        (tmp_path / "no/such", "No such"),
    ]:
        with pytest.raises(HolonError, match=words):
            await back_up(a, file)
    with pytest.raises(HolonError, match="whole path"):
        await back_up(a, "relative")
    first = (await back_up(a, tmp_path / "backup")).read_bytes()
    with trio.CancelScope() as scope:
        scope.cancel()
        await back_up(a, tmp_path / "backup")
    assert (tmp_path / "backup").read_bytes() == first
    a.machine.store.full = True
    assert (await back_up(a, tmp_path / "backup")).read_bytes() != first
    assert (
        sorted(each.name for each in tmp_path.iterdir()) == ["backup", "notes"]
        and notes.read_text() == "mine"
    )


def sealed(data, passphrase=PASSPHRASE):
    sealer = encryption.Sealer(
        file := io.BytesIO(), encryption.BACKUP, encryption.VaultKey.of(passphrase, bytes(16))
    )
    sealer.write(data)
    sealer.finish()
    return file.getvalue()


def opened(data, passphrase=PASSPHRASE):
    return b"".join(encryption.Opener(io.BytesIO(data), encryption.BACKUP, passphrase, "it").pieces())


def test_a_vault_that_is_cut_altered_or_extended_anywhere_is_refused():
    whole = sealed(b"contents")
    assert opened(whole) == b"contents"
    for length in range(1, len(whole)):
        with pytest.raises(HolonError, match="cut short"):
            opened(whole[:length])
    for place in range(len(whole)):
        with pytest.raises(HolonError):
            opened(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
    with pytest.raises(HolonError, match="damaged"):
        opened(whole + b"\n")
    with pytest.raises(HolonError, match="not the passphrase"):
        opened(whole, "wrong")
    assert opened(sealed(b"x", "gru\u0308n"), "gr\u00fcn") == b"x"


async def test_a_backup_reads_as_the_specification_says(cluster, tmp_path):
    a, _ = await cluster.pair()
    await a.secret.set("KEY", "hunter2")
    data = (await back_up(a, tmp_path / "backup")).read_bytes()
    passes, kib = int.from_bytes(data[9:13]), int.from_bytes(data[13:17])
    key = pwhash.argon2id.kdf(32, PASSPHRASE.encode(), data[17:33], passes, kib * 1024)
    state = bindings.crypto_secretstream_xchacha20poly1305_state()
    bindings.crypto_secretstream_xchacha20poly1305_init_pull(state, data[33:57], key)
    messages, records, types = frames.Splitter(), frames.Splitter(), []
    messages.feed(data[61:])
    while message := messages.next(2**20):
        records.feed(bindings.crypto_secretstream_xchacha20poly1305_pull(state, message, data[:57])[0])
    while record := records.next(2**20):
        assert cddl(closed=True).validate(record, root_type="cargo-record").valid
        types.append(cargo.unpack(record).type)
    assert (data[:9], list(dict.fromkeys(types))) == (
        b"holonbak\1",
        ["begin", "key", "secrets", "rows", "end"],
    )


@pytest.mark.parametrize(
    "record", [cargo.Rows(table="of_tomorrow", keys=(), values=()), cargo.Begin(layout=cargo.LAYOUT, time=0)]
)
def test_cargo_that_cannot_be_stored_whole_is_refused(record):
    with pytest.raises(Invalid):
        list(
            cargo_streams.Unpacker(["events"]).feed(
                cargo.pack(cargo.Begin(layout=cargo.LAYOUT, time=0)) + cargo.pack(record)
            )
        )


@pytest.mark.parametrize("name", [b"..", b"/etc", b"", b"a/../.."])
def test_a_file_cannot_leave_its_folder(tmp_path, name):
    with pytest.raises(Invalid):
        cargo_streams.keep_piece(tmp_path / "in", cargo.FilePiece(path=(name, b"x"), data=b""))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("clone_starts", ["second", "first, and stale"])
async def test_of_two_running_copies_that_send_nothing_one_is_held(cluster, clone_starts):
    """Two running copies of one identity, as reported at
    https://github.com/syncthing/syncthing/issues/3997
    """
    a, b = await cluster.pair()
    await cluster.connect(a, await cluster.holon("cedar"))
    clone = cluster.clone(a)
    if clone_starts == "second":
        await clone.machine.start()
    else:
        await b.send("alder", "the clone lacks this")
        await settle()
        await a.machine.crash()
        await clone.machine.start()
        await settle(30)
        await a.machine.start()
    await settle(120)
    assert [(await each.standing()).health for each in (a, clone)] == ["ok", "held"]


async def test_a_peer_that_claims_a_second_copy_holds_nobody_and_gets_one_envelope(cluster):
    a = await cluster.holon("alder")
    puppet = await Puppet(cluster).join(a)
    before = (await a.standing()).undelivered
    await puppet.say(*[frames.Twin()] * 20)
    await puppet.listen()
    standing = await a.standing()
    assert (standing.health, standing.undelivered) == ("ok", before + 1)
