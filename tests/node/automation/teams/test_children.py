"""Children, from code and with no model: their contract, their limits, and how each kind of end is told."""

import pytest

from holon_node.automation.teams.children import created_holons
from holon_node.core.errors import HolonError
from holon_node.core.holons import all_holons
from holon_node.upkeep.moving import encryption
from tests.kit.cluster import Resident, settle
from tests.kit.homes import back_up, restore


def tracks(*lines, may="[]"):
    """A child's template, from the bodies of its tracks."""
    head = f'[groups.work]\nserves = "work"\nmay = {may}\n'
    body = "".join(f'[[groups.work.tracks]]\nname = "t{n}"\n{line}\n' for n, line in enumerate(lines))
    return {"holon.toml": head + body}


SLEEPER = tracks('wait_for = { delay = "5m" }', "code = '\"slept\"'")
ASKER = tracks(
    'code = \'task.progress(offer.id, "Begun"); task.ask(offer.id, "Which bed?").id\'',
    'wait_for = { event = "task.input" }',
    "code = 'results.t1.data[\"text\"] * 3'",
)


@pytest.fixture
async def parent(cluster):
    return await cluster.holon("alder")


async def ended(parent, child):
    (found,) = (await parent.child.wait(child.id)).ended
    return found


async def test_a_private_child_is_a_holon_that_does_a_task_under_its_contract(parent):
    notes = await parent.attachment.add("notes.txt", "one two")
    child = await parent.child.spawn(
        "Count",
        code="{'contract': offer.input, 'words': len(attachment.read(offer.files[0]).split())}",
        context={"language": "en"},
        files=[notes],
        allowed=["http:https://a.example", "http:https://b.example"],
        forbidden=["http:https://b.example"],
        evidence=["words"],
        stop_when="You have a number",
        check="result['words'] == 2",
    )
    found = await ended(parent, child)
    assert (found.state, found.result["words"]) == ("completed", 2)
    assert found.result["contract"] == {
        "context": {"language": "en"},
        "allowed": ["http:https://a.example"],
        "forbidden": ["http:https://b.example"],
        "evidence": ["words"],
        "stop_when": "You have a number",
        "workspace": None,
    }
    assert (await parent.task.show(child.task)).peer == child.id
    await settle()
    assert not await parent.peers() and len((await parent.machine.node.status()).holons) == 1
    assert child.name not in repr(await parent.machine.node.doctor())
    assert (await parent.machine.node.holon().child.status(child.name)).state == "completed"
    assert all(each.problem is None for each in (await parent.machine.node.holon(child.id).verify()).holons)


@pytest.mark.parametrize(
    ("contract", "state", "words"),
    [
        ({"code": "1 / 0"}, "failed", "ZeroDivisionError"),
        ({"code": "None"}, "no_evidence", "nothing"),
        ({"code": "{'log': ''}", "evidence": ["log"]}, "no_evidence", "lacks log"),
        ({"code": "'x'", "result_schema": {"type": "number"}}, "failed", "schema"),
        ({"code": "3", "check": "result == 4 or 'off by one'"}, "failed", "off by one"),
        ({"code": "3", "check": "x = result"}, "failed", "not True"),
        ({"sources": SLEEPER, "time": "1m"}, "timed_out", "1m"),
        ({"sources": ASKER, "idle": "1m"}, "stopped", "idle"),
        (
            {"code": "task.complete(offer.id, files=[attachment.add('log', 'ok')])", "evidence": ["log"]},
            "completed",
            "",
        ),
    ],
    ids=range(9),
)
async def test_each_kind_of_end_is_told_apart(parent, contract, state, words):
    found = await ended(parent, await parent.child.spawn("Try", **contract))
    assert found.state == state and words in found.text


async def test_status_consumes_nothing_output_is_bounded_and_input_reaches_it(parent):
    child = await parent.child.spawn("Water", sources=ASKER)
    waited = await parent.child.wait(child.task, questions=True)
    assert not waited.done and waited.open[0].question == "Which bed?"
    await parent.machine.restart()
    await parent.child.input(child.name, "abcd")
    assert (await ended(parent, child)).result == "abcd" * 3
    assert await parent.child.status(child.id) == await parent.child.status(child.id)
    first = await parent.child.output(child.id, characters=10)
    assert (first.remarks, first.result, first.excerpt, first.length) == (("Begun",), None, "abcdabcdab", 12)
    rest = await parent.child.output(child.id, characters=10, after=first.cursor, offset=10)
    assert (rest.remarks, rest.excerpt) == (("Which bed?",), "cd")
    with pytest.raises(HolonError, match="takes no input"):
        await parent.child.input(child.id, "More")


async def test_it_waits_for_any_or_for_all_and_stops_the_rest(parent):
    slow = await parent.child.spawn("Slow", sources=SLEEPER)
    quick = await parent.child.spawn("Quick", code="1")
    first = await parent.child.wait(until="any")
    assert [each.id for each in (*first.ended, *first.open)] == [quick.id, slow.id] and first.done
    assert not (await parent.child.wait(timeout="10s")).done
    await parent.child.stop(slow.id, "enough")
    assert [(each.state, each.text) for each in (await parent.child.wait()).ended] == [("stopped", "enough")]
    assert (await parent.task.show(slow.task)).state == "cancelled"


