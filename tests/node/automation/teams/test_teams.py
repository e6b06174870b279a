"""Teams: forming, delegating, replacing, nesting and dissolving, across nodes and with no model."""

import pytest

from holon_node.core.errors import HolonError
from holon_trust.receipts import write_receipt
from tests.kit.cluster import Resident, settle
from tests.kit.doctor import standing
from tests.kit.forgery import Agreement, Signer, signer_of
from tests.kit.homes import move

DISTRUST = "[trust]\ndomains = { sums = 0.99 }"


def worker(domain="sums", code="offer.input * 2", delay="1s", terms=""):
    return f"""
[charter]
domains = ["{domain}"]
[membership]
join = "accept"
{terms}
[groups.work]
serves = "{domain}"
may = ["attachment"]
[[groups.work.tracks]]
name = "pause"
wait_for = {{ delay = "{delay}" }}
[[groups.work.tracks]]
name = "work"
code = '''{code}'''
"""


def doublers(count=2, more="", domain="lists"):
    config = f"""
[charter]
domains = ["{domain}"]
[membership]
join = "accept"
[team.roles.sums]
count = {count}
[groups.work]
serves = "{domain}"
may = ["task.offer"]
[[groups.work.tracks]]
name = "parts"
delegate = {{ role = "sums", goal = "Double {{item}}", each = "event.data.input"{more} }}
[[groups.work.tracks]]
name = "gather"
code = "[each.result for each in results.parts]"
"""
    return {"holon.toml": config}


@pytest.fixture
async def founder(cluster):
    return await cluster.holon("founder")


async def hire(cluster, founder, name, config=None, machine=None, **options):
    machine = machine or await cluster.machine()
    hired = await machine.holon(name, **(options or {"config": config or worker()}))
    await cluster.connect(founder, hired, "message,task")
    return hired


async def form(founder, name="crew", **options):
    await founder.team.new(name, recruit=True, **options)
    return await founder.team.wait(name)


def names(team):
    return sorted(each.name for each in team.members)


async def result(holon, team, given, domain="lists", **terms):
    return await holon.task.wait((await holon.task.offer(team, "Do", domain=domain, input=given, **terms)).id)


async def test_members_are_found_by_domain_trust_and_reported_availability(cluster, founder):
    await hire(cluster, founder, "baker", worker("bread"))
    await hire(cluster, founder, "stranger")
    for name, terms in (("trusted", ""), ("full", "capacity = 0"), ("dead", "")):
        hired = await hire(cluster, founder, name, worker(terms=terms))
        await founder.vouch(name, domain="sums")
    await hired.machine.crash()
    assert names(await form(founder, roles={"sums": {}})) == ["trusted"]
    failed = await form(founder, "big", roles={"sums": {"count": 4}})
    assert (failed.state, failed.id) == ("failed", None)
    assert "full: it has no room" in failed.text and "dead: it did not answer" in failed.text
    await settle()
    assert not (await founder.task.list(open=True)).tasks
    assert await standing(founder) == {"team.failed"}
    await form(founder, "big", roles={"sums": {}})
    assert await standing(founder) == set()


async def test_a_role_that_nobody_took_is_an_alert_until_it_is_filled(cluster, founder):
    await hire(cluster, founder, "baker", worker("bread"))
    await hire(cluster, founder, "ada")
    await form(founder, "desk", roles={"sums": {}})
    await founder.team.add("desk", "baker", role="sums")
    await settle(60)
    assert await standing(founder) == {"team.unfilled"}
    await hire(cluster, founder, "ben")
    await founder.team.add("desk", "ben", role="sums")
    await settle(60)
    assert await standing(founder) == set()


async def test_a_role_is_negotiated_and_its_price_is_paid_for_each_task(cluster, founder):
    await hire(cluster, founder, "dear", worker(terms="price = 9"))
    await founder.vouch("dear", domain="sums")
    fair = await hire(cluster, founder, "fair", worker(terms="price = 3"))
    team = await form(
        founder, roles={"sums": {"price": 1, "most_price": 5, "accountabilities": ["Be exact"]}}
    )
    assert [(each.name, each.price) for each in team.members] == [("fair", 3)]
    assert (await result(founder, "crew", 4, "sums")).result == 8
    assert (await fair.task.list(domain="sums")).tasks[0].price == 3
    as_seen = next(each for each in await fair.peers() if each.id == team.id)
    assert (as_seen.kind, as_seen.allowed) == ("team", ("task:sums",))
    expected = next(
        each.role for each in await founder.machine.node.holon("crew").peers() if each.id == fair.id
    )
    assert expected.accountabilities == ("Be exact",)


