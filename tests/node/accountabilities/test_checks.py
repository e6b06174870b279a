"""Accountabilities with checks, on mock time."""

import pytest

from holon_node import HolonError
from holon_node.devices import remote
from tests.kit.cluster import settle
from tests.kit.groups import code, emit, group, wait
from tests.kit.models import MODEL, all_of
from tests.node.devices.setups import HOUR, cut_power, report

MINUTE = 60
SOIL = '[sensors.soil]\ntopic = "soil"\nunit = "%"\nstale_after = "3h"\n'
MOIST = '[accountabilities.moist]\nsays = "The soil stays moist"\nsensor = "soil"\n'
BED = f'{SOIL}{MOIST}above = 20\ngrace = "1h"\n'


async def bed_with(cluster, config=BED, soil=50):
    bed = await cluster.holon("bed", config=config)
    await settle()
    if soil is not None:
        await report(cluster, "soil", str(soil))
    return bed


async def status(holon, **span):
    (only,) = await holon.accountabilities.list(**span)
    return only


async def state(holon):
    return (await status(holon)).state


def hours(share, found):
    return round(share * found.over_s / HOUR, 2)


async def test_a_band_is_broken_once_its_grace_is_used_up_and_mends_by_itself(cluster):
    bed = await bed_with(cluster, soil=None)
    assert await state(bed) == "unknown"
    await report(cluster, "soil", "6")
    await settle(59 * MINUTE)
    assert await state(bed) == "kept"
    await settle(31 * MINUTE)
    found = await status(bed)
    assert (found.state, found.evidence) == ("broken", "soil is at 6 %, not above 20 %")
    assert found.age_s == pytest.approx(30 * MINUTE, abs=1)
    await report(cluster, "soil", "21")
    await settle(30 * MINUTE)
    found = await status(bed)
    assert (found.state, hours(found.kept, found), hours(found.broken, found)) == ("kept", 1.5, 0.5)


async def test_a_reading_inside_the_band_renews_the_grace(cluster):
    bed = await bed_with(cluster, f'{SOIL}{MOIST}above = 20\nbelow = 80\ngrace = "1h"')
    for soil in ("10", "50", "90"):
        await report(cluster, "soil", soil)
        await settle(45 * MINUTE)
    assert (await status(bed)).broken == 0
    await settle(16 * MINUTE)
    assert (await status(bed)).evidence == "soil is at 90 %, not below 80 %"


async def test_time_with_a_failed_sensor_or_a_stopped_node_is_unknown(cluster):
    bed = await bed_with(cluster)
    await settle(4 * HOUR)
    found = await status(bed)
    assert (found.state, found.evidence) == ("unknown", "soil has sent no reading for 3h")
    await report(cluster, "soil", "50")
    await settle(10 * MINUTE)
    await bed.machine.stop()
    await settle(2 * HOUR)
    await bed.machine.start()
    for span in ("7d", "1d"):
        found = await status(bed, last=span)
        assert (hours(found.kept, found), found.broken, hours(1, found)) == (3.17, 0, 6.17)


async def test_a_power_cut_neither_renews_the_grace_nor_counts_as_kept(cluster):
    bed = await bed_with(cluster, soil=6)
    await settle(2 * HOUR)
    await cut_power(cluster, bed.machine)
    await settle(HOUR)
    await bed.machine.start()
    await settle(10)
    await report(cluster, "soil", "6")
    found = await status(bed)
    assert found.state == "broken" and hours(found.kept, found) == 1 and hours(found.broken, found) <= 1


async def test_counting_costs_about_one_commit_an_hour(cluster):
    bed = await bed_with(cluster, f"{SOIL.replace('3h', '3d')}{MOIST}above = 20")
    await settle(HOUR)
    before = bed.machine.runtime.writer.commits
    await settle(12 * HOUR)
    assert bed.machine.runtime.writer.commits - before <= 13
    await bed.machine.crash()
    await bed.machine.start()
    found = await status(bed)
    assert 11.5 <= hours(found.kept, found) <= 13


async def test_a_bound_follows_its_setting(cluster):
    config = (
        f'[settings]\nleast = 20\n[controls.least]\nunit = "%"\n{SOIL}{MOIST}above = {{ setting = "least" }}'
    )
    bed = await bed_with(cluster, config, soil=30)
    assert await state(bed) == "kept"
    await bed.set("least", "40 %")
    assert await state(bed) == "broken"


async def test_a_bound_follows_the_time_of_day_with_no_new_reading(cluster):
    daily = 'least = [{ from = "06:00", value = 40 }, { from = "12:00", value = 20 }]'
    config = f'[settings]\n{daily}\n[controls.least]\nunit = "%"\n{SOIL.replace("3h", "3d")}{MOIST}'
    bed = await bed_with(cluster, config + 'above = { setting = "least" }', soil=30)
    await settle(24 * HOUR)
    found = await status(bed)
    assert (hours(found.kept, found), hours(found.broken, found)) == (18, 6)


