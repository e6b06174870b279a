"""A holon publishes what it takes and gives, and its peers check an input before they send it."""

import socket

import pytest

from holon_node import HolonError
from holon_node.core.operations import Call
from holon_node.peering.channels import outbox
from holon_node.work.tasks import schema_cost, schemas, skills
from holon_protocol import skills as wire
from holon_protocol.values import Value
from tests.kit.cluster import settle

BEDS = {
    "type": "object",
    "properties": {
        "beds": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/bed"}}, {"type": "null"}]}
    },
    "required": ["beds"],
    "$defs": {"bed": {"type": "object", "properties": {"litres": {"type": "number"}}}},
}
GOOD, WRONG = {"beds": [{"litres": 1}]}, {"beds": [{"litres": 1}, {"litres": "lots"}]}
GROUP = """
[groups.water]
serves = "water"
skill.description = "Waters beds"
skill.input_schema = '{"required": ["bed"]}'
skill.result_schema = { type = "number" }

[[groups.water.tracks]]
name = "pause"
wait_for = { delay = "1h" }
"""


async def offer(requester, input, **options):
    return await requester.task.offer("birch", "Water", domain="water", input=input, **options)


async def test_a_peer_learns_a_skill_and_a_wrong_input_is_not_sent(cluster):
    a, b = await cluster.holon("alder"), await cluster.holon("birch")
    await b.skill.set(" Water", "Waters\nbeds.\n\nAt dawn.", input_schema=BEDS)
    await cluster.connect(a, b)
    (skill,) = await a.skill.list("birch")
    assert (skill.domain, skill.input_schema, skill.peer, skill.may_offer) == ("water", BEDS, b.id, True)
    assert [each.summary for each in (await a.peer(b)).skills] == ["Waters beds."]
    with pytest.raises(HolonError, match=r"at \$\.beds\[1\]\.litres: .lots. is not of type"):
        await offer(a, WRONG)
    with pytest.raises(HolonError, match=r"beds.* is a required property"):
        await offer(a, None)
    assert not (await a.task.list()).tasks
    task = await offer(a, GOOD)
    await settle()
    await b.task.counter(task.id, price=1)
    await settle()
    with pytest.raises(HolonError, match="does not fit"):
        await a.task.revise(task.id, input=WRONG)
    assert (await offer(a, WRONG, anyway=True)).state == "offered"


async def test_a_change_reaches_a_peer_that_was_away_and_outlasts_a_new_charter(cluster):
    a, b = await cluster.pair()
    await b.skill.set("water", input_schema=BEDS)
    await settle()
    await a.machine.crash()
    await b.skill.set("water", "Anything goes")
    await b.apply('[charter]\npurpose = "Water"')
    await a.machine.start()
    await settle(120)
    assert [each.description for each in await a.skill.list(of_peers=True)] == ["Anything goes"]
    await offer(a, WRONG)
    revisions = len(await b.history("charter.changed"))
    await b.skill.set("water", "Anything goes")
    assert len(await b.history("charter.changed")) == revisions
    await b.skill.remove("water")
    await settle()
    assert not await a.skill.list("birch") and not (await a.peer(b)).skills


async def test_a_card_that_an_earlier_version_stored_is_followed_up_at_the_start(cluster, monkeypatch):
    a, b = await cluster.pair()
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr(skills, "_catch_up", lambda step, peer: None)
        await b.skill.set("water", input_schema=BEDS)
        await settle()
    assert not await a.skill.list("birch")
    await a.machine.restart()
    await settle(60)
    assert await a.skill.list("birch")


async def test_many_questions_get_one_answer_and_a_former_peer_gets_none(cluster):
    a, b = await cluster.pair()
    await b.skill.set("water", input_schema=BEDS)
    await settle()

    async def answers_to(count):
        def sent():
            return outbox.sending(Call(b.machine.runtime, b.id).scope(), a.id).n

        before = sent()
        await Call(a.machine.runtime, a.id).decide(
            lambda step: [outbox.post(step, b.id, wire.ASK, Value()) for _ in range(count)]
        )
        await settle()
        return sent() - before

    assert await answers_to(20) == 1
    await b.disconnect("alder")
    assert await answers_to(1) == 0


async def test_find_and_choose_go_by_skills_too(cluster):
    a, b = await cluster.holon("alder"), await cluster.holon("birch", publish=True)
    await b.skill.set("water", "Waters beds")
    await cluster.connect(a, b)
    (found,) = await a.find(domain="water")
    assert (found.online, found.skills[0].summary) == (True, "Waters beds")
    assert (await a.choose("water")).id == b.id


