"""A slow link is not a dead one. The path here buffers without limit, as a modem or a relay may."""

import math
import random

import pytest
import trio

from holon_node.peering.channels import link
from holon_node.peering.channels.links import Links
from holon_protocol import frames, limits
from holon_protocol.errors import Invalid
from tests.kit import ports
from tests.kit.cluster import settle

SLOW = 4000  # bytes a second: 32 kbit/s


@pytest.fixture
def rates(cluster, monkeypatch):
    """Bytes a second, by the sender's IP."""
    rates, inlets = {}, {}

    async def carry(wire, outlet):
        async for sent_at, data in outlet:
            await trio.sleep_until(sent_at + cluster.lan.delay_s)
            for start in range(0, len(data), 1400):
                await trio.sleep(
                    len(packet := data[start : start + 1400]) / rates.get(wire.owner.ip, math.inf)
                )
                if wire in cluster.lan.wires:
                    wire.other.inlet.send_nowait(packet)

    async def send(wire, data):
        if wire not in inlets:
            inlets[wire], outlet = trio.open_memory_channel(math.inf)
            cluster.nursery.start_soon(carry, wire, outlet)
        cluster.lan.traffic.append((wire.owner.ip, wire.remote_ip, wire, data))
        await inlets[wire].send((trio.current_time(), data))

    monkeypatch.setattr(ports.Wire, "send", send)
    return rates


async def pair(cluster, rates, *speeds):
    both = await cluster.pair("message,stop")
    await settle()
    rates.update(zip((each.machine.ip for each in both), speeds, strict=True))
    cluster.lan.delay_s = 0.1
    await settle(12)
    cluster.lan.traffic.clear()
    cluster.lan.dialled.clear()
    return both


def text_of(size):
    return random.Random(size).randbytes(size // 2).hex()


async def seconds_to_stop(holon):
    began = trio.current_time()
    stopped = await holon.machine.node.stop_all()
    assert [each.outcome for each in stopped.holons] == ["safe"]
    return trio.current_time() - began


@pytest.mark.parametrize("back", [SLOW, 10**7])
@pytest.mark.parametrize("sizes", [[300_000], [2_000_000], [200] * 400])
async def test_much_data_arrives_once_on_the_same_link_and_stop_all_passes_it_both_ways(
    cluster, rates, sizes, back
):
    alder, birch = await pair(cluster, rates, SLOW, back)
    for size in sizes:
        await alder.send("birch", "readings", data={"rows": text_of(size)})
    await settle(20)
    assert await seconds_to_stop(alder) < 3.5
    assert await seconds_to_stop(birch) < 3.5
    assert len(await birch.texts()) < len(sizes)
    assert not [each for each in (await alder.machine.node.doctor()).findings if "acknowledg" in each.text]
    needed_bytes = sum(sizes) + 400 * len(sizes)
    await settle(1.15 * needed_bytes / SLOW - 20)
    assert len(await birch.texts()) == len(sizes) and not cluster.lan.dialled
    assert (
        sum(len(data) for ip, *_, data in cluster.lan.traffic if ip == alder.machine.ip) < 1.15 * needed_bytes
    )


async def test_large_messages_cross_on_a_link_that_is_slow_both_ways(cluster, rates):
    alder, birch = await pair(cluster, rates, SLOW, SLOW)
    await alder.send("birch", "readings", data={"rows": text_of(300_000)})
    await birch.send("alder", "readings", data={"rows": text_of(300_000)})
    await settle(20)
    assert await seconds_to_stop(alder) < 5
    await settle(75)
    assert await alder.texts() == await birch.texts() == ["readings"] and not cluster.lan.dialled


async def test_a_slow_way_back_that_is_full_does_not_slow_the_fast_way(cluster, rates):
    alder, birch = await pair(cluster, rates, 10**6, SLOW)
    await birch.send("alder", "readings", data={"rows": text_of(300_000)})
    await settle(5)
    await alder.send("birch", "readings", data={"rows": text_of(300_000)})
    await settle(25)  # a window of 4 KiB for each of its round trips would take two minutes
    assert await birch.texts() == ["readings"]


async def test_a_fast_link_with_a_long_round_trip_soon_runs_at_full_speed(cluster, rates):
    alder, birch = await pair(cluster, rates, 10**7, 10**7)
    await alder.send("birch", "readings", data={"rows": text_of(2_000_000)})
    await settle(12 * 0.2)
    assert await birch.texts() == ["readings"]


async def test_a_peer_that_takes_no_fragments_gets_whole_frames(cluster, rates, monkeypatch):
    monkeypatch.setattr(link.frames, "FRAGMENTS", "not offered")
    alder, birch = await pair(cluster, rates, SLOW, SLOW)
    await alder.send("birch", "readings", data={"rows": text_of(300_000)})
    await settle(80)
    assert await birch.texts() == ["readings"] and not cluster.lan.dialled
    assert not any(b"fragment" in data for *_, data in cluster.lan.traffic)


async def test_a_question_waits_for_a_slow_link_and_no_longer(cluster, rates):
    alder, _ = await pair(cluster, rates, SLOW, SLOW)
    (line,) = alder.machine.runtime.part(Links).up.values()
    await alder.send("birch", "readings", data={"rows": text_of(300_000)})
    await settle()
    began, patience = trio.current_time(), link.Patience(line.link, 5)
    while patience.lasts():
        await trio.sleep_until(patience.deadline)
    assert 75 < trio.current_time() - began < 95


async def test_a_peer_that_freezes_in_a_transfer_is_noticed_as_soon_as_ever(cluster, rates):
    alder, birch = await pair(cluster, rates, SLOW, SLOW)
    await alder.send("birch", "readings", data={"rows": text_of(300_000)})
    await settle(10)
    (line,) = (up := alder.machine.runtime.part(Links).up).values()
    rates[birch.machine.ip] = 1e-6
    await settle(link.SILENCE_S + 1)
    assert line not in up.values()


def test_a_frame_that_lacks_a_fragment_is_dropped_and_the_next_is_whole():
    packed, splitter = frames.pack(frames.Carried(signed=bytes(range(200)))), frames.Splitter()
    first, second, last = (
        frames.unpack(frames.pack_fragment(packed, *span)[4:]) for span in [(0, 70), (70, 140), (140, 999)]
    )
    joined = [
        splitter.join(each, limits.FRAME_BYTES) for each in (first, last, second, first, first, second, last)
    ]
    assert joined == [None] * 6 + [packed[4:]]
    splitter.join(first, 100)
    with pytest.raises(Invalid, match="more than 100 bytes"):
        splitter.join(second, 100)
