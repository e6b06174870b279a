from functools import partial

import pytest
import trio

from holon_node.automation.agents import ledger, sponsors
from holon_node.automation.agents.settings import Limits
from holon_node.core.models import ModelError, TokenUsage
from holon_node.core.operations import Call
from tests.kit.cluster import settle
from tests.kit.models import MODEL, model, reply, run_code
from tests.node.automation.agents.holons import answer_of, failure_of, go, last_run, thinker

PRICED = MODEL + "price = { input = 3, output = 15, cached = 0.3 }\n"
DAY_MS = 86_400_000


def busy(retry_after_s=None):
    return ModelError("busy", "It answered 429: Slow down.", retry_after_s)


def greedy(request):
    """Takes all that it is allowed."""
    used = TokenUsage(input=len(request.model_dump_json()) // 5, output=request.max_output)
    return reply(run_code("sleep(20)"), usage=used)


@pytest.mark.parametrize("period", ["run", "day"])
@pytest.mark.parametrize(
    ("limit", "field", "most"),
    [
        ("turns = 4", "turns", 4),
        ("tokens = 9000", "tokens", 9000),
        ("money = 0.1", "money", 0.1),
        ('time = "1m"', "seconds", 60.1),
    ],
)
async def test_a_model_that_never_stops_spends_most_of_a_budget_and_no_more(
    cluster, period, limit, field, most
):
    holon = await cluster.holon(
        "alder", config=thinker(models=PRICED, more=f"[budget]\n{period} = {{ {limit} }}")
    )
    holon.machine.models.script(greedy, forever=True)
    kind, text = await failure_of(holon)
    assert kind == "budget" and limit.split()[0] in text and f"[budget] {period}" in text
    assert 0.75 * most < getattr((await holon.spending()).today, field) <= most


async def test_a_tracks_own_budget_tightens_the_holons_and_cannot_loosen_it(cluster):
    for own, turns in ((2, 2), (9, 3)):
        config = thinker(f"{{ budget = {{ turns = {own} }} }}", more="[budget]\nrun = { turns = 3 }")
        holon = await cluster.holon("alder", config=config)
        script = holon.machine.models.script(run_code("1"), forever=True)
        assert (await failure_of(holon))[0] == "budget" and len(script.requests) == turns


async def test_a_days_budget_survives_a_restart_and_a_clock_that_goes_back_and_is_told_once(cluster):
    holon = await cluster.holon("alder", config=thinker(more="[budget]\nday = { turns = 2 }"))
    script = holon.machine.models.script("Done.", forever=True)
    await answer_of(holon)
    await holon.machine.restart()
    await answer_of(holon)
    assert (await failure_of(holon))[0] == "budget"
    holon.machine.clock.offset_ms -= 2 * DAY_MS
    assert (await failure_of(holon))[0] == "budget" and len(script.requests) == 2
    assert len(await holon.history("agent.out_of_budget", stream="alerts")) == 1
    assert "budget for today" in str(await holon.machine.node.doctor())
    holon.machine.clock.offset_ms += 3 * DAY_MS
    await answer_of(holon)


async def test_a_call_that_a_crash_cut_short_stays_paid_for(cluster):
    holon = await cluster.holon("alder", config=thinker(more="[budget]\nrun = { turns = 2 }"))
    script = holon.machine.models.script(lambda _: trio.sleep_forever(), forever=True)
    await holon.emit("go")
    for _ in range(2):
        await settle()
        await holon.machine.restart()
    assert (await last_run(holon)).state == "failed" and len(script.requests) == 2
    assert (await holon.spending()).today.tokens > 2 * 2048


async def test_runs_at_once_cannot_spend_the_same_money(cluster):
    config = thinker(group="concurrency = 8", models=PRICED, more="[budget]\nday = { money = 0.1 }")
    holon = await cluster.holon("alder", config=config)

    async def slowly(request):
        await trio.sleep(5)
        return greedy(request)

    holon.machine.models.script(slowly, forever=True)
    for _ in range(8):
        await holon.emit("go")
    await settle(200)
    assert 0.07 < (await holon.spending()).today.money <= 0.1


async def test_a_free_fallback_goes_on_when_the_money_is_spent(cluster):
    models = PRICED + 'fallback = "local"\n' + model("local")
    holon = await cluster.holon("alder", config=thinker(models=models, more="[budget]\nday = { money = 0 }"))
    holon.machine.models.script("Free.", model="local")
    assert await answer_of(holon) == "Free."


async def test_it_waits_as_long_as_a_provider_asks_and_backs_off_otherwise_at_no_cost(cluster):
    holon = await cluster.holon("alder", config=thinker())
    script = holon.machine.models.script(busy(), busy(), busy(20), "Done.")
    assert await answer_of(holon) == "Done."
    first, second, third = (b - a for a, b in zip(script.times, script.times[1:], strict=False))
    assert 1 <= first < 1.5 and 2 <= second < 3 and 20 <= third < 21
    today = (await holon.spending()).today
    assert (today.turns, today.tokens) == (1, 110)


@pytest.mark.parametrize(
    ("step", "tries"),
    [
        (busy(), 4),
        (busy(900), 1),
        (ModelError("unreachable", "No."), 4),
        (ModelError("lost", "No answer came."), 2),
        (ModelError("refused", "It answered 401."), 1),
        (reply("I cannot.", stop="declined"), 1),
    ],
)
async def test_the_fallback_takes_over_after_a_bounded_number_of_tries(cluster, step, tries):
    models = MODEL + 'fallback = "spare"\n' + model("spare", more='fallback = "default"')
    holon = await cluster.holon("alder", config=thinker(models=models))
    main = holon.machine.models.script(step, model="scripted", forever=True)
    holon.machine.models.script("Spare.", ModelError("refused", "Nor I."), model="spare")
    assert await answer_of(holon) == "Spare." and len(main.requests) == tries
    kind, text = await failure_of(holon)
    assert kind == "model" and "The model default" in text and "The model spare failed. Nor I." in text


async def test_a_model_that_kept_failing_is_passed_over_for_a_while(cluster):
    holon = await cluster.holon(
        "alder", config=thinker(models=MODEL + 'fallback = "spare"\n' + model("spare"))
    )
    main = holon.machine.models.script(*[busy()] * 4, "Back.", model="scripted")
    holon.machine.models.script(run_code("1"), "Spare.", model="spare")
    assert await answer_of(holon) == "Spare." and len(main.requests) == 4
    await settle(60)
    assert await answer_of(holon) == "Back."


async def test_a_model_is_swapped_in_the_middle_of_a_run_with_no_restart(cluster):
    holon = await cluster.holon("alder", config=thinker())
    holon.machine.models.script(run_code("sleep(10); 7"), model="scripted")
    newer = holon.machine.models.script("Seven.", model="newer")
    await holon.emit("go")
    await settle(5)
    await holon.apply(thinker(models=model("default", "newer")))
    assert (await last_run(holon)).state == "completed" and newer.results == [{"value": 7}]


async def test_a_retry_after_an_outage_goes_on_and_does_not_act_again(cluster):
    holon = await cluster.holon("alder", config=thinker(group='may = ["emit"]', track="retries = 1"))
    holon.machine.models.script(run_code("emit('watered')"), ModelError("refused", "No."), "Done.")
    assert await answer_of(holon) == "Done." and len(await holon.history("watered")) == 1


async def test_the_cost_of_a_useful_outcome_includes_the_failures_and_the_badly_rated(cluster):
    alder, birch = await cluster.pair()
    await alder.apply(thinker(on='serves = "soil"', models=PRICED))
    good = reply("Dry.", usage=TokenUsage(input=1000, cached=500, output=100))  # 1500 + 150 + 1500 millionths
    alder.machine.models.script(good, good, good, reply(stop="declined", usage=good.usage))
    tasks = [
        await birch.task.wait((await birch.task.offer("alder", "?", domain="soil")).id) for _ in range(4)
    ]
    await birch.task.rate(tasks[0].id, "bad")
    await settle()
    spent = await alder.spending()
    (group,), (by_model,) = spent.groups, spent.models
    assert (group.runs, group.useful, group.money, group.per_useful.money) == (4, 2, 0.0126, 0.0063)
    assert (by_model.model, by_model.input, by_model.output, spent.total.turns) == ("scripted", 4000, 400, 4)


async def test_the_ledger_is_bounded(cluster, monkeypatch):
    monkeypatch.setattr(ledger, "RUNS_KEPT", 3)
    monkeypatch.setattr(ledger, "DAYS_KEPT", 2)
    holon = await cluster.holon("alder", config=thinker())
    holon.machine.models.script("Done.", forever=True)
    for _ in range(6):
        holon.machine.clock.offset_ms += DAY_MS
        await go(holon)
    rows = [
        len(holon.machine.store.tables[each.name])
        for each in (ledger.DAYS, ledger.MODELS, ledger.OUTCOMES, ledger.RUNS)
    ]
    assert rows == [3, 3, 3, 6]


async def test_a_sponsored_holon_uses_its_payers_model_and_every_budget_above_it(cluster):
    machine = await cluster.machine()
    parent = await machine.holon("parent", config=MODEL + "[budget]\nday = { turns = 5 }")
    child = await machine.holon("child", config=thinker('{ model = "own" }', models=model("own")))
    grandchild = await machine.holon("grandchild", config=thinker(models=""))
    for spender, payer, turns in ((child, parent, 100), (grandchild, child, 2)):
        decide = partial(sponsors.sponsor, payer=payer.id, limits=Limits(turns=turns))
        await Call(machine.runtime, spender.id).decide(decide)
    script = machine.models.script(run_code("1"), model="scripted", forever=True)
    assert "The budget that child gave grandchild" in (await failure_of(grandchild))[1]
    assert "parent's budget for today" in (await failure_of(child))[1]
    assert len(script.requests) == (await parent.spending()).today.turns == 5
    assert sponsors.spent_by(Call(machine.runtime, child.id).scope()).turns == 5