async def test_a_group_supplies_a_skill_and_is_held_to_it(cluster):
    a, b = await cluster.holon("alder"), await cluster.holon("birch", config=GROUP)
    await cluster.connect(a, b)
    assert (await a.skill.list("birch"))[0].input_schema == {"required": ["bed"]}
    unchecked, fitting = await offer(a, {}, anyway=True), await offer(a, {"bed": 1})
    rejected = await a.task.wait(unchecked.id, timeout=60)
    assert rejected.state == "rejected" and '"bed" is a required property' in rejected.text
    await a.task.wait(fitting.id, until="accepted", timeout=60)
    with pytest.raises(HolonError, match="result does not fit"):
        await b.task.complete(fitting.id, "wet")
    with pytest.raises(HolonError, match="A group supplies"):
        await b.skill.remove("water")
    await b.apply("")
    await settle()
    assert not await a.skill.list("birch")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('["bed"]}', '["bed"]', "input_schema.*not JSON"),
        ('"number"', '"numbr"', "result_schema.*not valid"),
        ('serves = "water"', 'on = "tick"', "only a group that `serves`"),
    ],
)
async def test_a_mistake_in_a_groups_skill_is_named(cluster, old, new, complaint):
    with pytest.raises(HolonError, match=complaint):
        await cluster.holon("birch", config=GROUP.replace(old, new))


async def test_skills_have_limits(cluster):
    b = await cluster.holon("birch")
    with pytest.raises(HolonError, match="32 KiB"):
        await b.skill.set("water", input_schema={"title": "x" * wire.SCHEMA_BYTES})
    for number in range(wire.SKILLS):
        await b.skill.set(f"domain {number}", "x" * 2000)
    with pytest.raises(HolonError, match="may have 32 skills"):
        await b.skill.set("water")
    assert len(await b.skill.list()) == wire.SKILLS


def nested(wrap, depth, innermost):
    for _ in range(depth):
        innermost = wrap(innermost)
    return innermost


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)} | {"d60": {}}
COSTLY = {
    "doubling references": ({"$ref": "#/$defs/d0", "$defs": DOUBLING}, 1),
    "a reference to itself": ({"$ref": "#"}, 1),
    "doubling with the input's depth": (
        {"type": "array", "anyOf": [{"items": {"$ref": "#"}}] * 3},
        nested(lambda inner: [inner], 30, 1),
    ),
    "unevaluated": (nested(lambda inner: {"allOf": [inner], "unevaluatedItems": False}, 14, {}), [1]),
    "a pattern with many states": ({"pattern": "(a{0,60}){0,60}b"}, "a" * 100_000),
    "a pattern that is slow to compile": ({"pattern": "(?i)" + r"[\x{0}-\x{10FFFF}]" * 300}, "a"),
    "many copies in errors": ({"anyOf": [{"type": "null"}] * 1000}, ["x" * 100_000]),
    "many small items, each tried often": ({"items": {"anyOf": [{"type": "null"}] * 100}}, [1] * 200),
    "items that are all compared": ({"uniqueItems": True}, list(range(900))),
    "a changed base": ({"items": {"$id": "urn:x", "$ref": "#"}}, [1]),
}


@pytest.mark.parametrize("name", COSTLY)
def test_a_schema_that_could_take_long_is_not_run(name):
    assert not schema_cost.is_quick(*COSTLY[name])
    assert schemas.input_mismatch(*COSTLY[name]) is None


def test_an_ordinary_schema_is_run_on_a_large_or_recursive_input():
    tree = {"type": "object", "properties": {"id": {"pattern": "^[a-z]{1,8}$"}, "in": {"$ref": "#"}}}
    deep = nested(lambda inner: {"id": "a", "in": inner}, 20, {"id": "A"})
    assert schemas.input_mismatch(tree, deep).startswith("$" + ".in" * 20 + ".id: ")
    many = {"beds": [{"litres": 1}] * 1000 + [{"litres": None}]}
    assert schemas.input_mismatch(BEDS, many).startswith("$.beds[1000].litres: ")


def test_a_peers_schema_fetches_nothing_and_a_broken_one_stops_nothing(tmp_path):
    (file := tmp_path / "never.json").write_text("false")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/schema"
        broken = [{"type": 7}, {"pattern": "("}, {"properties": 1, "items": "x", "$ref": 3}, {"$ref": "#/x"}]
        for schema in ({"$ref": url}, {"$schema": url}, {"$ref": file.as_uri()}, *broken):
            assert schemas.input_mismatch(schema, {"bed": 1}) is None
        with pytest.raises(BlockingIOError):
            server.accept()
