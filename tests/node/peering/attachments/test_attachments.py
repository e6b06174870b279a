"""Files that travel: whole, bound by their hash, resumed after a crash, and within their room."""

import hashlib
import random
from base64 import b64decode, b64encode

import pytest
import trio

from holon_node.core.errors import HolonError
from holon_node.core.features import tables_in
from holon_node.peering.attachments import records
from holon_protocol.attachments import CHUNK_BYTES
from tests.kit.cluster import settle
from tests.kit.puppet import Puppet

MIB = 1 << 20


def noise(size, seed=1):
    return random.Random(seed).randbytes(size)


def describe(content, name="noise.bin"):
    return {"name": name, "size": len(content), "hash": hashlib.sha256(content).hexdigest()}


async def put(holon, content, name="noise.bin"):
    file, offset = describe(content, name), 0
    while (offset := await holon.attachment.upload(file, offset, b64encode(content[offset:][:MIB]))) < len(
        content
    ):
        pass
    await holon.attachment.wait(file)
    return file


async def get(holon, file):
    parts = [
        await holon.attachment.read(file, base64=True, offset=offset, length=MIB + 7)
        for offset in range(0, file["size"] + 1, MIB + 7)
    ]
    return b"".join(map(b64decode, parts))


async def only_file(holon):
    (file,) = (await holon.attachment.list()).files
    return file


def chunks_on(holon):
    return len(holon.machine.store.tables[records.CHUNKS.name])


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES, CHUNK_BYTES + 1, 9 * CHUNK_BYTES])
async def test_a_file_arrives_as_it_was_sent(cluster, size):
    a, b = await cluster.pair()
    file = await put(a, noise(size))
    await a.send("birch", "Here", files=[file["hash"]])
    await settle()
    (message,) = await b.history("message.received")
    assert message.data["files"] == [file]
    assert await get(b, file) == noise(size)
    assert (await b.history("attachment.received"))[0].cause is not None
    assert (await b.verify()).holons[0].problem is None


async def test_files_go_with_an_offer_its_input_and_its_result(cluster):
    a, b = await cluster.pair()
    draft = await a.attachment.add("draft.md", "Teh draft")
    task = await a.task.offer("birch", "Edit", domain="editing", files=[draft])
    await settle()
    await b.task.counter(task.id, price=1)
    await settle()
    await a.task.revise(task.id)
    await settle()
    assert (await b.task.accept(task.id)).files == (draft,)
    await settle()
    await a.task.input(task.id, files=[await a.attachment.add("style.md", "No typos")])
    await settle()
    assert [await b.attachment.read(name) for name in ("draft.md", "style.md")] == ["Teh draft", "No typos"]
    await a.disconnect("birch")
    await b.task.complete(task.id, "Done", files=[await b.attachment.add("draft.md", "The draft")])
    assert await a.attachment.read((await a.task.wait(task.id)).result_files[0]) == "The draft"
    with pytest.raises(HolonError, match="2 files go by"):
        await a.attachment.read("draft.md")


@pytest.mark.parametrize("victim", [0, 1])
async def test_a_transfer_goes_on_after_a_crash_and_holds_up_no_message(cluster, victim):
    a, b = pair = await cluster.pair()
    cluster.lan.delay_s = 0.05
    content = noise(32 * CHUNK_BYTES)
    file = await put(a, content)
    await a.send("birch", files=[file])
    while chunks_on(b) < 16:
        await trio.sleep(0.01)
    await a.send("birch", "Meanwhile")
    while "Meanwhile" not in await b.texts():
        await trio.sleep(0.01)
    had = await only_file(b)
    assert had.state == "coming"
    await pair[victim].machine.restart()
    cluster.lan.traffic.clear()
    assert await get(b, file) == content
    assert sum(len(each[-1]) for each in cluster.lan.traffic) < len(content) - had.received + 100_000


async def test_a_file_can_be_passed_on_while_it_is_still_coming(cluster):
    a, b = await cluster.pair()
    c = await cluster.holon("cedar")
    await cluster.connect(b, c)
    file = await put(a, content := noise(20 * CHUNK_BYTES))
    await a.send("birch", files=[file])
    await b.events(type="message.received", wait="1m")
    await a.machine.crash()
    await b.send("cedar", files=[file])
    await settle(60)
    assert (await only_file(c)).received == 0
    await a.machine.start()
    assert await get(c, file) == content


async def test_a_file_that_is_here_is_neither_fetched_nor_stored_again(cluster):
    a, b = await cluster.pair()
    file = await put(a, noise(MIB))
    await a.send("birch", files=[file])
    await settle()
    cluster.lan.traffic.clear()
    await a.send("birch", files=[{**file, "name": "again.bin"}])
    await settle()
    assert sum(len(each[-1]) for each in cluster.lan.traffic) < 10_000 and chunks_on(b) == 4
    for name in ("noise.bin", "again.bin"):
        assert (await b.attachment.wait(name)).name == name


async def test_a_peer_cannot_tell_from_our_requests_whether_we_had_a_file(cluster):
    a, b = await cluster.pair()
    file, _ = await put(a, noise(MIB)), await put(b, noise(MIB))
    for is_fetched in (True, False):
        cluster.lan.traffic.clear()
        await a.send("birch", files=[file])
        await settle()
        assert (sum(len(each[-1]) for each in cluster.lan.traffic) > MIB) == is_fetched
        assert chunks_on(b) == 4 and (await b.attachment.list()).used_bytes == MIB
    assert await get(b, file) == noise(MIB)