FAN_OUT = """
[groups.sum]
serves = "sums"
may = ["child"]
[[groups.sum.tracks]]
name = "split"
code = '[child.spawn("Square", sources=offer.input.child, context=n) for n in offer.input.numbers]'
[[groups.sum.tracks]]
name = "gather"
children = "split"
[[groups.sum.tracks]]
name = "verify"
code = '''
assert all(each.state == "completed" for each in results.gather.ended), "a child did not complete"
sum(each.result for each in results.gather.ended)
'''
"""
SQUARER = tracks('wait_for = { delay = "1m" }', "code = 'offer.input.context ** 2'")


async def test_a_code_track_fans_out_survives_a_restart_and_checks_before_it_completes(cluster):
    a, b = await cluster.pair()
    await b.apply(FAN_OUT)
    good, bad = [
        await a.task.offer("birch", "Sum", domain="sums", input={"numbers": numbers, "child": SQUARER})
        for numbers in ([1, 2, 3], [1, "x"])
    ]
    await settle(10)
    assert [(each.level, each.role, each.state) for each in await b.task.holders(good.id)] == [
        (0, "sums", "accepted"),
        *[(1, "child", "working")] * 3,
    ]
    await b.machine.restart()
    assert (await a.task.wait(good.id)).result == 14
    assert "a child did not complete" in (await a.task.wait(bad.id)).text
    assert len(await b.child.list()) == 5


async def test_children_end_with_the_task_that_they_help_with_and_theirs_with_them(cluster):
    a, b = await cluster.pair()
    await b.apply(FAN_OUT.replace("context=n", 'context=n, allowed=["child"]'))
    middle = tracks(
        f'code = """child.spawn("Sleep", sources={SLEEPER!r})"""'.replace("\\", "\\\\"),
        'children = "t0"',
        may='["child"]',
    )
    task = await a.task.offer("birch", "Sum", domain="sums", input={"numbers": [1], "child": middle})
    await settle(10)
    assert [each.level for each in await b.task.holders(task.id)] == [0, 1, 2]
    await a.task.cancel(task.id)
    await settle(10)
    (child,) = await b.child.list()
    (grandchild,) = await b.machine.node.holon(child.id).child.list()
    assert (child.state, grandchild.state) == ("stopped", "stopped")
    assert len((await b.machine.node.holarchy()).units) == 1


async def test_fan_out_depth_time_and_tokens_have_limits(parent):
    await parent.apply('[children]\nfan_out = 1\ndepth = 1\ntime = "10m"\ntokens = 1000')
    for more, words in [({"time": "11m"}, "time in"), ({"tokens": 1001}, "tokens in")]:
        with pytest.raises(HolonError, match=words):
            await parent.child.spawn("More", code="1", **more)
    child = await parent.child.spawn("Breed", code="child.spawn('Deeper', code='1')", allowed=["child"])
    with pytest.raises(HolonError, match="fan_out"):
        await parent.child.spawn("Second", code="1")
    assert "depth in" in (await ended(parent, child)).text


async def spawn_from_code(parent, may, **contract):
    outcome = await parent.code(f"child.spawn('Go', **{contract!r}).id", may=["child", *may], only=True)
    return outcome.error.message if outcome.error else (await parent.child.wait(outcome.value)).ended[0]


async def test_a_child_has_no_grant_that_its_parent_lacks_whatever_it_is_made_from(parent, tmp_path):
    (tmp_path / "key").write_text("hidden")
    grant, reading = f"files.read:{tmp_path}", f"files.read('{tmp_path}/key')"
    greedy = tracks(f'code = "{reading}"', may=f'["{grant}"]')
    assert "lacks files.read" in await spawn_from_code(parent, [], code=reading, allowed=[grant])
    assert "lacks files.read" in await spawn_from_code(
        parent, [], code=reading, allowed=[grant], within=[grant]
    )
    assert "did not pass that on" in (await spawn_from_code(parent, [], sources=greedy)).text
    assert "did not pass" in (await spawn_from_code(parent, [grant], sources=greedy, forbidden=[grant])).text
    assert "lacks the grant" in (await spawn_from_code(parent, [], code="1", check=f"bool({reading})")).text
    assert (await spawn_from_code(parent, [grant], sources=greedy)).result == "hidden"
    for table in ('[workspace]\npath = "/"', '[connections]\nstrangers = "accept"', "[children]\ndepth = 8"):
        opened = {"holon.toml": f"{table}\n{SLEEPER['holon.toml']}"}
        assert "Only the owner" in await spawn_from_code(parent, [], sources=opened)


async def test_a_child_calls_the_plugins_of_its_parent_that_it_was_allowed(parent):
    source = "from holon import function\n@function(effect='read')\ndef of(n: int) -> int:\n    return 2 * n"
    await parent.plugin.add("twice.py", source=source)
    child = await parent.child.spawn("Use", code="plugins.twice.of(n=2)", allowed=["plugins.twice"])
    assert (await ended(parent, child)).result == 4
    child = await parent.child.spawn("Use", code="plugins['twice'].of(n=2)")
    assert "lacks the grant" in (await ended(parent, child)).text


