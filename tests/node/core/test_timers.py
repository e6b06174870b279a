"""Deferred work is never lost to an exception, and takes effect once."""

from itertools import pairwise

import cbor2
import pytest
import trio

from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.features import Feature
from holon_node.core.holons import Hold
from holon_node.core.operations import Call
from holon_node.core.residence import seal, unseal
from holon_node.core.residence import settle as record_settled
from holon_node.core.steps import Entry
from holon_node.core.timers import add_job, defer, move_timer
from tests.kit import cluster as kit
from tests.kit.cluster import settle

QUICK, SLOW = "bell.quick", "bell.slow"
EACH_WAY = pytest.mark.parametrize(
    "leave",
    [
        lambda step, subject: move_timer(step, QUICK, subject, None, step.time_ms),
        lambda step, subject: defer(step, QUICK, subject),
        lambda step, subject: add_job(step, SLOW, subject),
    ],
    ids=["move_timer", "defer", "add_job"],
)


class Bell:
    """A feature whose handlers record an event, and then fail if the subject is in `broken`."""

    def __init__(self):
        self.broken, self.error, self.attempts = set(), HolonError("refused", "It is stuck."), []

    def ring(self, step, subject):
        history.record(step, Entry("bell.rang", {"subject": subject}, ("bell",)))
        if subject in self.broken:
            self.attempts.append(trio.current_time())
            raise self.error

    async def ring_slowly(self, call, subject):
        await trio.sleep(0.1)
        return lambda step: self.ring(step, subject)

    async def decide(self, decide):
        return await Call(self.holon.machine.runtime, self.holon.id).decide(decide)

    async def rung(self):
        return [each.data["subject"] for each in await self.holon.history("bell.rang")]

    async def problems(self):
        return [e.text for e in (await self.holon.machine.node.doctor()).findings if e.level == "problem"]


@pytest.fixture
async def bell(cluster, monkeypatch):
    bell = Bell()
    feature = Feature(timers={QUICK: bell.ring}, jobs={SLOW: bell.ring_slowly})
    monkeypatch.setattr(kit, "FEATURES", [*kit.FEATURES, feature])
    bell.holon = await cluster.holon("alder")
    return bell


@EACH_WAY
async def test_work_that_fails_backs_off_is_reported_and_takes_effect_once_it_can(bell, leave):
    bell.broken = {"a"}
    await bell.decide(lambda step: leave(step, "a"))
    await settle()
    commits = bell.holon.machine.runtime.writer.commits
    await settle(1000)
    pauses = [round(later - earlier) for earlier, later in pairwise(bell.attempts)]
    assert pauses == [5, 10, 20, 40, 80, 160, 300, 300]
    assert bell.holon.machine.runtime.writer.commits == commits + 1  # it records the concern, and no retry
    assert not await bell.rung()
    (problem,) = await bell.problems()
    assert problem.startswith("alder: the ") and problem.endswith(" a failed. It is stuck. Attempts: 9.")
    bell.broken.clear()
    await settle(1000)
    assert await bell.rung() == ["a"] and not await bell.problems()


@EACH_WAY
async def test_a_bug_is_logged_once_and_its_work_outlasts_a_crash(bell, leave, caplog):
    bell.broken, bell.error = {"a"}, ZeroDivisionError()
    await bell.decide(lambda step: leave(step, "a"))
    await settle(100)
    assert [each.exc_info[0] for each in caplog.records if each.exc_info] == [ZeroDivisionError]
    caplog.clear()
    bell.broken.clear()
    await bell.holon.machine.restart()
    await settle()
    assert await bell.rung() == ["a"]


@EACH_WAY
async def test_more_failures_than_fit_in_a_batch_hold_up_nothing_else(bell, leave):
    bell.broken = {f"a{n}" for n in range(300)}
    await bell.decide(lambda step: [leave(step, each) for each in (*sorted(bell.broken), "b")])
    await settle()
    await bell.decide(lambda step: leave(step, "c"))
    await settle()
    assert await bell.rung() == ["b", "c"]
    assert len(bell.attempts) == 300 and len(await bell.problems()) == 20


@pytest.mark.parametrize("is_moved", [True, False])
async def test_the_owner_of_a_timer_that_failed_can_still_move_or_clear_it(bell, is_moved):
    bell.broken, due_ms = {"a"}, bell.holon.machine.clock.time_ms()
    await bell.decide(lambda step: move_timer(step, QUICK, "a", None, due_ms))
    await settle(20)
    assert len(bell.attempts) == 3
    bell.broken.clear()
    await bell.decide(
        lambda step: move_timer(step, QUICK, "a", due_ms, due_ms + 100_000 if is_moved else None)
    )
    await settle(70)
    assert not await bell.rung() and not await bell.problems()
    await settle(1000)
    assert await bell.rung() == ["a"] * is_moved and not bell.holon.machine.store.tables["timers"]


@EACH_WAY
async def test_work_that_failed_waits_while_its_holon_is_sealed_for_a_move(bell, leave):
    bell.broken = {"a"}
    await bell.decide(lambda step: leave(step, "a"))
    await settle()
    await bell.decide(lambda step: seal(step, Hold(reason="it is moving", epoch=1)))
    await settle(100)
    assert len(bell.attempts) == 1
    bell.broken.clear()
    await bell.decide(lambda step: record_settled(unseal(step), moved=False))
    await settle(1000)
    assert await bell.rung() == ["a"]


async def test_of_two_deferrals_the_earlier_holds(bell):
    await bell.decide(lambda step: [defer(step, QUICK, "a", each) for each in (60_000, 10_000, 30_000)])
    await settle(9)
    assert not await bell.rung()
    await settle(2)
    assert await bell.rung() == ["a"]
    await settle(100)
    assert await bell.rung() == ["a"]


async def test_rows_as_the_first_release_stored_them_take_effect_once(bell):
    machine, holon_id = bell.holon.machine, bell.holon.id
    prefix, due_ms = await bell.decide(lambda step: step.prefix), machine.clock.time_ms() + 10_000
    due = due_ms.to_bytes(8)

    def timer(subject):
        return cbor2.dumps({"due_ms": due_ms, "holon": holon_id, "kind": QUICK, "subject": subject})

    await machine.crash()
    machine.store.apply(
        {
            "timers": {
                due + prefix + b"bell.quick\0timer": timer("timer"),
                due + prefix + b"bell.quick\0alarm": timer("alarm"),
            },
            "parked_timers": {prefix + due + b"bell.quick\0parked": timer("parked")},
            # An alarm that came due during a hold has lost its timer.
            "team_alarms": {prefix + b"bell.quick alarm": due, prefix + b"bell.quick held": bytes(8)},
            "team_chores": {prefix + b"bell.slow chore": holon_id.encode()},
        }
    )
    await machine.start()
    await settle(20)
    assert await bell.rung() == ["chore", "alarm", "timer"]
    await bell.decide(lambda step: record_settled(unseal(step), moved=False))
    await settle(1000)
    assert (await bell.rung())[3:] == ["held", "parked"]
    assert not {"timers", "parked_timers", "team_alarms", "team_chores"} & machine.store.contents().keys()
