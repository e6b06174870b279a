"""Kademlia on real sockets, with a test for each of libp2p's defects there."""

from types import SimpleNamespace

import pytest
import trio
import trio.testing
from libp2p.crypto.ed25519 import create_new_key_pair
from libp2p.kad_dht import common
from libp2p.kad_dht.utils import sort_peer_ids_by_distance
from libp2p.peer.id import ID
from libp2p.peer.peerinfo import PeerInfo
from libp2p.peer.peerstore import create_signed_peer_record
from libp2p.protocol_muxer.exceptions import MultiselectClientError
from multiaddr import Multiaddr

from holon_node.adapters.network import contacts, dht
from holon_node.adapters.network.streams import open_stream
from tests.node.adapters.network.hosts import running_host, until
from tests.node.adapters.network.overlays import Records, enter, hosts, serve, streams_of, visit


async def test_a_value_spreads_beyond_the_way_in_and_outlasts_it():
    async with hosts(4) as (first, second, writer, reader):
        async with running_host() as way_in:
            for host in (way_in, first, second):
                serve(host, records=Records())
            for host in (first, second):
                await enter(host, way_in).introduce()
            assert await enter(writer, way_in).put("/holon/a", b"here") == 3
            assert await enter(reader, way_in).get("/holon/a") == [b"here"] * 3
            assert way_in.overlay().load().dht_nodes == 2  # those that only ask are not in it
        assert await reader.overlay().get("/holon/a") == [b"here"] * 2


async def test_a_lookup_sees_the_newer_value_and_a_refused_one_is_not_counted():
    async with hosts(3) as (way_in, writer, reader):
        serve(way_in, records=Records())
        for value in (b"old", b"new", b"new"):
            assert await enter(writer, way_in).put("/holon/a", value) == 1
            assert await enter(reader, way_in).get("/holon/a") == [value]
        assert await writer.overlay().put("/holon/a", b"forged") == 0
        assert await writer.overlay().put("/holon/a", bytes(dht.QUESTION_BYTES)) == 0


async def test_many_lookups_at_once_are_all_answered_and_leave_nothing_open(clock):
    async with hosts(6) as (way_in, *readers):
        serve(way_in, records=Records({"/holon/a": b"here"}))
        found = []

        async def look_up(overlay):
            found.extend(await overlay.get("/holon/a"))

        async with trio.open_nursery() as nursery:
            for overlay in [enter(each, way_in) for each in readers] * 8:
                nursery.start_soon(look_up, overlay)
        assert len(found) == 40
        await until(lambda: not streams_of(way_in, *readers))
        for _ in range(2):
            clock.jump(dht.IDLE_S)
            await trio.testing.wait_all_tasks_blocked()
        await until(lambda: not way_in._swarm.get_connections())


async def test_only_the_allow_list_is_answered_and_a_way_in_that_failed_is_tried_again():
    async with hosts(2) as (way_in, reader):
        records = Records({"/holon/a": b"here"})
        assert await enter(reader, way_in).get("/holon/a") == []
        serve(way_in, records=records, admits=lambda node: False)
        assert await reader.overlay().get("/holon/a") == []
        serve(way_in, records=records)
        assert await reader.overlay().get("/holon/a") == [b"here"]


async def test_it_does_not_speak_the_public_dht_and_keeps_no_provider_records():
    async with hosts(2) as (way_in, other):
        serve(way_in, records=Records())
        with pytest.raises(MultiselectClientError):
            await open_stream((await visit(other, way_in)).connection, common.PROTOCOL_ID)
        providers = way_in.overlay()._dht._kad.provider_store
        providers.add_provider(b"key", PeerInfo(other._swarm.self_id, [Multiaddr(other.addresses()[0])]))
        assert providers.size() == 0


def book(way_in):
    made = contacts.Contacts(ID(b"own"), lambda peer: None)
    made.name({ID(b"way in"): f"/ip4/{way_in}/tcp/1"})
    return made


def addresses(*ips):
    return [Multiaddr(f"/ip4/{ip}/tcp/1") for ip in ips]


@pytest.mark.parametrize(
    ("way_in", "kept"), [("192.0.0.9", ["192.0.0.10"]), ("10.0.0.1", ["10.0.0.2", "192.0.0.10"])]
)
def test_hearsay_leads_into_a_private_network_only_from_one(way_in, kept):
    """Nothing is dialled here. The two 192.0.0 addresses stand for public ones.

    Dialling a local address on a stranger's word, as reported at
    https://github.com/fetchai/uAgents/issues/854
    """
    known = book(way_in)
    known.add_addrs(ID(b"other"), addresses("127.0.0.1", "169.254.7.7", "10.0.0.2", "192.0.0.10"), 0)
    assert known.addrs(ID(b"other")) == addresses(*kept)
    known.name({})
    assert known.addrs(ID(b"other")) == []


def test_a_caller_is_believed_about_its_own_ip_even_after_its_clock_went_back():
    known, keys = book("10.0.0.1"), create_new_key_pair()
    peer = ID.from_pubkey(keys.public_key)
    older, newer = (
        create_signed_peer_record(peer, addresses(ip, "10.0.0.9"), keys.private_key)
        for ip in ("10.0.0.2", "10.0.0.3")
    )
    for record, ip in ((newer, "10.0.0.3"), (older, "10.0.0.2")):
        known.heard_from(SimpleNamespace(peer_id=peer, get_remote_address=lambda ip=ip: (ip, 1)))
        assert known.consume_peer_record(record, 0)
        known.add_addrs(peer, addresses("10.0.0.8"), 0)
        assert known.addrs(peer) == addresses(ip)


def test_the_address_book_is_bounded_and_keeps_the_nearest():
    known = book("10.0.0.1")
    peers = sort_peer_ids_by_distance(b"own", [ID(b"%d" % n) for n in range(2 * contacts.NODES)])
    for peer in peers:
        known.add_addrs(peer, addresses("10.0.0.2"), 0)
    assert sum(bool(known.addrs(peer)) for peer in peers) == contacts.NODES
    assert all(known.addrs(peer) for peer in peers[:20])
