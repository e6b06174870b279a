from tests.kit.models import run_code


async def test_the_assistant_acts_for_its_owner_and_only_answers_its_peers(cluster):
    machine = await cluster.machine()
    answers = {"url": "http://scripted.invalid", "model": "m", "key": "sk-1", "price": "input=3 output=15"}
    await machine.node.template.new("helper", template="assistant", answers=answers)
    helper, birch = machine.node.holon("helper"), await cluster.holon("birch")
    await cluster.connect(helper, birch)
    script = machine.models.script(*[run_code("peers()[0].name"), "Done."] * 2)
    await helper.ask("Who is there?")
    assert script.results == [{"value": "birch"}]
    await birch.ask("Who is there?", peer="helper")
    assert "lacks the grant peers" in script.results[0]["error"]
    assert [each.group for each in (await helper.spending()).groups] == ["owner", "peers"]
