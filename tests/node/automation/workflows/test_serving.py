"""Groups that work for others, judge their work, and decide who may connect."""

import pytest

from holon_node.core.errors import HolonError
from tests.kit.cluster import settle
from tests.kit.groups import TALLY, code, emit, group, last_run, states, values, wait

JUDGE = code("'too deep' if offer.input > 100 else {'price': 5} if offer.price < 5 else True", "judge")


async def offered(requester, domain="water", **terms):
    task = await requester.task.offer("birch", "Pour", domain=domain, **terms)
    await settle()
    return await requester.task.show(task.id)


async def test_a_group_judges_counters_works_and_reports(cluster):
    a, b = await cluster.pair()
    work = code("task.progress(offer.id, 'pouring')\n{'litres': offer.input}")
    await b.apply(group("g", JUDGE, work, serves="water", judge="judge"))
    rejected = await offered(a, input=500)
    assert (rejected.state, rejected.text) == ("rejected", "too deep")
    task = await offered(a, input=40)
    assert (task.state, task.counter.price) == ("countered", 5)
    await a.task.revise(task.id)
    await settle()
    task = await a.task.show(task.id)
    assert (task.state, task.result) == ("completed", {"litres": 40})
    assert await a.texts("task.progress") == ["pouring"] and await states(b) == ["completed"] * 3


async def test_a_worker_can_ask_and_wait_for_the_input(cluster):
    a, b = await cluster.pair()
    answer = wait(event={"type": "task.input", "task": {"same_as": "offer.id"}})
    await b.apply(
        group(
            "g",
            code("task.ask(offer.id, 'Which bed?')", "ask"),
            answer,
            code("results.wait.data.text"),
            serves="water",
        )
    )
    first, second = await offered(a), await offered(a)
    await a.task.input(second.id, "bed 2")
    await settle()
    assert (await a.state(first), (await a.task.show(second.id)).result) == ("accepted", "bed 2")


@pytest.mark.parametrize("track", [code("sleep(20)", "long"), wait(delay="20s")])
async def test_cancelling_the_task_stops_the_run_and_what_it_asked_of_others(cluster, track):
    a, b = await cluster.pair()
    helper = code("task.offer('alder', 'Help', domain='help')", "ask")
    await b.apply(group("g", helper, track, code("emit('x')"), serves="water", may=["emit", "task.offer"]))
    await a.task.cancel((await offered(a)).id)
    await settle(60)
    assert [each.state for each in (await a.task.list()).tasks] in (
        ["cancelled", "withdrawn"],
        ["withdrawn", "cancelled"],
    )
    assert await states(b) == ["cancelled"] and await b.history("x") == []


async def test_an_offer_that_was_withdrawn_while_it_waited_starts_nothing(cluster):
    a, b = await cluster.pair()
    await b.apply(group("g", code("sleep(10)"), serves="water"))
    first, second = await offered(a), await offered(a)
    await a.task.cancel(second.id)
    await settle(30)
    assert (await a.state(first), await a.state(second), await states(b)) == (
        "completed",
        "withdrawn",
        ["completed"],
    )


@pytest.mark.parametrize(
    ("source", "keys", "state", "text"),
    [
        ("raise ValueError('the tank is dry')", {}, "failed", "ValueError: the tank is dry"),
        ("globals()['send']('anna', 'x')", {}, "failed", "the work failed (denied)"),
        ("task.show('secret-plan')", {}, "failed", "the work failed (exception)"),
        ("sleep(1000)", {}, "failed", "the work took too long"),
        ("None", {"judge": "work"}, "rejected", "the work failed (judge)"),
        ("{'prize': 1}", {"judge": "work"}, "rejected", "the work failed (judge)"),
    ],
)
async def test_a_run_that_dies_ends_its_task_and_tells_nothing_private(cluster, source, keys, state, text):
    a, b = await cluster.pair()
    await b.apply(group("g", code(source), serves="water", **keys))
    task = await offered(a)
    await settle(40)
    task = await a.task.show(task.id)
    assert (task.state, task.text) == (state, text)


async def test_an_offer_that_is_skipped_is_rejected(cluster):
    a, b = await cluster.pair()
    await b.apply(group("g", code("1"), serves="water", rest="1h"))
    await offered(a)
    task = await offered(a)
    assert task.state == "rejected" and "resting" in task.text


