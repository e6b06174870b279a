"""A page's action is done once for its key."""

import pytest
import trio

from holon_node.core.errors import HolonError
from holon_node.core.http import paths
from holon_node.dashboard import retries
from tests.kit.relays import Tasmota
from tests.node.dashboard.visitors import Visitor, visitor
from tests.node.devices.setups import valve


async def keyed(person, key, operation, acting=None, /, **arguments):
    target = paths.target(operation, acting)
    return await person.request("POST", target, json=arguments, headers={"idempotency-key": key})


async def test_a_key_acts_once_for_one_login_and_one_request(cluster):
    machine = await cluster.machine()
    anna, again = await visitor(machine, "anna", "own"), await visitor(machine, "anna", "own")
    first, second = [await keyed(anna, "k", "invite") for _ in range(2)]
    assert first.json() == second.json()
    assert ["idempotent-replayed" in each.headers for each in (first, second)] == [False, True]
    others = [await keyed(again, "k", "invite"), await keyed(anna, "k", "invite", allow="task")]
    assert len({each.json()["ticket"] for each in (first, *others)}) == 3


async def test_a_message_is_sent_once_also_across_a_restart(cluster):
    machine, tank = await cluster.machine(), await cluster.holon("tank")
    anna = await visitor(machine, "anna", "operate")
    await machine.node.holon("anna").join((await tank.invite()).ticket)
    await keyed(anna, "k", "send", peer="tank", text="1500 euros")
    await machine.restart()
    assert (await keyed(Visitor(machine, anna.token), "k", "send", peer="tank", text="1500 euros")).is_success
    await trio.sleep(60)
    assert await tank.texts() == ["1500 euros"]


async def test_a_repeated_stop_stops_again(cluster):
    machine = await cluster.machine()
    relay, bed = await cluster.plug(Tasmota("valve1")), await machine.holon("bed", config=valve())
    ben = await visitor(machine, "ben", "operate")
    for _ in range(2):
        await trio.sleep(5)
        await bed.arm()
        await bed.outputs.on("valve", seconds=30)
        await trio.sleep(1)
        assert relay.is_on
        await keyed(ben, "k", "stop_all")
        assert not relay.is_on


class Action:
    def __init__(self, answer=b"1"):
        self.answer, self.times = answer, 0

    async def __call__(self):
        await trio.sleep(10)
        self.times += 1
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


async def test_an_action_outlasts_its_request_and_a_retry_waits_for_it(nursery, autojump_clock):
    answers, action = retries.Answers(nursery), Action()
    with trio.move_on_after(1):
        await answers.once("anna", "k", action)
    assert (await answers.once("anna", "k", action), action.times) == ((b"1", True), 1)
    await trio.sleep(retries.REMEMBERED_S)
    assert (await answers.once("anna", "k", action), action.times) == ((b"1", False), 2)


async def test_a_refusal_is_tried_afresh_and_a_long_answer_is_still_done_once(nursery, autojump_clock):
    answers, action = retries.Answers(nursery), Action(HolonError("refused", "Not now."))
    with pytest.raises(HolonError, match="Not now"):
        await answers.once("anna", "k", action)
    action.answer = b"x" * (retries.ANSWER_BYTES + 1)
    assert await answers.once("anna", "k", action) == (action.answer, False)
    with pytest.raises(HolonError, match="done already"):
        await answers.once("anna", "k", action)
    assert action.times == 2


async def test_one_login_cannot_use_up_the_actions_of_another(nursery, autojump_clock):
    answers = retries.Answers(nursery)
    for key in range(retries.RUNNING):
        nursery.start_soon(answers.once, "anna", key, Action())
    await trio.sleep(1)
    with pytest.raises(HolonError, match="still under way"):
        await answers.once("anna", "one more", Action())
    assert await answers.once("ben", 0, Action()) == (b"1", False)
