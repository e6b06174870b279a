"""A wire between two hosts that behave, over a path that may not."""

import gc
import os
import weakref

import pytest
import trio
import trio.testing
from libp2p.network.connection.swarm_connection import SwarmConn
from libp2p.network.swarm import Swarm
from libp2p.stream_muxer.yamux.yamux import DEFAULT_WINDOW_SIZE, Yamux

from holon_node.adapters.network import repairs
from holon_node.adapters.network.interfaces import POLL_INTERFACES_S
from holon_node.core.ports import Unreachable
from tests.node.adapters.network.hosts import (
    PATIENCE_S,
    Relay,
    carries,
    data_frame,
    link,
    linked,
    read,
    running_host,
    serving,
    still_serves,
    until,
)


async def test_megabytes_pass_whole_and_the_window_does_not_grow():
    async with linked() as pair:
        await carries(pair.near, pair.far, os.urandom(16 * DEFAULT_WINDOW_SIZE))
        assert pair.far._stream.target_recv_window == DEFAULT_WINDOW_SIZE
        assert pair.near._stream.send_window <= DEFAULT_WINDOW_SIZE


async def test_a_widened_window_triples_once_and_may_be_filled_unread():
    data = os.urandom(3 * DEFAULT_WINDOW_SIZE)
    async with linked() as pair:
        for _ in range(2):
            pair.far.widen()
            await carries(pair.near, pair.far, bytes(DEFAULT_WINDOW_SIZE // 4))
        await until(lambda: pair.near._stream.send_window > 2 * DEFAULT_WINDOW_SIZE)
        await carries(pair.far, pair.near)  # any other update comes ahead of this
        window = pair.near._stream.send_window
        assert window <= len(data)
        await pair.near.send(data[:window])
        await until(lambda: sum(map(len, pair.far.connection.stream_buffers.values())) == window)
        assert await read(pair.far, window) == data[:window]


async def test_small_reads_send_no_window_updates():
    async with linked() as pair:
        before = pair.near._stream.send_window
        await carries(pair.near, pair.far, bytes(100))
        await carries(pair.far, pair.near)  # an update would have come ahead of this
        assert pair.near._stream.send_window == before - 100


async def test_a_large_write_passes_a_path_of_small_packets():
    async with running_host() as caller, running_host() as host:
        relay = Relay(host, piece_bytes=256)
        async with serving(relay.serve) as address:
            await carries(*await link(caller, host, address), os.urandom(70_000))


async def test_a_send_waits_for_a_reader_that_is_busy(clock):
    data = os.urandom(2 * DEFAULT_WINDOW_SIZE)
    async with linked() as pair, trio.open_nursery() as nursery:
        nursery.start_soon(pair.near.send, data)
        await until(lambda: sum(map(len, pair.far.connection.stream_buffers.values())) > 250_000)
        await trio.sleep(0.05)
        clock.jump(20)
        await trio.sleep(0.05)
        assert await read(pair.far, len(data)) == data


async def test_a_send_that_waits_fails_when_the_other_end_hangs_up():
    async def hang_up():
        await until(lambda: not pair.near._stream.send_window)
        await pair.far.aclose()

    async with linked() as pair, trio.open_nursery() as nursery:
        nursery.start_soon(hang_up)
        with trio.fail_after(PATIENCE_S), pytest.raises(Unreachable):
            await pair.near.send(bytes(2 * DEFAULT_WINDOW_SIZE))


async def test_a_send_on_a_closed_wire_fails():
    async with linked() as pair:
        await pair.near.aclose()
        with pytest.raises(Unreachable):
            await pair.near.send(b"too late")
        assert await pair.far.receive() == b""


async def test_a_write_that_is_cancelled_at_any_step_does_not_break_the_connection():
    async with linked() as pair:
        for steps in range(30):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(pair.near.send, b".")
                for _ in range(steps):
                    await trio.lowlevel.checkpoint()
                nursery.cancel_scope.cancel()
            await pair.near.send(b"!")
            while not (await read(pair.far, 1)).endswith(b"!"):
                pass


async def test_a_connection_that_takes_no_more_bytes_is_dropped(monkeypatch):
    async with running_host() as caller, running_host() as host:
        relay = Relay(host, piece_bytes=65536)
        async with serving(relay.serve) as address:
            near, _ = await link(caller, host, address)
            relay.blocked = True
            monkeypatch.setattr(repairs, "STALL_S", 0.2)
            monkeypatch.setattr(repairs, "SLOWEST_BYTES_PER_S", 10**9)
            # Past the window, which is smaller than the system's buffers.
            with (
                trio.fail_after(PATIENCE_S),
                pytest.raises(trio.BrokenResourceError, match="stopped reading"),
            ):
                for _ in range(10_000):
                    await near.connection._write_frame(data_frame(1, bytes(60_000)))
            assert await near.receive() == b""


async def test_a_closed_connection_gives_back_its_slot_and_its_memory():
    async with running_host() as caller, running_host() as host:
        near, far = await link(caller, host)
        traces = [weakref.ref(each) for each in (near.connection, far.connection, far.connection.peer_id)]
        await near.aclose()
        await far.aclose()
        del near, far

        def freed():
            gc.collect()
            return not any(trace() for trace in traces)

        await until(lambda: not host._swarm._inbound_limiter.borrowed_tokens)
        await until(freed)


async def test_an_idle_wire_stays_open_and_sets_no_timer(clock):
    async with linked() as pair:
        clock.jump(2 * repairs.STALL_S)
        await carries(pair.near, pair.far)
        await trio.testing.wait_all_tasks_blocked()
        assert trio.lowlevel.current_statistics().seconds_to_next_deadline == float("inf")


async def test_a_host_that_loses_an_address_hangs_up_on_other_machines_only(monkeypatch, clock):
    async with linked() as pair, trio.open_nursery() as nursery:
        distant_near, distant_far = await link(pair.caller, pair.host)
        monkeypatch.setattr(distant_far.connection, "get_remote_address", lambda: ("192.0.2.1", 7654))
        nursery.start_soon(pair.host._hang_up_on_losing_an_address)
        await trio.testing.wait_all_tasks_blocked()
        monkeypatch.setattr(pair.host, "addresses", list)
        clock.jump(POLL_INTERFACES_S)
        with trio.fail_after(PATIENCE_S):
            assert await distant_near.receive() == b""
        await carries(pair.near, pair.far)
        nursery.cancel_scope.cancel()


async def test_libp2p_never_chooses_connections_to_drop(monkeypatch):
    pruned = []

    async def prune(swarm):
        pruned.append(swarm)

    monkeypatch.setattr(Swarm, "_prune_in_background", prune)
    async with linked() as pair:
        await carries(pair.near, pair.far)
    assert not pruned


@pytest.mark.parametrize(("owner", "name"), [(Yamux, "handle_incoming"), (SwarmConn, "_handle_muxed_stream")])
async def test_a_fault_in_one_connection_ends_only_that_connection(monkeypatch, owner, name):
    async def fault(*_):
        await trio.sleep(0.01)
        raise RuntimeError("a defect in libp2p")

    async with linked() as pair:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, fault)
            with trio.fail_after(PATIENCE_S), pytest.raises(Unreachable):
                await link(pair.caller, pair.host)
        await until(lambda: pair.host._swarm._inbound_limiter.borrowed_tokens == 1)
        await until(lambda: len(pair.host._swarm.get_connections()) == 1)
        await carries(pair.near, pair.far)
        await still_serves(pair.host)
