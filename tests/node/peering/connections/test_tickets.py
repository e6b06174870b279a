"""Pairing by ticket, and saying which thing went wrong when it fails."""

import textwrap
from contextlib import suppress

import pytest
import trio

from holon_node import HolonError
from holon_node.peering.connections import outgoing, tickets
from tests.kit.cluster import settle


@pytest.fixture
async def two(cluster):
    return await cluster.holon("alder", purpose="Grow", domains=["Beds"]), await cluster.holon("birch")


async def test_a_ticket_connects_both_sides_with_independent_permissions(two):
    a, b = two
    ticket = (await a.invite(allow="message,task:water")).ticket
    joined = await b.join("\n ".join(textwrap.wrap(ticket.upper(), 20)), allow="none")
    assert (joined.name, joined.id, joined.online) == ("alder", a.id, True)
    assert (joined.charter.purpose, joined.charter.domains) == ("Grow", ("beds",))
    assert (joined.allowed, joined.granted) == ((), ("message", "task:water"))
    guest = await a.peer(b)
    assert (guest.allowed, guest.granted) == (("message", "task:water"), ())


async def test_the_refusal_of_a_used_ticket_says_that_it_was_used(cluster, two):
    """Pairing that failed without saying why, as reported at
    https://github.com/syncthing/syncthing/issues/2408
    """
    a, b = two
    ticket = (await a.invite()).ticket
    await b.join(ticket)
    late = await cluster.holon("cedar")
    with pytest.raises(HolonError, match="already been used"):
        await late.join(ticket)
    assert [peer.id for peer in await a.peers(all=True)] == [b.id]
    assert await late.peers() == []


async def test_a_typo_anywhere_in_a_ticket_is_named_before_any_dial(cluster, two):
    """Pairing that failed without saying why, as reported at
    https://github.com/syncthing/syncthing/issues/2408
    """
    a, b = two
    ticket = (await a.invite()).ticket
    for place in range(len("holon1"), len(ticket)):
        with pytest.raises(HolonError, match="typo"):
            await b.join(ticket[:place] + ("a" if ticket[place] != "a" else "b") + ticket[place + 1 :])
    assert not cluster.lan.dialled


async def test_a_closed_port_is_named_and_the_ticket_stays_good(two):
    """Pairing that failed without saying why, as reported at
    https://github.com/syncthing/syncthing/issues/2408
    """
    a, b = two
    ticket = (await a.invite()).ticket
    await a.machine.crash()
    with pytest.raises(HolonError, match=f"{a.machine.ip}.*the port is closed"):
        await b.join(ticket)
    assert await b.peers(all=True) == []
    await a.machine.start()
    assert (await b.join(ticket)).online


async def test_a_connection_that_awaits_approval_says_so(two):
    """Pairing that failed without saying why, as reported at
    https://github.com/syncthing/syncthing/issues/2408
    """
    a, b = two
    asked = await b.connect(a.id, at=(await a.machine.node.status()).addresses[0])
    assert asked.state == "requested"
    with pytest.raises(HolonError, match=r"not connected.*yet to run `holon-node approve`"):
        await b.send(a.id, "hello")


async def test_an_expired_ticket_is_named_even_if_the_clock_went_back(two):
    a, b = two
    ticket = (await a.invite(expires="1h")).ticket
    await settle(3601)
    a.machine.clock.set(0)
    with pytest.raises(HolonError, match="has expired"):
        await b.join(ticket)


async def test_two_guests_racing_for_one_ticket_leave_one_peer(cluster, two):
    a, b = two
    ticket = (await a.invite()).ticket
    outcomes = []

    async def join(guest):
        try:
            outcomes.append((await guest.join(ticket)).state)
        except HolonError as error:
            outcomes.append(error.code)

    guests = b, await cluster.holon("cedar")
    async with trio.open_nursery() as nursery:
        for guest in guests:
            nursery.start_soon(join, guest)
    assert sorted(outcomes) == ["connected", "refused"]
    assert len(await a.peers()) == 1


async def test_joining_again_is_harmless_and_a_fresh_ticket_adds_permissions(two):
    a, b = two
    ticket = (await a.invite()).ticket
    await b.join(ticket)
    await b.join(ticket)
    assert len(await a.history("connection.established")) == 1
    assert (await b.join((await a.invite(allow="task")).ticket)).granted == ("message", "task")


async def test_a_used_ticket_does_not_undo_a_disconnect(two):
    a, b = two
    ticket = (await a.invite()).ticket
    await b.join(ticket)
    await a.disconnect("birch")
    await settle()
    with pytest.raises(HolonError, match="already been used"):
        await b.join(ticket)


async def test_a_join_that_got_no_answer_completes_by_itself(two):
    a, b = two
    ticket = (await a.invite()).ticket
    a.machine.store.full = True
    with pytest.raises(HolonError, match="goes on asking"):
        await b.join(ticket)
    a.machine.store.full = False
    await b.machine.restart()
    await settle(outgoing.ANSWER_S)
    assert (await b.peer(a)).state == (await a.peer(b)).state == "connected"


async def test_a_holon_cannot_join_itself(two):
    with pytest.raises(HolonError, match="own ticket"):
        await two[0].join((await two[0].invite()).ticket)


async def test_open_tickets_are_bounded_and_spent_ones_make_room(two, monkeypatch):
    monkeypatch.setattr(tickets, "KEPT", 2)
    a, b = two
    first, _ = await a.invite(), await a.invite()
    with pytest.raises(HolonError, match="limit"):
        await a.invite()
    await b.join(first.ticket)
    await a.invite()
    assert len(a.machine.store.tables["tickets"]) == 2


async def test_joining_again_takes_no_permission_away(cluster):
    a, b = await cluster.pair()
    assert (await b.join((await a.invite()).ticket)).allowed == ("message", "task", "introduce")


async def test_an_answer_that_overtakes_an_older_list_of_permissions_is_not_undone_by_it(cluster):
    a, b = await cluster.pair()
    ticket = (await a.invite(allow="task")).ticket
    b.machine.store.full = True
    await a.allow("birch", "message")
    await settle(0.1)
    b.machine.store.full = False
    await b.join(ticket)
    await settle(10)
    assert (await b.peer(a)).granted == (await a.peer(b)).allowed == ("message", "task")


async def test_a_request_that_crosses_a_withdrawn_one_leaves_both_ends_alike(cluster):
    a, b = await cluster.pair()
    tickets = [(await each.invite()).ticket for each in (a, b)]
    cluster.lan.delay_s = 0.5

    async def join(holon, ticket):
        with suppress(HolonError):
            await holon.join(ticket)

    cluster.nursery.start_soon(join, a, tickets[1])
    await settle(0.1)
    await a.disconnect("birch")
    cluster.nursery.start_soon(join, b, tickets[0])
    await settle(30)
    assert (await a.peer(b)).state == (await b.peer(a)).state


async def test_a_later_request_outlasts_an_earlier_one_that_crossed_it_and_was_withdrawn(cluster):
    a, b = await cluster.pair()
    tickets = [(await each.invite()).ticket for each in (a, b, b)]
    cluster.lan.delay_s = 0.5

    async def join(holon, ticket):
        with suppress(HolonError):
            await holon.join(ticket)

    for holon, ticket in zip((b, a, a), tickets, strict=True):
        cluster.nursery.start_soon(join, holon, ticket)
        await settle(0.05)
    await b.disconnect("alder")
    await settle(30)
    assert (await a.peer(b)).state == (await b.peer(a)).state == "connected"
