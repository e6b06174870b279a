"""Requests, judged by policy or by the owner; and parting."""

import pytest
import trio

from holon_node import HolonError
from holon_node.peering.connections import handshake
from tests.kit.cluster import settle


async def ask(asker, other, **options):
    return await asker.connect(other.id, at=(await other.machine.node.status()).addresses[0], **options)


async def states(a, b):
    await settle(90)
    return (await a.peer(b)).state, (await b.peer(a)).state


async def test_the_owner_approves_while_the_asker_is_away(cluster):
    a, b = await cluster.holon("alder"), await cluster.holon("birch", purpose="Help")
    await ask(b, a, note="We met at the market")
    await b.machine.crash()
    await a.machine.restart()
    (request,) = await a.requests()
    assert (request.name, request.charter.purpose, request.note) == ("birch", "Help", "We met at the market")
    await a.approve("birch", allow="task")
    await a.send("birch", "welcome")
    await b.machine.start()
    assert await states(a, b) == ("connected", "connected")
    assert (await b.peer(a)).granted == ("task",)
    assert await b.texts() == ["welcome"]
    assert await a.requests() == []


@pytest.mark.parametrize("block", [False, True])
async def test_a_declined_holon_learns_so_and_may_ask_again_unless_blocked(cluster, block):
    a, b = await cluster.holon("alder"), await cluster.holon("birch")
    await ask(b, a)
    await b.machine.crash()
    await a.decline("birch", block=block)
    await b.machine.start()
    await settle()
    assert await b.history("connection.declined") and await a.requests() == []
    if block:
        with pytest.raises(HolonError, match="declined"):
            await b.join((await a.invite()).ticket)
    else:
        await ask(b, a)
    assert len(await a.requests()) == (not block)


@pytest.mark.parametrize(
    ("policy", "domain", "state"),
    [
        ('strangers = "accept"', "art", "connected"),
        ('strangers = "accept"\ndomains = ["water"]', "water", "connected"),
        ('strangers = "accept"\ndomains = ["water"]', "art", "requested"),
        ('introduced = "accept"', "water", "requested"),
    ],
)
async def test_policy_accepts_or_leaves_it_to_the_owner(cluster, policy, domain, state):
    a = await cluster.holon("alder", config=f'[connections]\nallow = ["task"]\n{policy}')
    asked = await ask(await cluster.holon("birch", domains=[domain]), a)
    assert (asked.state, asked.granted) == (state, ("task",) if state == "connected" else ())


async def test_a_policy_that_declines_stores_nothing(cluster):
    a, b = (
        await cluster.holon("alder", config='connections.strangers = "decline"'),
        await cluster.holon("birch"),
    )
    before = a.machine.store.contents()
    with pytest.raises(HolonError, match="policy declines"):
        await ask(b, a)
    assert a.machine.store.contents() == before


async def test_policy_does_not_let_back_in_whom_the_owner_put_out(cluster):
    a, b = (
        await cluster.holon("alder", config='connections.strangers = "accept"'),
        await cluster.holon("birch"),
    )
    await ask(b, a)
    await a.disconnect("birch")
    await settle()
    assert (await b.connect("alder")).state == "requested"


async def test_requests_that_cross_connect_both_and_either_can_end_it(cluster):
    a, b = await cluster.holon("alder"), await cluster.holon("birch")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask, a, b)
        nursery.start_soon(ask, b, a)
    assert await states(a, b) == ("connected", "connected")
    await b.disconnect("alder")
    assert await states(a, b) == ("disconnected", "disconnected")


async def test_a_late_goodbye_does_not_end_a_newer_connection(cluster):
    a, b = await cluster.pair()
    await a.machine.crash()
    await b.disconnect("alder")
    await b.machine.crash()
    await a.machine.start()
    ticket = (await a.invite()).ticket
    a.machine.store.full = True  # so that the goodbye is not taken yet
    await b.machine.start()
    await settle()
    a.machine.store.full = False
    await b.join(ticket)
    assert await states(a, b) == ("connected", "connected")
    assert (await b.standing()).undelivered == 0


async def test_approving_a_withdrawn_request_ends_disconnected_on_both_sides(cluster):
    a, b = await cluster.holon("alder"), await cluster.holon("birch")
    await ask(b, a)
    await b.disconnect(a.id)
    await a.approve("birch")
    assert await states(a, b) == ("disconnected", "disconnected")


async def test_approving_a_withdrawn_request_while_its_asker_is_away_ends_so_too(cluster):
    a, b = await cluster.holon("alder"), await cluster.holon("birch")
    await ask(b, a)
    await b.disconnect(a.id)
    await b.machine.crash()
    await a.approve("birch")
    await b.machine.start()
    assert await states(a, b) == ("disconnected", "disconnected")


@pytest.mark.parametrize("seed", range(12))
async def test_whatever_the_two_owners_do_both_sides_come_to_agree(cluster, seed):
    a, b = await cluster.pair()
    random = cluster.random
    random.seed(seed)

    async def act(one, other):
        try:
            match random.choice(
                ["connect", "connect", "approve", "approve", "decline", "disconnect", "drop", "crash"]
            ):
                case "drop":
                    cluster.lan.drop_wires(one.machine.ip)
                case "crash":
                    await one.machine.restart()
                case command:
                    with trio.move_on_after(random.choice([0.002, 0.01, 1])):
                        await getattr(one, command)(other.id)
        except HolonError:
            pass

    for _ in range(25):
        await act(*random.choice([(a, b), (b, a)]))
        await trio.sleep(random.choice([0, 0.002, 0.01, 1]))
    await settle(200)
    assert [state == "connected" for state in await states(a, b)] in ([True, True], [False, False])


async def test_a_message_that_crosses_a_disconnect_is_refused_and_its_sender_told(cluster):
    a, b = await cluster.pair()
    await b.machine.crash()
    await a.send("birch", "still there?")
    await a.machine.crash()
    await b.machine.start()
    await b.disconnect("alder", block=True)
    await a.machine.start()
    await settle()
    assert await b.texts() == []
    assert (await a.history("message.refused"))[0].data["reason"] == "not-connected"


async def test_connections_are_bounded(cluster, monkeypatch):
    monkeypatch.setattr(handshake, "CONNECTIONS", 1)
    a, _ = await cluster.pair()
    c = await cluster.holon("cedar")
    with pytest.raises(HolonError, match="too many peers"):
        await c.join((await a.invite()).ticket)
    with pytest.raises(HolonError, match="limit"):
        await a.join((await c.invite()).ticket)