async def test_a_group_must_succeed_often_enough(cluster):
    work = group("water", code("assert event.data['ok']"), on="go")
    check = '[accountabilities.waters]\ngroup = "water"\nsucceeds = "75 %"\nover = "1h"'
    bed = await cluster.holon("bed", config=work + check)
    seen = []
    for ok in (True, True, True, False, False):
        await emit(bed, ok=ok)
        seen.append(await state(bed))
    assert seen == ["kept"] * 4 + ["broken"]
    await bed.machine.restart()
    assert (await status(bed)).evidence == "3 of the last 5 runs of water succeeded"
    await settle(HOUR)
    assert await state(bed) == "kept"


async def test_a_group_that_does_not_run_breaks_every(cluster):
    work = group("water", wait(delay="1s"), on="go")
    bed = await cluster.holon("bed", config=work + '[accountabilities.waters]\ngroup = "water"\nevery = "1h"')
    await settle(1.5 * HOUR)
    assert await state(bed) == "broken"
    await emit(bed, seconds=10)
    found = await status(bed)
    assert (found.state, hours(found.broken, found)) == ("kept", 0.5)


async def tank_and_bed(cluster, more=""):
    check = f'[accountabilities.answers]\ntasks = "water"\nwithin = "1m"\nover = "1h"\n{more}'
    tank, bed = await cluster.holon("tank", config=check), await cluster.holon("bed")
    await cluster.connect(tank, bed)
    return tank, bed


async def test_a_task_counts_as_late_while_it_still_waits(cluster):
    tank, bed = await tank_and_bed(cluster)
    prompt, late = [await bed.task.offer("tank", goal, domain="water") for goal in ("4 L", "5 L")]
    await bed.task.offer("tank", "Not its job", domain="poetry")
    await settle(30)
    await tank.task.reject(prompt.id)
    await settle(90)
    found = await status(tank)
    assert found.evidence == "1 of the last 2 tasks were answered within 1m; still waiting: 1"
    assert found.state == "broken" and found.age_s == pytest.approx(60, abs=2)
    await tank.task.accept(late.id)
    assert await state(tank) == "broken"
    await settle(HOUR + 1)
    assert await state(tank) == "kept"


async def test_a_requester_cannot_break_it_by_its_own_haste_or_delay(cluster):
    tank, bed = await tank_and_bed(cluster)
    await bed.task.offer("tank", "Gone at once", domain="water", expires="2s")
    withdrawn = await bed.task.offer("tank", "Withdrawn", domain="water")
    countered = await bed.task.offer("tank", "Left countered", domain="water", expires="10m")
    await settle(5)
    await bed.task.cancel(withdrawn.id)
    await tank.task.counter(countered.id, deadline="1d")
    await settle(20 * MINUTE)
    found = await status(tank)
    assert (found.evidence, found.broken) == ("1 of the last 1 tasks were answered within 1m", 0)


async def test_until_completed_is_not_met_by_accepting_or_failing(cluster):
    tank, bed = await tank_and_bed(cluster, 'until = "completed"\nsucceeds = 50')
    seen = []
    for ending in (tank.task.complete, tank.task.fail, None):
        task = await bed.task.offer("tank", "4 L", domain="water")
        await settle()
        await tank.task.accept(task.id)
        await (ending(task.id, "That is all") if ending else settle(61))
        seen.append(await state(tank))
    assert seen == ["kept", "kept", "broken"]


@pytest.mark.parametrize("is_here", [False, True], ids=["another node", "this node"])
async def test_only_a_peer_that_may_observe_gets_the_claims(cluster, is_here):
    bed = await bed_with(cluster, f"{SOIL}{MOIST}above = 20", soil=6)
    anna = await (bed.machine if is_here else cluster).holon("anna")
    await cluster.connect(bed, anna, ["message"])
    assert await anna.accountabilities.claims() == []
    assert [each.answer for each in await anna.accountabilities.claims("bed")] == ["not-allowed"]
    with pytest.raises(HolonError, match="does not let"):
        await anna.observe("bed", accountabilities=True)
    await bed.allow("anna", ["observe"])
    await settle(HOUR)
    (claims,) = await anna.accountabilities.claims()
    (claim,) = claims.accountabilities
    assert (claim.says, claim.state, hours(claim.broken, claim)) == ("The soil stays moist", "broken", 1)


async def test_a_peer_that_cannot_tell_is_not_shown_as_keeping_anything(cluster, monkeypatch):
    bed, anna = await bed_with(cluster), await cluster.holon("anna")
    await cluster.connect(bed, anna, ["observe"])
    odd = (await status(bed)).changed(state="splendid")
    for told, answer, states in (((odd,), "given", ["unknown"]), (None, "not-supported", [])):
        monkeypatch.setattr(remote, "accountabilities_of", lambda scope, told=told: told)
        (claims,) = await anna.accountabilities.claims()
        assert (claims.answer, [each.state for each in claims.accountabilities]) == (answer, states)
    await bed.machine.crash()
    assert [each.answer for each in await anna.accountabilities.claims()] == ["no-answer"]


