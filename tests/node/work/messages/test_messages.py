import pytest

from holon_node import HolonError
from holon_node.core import idempotency
from holon_protocol import limits
from tests.kit.cluster import settle


def nested(depth):
    return [nested(depth - 1)] if depth else 0


async def test_text_and_data_arrive_as_sent_and_name_their_cause(cluster):
    a, b = await cluster.pair()
    data = {"z": [1, -(2**63), 0.1, None, True], "é": {"": "😀"}, "deep": nested(limits.DATA_DEPTH - 1)}
    sent = await a.send("birch", "Grüße\n\x00\x1b[2J", data=data)
    await settle()
    (received,) = await b.history("message.received")
    assert received.data == {"peer": a.id, "name": "alder", "text": "Grüße\n\x00\x1b[2J", "data": data}
    assert (received.source, received.cause.holon, received.cause.their_event) == (a.id, a.id, sent.seq)


async def test_a_body_of_nearly_two_mebibytes_passes(cluster):
    a, b = await cluster.pair()
    text = "x" * (limits.BODY_BYTES - 100)
    await a.send("birch", text)
    await settle()
    assert await b.texts() == [text]


@pytest.mark.parametrize(
    ("message", "error"),
    [
        ({"text": "x" * limits.BODY_BYTES}, "too large to send.*2,097,152 is the limit"),
        ({"text": "\ud800"}, "not valid Unicode"),
        ({"data": nested(limits.DATA_DEPTH + 1)}, "nest at most 32"),
        ({"data": float("nan")}, "finite"),
        ({"data": 2**64}, "64 bits"),
        ({"data": {1: 2}}, "keys in data must be text"),
        ({"data": b"raw"}, "bytes is not JSON"),
        ({"expires": "soon"}, "'soon' is not a duration"),
        ({"cause": 999}, "no event 999"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
async def test_what_could_not_be_delivered_is_refused_at_once_and_stores_nothing(cluster, message, error):
    a, _ = await cluster.pair()
    before = a.machine.store.contents()
    with pytest.raises(HolonError, match=error):
        await a.send("birch", **message)
    assert a.machine.store.contents() == before


@pytest.mark.parametrize("name", ["nobody", "x" * 500, "did:key:nonsense", "\x1b[2J"])
async def test_an_unknown_peer_is_named_with_the_next_step(cluster, name):
    a, _ = await cluster.pair()
    with pytest.raises(HolonError, match=r"no peer called .* `holon-node peers`"):
        await a.send(name, "hello")


async def test_a_key_sends_once_across_a_restart_and_only_for_the_same_message(cluster, monkeypatch):
    monkeypatch.setattr(idempotency, "REMEMBERED_KEYS", 3)
    a, b = await cluster.pair()
    first = await a.send("birch", "once", key="k")
    await a.machine.restart()
    assert (await a.send("birch", "once", key="k")).seq == first.seq
    with pytest.raises(HolonError, match="already used for something else"):
        await a.send("birch", "other", key="k")
    await a.send_many("birch", [{"text": "filler", "key": str(number)} for number in range(5)])
    await settle()
    assert (await b.texts()).count("once") == 1
    assert len(a.machine.store.tables["once"]) == 3
