"""The views behind the form for a new part."""

from holon_node.core import template_files
from tests.kit.relays import Tasmota
from tests.node.dashboard.visitors import visitor
from tests.node.devices.setups import armed, report

BED = {"soil": "zigbee2mqtt=bed2 field=soil_moisture", "valve": "tasmota=valve2"}


async def test_it_offers_the_templates_that_work_by_themselves_and_the_broker_in_use(cluster):
    bed = await cluster.holon("bed", config='[mqtt]\nhost = "pi.local"\nusername = "grower"')
    offered = await (await visitor(bed.machine, "anna", "own")).call("view.templates")
    is_part = {each["name"]: each["is_part"] for each in offered["templates"]}
    left_out = {"code-reviewer", "generalist", "test-writer", "publishing-team", "research-team"}
    assert set(template_files.shipped()) - set(is_part) == left_out
    assert is_part["irrigation"] and not is_part["assistant"]
    assert offered["suggested"] == {"broker": "pi.local", "username": "grower"}


async def test_what_a_scan_finds_are_answers_and_a_device_in_use_is_marked(cluster):
    bed, _ = await armed(cluster)
    anna = await visitor(bed.machine, "anna", "own")
    await cluster.plug(Tasmota("valve2"))
    await report(cluster, "zigbee2mqtt/Bed no. 2", {"soil_moisture": 41}, retain=True)
    found = await anna.call("view.scan", broker=" mqtt://127.0.0.1:1883 ", port="9")
    users = {each["answer"]: each["used_by"] for each in found["devices"]}
    soil = 'zigbee2mqtt="Bed no. 2" field=soil_moisture'
    assert [users[each] for each in (soil, "tasmota=valve1", "tasmota=valve2")] == [None, "bed", None]
    planned = await anna.call(
        "view.plan_part", name="bed2", template="irrigation", answers=BED | {"soil": soil}
    )
    assert planned["made"]["sensors"] == {"soil": soil}
    assert planned["made"]["limits"] == {"valve": {"max_on": "5m", "max_per_day": "30m"}}
    cluster.broker.stop()
    (problem,) = (await anna.call("view.scan", broker=""))["problems"]
    assert "out of reach" in problem and problem.endswith("Check its address and your login.")


async def test_each_fault_is_at_its_question_and_no_secret_is_in_the_plan(cluster):
    anna = await visitor((await cluster.holon("bed")).machine, "anna", "own")

    async def plan(name="bed2", **answers):
        return await anna.call("view.plan_part", name=name, template="irrigation", answers=BED | answers)

    problems = (await plan("Bed", valve="", dry_below="300 %", username="me", password=""))["problems"]
    assert set(problems) == {"(name)", "valve", "dry_below", "password"}
    assert "already has a holon" in problems["(name)"] and (await plan(""))["problems"].keys() == {"(name)"}
    # These only the parser of the whole file can find.
    problems = (await plan(soil="zigbee2mqtt=bed2 feld=x", broker="my pi"))["problems"]
    assert set(problems) == {"soil", "broker"} and "holon.toml" not in repr(problems)
    made = (await plan(username="me", password="HUSH"))["made"]
    assert made["plan"]["secrets"] == ["MQTT"] and "HUSH" not in repr(made)


async def test_a_parts_history_names_the_person_who_made_it(cluster):
    anna = await visitor((await cluster.holon("bed")).machine, "anna", "own")
    await anna.call("template.new", name="bed2", template="irrigation", answers=BED)
    (created,) = (await anna.machine.node.holon("bed2").events(type="holon.created")).events
    assert (created.source, created.data["person"]) == ("owner", "anna")