async def test_outsiders_deal_with_it_as_one(cluster, founder):
    members = [await hire(cluster, founder, name) for name in ("ada", "ben")]
    team, outsider = await form(founder, sources=doublers()), await cluster.holon("outsider")
    await outsider.join((await founder.machine.node.holon("crew").invite(allow="task")).ticket)
    done = await result(outsider, "crew", [1, 2, 3, 4])
    assert (done.peer, done.result) == (team.id, [2, 4, 6, 8])
    assert [len((await each.task.list(domain="sums")).tasks) for each in members] == [2, 2]
    seen = repr(await outsider.history())
    assert all(each.id not in seen for each in members) and len(await outsider.task.holders(done.id)) == 1
    assert all(each.score > 0.5 for each in (await founder.team.show("crew")).members)


@pytest.mark.parametrize(
    ("config", "why"),
    [
        (worker(code="1 / 0"), "ZeroDivisionError"),
        (worker(code="'two'"), "schema"),
        (worker(code="offer.input * 3"), "not double"),
        (worker(delay="1h"), "deadline"),
    ],
    ids=range(4),
)
async def test_a_member_that_fails_is_rated_and_replaced(cluster, founder, config, why):
    bad = await hire(cluster, founder, "bad", config)
    more = (
        """, deadline = "1m", result_schema.type = "number", check = "result == 2 * input or 'not double'" """
    )
    await form(founder, sources=doublers(1, more))
    await hire(cluster, founder, "good")
    done = await result(founder, "crew", [5])
    assert done.result == [10]
    assert names(await founder.team.show("crew")) == ["good"]
    _, first, second = await founder.task.holders(done.id)
    assert (first.name, first.state, second.name, second.state) == ("bad", "returned", "good", "completed")
    assert why in first.note
    await settle()
    assert (await bad.task.show(first.task)).verdicts[0].verdict == "bad"
    assert not (await bad.team.list()).member_of


async def test_with_nobody_left_the_task_fails_and_says_who_failed_how(cluster, founder):
    await hire(cluster, founder, "bad", worker(code="1 / 0"))
    await form(founder, sources=doublers(1))
    failed = await result(founder, "crew", [1, 2])
    assert failed.state == "failed" and "ZeroDivisionError" in failed.text
    await settle()
    assert (
        not founder.machine.store.tables["team_parts"] and not founder.machine.store.tables["team_parts_held"]
    )


async def test_a_team_of_teams_on_three_nodes_finishes_although_one_member_is_killed(cluster, founder):
    middle = await cluster.holon("middle")
    await hire(cluster, middle, "ada", machine=middle.machine)
    ben = await hire(cluster, middle, "ben", worker(delay="1h"))
    await form(middle, "inner", sources=doublers())
    await founder.join((await middle.machine.node.holon("inner").invite(allow="task")).ticket)
    await form(founder, "outer", roles={"lists": {}})
    task = await founder.task.offer("outer", "Double these", domain="lists", input=[1, 2])
    await settle(10)

    async def holders():
        return sorted(
            (each.level, each.name, each.state, each.reported) for each in await founder.task.holders(task.id)
        )

    assert await holders() == [
        (0, "outer", "accepted", False),
        (1, "inner", "accepted", False),
        (2, "ada", "completed", True),
        (2, "ben", "accepted", True),
    ]
    await ben.machine.crash()
    await middle.machine.restart()
    assert (await founder.task.wait(task.id)).result == [2, 4]
    assert (await holders())[2:] == [*[(2, "ada", "completed", True)] * 2, (2, "ben", "returned", True)]
    await ben.machine.start()
    await settle(90)
    assert (await ben.task.list(domain="sums")).tasks[0].state == "cancelled"
    ties = (await middle.machine.node.holarchy()).ties
    assert sorted(each.relation for each in ties) == ["founded", "member", "member", "member"]


async def test_a_slow_member_that_answers_is_left_alone_even_across_the_teams_own_outage(cluster, founder):
    await hire(cluster, founder, "slow", worker(delay="5m"))
    await form(founder, sources=doublers(1, ', patience = "1m"'))
    task = await founder.task.offer("crew", "Do", domain="lists", input=[1])
    await settle(10)
    await founder.machine.crash()
    await settle(120)
    await founder.machine.start()
    assert (await founder.task.wait(task.id)).result == [2]


