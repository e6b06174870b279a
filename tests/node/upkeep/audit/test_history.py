import cbor2
import pytest
import trio

from holon_node import HolonError
from holon_node.core import events
from holon_protocol import chain
from tests.kit.cluster import settle


async def test_filters_and_pages_return_each_match_once(cluster, monkeypatch):
    monkeypatch.setattr(events, "PAGE_EVENTS", 3)
    a = await cluster.holon("alder")
    for number in range(10):
        await a.emit(
            f"bed.{'wet' if number % 2 else 'wetter'}", {"n": number}, streams=["all", f"s{number % 3}"]
        )

    async def numbers(*type, **wanted):
        return [event.data["n"] for event in await a.history(*type, **wanted)]

    assert await numbers("bed.*") == await numbers(stream="all") == list(range(10))
    assert await numbers("bed.wet") == [1, 3, 5, 7, 9]
    assert await numbers("bed.wet", stream="s0") == [3, 9]
    assert await numbers("bed") == await numbers(stream="s") == []


async def test_a_follower_sees_only_what_is_on_disk_and_misses_nothing(cluster):
    a = await cluster.holon("alder")
    seen = []

    async def follow():
        async for event in a.follow(type="note"):
            seen.append(event.data["n"])

    await a.emit("note", {"n": 0})
    cluster.nursery.start_soon(follow)
    a.machine.store.full = True
    with pytest.raises(HolonError):
        await a.emit("note", {"n": "never stored"})
    a.machine.store.full = False
    for number in range(1, 4):
        await trio.sleep(1799.9995)
        await a.emit("note", {"n": number})
    await settle()
    assert seen == [0, 1, 2, 3]


async def test_why_follows_causes_back_to_the_envelope(cluster):
    a, b = await cluster.pair()
    sent = await a.send("birch", "The bed is dry")
    await settle()
    (received,) = await b.history("message.received")
    await b.emit("unrelated")
    decided = await b.emit("decided", cause=received.seq)
    causes = await b.why((await b.send("alder", "On my way", cause=decided.seq)).seq)
    assert [event.type for event in causes] == ["message.received", "decided", "message.sent"]
    assert (causes[0].cause.holon, causes[0].cause.their_event) == (a.id, sent.seq)


@pytest.mark.parametrize("type", ["message.received", "task.completed", "charter.changed", "bad type", ""])
async def test_the_owner_cannot_emit_what_only_the_node_records(cluster, type):
    with pytest.raises(HolonError, match=r"Only the node records|use 1 to 64"):
        await (await cluster.holon("alder")).emit(type)


@pytest.fixture
async def written(cluster):
    a, b = await cluster.pair()
    await a.send("birch", "hello")
    await b.emit("note")
    await settle()
    await b.emit("note")
    assert (await b.verify()).ok
    return b, b.machine.store.tables


async def test_any_flipped_byte_in_a_stored_event_fails_verify_at_that_event(written):
    holon, tables = written
    (event,) = await holon.history("message.received")
    key = sorted(tables["events"])[event.seq - 1]
    whole = tables["events"][key]
    for place in range(len(whole)):
        tables["events"][key] = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        assert (await holon.verify()).holons[0].broken_at == event.seq


async def test_any_flipped_byte_in_the_head_fails_verify(written):
    holon, tables = written
    ((key, whole),) = tables["heads"].items()
    for place in range(len(whole)):
        tables["heads"][key] = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        assert not (await holon.verify()).ok


@pytest.mark.parametrize("place", [0, 2, -1])
async def test_a_removed_event_fails_verify(written, place):
    holon, tables = written
    key = sorted(tables["events"])[place]
    del tables["events"][key]
    assert (await holon.verify()).holons[0].broken_at == int.from_bytes(key[-8:])


async def test_a_chain_rewritten_without_the_key_fails_verify(written):
    holon, tables = written
    chain_hash = chain.origin(holon.id)
    for key, stored in sorted(tables["events"].items()):
        event = stored[32:].replace(b"note", b"nope")
        chain_hash = chain.extend(chain_hash, event)
        tables["events"][key] = chain_hash + event
    assert "rewritten" in (await holon.verify()).holons[0].problem
    ((key, head),) = tables["heads"].items()
    seq, _, signed = cbor2.loads(head)
    tables["heads"][key] = cbor2.dumps([seq, chain_hash, signed])
    assert not (await holon.verify()).ok


async def test_a_damaged_event_is_named_and_the_rest_can_be_read(written):
    holon, tables = written
    tables["events"][sorted(tables["events"])[0]] = bytes(40)
    with pytest.raises(HolonError, match=r"Event 1 is damaged.*--after 1"):
        await holon.events()
    assert (await holon.events(after=1)).events[0].seq == 2
