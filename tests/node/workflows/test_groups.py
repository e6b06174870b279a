from tests.kit.cluster import settle

WATER = """
[groups.water]
on = { type = "soil.read", where = { sensor = "soil", value = { below = 30 } } }
rest = "45m"
writes = ["decisions"]

[[groups.water.tracks]]
name = "open"
code = '''
emit("bed.watered", {"moisture": event.data["value"]}, streams=["decisions"])
'''
"""


async def test_an_event_that_matches_starts_a_run_and_the_group_then_rests(holon):
    await holon.apply(WATER)
    for value in (50, 20, 21):
        await holon.emit("soil.read", {"sensor": "soil", "value": value})
        await settle()
    await settle(45 * 60)
    await holon.emit("soil.read", {"sensor": "soil", "value": 22})
    await settle()
    assert [each.data["moisture"] for each in await holon.history("bed.watered")] == [20, 22]
    assert [(each.group, each.state) for each in await holon.run.list()] == [("water", "completed")] * 2
    assert "resting" in (await holon.history("run.skipped"))[0].data["text"]