@pytest.mark.parametrize("sent", [[b"x" * CHUNK_BYTES, b"wrong"], [b"short"]])
async def test_other_content_than_was_signed_for_is_never_readable_and_spoils_no_honest_copy(cluster, sent):
    a, b = await cluster.pair()
    file = await put(a, content := b"x" * CHUNK_BYTES + b"right")
    wired = {**file, "hash": bytes.fromhex(file["hash"])}
    liar = await Puppet(cluster).join(b)
    await liar.say(liar.numbered("message", {"files": [wired]}))
    for index, data in enumerate(sent):
        await liar.say(
            liar.numbered("attachment.chunk", {"hash": wired["hash"], "index": index, "data": data})
        )
    await liar.listen()
    with pytest.raises(HolonError, match="that was stated"):
        await get(b, file)
    assert chunks_on(b) == 0 == (await b.attachment.list()).used_bytes
    await liar.say(liar.numbered("message", {"files": [wired]}))  # and now it stalls
    await a.send("birch", files=[file])
    await settle()
    assert await get(b, file) == content
    assert (await b.attachment.list()).used_bytes == len(content)


async def test_a_peer_gets_only_what_was_sent_to_it_and_only_so_often(cluster):
    a = await cluster.holon("alder")
    file = await a.attachment.add("private.txt", "For friends")
    peer = await Puppet(cluster).join(a)

    async def ask(times):
        for _ in range(times):
            await peer.say(peer.numbered("attachment.want", {"hash": bytes.fromhex(file.hash), "index": 0}))
        return [each.kind for each in await peer.listen(0.2) if each.kind.startswith("attachment.")]

    assert await ask(1) == ["attachment.gone"]
    await a.send("mallory", files=[file])
    assert await ask(5) == ["attachment.chunk"] * 4 + ["attachment.gone"]


@pytest.mark.parametrize("limit", ["largest_mib", "from_one_peer_mib", "total_mib"])
async def test_a_file_beyond_a_limit_is_left_with_its_sender_until_there_is_room(cluster, limit):
    a, b = await cluster.pair()
    await b.apply(f"[attachments]\n{limit} = 1")
    file = await put(a, noise(MIB + 1))
    await a.send("birch", "Big", files=[file])
    await settle()
    assert await b.texts() == ["Big"] and chunks_on(b) == 0
    assert limit in (await only_file(b)).problem and limit in (await b.texts("attachment.failed"))[0]
    with pytest.raises(HolonError, match=limit):
        await b.attachment.fetch("noise.bin")
    await b.apply("")
    await b.attachment.fetch("noise.bin")
    assert await get(b, file) == noise(MIB + 1)


async def test_a_refused_message_brings_no_file(cluster):
    a, b = await cluster.pair(allow="task")
    await a.send("birch", files=[await a.attachment.add("x", "x")])
    await settle()
    assert not (await b.attachment.list()).files


async def test_a_removed_file_is_reported_as_gone(cluster):
    a, b = await cluster.pair()
    await b.machine.crash()
    await a.send("birch", files=[await a.attachment.add("x", "x")])
    await a.attachment.remove("x")
    with pytest.raises(HolonError, match="it was removed"):
        await a.send("birch", files=["x"])
    await b.machine.start()
    await settle(60)
    with pytest.raises(HolonError, match="no longer has it"):
        await b.attachment.read("x")


async def test_a_file_goes_with_the_last_event_that_names_it_or_unsent_after_a_day(cluster):
    a, b = await cluster.pair()
    await a.attachment.add("unsent", "1")
    await a.attachment.upload(describe(noise(MIB)), 0, b64encode(noise(MIB)[:CHUNK_BYTES]))
    await a.send("birch", files=[await a.attachment.add("sent", "2")])
    await settle()
    await b.machine.crash()
    a.machine.clock.slept_ms += 2 * 86_400_000
    await settle(30)
    assert (await only_file(a)).name == "sent"
    await a.apply('[retention]\nage = "1h"')
    for _ in range(3):
        await a.emit("tick")
        a.machine.clock.slept_ms += 2 * 3_600_000
        await settle(70)
    left = a.machine.store.contents()
    assert [table.name for table in tables_in(records) if table.name in left] == [records.COUNTS.name]
    assert (await a.attachment.list()).used_bytes == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"name": "../x", "text": ""}, "no slash"),
        ({"name": "x"}, "needs its content"),
        ({"name": "x", "text": "x" * (4 * MIB + 1)}, "attachment.upload"),
    ],
    ids=range(3),
)
async def test_a_mistake_names_its_cause(cluster, arguments, words):
    with pytest.raises(HolonError, match=words):
        await (await cluster.holon("alder")).attachment.add(**arguments)


async def test_code_needs_to_be_able_to_read_a_file_to_send_it(cluster):
    a, b = await cluster.pair()
    await a.attachment.add("bom.txt", base64=b64encode("Grüße".encode("utf-16")))
    denied = await a.code("send('birch', files=['bom.txt'])", may=["send"], only=True)
    assert "attachment.read" in denied.error.message
    await a.code("send('birch', files=[attachment.add('up.txt', attachment.read('bom.txt').upper())])")
    await settle()
    assert await b.attachment.read("up.txt") == "GRÜSSE"