async def test_a_woken_agent_is_told_only_of_the_broken_ones(cluster):
    damp = '[accountabilities.damp]\nsays = "Never flooded"\nsensor = "soil"\nbelow = 90\n'
    agent = group("think", {"name": "think", "agent": {"role": "Decide."}}, on="go")
    bed = await bed_with(cluster, f"{SOIL}{MOIST}above = 20\n{damp}{MODEL}{agent}", soil=6)
    script = bed.machine.models.script("Done.")
    await emit(bed)
    told = all_of(script.requests[0])
    assert "The soil stays moist" in told and "soil is at 6 %" in told and "Never flooded" not in told


async def test_one_that_is_removed_and_declared_again_starts_afresh(cluster):
    bed = await bed_with(cluster, soil=6)
    await settle(2 * HOUR)
    await bed.apply(SOIL)
    assert await bed.accountabilities.list() == []
    await bed.apply(BED)
    assert await state(bed) == "kept"


async def test_a_check_that_cannot_work_is_refused_by_its_key(cluster):
    bed = await cluster.holon("bed")
    water = group("water", wait(delay="1s"), on="go")
    for keys, problem in {
        'sensor = "soill"\nabove = 20': "x.sensor: there is no sensor 'soill'. Did you mean soil?",
        'group = "watr"\nevery = "1d"': "x.group: there is no group 'watr'. Did you mean water?",
        'sensor = "soil"': "give `above` or `below`",
        'sensor = "soil"\nabove = 80\nbelow = 20': "no value is above 80 and below 20",
        'sensor = "soil"\nabove = "20 °C"': "not an amount in %",
        'sensor = "soil"\nabove = true': "not a number",
        'sensor = "soil"\nabove = { setting = "dry" }': "x.above.*dry",
        'sensor = "soil"\nabove = 20\nevery = "1d"': "x.every: this goes only with group",
        'sensor = "soil"\ngroup = "water"': "exactly one of sensor, group, tasks",
        'says = "Only prose"': "exactly one of sensor, group, tasks",
        'group = "water"': "say how often",
        'group = "water"\nsucceeds = 0.9': 'could be "90 %" or "0.9 %"',
        'tasks = "*"': "say how long",
    }.items():
        with pytest.raises(HolonError, match=problem):
            await bed.apply(f"{SOIL}{water}[accountabilities.x]\n{keys}")
    with pytest.raises(HolonError, match="least is in °F, but soil in %"):
        await bed.apply(
            f'settings.least = 50\ncontrols.least.unit = "°F"\n{SOIL}{MOIST}above.setting = "least"'
        )


async def test_a_broken_or_unknown_one_is_a_concern_until_it_is_kept(cluster):
    bed = await bed_with(cluster, f"{SOIL}{MOIST}above = 20", soil=None)

    async def concerns():
        return [each.text for each in (await bed.machine.node.health()).concerns if "moist" in each.text]

    assert await concerns() == ['"The soil stays moist" cannot be checked: soil has sent no reading yet.']
    await report(cluster, "soil", "6")
    assert await concerns() == ['"The soil stays moist" is broken: soil is at 6 %, not above 20 %.']
    await report(cluster, "soil", "40")
    await settle(10 * MINUTE)
    assert await concerns() == []


async def test_only_breaking_is_an_alert_since_a_failed_sensor_sends_its_own(cluster):
    bed = await bed_with(cluster, f"{SOIL}{MOIST}above = 20", soil=None)
    await settle(10 * MINUTE)
    assert await bed.history(stream="alerts") == []
    await report(cluster, "soil", "6")
    await settle(15)
    (alert,) = await bed.history(stream="alerts")
    assert "is broken: soil is at 6 %" in alert.data["text"]


async def test_a_time_limit_is_not_kept_by_a_clock_that_was_set_back(cluster):
    table = '[accountabilities.prompt]\nsays = "It is prompt"\n'
    runs = f'{table}group = "water"\nevery = "5m"\n' + group("water", wait(delay="1s"), on="go")
    bed = await cluster.holon("bed", config=runs)
    tank = await cluster.holon("tank", config=f'{table}tasks = "*"\nwithin = "5m"\n')
    await cluster.connect(bed, tank)
    await bed.task.offer("tank", "Water", domain="water")
    await settle(5)
    for holon in (bed, tank):
        holon.machine.clock.set(holon.machine.clock.time_ms() - 86_400_000)
    await settle(6 * MINUTE)
    assert await state(bed) == await state(tank) == "unknown"
    await bed.emit("go")
    await settle(5)
    assert await state(bed) == "kept"