async def test_people_make_a_team_by_hand_and_files_pass_through_it(cluster, founder):
    anna = await hire(cluster, founder, "anna", human=True)
    await founder.team.new("desk", purpose="Edit")
    (vacancy,) = (await founder.team.add("desk", "anna", role="editor", domain="editing")).vacancies
    await settle()
    assert f"task accept {vacancy.task}" in (await anna.texts("team.invited"))[0]
    assert len(await anna.peers()) == 1
    assert await standing(anna) == {"team.invited"}
    await anna.task.accept(vacancy.task)
    assert await standing(anna) == set()
    assert names(await founder.team.wait("desk")) == ["anna"]
    draft = await founder.attachment.add("draft.md", "Teh")
    task = await founder.task.offer("desk", "Fix it", domain="editing", files=[draft])
    await anna.machine.crash()  # a closed laptop loses nobody a part
    await settle(300)
    await anna.machine.start()
    await settle(90)
    (part,) = (await anna.task.list(open=True)).tasks
    assert await anna.attachment.read(part.files[0]) == "Teh"
    await anna.task.accept(part.id)
    await anna.task.complete(part.id, "Fixed", files=[await anna.attachment.add("final.md", "The")])
    done = await founder.task.wait(task.id)
    assert (done.result, await founder.attachment.read(done.result_files[0])) == ("Fixed", "The")


@pytest.mark.parametrize("how", ["remove", "leave"])
async def test_the_parts_of_a_member_that_goes_pass_to_another(cluster, founder, how):
    slow = await hire(cluster, founder, "slow", worker(delay="1h"))
    await founder.team.new("crew")
    await founder.team.add("crew", "slow", role="sums")
    await founder.team.wait("crew")
    task = await founder.task.offer("crew", "Do", domain="sums", input=1)
    await hire(cluster, founder, "quick")
    await founder.team.add("crew", role="sums")
    await founder.team.wait("crew")
    await (founder.team.remove("crew", "slow") if how == "remove" else slow.disconnect("crew"))
    assert (await founder.task.wait(task.id, timeout="1m")).result == 2
    assert names(await founder.team.show("crew")) == ["quick"]
    await founder.team.add("crew", "slow", role="sums")
    assert ("has left that team" in (await founder.team.wait("crew")).text) == (how == "leave")


async def test_holders_follows_a_task_that_a_code_track_passes_on(cluster, founder):
    await hire(cluster, founder, "ada", worker(delay="1h"))
    passing = "task.offer('ada', 'Sum', domain='sums')"
    config = worker("lists", passing).replace('["attachment"]', '["task.offer"]')
    await founder.apply(config + '[[groups.work.tracks]]\nname = "wait"\nwait_for.task = "work"')
    task = await (await hire(cluster, founder, "anna", human=True)).task.offer(
        "founder", "Do", domain="lists"
    )
    await settle(10)
    assert [each.name for each in await founder.task.holders(task.id)] == ["founder", "ada"]


async def test_a_team_that_moves_in_the_middle_of_a_task_takes_its_parts_and_files_along(cluster, founder):
    await hire(cluster, founder, "ada", worker(code="len(attachment.read(offer.files[0]))", delay="1m"))
    team = await form(founder, roles={"sums": {}})
    file = await founder.attachment.add("long.txt", "x" * 600_000)
    task = await founder.task.offer("crew", "Count", domain="sums", files=[file])
    await settle(5)
    moved = await move(Resident(founder.machine, "crew", team.id), await cluster.machine())
    assert (await founder.task.wait(task.id)).result == 600_000 == len(await moved.attachment.read(file))
    with pytest.raises(HolonError, match="no longer on this node"):
        await founder.team.remove("crew", "ada")


async def test_teams_that_pass_a_task_round_in_a_ring_are_stopped(cluster, founder):
    """An endless loop of automatic replies, as reported at
    https://github.com/Team-Commonly/commonly/issues/508
    """
    ring = ("one", "two", "three")
    for name in ring:
        await founder.team.new(name, roles={"sums": {}})
    for name, member in zip(ring, (*ring[1:], ring[0]), strict=True):
        await founder.team.add(name, member, role="sums")
        await founder.team.wait(name)
        team = founder.machine.node.holon(name)
        await team.apply((await team.config()).text + "[workflows]\nchain_depth = 5")
    task = await founder.task.offer("one", "Go round", domain="sums")
    assert (await founder.task.wait(task.id, timeout="1m")).state == "failed"
    assert (await founder.machine.node.holon("three").events(type="run.runaway")).events


async def test_teams_overlap_and_one_can_be_dissolved(cluster, founder):
    ada = await hire(cluster, founder, "ada", worker(delay="1m"))
    for name in ("first", "second"):
        await form(founder, name, roles={"sums": {}})
    assert len((await ada.team.list()).member_of) == 2
    task = await founder.task.offer("first", "Do", domain="sums", input=1)
    await settle(5)
    await founder.team.dissolve("first")
    assert "dissolved" in (await founder.task.wait(task.id)).text
    await settle()
    assert [each.name for each in (await ada.team.list()).member_of] == ["second"]
    assert not (await ada.task.list(open=True)).tasks
    assert (await result(founder, "second", 2, "sums")).result == 4
    assert (await form(founder, "first", roles={"sums": {}})).state == "active"
    assert (await result(founder, "first", 3, "sums")).result == 6


