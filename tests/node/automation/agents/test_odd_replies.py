"""What real models write, beside a plain answer or a well-formed call."""

import json

from holon_node.automation.agents.model_choice import CONTEXT_REMEMBERED_S
from holon_node.core.models import ModelError, ToolCall
from tests.kit.cluster import settle
from tests.kit.models import MODEL, call, model, reply, result_of, run_code, task
from tests.node.automation.agents.holons import answer_of, failure_of, go, talker, thinker

REASONED = [
    "private</think>The answer",
    "<think>private</think>\n\nThe answer",
    "<think>private</think>private</think>The answer",
    "<THINKING>private</THINKING>The <thought>private</thought>answer",
    "The answer\n<think>private",
    "<seed:think>private</seed:think>The answer",
    "[THINK]private[/THINK]The answer",
    "◁think▷private◁/think▷The answer",
    "<|START_THINKING|>private<|END_THINKING|><|START_RESPONSE|>The answer<|END_RESPONSE|>",
    "<|channel>thought\nprivate<channel|>The answer",
    "<|channel|>analysis<|message|>private<|end|><|start|>assistant<|channel|>final<|message|>The answer",
    "analysisIt is private.assistantfinalThe answer",
    'I could write {"name": "RunCode"}, in private.</think>The answer',
]


async def test_only_the_answer_leaves_the_holon_however_a_model_marks_its_reasoning(cluster):
    """https://github.com/SimonSchubert/Kai/issues/301"""
    alder, birch = await cluster.pair()
    await alder.apply(talker())
    for text in REASONED:
        alder.machine.models.script(text)
        assert (await birch.ask("Well?", peer="alder", new=True)).text == "The answer", text


async def test_reasoning_stays_private_in_a_reply_that_was_cut_off(cluster):
    holon = await cluster.holon("alder", config=thinker())
    for start, rest in (
        ("private and", " private</think>The answer"),
        ("[THINK]private", "[THINK]private[/THINK]The answer"),
        ("private</think>The ans", "private</think>wer"),
        ("<think>private</think>The", "<think>private</think> answer"),
    ):
        holon.machine.models.script(reply(start, stop="cut_off"), rest)
        assert await answer_of(holon) == "The answer", start


async def test_an_answer_may_speak_of_the_marks(cluster):
    holon = await cluster.holon("alder", config=thinker())
    for text in ("It ends at `</think>`.", "The <think> tag opens it.", '{"tag": "</think>"}'):
        holon.machine.models.script(text)
        assert await answer_of(holon) == text


async def test_arguments_that_are_written_as_json_text_are_understood(cluster):
    """https://github.com/Kilo-Org/kilocode/issues/10518"""
    alder, birch = await cluster.pair()
    await alder.apply(thinker(group='may = ["task"]'))
    offer = {"peer": "birch", "goal": '["dig"]', "domain": "soil", "input": '{"bed": 7}', "files": "[]"}
    script = alder.machine.models.script(
        ToolCall(id="", name="functions.RunCode", arguments=json.dumps(json.dumps({"code": "[1]"}))),
        call("Task", action="offer", arguments=json.dumps(offer | {"result_schema": '{"type": "integer"}'})),
        lambda request: task("wait", ids=json.dumps([result_of(request)["id"]]), all="true"),
        "Done.",
    )
    await go(alder, waiting=True)
    await settle()
    offered = await birch.task.show((await birch.task.list()).tasks[0].id)
    assert (offered.goal, offered.input, offered.result_schema) == (
        '["dig"]',
        {"bed": 7},
        {"type": "integer"},
    )
    await birch.task.reject(offered.id)
    await settle()
    assert script.results[0] == {"value": [1]} and script.results[2]["tasks"][0]["state"] == "rejected"


async def test_the_same_failing_call_is_never_repeated_until_the_budget_ends(cluster):
    """https://github.com/Kilo-Org/kilocode/issues/10518"""
    holon = await cluster.holon("alder", config=thinker())
    script = holon.machine.models.script(*[task("dance")] * 3)
    kind, text = await failure_of(holon)
    assert kind == "model" and "failed 3 times" in text and "no action 'dance'" in text
    assert ["note" in each for each in script.results] == [False, True]
    holon.machine.models.script(*[run_code("1"), task("dance")] * 6)
    assert "failed 6 times" in (await failure_of(holon))[1]


async def test_a_model_may_try_a_call_again_and_a_stuck_one_hands_over(cluster):
    holon = await cluster.holon("alder", config=thinker('{ escalate = "big" }', models=MODEL + model("big")))
    bad = task("dance")
    holon.machine.models.script(
        [bad] * 3, bad, run_code("1"), bad, bad, "Mine.", *[bad] * 3, model="scripted"
    )
    holon.machine.models.script(bad, "Taken over.", model="big")
    assert [await answer_of(holon) for _ in range(2)] == ["Mine.", "Taken over."]


async def test_a_context_that_the_server_states_is_used_for_a_while(cluster):
    holon = await cluster.holon("alder", config=thinker(models=MODEL + "max_output = 8000"))
    script = holon.machine.models.script(ModelError("too_long", "No.", context=4096), "Done.", forever=True)
    for pause_s in (0, 0, CONTEXT_REMEMBERED_S):
        await settle(pause_s)
        assert await answer_of(holon) == "Done."
    assert [each.max_output for each in script.requests] == [8000, 2048, 2048, 8000]


async def test_a_refusal_reaches_the_owner_in_the_models_words(cluster):
    holon = await cluster.holon("alder", config=thinker())
    holon.machine.models.script(reply("I will not dig there.", stop="declined"))
    assert "I will not dig there." in (await failure_of(holon))[1]
