"""A damaged envelope in the outbox is noticed, and never holds up those behind it."""

import pytest

from holon_node.core.damage import damaged
from holon_node.core.operations import Call
from holon_node.peering.channels import damaged_envelopes
from tests.kit.cluster import settle

TEXTS = ["first", "a needle", "last"]


def flip(store, table):
    (key,) = (key for key, value in store.tables[table].items() if b"a needle" in value)
    store.tables[table][key] = store.tables[table][key].replace(b"a needle", b"a noodle")


def vanish(store, table):
    store.tables[table] = {k: value for k, value in store.tables[table].items() if b"a needle" not in value}


def make_unreadable(store, table):
    """As a bad page is: no scan passes it, and its rows can be read again only once they are rewritten."""
    get, scan = store.get, store.scan

    def checked(name, value):
        if name == table and value is bad:
            raise damaged("A page is damaged.")
        return value

    (bad,) = (value for value in store.tables[table].values() if b"a needle" in value)
    store.get = lambda name, key: checked(name, get(name, key))
    store.scan = lambda name, *bounds: ((key, checked(name, value)) for key, value in scan(name, *bounds))


each_damage = pytest.mark.parametrize("spoil", [flip, vanish, make_unreadable])


async def queued(cluster, texts):
    a, b = await cluster.pair()
    await b.machine.stop()
    for text in texts:
        await a.send("birch", text)
    return a, b


@each_damage
async def test_it_is_reported_and_then_sent_whole_from_the_history(cluster, spoil):
    a, b = await queued(cluster, TEXTS)
    spoil(a.machine.store, "outbox")
    assert not (await a.verify()).ok
    assert any("The store is damaged" in each.text for each in (await a.machine.node.doctor()).findings)
    await b.machine.start()
    await settle(120)
    assert await b.texts() == TEXTS
    (alert,) = await a.history("channel.damaged")
    assert (alert.data["restored"], alert.data["lost"]) == (1, 0) and (await a.verify()).ok


@each_damage
@pytest.mark.parametrize("texts", [TEXTS, TEXTS[:2], TEXTS[1:]])
async def test_one_that_the_history_lacks_is_skipped_and_both_sides_say_so(cluster, spoil, texts):
    a, b = await queued(cluster, texts)
    spoil(a.machine.store, "outbox")
    a.machine.store.tables["sent_as"].clear()
    await b.machine.start()
    await settle(120)
    await a.send("birch", "later")
    await settle()
    assert await b.texts() == [each for each in (*texts, "later") if each != "a needle"]
    assert [each.data["lost"] for each in await a.history("channel.damaged")] == [1]
    assert len(await b.history("channel.gap")) == 1 and (await a.standing()).undelivered == 0


@each_damage
async def test_one_that_the_peer_already_has_is_not_taken_for_a_clones(cluster, spoil):
    a, b = await queued(cluster, TEXTS[:2])
    unacknowledged = a.machine.store.contents()
    await b.machine.start()
    await settle(120)
    await a.machine.crash()
    a.machine.store.restore(unacknowledged)
    spoil(a.machine.store, "outbox")
    await a.machine.start()
    await a.send("birch", "last")
    await settle(120)
    assert await b.texts() == TEXTS and (await a.standing()).health == "ok"


async def test_sound_envelopes_are_not_given_up_because_the_table_of_seats_is_lost(cluster):
    a, _ = await queued(cluster, TEXTS)
    a.machine.store.tables["seats"].clear()
    a.machine.runtime.view.forget()
    await Call(a.machine.runtime, a.id).decide(damaged_envelopes.clear_fronts)
    assert (await a.standing()).undelivered == len(TEXTS)
