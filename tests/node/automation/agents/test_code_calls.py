"""`models.ask`: code calls a model."""

import pytest
import trio

from holon_node.core.errors import HolonError
from holon_node.core.models import ModelError
from tests.kit.cluster import settle
from tests.kit.groups import alerts, code, emit, group, last_run, values
from tests.kit.models import MODEL, model, reply, run_code
from tests.node.automation.agents.holons import go, thinker
from tests.node.automation.sandbox.guests import add, error, value


def asking(source, more="", **keys):
    return f"{MODEL}{more}\n" + group("g", code(source, **keys), on="go", may=["models.ask"], writes="s")


async def hang(request):
    await trio.sleep_forever()


async def test_code_gets_text_or_checked_json_by_grant_and_the_model_gets_no_tools(cluster):
    holon = await cluster.holon("alder", config=f'[agent]\ninstructions = "Private"\n{MODEL}{model("small")}')
    script = holon.machine.models.script("<think>hm</think>Dry.", model="scripted")
    assert await value(holon, "models.ask('Soil at 12?', system='Be brief')") == "Dry."
    assert (script.requests[0].system, script.requests[0].tools) == ("Be brief", ())
    holon.machine.models.script("twelve", '```json\n{"n": 12}\n```', model="small")
    schema = {"type": "object", "required": ["n"]}
    assert await value(holon, f"models.ask('How many?', model='small', result_schema={schema}).n") == 12
    assert "lacks the grant models.ask" in await error(holon, "models.ask('Hi')", only=True)
    body = "@function(effect='once')\ndef hi() -> str:\n    return models.ask('Hi')"
    await add(holon, "greeter", body, grant=["models.ask"])
    holon.machine.models.script("Hello.")
    assert await value(holon, "plugins.greeter.hi()") == "Hello."
    assert (await holon.spending()).today.turns == 4


async def test_each_way_of_getting_no_answer_is_an_error_that_says_why(cluster):
    holon = await cluster.holon("alder")
    with pytest.raises(HolonError, match="has no model"):
        await holon.models.ask("Hi")
    await holon.apply(MODEL)
    for steps, options, said in (
        ([], {"model": "defualt"}, "no model 'defualt'"),
        ([reply("Half an", stop="cut_off")], {}, "cut off"),
        ([ModelError("refused", "Your card has expired")], {}, "Your card has expired"),
        (["a", "", "c"], {"result_schema": {"type": "integer"}}, "no usable answer in 3 tries"),
    ):
        holon.machine.models.script(*steps)
        with pytest.raises(HolonError, match=said):
            await holon.models.ask("Hi", **options)


async def test_code_is_held_to_the_budget_of_its_day_its_run_and_its_agent(cluster):
    endless = "while True: models.ask('More')"
    holon = await cluster.holon("alder", config=asking(endless, "[budget]\nrun.turns = 3\nday.turns = 7"))
    asked = holon.machine.models.script("More.", when="A program is asking", forever=True)
    await emit(holon)
    assert len(asked.requests) == 3 and "budget for one run" in (await alerts(holon))[-1]
    await holon.apply(
        thinker("{ budget = { turns = 2 } }", 'may = ["models"]', more="[budget]\nday.turns = 7")
    )
    holon.machine.models.script(run_code(endless))
    assert (await go(holon)).state == "failed" and len(asked.requests) == 4
    assert "budget for today" in await error(holon, endless)
    assert len(asked.requests) == 6 and len(await holon.history("agent.out_of_budget")) == 1


async def test_after_a_crash_an_answer_is_replayed_and_a_call_that_was_cut_short_is_made_again(cluster):
    source = "a = models.ask('First')\nemit('used', {'a': a}, streams=['s'])\n[a, models.ask('Second')]"
    holon = await cluster.holon("alder", config=asking(source))
    script = holon.machine.models.script("One", hang, "Two")
    await emit(holon)
    await holon.machine.restart()
    await settle(30)
    assert await values(holon) == [["One", "Two"]] and len(await holon.history("used")) == 1
    assert [each.messages[0].text for each in script.requests] == ["First", "Second", "Second"]
    assert (await holon.spending()).today.turns == 3  # the lost call may have been charged for


async def test_a_question_that_differs_after_a_crash_is_asked_anew_unless_its_answer_was_acted_on(cluster):
    holon = await cluster.holon("alder")
    for then, state in (("", "completed"), ("emit('used', streams=['s'])", "interrupted")):
        await holon.apply(asking(f"import os\nmodels.ask(os.urandom(8).hex() + run.time)\n{then}\nsleep(5)"))
        holon.machine.models.script("Yes", forever=True)
        await emit(holon)
        await holon.machine.restart()
        await settle(30)
        assert (await last_run(holon)).state == state


async def test_a_retry_asks_again_after_the_model_failed(cluster):
    holon = await cluster.holon("alder", config=asking("models.ask('Hi')", retries=1))
    holon.machine.models.script(ModelError("refused", "Not now"), "Hello")
    await emit(holon, seconds=600)
    assert await values(holon) == ["Hello"]