async def test_a_child_has_only_the_secrets_that_it_was_allowed_and_only_while_it_works(parent):
    for name in ("SHARED", "KEPT"):
        await parent.secret.set(name, "a long value")
    child = await parent.child.spawn("Use", sources=SLEEPER, allowed=["secret:SHARED@https://a.example"])
    assert list(parent.machine.keys.secrets(child.id)) == ["SHARED"]
    await ended(parent, child)
    assert not parent.machine.keys.secrets(child.id)


async def test_a_named_child_owns_itself_and_outlives_its_task(parent):
    named = await parent.child.spawn(preset="public_named", name="scout", code="offer.goal.upper()")
    assert (named.task, named.state) == (None, "independent")
    parent.machine.clock.slept_ms += 7_200_000
    await settle(30)
    for goal in ("a", "b"):
        task = await parent.task.offer("scout", goal, domain="work")
        assert (await parent.task.wait(task.id)).result == goal.upper()
    stopper = tracks("code = 'child.stop(\"scout\")'", may='["child"]')["holon.toml"]
    await parent.apply(stopper.replace('serves = "work"', 'on = "go"'))
    await parent.emit("go")
    await settle()
    assert "owns itself" in (await parent.history("run.failed"))[0].data["text"]
    assert (await parent.child.stop("scout")).state == "stopped"
    await parent.machine.holon("scout")


async def test_the_owners_edit_of_a_named_child_does_not_grant_what_was_withheld(parent):
    sources = tracks("code = '1'", may='["files:/srv", "send"]')
    code = f"child.spawn(preset='public_named', name='scout', sources={sources!r}).id"
    scout = Resident(parent.machine, "scout", (await parent.code(code, may=["child"], only=True)).value)
    text = sources["holon.toml"]
    with pytest.raises(HolonError, match="lists files:/srv, which its maker did not pass on"):
        await scout.apply(text + '[charter]\npurpose = "Scout"')
    assert (await scout.config()).text == text
    await scout.apply(text.replace('"files:/srv"', '"files:/opt"'))
    await scout.apply(text)


async def test_the_limits_that_the_owner_set_for_a_parent_hold_for_its_child(parent):
    await parent.apply('sandbox = { cpu = "3s" }\n[attachments]\ntotal_mib = 0')
    child = await parent.child.spawn("Keep", code="attachment.add('a', 'b')")
    assert (await Resident(parent.machine, child.name, child.id).config()).values["sandbox"] == {"cpu": "3s"}
    assert "total_mib" in (await ended(parent, child)).text


@pytest.mark.parametrize("everyone", [False, True])
async def test_children_are_recovered_with_their_parent_and_do_nothing_twice(
    cluster, parent, tmp_path, monkeypatch, everyone
):
    monkeypatch.setattr(encryption, "MEMORY_KIB", 8)
    await ended(parent, await parent.child.spawn("Sleep", sources=SLEEPER))
    child = await parent.child.spawn("Sleep", sources=SLEEPER)
    await settle()
    file = await back_up(parent, tmp_path / "backup")
    await parent.machine.crash()
    parent = await restore(cluster, parent, file)
    if everyone:
        assert not (await parent.machine.node.recover_all()).left
    else:
        await parent.recover()
    await settle(60)
    found = await parent.child.status(child.id)
    assert found.state == "failed" and "interrupted" in found.text
    assert not any(each.hold for each in all_holons(parent.machine.runtime.view))


async def test_ended_children_leave_the_node(parent, monkeypatch):
    monkeypatch.setattr(created_holons, "KEPT", 1)
    for _ in range(3):
        await ended(parent, await parent.child.spawn("Once", code="1", name="same"))
    await settle(5)
    assert len(parent.machine.store.tables["holons"]) == 2
    assert [
        each.result for each in (await parent.child.wait([c.id for c in await parent.child.list()])).ended
    ] == [1] * 3


@pytest.mark.parametrize(
    ("contract", "words"),
    [
        ({"objective": "Go"}, "has none"),
        ({"code": "1"}, "needs an objective"),
        ({"objective": "Go", "code": "1 +"}, "syntax error"),
        ({"objective": "Go", "code": "1", "check": "1 +"}, "syntax error"),
        ({"objective": "Go", "template": "nope"}, "code-reviewer"),
        ({"objective": "Go", "code": "1", "mode": "worktree"}, "has no workspace"),
        ({"objective": "Go", "code": "1", "mode": "shared_read_only"}, "has no workspace"),
        ({"preset": "public_named", "code": "1"}, "needs a name"),
        ({"preset": "public_named", "code": "1", "name": "x", "time": "1m"}, "no contract"),
        ({"objective": "Go", "code": "1", "name": "alder"}, "already has"),
    ],
    ids=range(10),
)
async def test_a_mistake_names_its_cause_and_leaves_no_holon(parent, contract, words):
    with pytest.raises(HolonError, match=words):
        await parent.child.spawn(**contract)
    assert len(parent.machine.store.tables["holons"]) == 1
