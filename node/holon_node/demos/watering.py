"""A grower introduces an irrigation holon to a water tank. They agree on work, and trust follows."""

from holon_node.api.handles import Holon
from holon_node.demos.stage import Stage

_CONFIG = """\
[charter]
purpose = "{purpose}"
domains = ["{domain}"]
publish = true

[connections]
introduced = "accept"
allow = ["message", "task:{domain}"]
"""
_CHARTERS = {
    "irrigation": {"purpose": "Keep every bed watered, with the least water", "domain": "irrigation"},
    "tank": {"purpose": "Share out the rainwater fairly", "domain": "water"},
}
_RESULT = {"type": "object", "properties": {"litres": {"type": "number"}}, "required": ["litres"]}


async def story(stage: Stage) -> None:
    grower, irrigation, tank = await _start(stage)
    await _meet(stage, grower, irrigation, tank)
    await _talk(stage, irrigation, tank)
    task = await _negotiate(stage, irrigation, tank)
    await _crash(stage, irrigation, tank, task)
    await _judge(stage, irrigation, tank, task)
    await stage.scene("7. Every history checks out")
    for holon in (grower, irrigation, tank):
        (checked,) = (await holon.verify()).holons
        stage.check(checked.problem is None, f"the history of {checked.name} verifies")
        await stage.tell(
            checked.name, f"{checked.events} events in an unbroken chain, {checked.signatures} signatures"
        )
    stage.people = {"grower": "grower"}
    stage.to_try = ("peers", "task list --as irrigation", "events --as tank")


async def _start(stage: Stage) -> list[Holon]:
    await stage.scene("1. Three nodes start, each a process with its own keys and store")
    machines = {name: stage.start(name) for name in ("grower", *_CHARTERS)}
    holons = []
    for name, machine in machines.items():
        node = await stage.node(machine)
        if name in _CHARTERS:
            created = await node.new(name, config=_CONFIG.format(**_CHARTERS[name]))
        else:
            created = await node.new(name, purpose="Grow tomatoes, and have weekends", human=True)
        await stage.tell(name, created.id)
        holons.append(node.holon())
    return holons


async def _meet(stage: Stage, grower: Holon, irrigation: Holon, tank: Holon) -> None:
    await stage.scene("2. Two holons meet, by their charters")
    for holon in (irrigation, tank):
        joined = await grower.join((await holon.invite(allow=["message", "introduce"])).ticket)
        await stage.tell("grower", f"joins {joined.name} with a one-time ticket")
    found = await grower.find(domain="water")
    stage.check([each.name for each in found] == ["tank"], "only the tank publishes the domain water")
    await stage.tell("grower", f'looks for "water" and finds {found[0].name}: "{found[0].charter.purpose}"')
    await grower.introduce("irrigation", "tank")
    await stage.tell("grower", "introduces the two, passing on their signed cards")
    for name, holon in (("irrigation", irrigation), ("tank", tank)):
        met = await stage.hears(holon, "connection.established", 2)
        await stage.tell(name, f"connects with {met['name']}, as its own policy allows")


async def _talk(stage: Stage, irrigation: Holon, tank: Holon) -> None:
    await stage.scene("3. They talk")
    await irrigation.send("tank", "Bed 1 is dry. How full are you?")
    await stage.tell("tank", f'hears: "{(await stage.hears(tank, "message.received"))["text"]}"')
    await tank.send("irrigation", "Low, until it rains.")
    await stage.tell("irrigation", f'hears: "{(await stage.hears(irrigation, "message.received"))["text"]}"')


async def _negotiate(stage: Stage, irrigation: Holon, tank: Holon) -> str:
    await stage.scene("4. They agree on work")
    offered = await irrigation.task.offer(
        "tank", "Water for bed 1", domain="water", input={"litres": 60}, deadline="10m", result_schema=_RESULT
    )
    await stage.tell(
        "irrigation", f"offers a task: {offered.input['litres']} litres for bed 1, within 10 minutes"
    )
    await stage.hears(tank, "task.offered")
    await tank.task.counter(offered.id, input={"litres": 40}, deadline="30m", text="That is all I can spare")
    await stage.tell("tank", "counters: 40 litres, within 30 minutes")
    await stage.hears(irrigation, "task.countered")
    revised = await irrigation.task.revise(offered.id)
    await stage.tell("irrigation", f"offers again, on those terms: {revised.input['litres']} litres")
    await stage.hears(tank, "task.offered", 2)
    await tank.task.accept(offered.id)
    await stage.hears(irrigation, "task.accepted")
    await stage.tell("tank", "accepts. The agreement is one signed offer and one signed acceptance")
    return offered.id


async def _crash(stage: Stage, irrigation: Holon, tank: Holon, task: str) -> None:
    async def all_delivered() -> bool:
        return not any(peer.undelivered for peer in await tank.peers())

    await stage.scene("5. A node is killed midway, and nothing is lost")
    await stage.until("the acceptance is acknowledged", all_delivered)
    stage.machines["irrigation"].kill()
    await stage.tell("irrigation", "is killed with SIGKILL")
    reports = ["20 litres so far", "35 litres so far"]
    for report in reports:
        await tank.task.progress(task, report)
    await tank.task.complete(task, {"litres": 40})
    waiting = sum(peer.undelivered for peer in await tank.peers())
    stage.check(waiting == 3, "the tank keeps what it cannot deliver")
    await stage.tell("tank", f"reports progress twice, then the result: {waiting} envelopes wait on its disk")
    await stage.node(stage.start("irrigation"))
    await stage.tell("irrigation", "starts again")
    await stage.hears(irrigation, "task.completed")
    heard = [event.data["text"] for event in (await irrigation.events(type="task.progress")).events]
    stage.check(heard == reports, "each report arrives once, in order")
    for report in heard:
        await stage.tell("irrigation", f'hears: "{report}"')
    done = await irrigation.task.show(task)
    stage.check(done.result == {"litres": 40} and done.result_error is None, "the result fits its schema")
    await stage.tell(
        "irrigation", f"has the result, {done.result['litres']} litres, and it fits the agreed schema"
    )


async def _judge(stage: Stage, irrigation: Holon, tank: Holon, task: str) -> None:
    await stage.scene("6. Trust follows from the outcome")
    before = await irrigation.trust("tank", domain="water")
    await irrigation.task.rate(task, "good", why="All 40 litres, on time")
    verdict = await stage.hears(tank, "task.rated")
    await stage.tell("tank", f'receives a signed verdict: {verdict["verdict"]}, "{verdict["text"]}"')
    after = await irrigation.trust("tank", domain="water")
    stage.check(after.score > before.score, "a good verdict raises trust")
    await stage.tell(
        "irrigation", f"now trusts the tank with water at {after.score:.2f}, up from {before.score:.2f}"
    )
