"""Data of very many items is carried in slices: no turn of the scheduler is long, and memory stays small."""

import json
import tracemalloc

import cbor2
import httpx
import pytest
import trio

from holon_node import HolonError
from holon_node.api.routes import application
from holon_node.core import history
from holon_node.core.events import HASH_BYTES
from holon_protocol import limits
from holon_protocol.encoding import decode, encode
from holon_protocol.slices import SLICE, weight
from tests.kit.cluster import settle
from tests.kit.groups import code, group, states, wait
from tests.kit.homes import move
from tests.kit.puppet import Puppet, framed, of_kind
from tests.node.dashboard.visitors import visitor
from tests.node.peering.mailboxes.test_mail import apart, online
from tests.node.upkeep.retention.time_skips import WEEK, days_pass, flipped, key_of, rows

ITEMS = 10 * SLICE
SHAPES = {
    "lists": {"rows": [[]] * ITEMS},
    "maps": {"rows": [{}] * ITEMS},
    "texts": {"rows": ["é"] * ITEMS},
    "keys": {f"{number * 7919 % ITEMS:x}": 0.5 for number in range(ITEMS // 2)},
    "deep": {"z": [json.loads("[" * 29 + "]" * 29)] * (ITEMS // 29), "a": [[1.5] * SLICE] * 2},
}
LISTS = SHAPES["lists"]


class Turns(trio.abc.Instrument):
    """Counts the items that CBOR is decoded to or encoded from, in each step that a task takes."""

    def __init__(self, monkeypatch):
        self.items = self.most = 0
        loads, dumps = cbor2.loads, cbor2.dumps
        monkeypatch.setattr(cbor2, "loads", lambda *given, **how: self._count(loads(*given, **how)))
        monkeypatch.setattr(cbor2, "dumps", lambda value, **how: dumps(self._count(value), **how))

    def _count(self, value):
        self.items += weight(value, 10 * ITEMS)
        self.most = max(self.most, self.items)
        return value

    def before_task_step(self, task):
        self.items = 0


@pytest.fixture
async def short_turns(cluster, monkeypatch):
    trio.lowlevel.add_instrument(turns := Turns(monkeypatch))
    yield turns
    assert 0 < turns.most < ITEMS // 2


def door(holon):
    transport = httpx.ASGITransport(application(holon.machine.runtime))
    return httpx.AsyncClient(transport=transport, base_url="http://node")


async def received(holon):
    return [each.data.get("data") for each in await holon.history("message.received")]


@pytest.mark.parametrize("data", SHAPES.values(), ids=SHAPES)
async def test_a_message_of_any_shape_is_sent_received_and_read_in_short_turns(cluster, short_turns, data):
    a, b = await cluster.pair()
    sent = await a.send("birch", data=data, key="once")
    await settle()
    assert await received(b) == [data]
    assert repr((await a.why(sent.seq))[-1].data["data"]) == repr(data)
    assert (await b.verify()).ok


async def test_what_is_stored_and_sent_is_what_plain_data_gives(cluster):
    a, b = await cluster.pair()
    await a.send("birch", data=(data := SHAPES["deep"]))
    await settle()
    for holon, kind, expected in ((a, "message.sent", data), (b, "message.received", decode(encode(data)))):
        (event,) = await holon.history(kind)
        stored = rows(holon, "events")[key_of(holon, event.seq)][HASH_BYTES:]
        fields = cbor2.loads(stored)
        assert cbor2.dumps(fields) == stored and repr(fields["data"]["data"]) == repr(expected)
        assert decode(fields["body"])["content"] == {"text": "", "data": data}


async def test_a_task_carries_large_data_in_short_turns(cluster, short_turns):
    a, b = await cluster.pair()
    offered = await a.task.offer("birch", "Count", domain="rows", input=LISTS)
    await settle()
    await b.machine.restart()
    assert offered.input == (await b.task.accept(offered.id)).input == LISTS
    await b.task.progress(offered.id, data=LISTS)
    await b.task.complete(offered.id, LISTS)
    assert (await a.task.wait(offered.id)).result == (await a.task.list()).tasks[0].result == LISTS
    assert (await a.history("task.progress"))[0].data["data"] == LISTS


async def test_large_data_can_be_countered_and_checked_against_a_schema(cluster):
    a, b = await cluster.pair()
    schema = {"required": ["sum"], "examples": [LISTS]}
    offered = await a.task.offer("birch", "Count", domain="rows", input=SHAPES["keys"], result_schema=schema)
    await settle()
    await b.task.counter(offered.id, goal="Count some")
    await settle()
    await a.task.revise(offered.id)
    await settle()
    accepted = await b.task.accept(offered.id)
    assert (accepted.input, accepted.result_schema) == (SHAPES["keys"], schema)
    await b.task.complete(offered.id, LISTS)
    assert "sum" in (await a.task.wait(offered.id)).result_error


async def test_the_http_door_takes_and_gives_large_data_in_short_turns(cluster, short_turns):
    a, b = await cluster.pair()
    batch = [{"data": {"rows": [[]] * (SLICE // 4), "n": n}} for n in range(100)]
    async with door(a) as alder, door(b) as birch:
        await alder.post("/v1/send_many", json={"peer": "birch", "messages": batch})
        await alder.post("/v1/emit", json={"type": "rows", "data": SHAPES["keys"]})
        page = (await alder.post("/v1/events", json={"type": "rows"})).json()
        assert repr(page["events"][0]["data"]) == repr(SHAPES["keys"])
        repeated = f'{{"type": "twice", "data": {{"a": 1, "rows": {[[]] * ITEMS}, "a": 2}}}}'
        await alder.post("/v1/emit", content=repeated)
        assert (await a.history("twice"))[0].data == {"a": 2, **LISTS}
        short_turns.most, most = 0, short_turns.most
        await settle()
        last = (await birch.post("/v1/events", json={"type": "message.received"})).json()["events"][-1]
        assert last["data"]["data"] == batch[-1]["data"]
        short_turns.most = most  # small messages come 32 to a turn, and have a test of their own


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (json.dumps([0] * ITEMS), "data: "),
        (json.dumps({"rows": [0] * ITEMS + [float("nan")]}), "data: numbers must be finite"),
        (json.dumps(LISTS)[:-2], "not JSON"),
        (json.dumps({"rows": ["x" * 1000] * 2200}), "too large.*2,097,152 is the limit"),
    ],
    ids=["a list", "NaN", "cut off", "too large"],
)
async def test_the_http_door_refuses_bad_large_data_with_its_cause(cluster, data, error):
    async with door(a := await cluster.holon("alder")) as alder:
        response = await alder.post("/v1/emit", content=f'{{"type": "rows", "data": {data}}}')
    with pytest.raises(HolonError, match=error):
        raise HolonError(**response.json()["error"])
    assert response.status_code == 400 and not await a.history("rows")


async def test_too_many_items_are_refused_before_any_is_encoded(cluster, short_turns):
    a, _ = await cluster.pair()
    data, short_turns.most = {"rows": [[]] * (limits.BODY_BYTES + 1000)}, 0
    for refused in (a.emit("rows", data), a.send("birch", data=data)):
        with pytest.raises(HolonError, match="too large"):
            await refused
    async with door(a) as alder:
        assert "too large" in (await alder.post("/v1/emit", json={"type": "rows", "data": data})).text
    assert short_turns.most < 100
    short_turns.most = 1


@pytest.mark.slow
async def test_many_small_messages_in_one_read_are_not_all_decoded_in_one_turn(cluster, monkeypatch):
    puppet = await Puppet(cluster).join(b := await cluster.holon("birch"))
    said = [puppet.numbered("message", {"data": [[]] * (SLICE - 100)}) for _ in range(100)]
    trio.lowlevel.add_instrument(turns := Turns(monkeypatch))
    await puppet.say(*said)
    await settle()
    assert turns.most < 70 * SLICE
    assert len(await received(b)) == 100


@pytest.mark.parametrize("place", ["data", "content", "body", "frame"])
async def test_a_receiver_holds_the_bytes_and_not_the_objects_wherever_they_lie(cluster, place):
    puppet = await Puppet(cluster).join(b := await cluster.holon("birch"))
    junk = {
        each: {"later": [[]] * 2 * ITEMS} if each == place else {}
        for each in ("data", "content", "body", "frame")
    }
    body = {"salt": bytes(16), "content": {"data": junk["data"], **junk["content"]}, **junk["body"]}
    frame = puppet.numbered("message", None, body=encode(body))
    raw = framed(encode({"t": frame.type, **frame.plain(), **junk["frame"]}))
    tracemalloc.start()
    try:
        await puppet.say(raw)
        await settle()
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 35 * len(raw)  # an empty list takes 64 bytes as an object
    assert await received(b) == [junk["data"]]


async def test_a_large_body_that_breaks_a_rule_is_refused_as_a_small_one_is(cluster):
    puppet = await Puppet(cluster).join(b := await cluster.holon("birch"))
    await puppet.say(puppet.numbered("message", {"data": [0] * ITEMS + [b"raw"]}))
    (refusal,) = of_kind(await puppet.listen(), "channel.refusal")
    assert "bytes is not JSON data" in refusal.content["detail"]
    # Behind data that is refused, and in a field that is ignored, the encoding must still be canonical.
    for content in ({"data": [b"raw"] + [0] * ITEMS + [7]}, {"later": [0] * ITEMS + [7]}):
        body, before = encode({"salt": bytes(16), "content": content}), b.machine.runtime.refused["malformed"]
        await puppet.say(puppet.sign("message", None, body=body[:-1] + b"\x18\x07", n=2, prev=puppet.prev))
        assert not of_kind(await puppet.listen(), "channel.ack")
        assert b.machine.runtime.refused["malformed"] == before + 1


async def test_a_stop_does_not_wait_behind_a_large_message_and_other_messages_do(cluster):
    puppet = await Puppet(cluster).join(b := await cluster.holon("birch"), "message,stop")
    large = puppet.numbered("message", {"text": "first", "data": [[]] * 2 * ITEMS})
    await puppet.say(
        large, puppet.message("second"), puppet.unnumbered("devices.stop", {}, {"question": bytes(16)})
    )
    heard = [each.kind for each in await puppet.listen()]
    assert heard.index("devices.stopped") < heard.index("channel.ack")
    assert await b.texts() == ["first", "second"]


async def test_large_mail_is_collected_in_short_turns(cluster, short_turns):
    a, b, _ = await apart(cluster)
    async with online(a):
        await a.send("birch", data=LISTS)
    async with online(b):
        assert await received(b) == [LISTS]


async def test_what_happens_to_a_large_event_afterwards_takes_short_turns(cluster, short_turns):
    a, b = await cluster.pair()
    on = {"type": "message.received", "where": {"data.kind": "frost"}}
    await b.apply(WEEK + group("frost", wait(delay="1h"), on=on))
    await a.send("birch", data=LISTS)
    await b.emit("rows", LISTS, cause=1)
    await settle()
    assert await states(b) == []
    owner = await visitor(b.machine, "olga", "own")
    (line,) = (await owner.call("view.chat", "birch", peer="alder"))["lines"]
    assert line["event"]["data"]["data"] == LISTS
    await b.machine.node.doctor()
    await b.emit("last")  # which is never pruned
    await days_pass(10, b)
    assert await received(b) == [] and (await b.verify()).ok
    assert not [key for key in rows(b, "event_index") if key[4:].startswith(history.SPANS)]


async def test_a_holon_moves_with_its_large_events_in_short_turns(cluster, short_turns):
    a = await cluster.holon("alder")
    await a.emit("rows", LISTS)
    moved = await move(a, await cluster.machine())
    assert (await moved.history("rows"))[0].data == LISTS


async def test_a_track_is_told_all_of_a_large_event_and_offer(cluster, short_turns):
    a, b = await cluster.pair()
    count = code("[len(event.data.input.rows), len(offer.input.rows)]", when={"event.data.domain": "rows"})
    await b.apply(group("count", count, serves=["rows"]))
    offered = await a.task.offer("birch", "Count", domain="rows", input=LISTS)
    assert (await a.task.wait(offered.id)).result == [ITEMS, ITEMS]


async def test_a_condition_steps_over_large_data_to_what_it_tests(cluster, short_turns):
    a, b = await cluster.pair()
    on = {"type": "message.received", "where": {"data.bed.kind": "frost"}}
    await b.apply(group("frost", wait(delay="1h"), on=on))
    for kind in ("heat", "frost"):
        await a.send("birch", data={"a": LISTS, "bed": {"a": LISTS, "kind": kind}})
    await settle()
    assert len(await states(b)) == 1


async def test_a_condition_looks_inside_large_data(cluster):
    a, b = await cluster.pair()
    for name, where in (("told", {"data.kind": "frost"}), ("noted", {"kind": "frost", "rows.5": {"is": []}})):
        await b.apply(group(name, wait(delay="1h"), on={"type": "*", "where": where}))
        for kind in ("frost", "heat"):
            await a.send("birch", data={**LISTS, "kind": kind})
            await b.emit("weather", {**LISTS, "kind": kind})
        await settle()
        assert len(await states(b, name)) == 1


async def test_a_large_event_is_read_whole_if_its_place_in_the_index_is_wrong_or_missing(cluster):
    a = await cluster.holon("alder")
    seq = (await a.emit("rows", LISTS)).seq
    index, events = rows(a, "event_index"), rows(a, "events")
    (key,) = (key for key in index if key[4:].startswith(history.SPANS))
    good = index[key]
    for wrong in (b"", *(flipped(good, place) for place in range(len(good)))):
        index[key] = wrong
        assert (await a.history("rows"))[0].data == LISTS
    index[key], stored = good, events[key_of(a, seq)]
    events[key_of(a, seq)] = stored[:-9] + b"\x9b" + stored[-8:]
    with pytest.raises(HolonError, match="damaged"):
        await a.history("rows")
    assert not (await a.verify()).ok