async def test_an_interrupted_run_fails_its_task_if_nobody_resolves_it(cluster):
    a, b = await cluster.pair()
    await b.plugin.add("tally.py", source=TALLY)
    await b.apply(group("g", code("plugins.tally.add(seconds=10)"), serves="water", may="plugins.tally"))
    task = await offered(a)
    await b.machine.restart()
    await settle(30)
    assert (await a.state(task), await states(b)) == ("accepted", ["interrupted"])
    b.machine.clock.slept_ms += 3_600_000
    await settle(60)
    assert (await a.state(task), await states(b)) == ("failed", ["failed"])
    with pytest.raises(HolonError, match="has ended"):
        await b.run.retry((await last_run(b)).id)


@pytest.mark.parametrize(
    ("human", "domain", "state"),
    [(False, "poetry", "rejected"), (False, "repairs", "offered"), (True, "poetry", "offered")],
)
async def test_software_rejects_a_domain_that_it_does_not_serve(cluster, human, domain, state):
    a, b = await cluster.holon("alder"), await cluster.holon("birch", human=human)
    await cluster.connect(a, b)
    await b.apply('[charter]\ndomains = ["repairs"]\n' + group("g", code("1"), serves="water"))
    task = await offered(a, domain)
    assert (task.state, task.text) == (
        state,
        "this holon does not serve the domain poetry" * (state == "rejected"),
    )


@pytest.mark.parametrize(("litres", "verdict"), [(40, "good"), (10, "bad"), ("lots", "bad")])
async def test_a_requesters_group_checks_the_result_and_gives_the_verdict(cluster, litres, verdict):
    a, b = await cluster.pair()
    await b.apply(group("g", code(repr(litres)), serves="water"))
    steps = (
        code(
            "task.offer('birch', 'Pour', domain='water', input=40, result_schema={'type': 'number'})", "ask"
        ),
        wait("done", task="ask"),
        code("t = results.done\ntask.rate(t.id, 'bad' if t.result_error or t.result < t.input else 'good')"),
    )
    await a.apply(group("g", *steps, on="go", may="task:water"))
    await emit(a)
    assert [each.data["verdict"] for each in await b.history("task.rated")] == [verdict]


async def test_a_wait_for_a_task_fails_if_the_task_does(cluster):
    a, b = await cluster.pair()
    await b.apply(group("g", code("1 / 0"), serves="water"))
    await a.apply(
        group(
            "g", code("task.offer('birch', 'Pour', domain='water')"), wait(task="work"), on="go", may="task"
        )
    )
    await emit(a)
    assert "The task with birch ended as failed" in (await last_run(a)).note


async def test_a_group_decides_connection_requests_within_the_policy(cluster):
    gate = await cluster.holon("gate")
    source = """
who = event.data.peer
if event.data.note == "greedy":
    approve(who, allow=["stop"])
elif "water" in next(each for each in requests() if each.id == who).charter.domains:
    approve(who)
else:
    decline(who)
event.data.name"""
    door = group("door", code(source), on="connection.requested", may=["requests", "approve", "decline"])
    await gate.apply("[charter]\npublish = true\n" + door)
    for name, domain, note in (("tank", "water", ""), ("spam", "ads", ""), ("thief", "water", "greedy")):
        guest = await cluster.holon(name, domains=[domain])
        await guest.find(at=(await gate.machine.node.status()).addresses[0])
        try:
            await guest.connect("gate", note=note)
        except HolonError:
            assert name == "spam"
        await settle()
    assert [(each.name, each.allowed) for each in await gate.peers()] == [("tank", ("message",))]
    assert [each.name for each in await gate.requests()] == ["thief"] and await values(gate) == [
        "tank",
        "spam",
    ]
    assert "may not give a peer the permission stop" in (await last_run(gate)).note


async def test_a_wait_for_acceptance_ends_well_though_the_task_has_moved_on(cluster):
    a, b = await cluster.pair()
    await b.apply(group("g", code("1"), serves="water"))
    ask = code("t = task.offer('birch', 'Pour', domain='water')\nsleep(5)\nt", "offer")
    await a.apply(group("g", ask, wait(task="offer", until="accepted"), on="go", may="task"))
    await emit(a, seconds=10)
    assert await states(a) == ["completed"]