async def test_a_team_founds_teams_as_deep_as_allowed_and_they_end_with_it(cluster, founder):
    outer = Resident(founder.machine, "outer", (await founder.team.new("outer")).id)
    ada = await hire(cluster, outer, "ada")
    inner = Resident(founder.machine, "inner", (await form(outer, "inner", roles={"sums": {}})).id)
    assert (await result(outer, "inner", 2, "sums")).result == 4
    with pytest.raises(HolonError, match="depth in"):
        await inner.team.new("innermost")
    await founder.team.dissolve("outer")
    await settle()
    assert not (await ada.team.list()).member_of and len((await founder.machine.node.status()).holons) == 1


async def test_only_the_owner_adds_a_member_against_the_trust_policy(cluster, founder):
    await hire(cluster, founder, "ada")
    await founder.team.new("crew")
    code = "team.add('crew', 'ada', role='sums')"
    await founder.apply(
        f'{DISTRUST}\n[groups.g]\non = "go"\nmay = "team"\ntracks = [{{ name = "t", code = "{code}" }}]'
    )
    await founder.emit("go")
    await settle()
    assert "not trusted enough" in (await founder.history("run.failed"))[0].data["text"]
    await founder.team.add("crew", "ada", role="sums")
    assert names(await founder.team.wait("crew")) == ["ada"]


async def test_joining_confers_nothing_that_the_founder_could_not_do_already(cluster, founder):
    ada = await hire(cluster, founder, "ada")
    await ada.allow("founder", "task:membership")
    await settle()
    assert "allow founder --add task:sums" in (await form(founder, roles={"sums": {}})).text
    invitation = {"team": "crew", "role": "sums", "domain": "sums"}
    assert "task:sums" in (await result(founder, "ada", invitation, "membership")).text
    await ada.allow("founder", "task")
    other = await founder.machine.holon("other")
    task = await founder.task.offer("ada", "Join", domain="membership", input=invitation)
    await founder.task.wait(task.id, until="accepted")
    await founder.task.input(task.id, data={"ticket": (await other.invite()).ticket})
    assert "not of a team" in (await founder.task.wait(task.id)).text
    await settle()
    assert [each.name for each in await ada.peers()] == ["founder"]


async def test_a_mistake_names_its_cause(cluster, founder):
    await hire(cluster, founder, "ada")
    await founder.team.new("crew", sources=doublers())
    for mistake, words in [
        (lambda: founder.team.new("crew"), "already"),
        (lambda: founder.team.new("x", recruit=True), "no role"),
        (lambda: founder.team.show("nope"), "founded no team"),
        (lambda: founder.team.add("crew", "ada", role="cook"), "Its roles are: sums"),
        (lambda: founder.team.add("crew", "crew", role="sums"), "itself"),
        (lambda: founder.team.remove("crew", "ada"), "not a member"),
        (lambda: founder.apply(doublers()["holon.toml"].replace('"task.offer"', "")), "task.offer"),
        (lambda: founder.apply(doublers()["holon.toml"].replace("event.data", "nope")), "no track nope"),
        (lambda: founder.apply(doublers()["holon.toml"].replace('"sums"', '"sum"')), "Did you mean sums"),
    ]:
        with pytest.raises(HolonError, match=words):
            await mistake()
    assert "The team has none" in (await result(founder, "crew", [1])).text


async def test_parts_wait_for_a_member_that_trust_holds_to_one_task(cluster, founder):
    member = await hire(cluster, founder, "alder")
    team = await form(founder, sources=doublers(1))
    crew = Resident(founder.machine, "crew", team.id)
    assert (await result(founder, "crew", [1])).result == [2]
    for number in range(8):
        witness = Signer.numbered(10 + number)
        await crew.vouch(witness.id)
        complaint = Agreement(witness, signer_of(member), domain="sums").receipt(
            time_ms=founder.machine.clock.time_ms()
        )
        await crew.receipt.add(write_receipt(complaint.encoded))
    assert (await crew.trust("alder", domain="sums")).status == "narrowed"
    assert (await result(founder, "crew", [1, 2, 3])).result == [2, 4, 6]
    moves = [each.type for each in await member.history() if each.type in ("task.offered", "task.completed")]
    assert moves[-6:] == ["task.offered", "task.completed"] * 3
