"""Children through an agent's Task tool, and the two templates. The models are scripted."""

import json
import sys

import pytest
import trio

from tests.kit.cluster import Resident, settle
from tests.kit.models import MODEL, all_of, result_of, run_code, task
from tests.node.automation.agents.holons import answer_of, failure_of, thinker
from tests.node.automation.teams.test_child_workspaces import git
from tests.node.automation.teams.test_children import ended, tracks

LEAD = """
[groups.lead]
on = { type = "message.received", source = "owner" }
may = ["child", "workspace.read"]
[[groups.lead.tracks]]
name = "think"
agent = { role = "Lead the work.", reply = true }
"""
CODE = "def half(n):\n    return n // 2\n"


async def test_an_agent_has_code_reviewed_by_a_child_and_answers_meanwhile(cluster, tmp_path):
    (tmp_path / "half.py").write_text(CODE)
    parent = await cluster.holon("alder", config=f'{MODEL}{LEAD}[workspace]\npath = "{tmp_path}"')
    models, go_on = parent.machine.models, trio.Event()

    def review(quote):
        finding = {"path": "half.py", "quote": quote, "problem": "It rounds down"}
        return json.dumps({"summary": "One", "read": ["half.py"], "findings": [finding]})

    async def slowly(request):
        await go_on.wait()
        return run_code("files.read('half.py')")

    child = models.script(slowly, review("return n / 3"), review("return n // 2"), when="Review the code")
    lead = models.script(
        task("private_child", objective="Review half.py", template="code-reviewer", mode="shared_read_only"),
        lambda request: task("child_wait", ids=[result_of(request)["task"]]),
        "It is at work.",
        lambda request: result_of(request)["ended"][0]["result"]["findings"][0]["problem"],
        when="Lead the work",
    )
    answers = []

    async def ask():
        answers.append((await parent.ask("Review it")).text)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask)
        await settle(20)
        assert len(lead.requests) == 2 and len(lead.requests[0].tools) == 3
        assert (await parent.ask("How is it going?")).text == "It is at work."
        await parent.child.input((await parent.child.list())[0].id, "Mind negative numbers")
        await settle()
        go_on.set()
    assert answers == ["It rounds down"]
    assert "Mind negative numbers" in all_of(child.requests[1]) and "has no line" in all_of(child.requests[2])
    assert (await parent.child.list())[0].turns == 3
    assert (await parent.spending()).today.turns == 7


async def test_a_child_stops_at_its_own_budget_and_at_its_parents(cluster):
    parent = await cluster.holon("alder", config=f"{MODEL}[budget]\nday = {{ turns = 3 }}")
    parent.machine.models.script(run_code("1"), forever=True)
    first = await ended(parent, await parent.child.spawn("Loop", turns=2))
    second = await ended(parent, await parent.child.spawn("Loop", turns=10))
    assert [(each.state, each.turns) for each in (first, second)] == [("failed", 2), ("failed", 1)]
    assert "turns" in first.text and "turns" in second.text


@pytest.mark.parametrize(
    ("agent", "more", "preset"),
    [
        ("{ budget = { turns = 4 } }", "", "private_child"),
        ("{}", "[budget]\nrun = { turns = 4 }", "private_child"),
        ("{}", "[budget]\nrun = { turns = 4 }", "public_named"),
    ],
)
async def test_a_child_that_is_left_behind_spends_no_more_than_its_maker_could(cluster, agent, more, preset):
    parent = await cluster.holon("alder", config=thinker(agent, 'may = ["child"]', more=more))
    later = tracks('wait_for = { delay = "1m" }', 'agent = "Loop for ever."')
    if preset == "public_named":
        later = {"holon.toml": later["holon.toml"].replace('serves = "work"', 'on = "message.received"')}
    looping = parent.machine.models.script(run_code("1"), forever=True, when="Loop for ever.")
    spawn = task(preset, objective="Loop", name="kid", sources=later)
    parent.machine.models.script(spawn, "Done.", when="You are alder")
    assert await answer_of(parent) == "Done."
    await parent.machine.restart()
    await settle(120)
    assert len(looping.requests) == 2 and (await parent.spending()).today.turns == 4


async def test_a_named_child_whose_allowance_is_spent_goes_on_with_a_model_of_its_own(cluster):
    parent = await cluster.holon("alder", config=MODEL)
    config = thinker(models="")
    made = await parent.child.spawn(
        preset="public_named", name="kid", sources={"holon.toml": config}, turns=1
    )
    kid = Resident(parent.machine, "kid", made.id)
    parent.machine.models.script("Yes.", forever=True)
    assert await answer_of(kid) == "Yes." and "[models] of its own" in (await failure_of(kid))[1]
    await kid.apply(config + MODEL)
    assert await answer_of(kid) == "Yes." and (await parent.spending()).today.turns == 1


async def test_the_test_writer_brings_back_what_its_tests_printed(live, tmp_path):
    (folder := tmp_path / "repo").mkdir()
    (folder / "half.py").write_text(CODE)
    git(folder, "init", "-q")
    await live.apply(f'{MODEL}[workspace]\npath = "{folder}"')
    test = "import half\nassert half.half(4) == 2\nprint('1 passed')"
    live.machine.models.script(
        run_code(f"files.write('test_half.py', {test!r})"), '{"summary": "One", "tests": ["test_half.py"]}'
    )
    child = await live.child.spawn(
        "Test half()",
        template="test-writer",
        answers={"command": f"{sys.executable} -B"},
        mode="worktree",
        evidence=["output"],
        check="result['passed']",
    )
    found = await ended(live, child)
    assert (found.state, found.result["output"]) == ("completed", "1 passed\n")
    assert await live.child.apply(child.id) == ["test_half.py"]
