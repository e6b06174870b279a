"""Sends that wait for the writer together are decided together, and no caller can tell."""

from functools import partial

import pytest
import trio

from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.peering.channels import outbox
from holon_node.work.messages import operations
from tests.kit.cluster import settle


@pytest.fixture
def posted(monkeypatch):
    """How many messages each decision put in the outbox, or tried to."""
    counts, post_all = [], outbox.post_all

    def counting(step, peer, kind, contents, **options):
        counts.extend([len(contents)] * (kind == "message"))
        return post_all(step, peer, kind, contents, **options)

    monkeypatch.setattr(outbox, "post_all", counting)
    return counts


async def together(holon, *calls, withdrawn=()):
    """Queues the calls in order behind a slow commit. Returns each one's result or error."""
    results, scopes = {}, [trio.CancelScope() for _ in calls]

    async def make(index):
        with scopes[index]:
            try:
                results[index] = await calls[index]()
            except HolonError as error:
                results[index] = error

    async with trio.open_nursery() as nursery:
        nursery.start_soon(holon.emit, "note")
        for index in range(len(calls)):
            await trio.sleep(1e-6)
            nursery.start_soon(make, index)
        await trio.sleep(1e-6)
        for index in withdrawn:
            scopes[index].cancel()
    await settle()
    return [results.get(index) for index in range(len(calls))]


def sends(holon, *texts, **options):
    return [partial(holon.send, "birch", text, **options) for text in texts]


async def test_each_caller_gets_its_own_event_in_the_order_of_the_calls(cluster, posted):
    a, b = await cluster.pair()
    texts = [str(n) for n in range(70)]
    results = await together(a, *sends(a, *texts))
    assert posted == [64, 6] and await b.texts() == texts
    assert [(each.seq, each.count) for each in results] == [
        (each.seq, 1) for each in await a.history("message.sent")
    ]


async def test_one_callers_error_is_its_alone(cluster):
    a, b = await cluster.pair()
    calls = [*sends(a, "one"), *sends(a, "two", "two", "other", key="k"), *sends(a, "three")]
    one, two, again, other, three = await together(a, *calls)
    assert "already used" in other.problem and again == two and (one.seq + 2, two.seq + 1) == (three.seq,) * 2
    assert await b.texts() == ["one", "two", "three"]


async def test_a_key_that_comes_twice_in_one_decision_sends_once(cluster, posted):
    a, b = await cluster.pair()
    one, two, again = await together(a, *sends(a, "one"), *sends(a, "two", "two", key="k"))
    assert posted == [2] and again == two != one and await b.texts() == ["one", "two"]


async def test_those_that_fit_in_a_full_outbox_are_sent(cluster, monkeypatch):
    a, b = await cluster.pair()
    monkeypatch.setattr(outbox, "ENVELOPES", 2)
    results = await together(a, *sends(a, "one", "two", "three"))
    assert "limit" in results[2].problem and await b.texts() == ["one", "two"]


async def test_a_caller_that_gave_up_before_the_decision_sends_nothing(cluster):
    a, b = await cluster.pair()
    await together(a, *sends(a, "one", "two", "three", "four"), withdrawn=(0, 2))
    assert await b.texts() == ["two", "four"]


async def test_calls_that_differ_in_more_than_their_message_are_decided_apart(cluster, posted):
    a, _ = await cluster.pair()
    await cluster.connect(a, await cluster.holon("cedar"))
    as_code = Call(a.machine.runtime, a.id, "plugin:tally")
    others = [
        *sends(a, "expiring", expires="1h"),
        *sends(a, "caused", cause=1),
        *sends(a, "large" * 4000),
        *sends(a, "much data", data=list(range(300))),
        partial(a.send, "cedar", "elsewhere"),
        partial(operations.send.run, as_code, {"peer": "birch", "text": "by code"}),
        partial(a.emit, "note"),
    ]
    await together(a, *(call for other in others for call in (*sends(a, "plain"), other)), *sends(a, "plain"))
    assert posted == [1] * 14
