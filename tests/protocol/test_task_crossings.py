"""Both sides of one task, with a queue each way, end in the same state however their moves cross."""

from dataclasses import dataclass, replace
from functools import cache

import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

from holon_protocol import tasks
from holon_protocol.tasks import NEGOTIATING, OPEN, Act, Course, Move, Side, State
from tests.protocol.examples import SEEDED

REQUESTER, WORKER = Side
TALK = {Move.INPUT, Move.PROGRESS, Move.ASK, Move.VERDICT}
RULES = ("announcement", "adoption", "refused offer")


@dataclass(frozen=True)
class Refusal:
    offer: bytes
    expired: bool


@dataclass(frozen=True)
class World:
    requester: Course
    worker: Course | None = None  # until it has seen the first offer
    to_worker: tuple[Act, ...] = ()
    to_requester: tuple[Act | Refusal, ...] = ()
    offers: int = 1
    remarks: int = 0
    without: str | None = None  # a rule that is taken out

    @classmethod
    def start(cls, without=None):
        offer = Act(Move.OFFER, b"task.offer 0")
        return cls(Course(side=REQUESTER, offer=offer.hash), to_worker=(offer,), without=without)

    def steps(self):
        """All that can happen next, as a method and its arguments. Any agreed task may be overdue."""
        steps = []
        if self.to_worker:
            steps.append((World.worker_takes,))
        if self.to_requester:
            steps.append((World.requester_takes,))
        for course in filter(None, (self.requester, self.worker)):
            steps += [(World.make, course.side, move) for move in sorted(tasks.moves(course, overdue=True))]
        if self.requester.state in NEGOTIATING:
            steps.append((World.lapse,))
        if self.to_worker and self.to_worker[0].move is Move.OFFER:
            steps += [(World.worker_refuses, False), (World.worker_refuses, True)]
        return steps

    def make(self, side, move):
        course = getattr(self, side)
        act = Act(move, f"{move} {self.offers}".encode(), course.offer, course.acceptance, course.cancel)
        queue = f"to_{side.other}"
        silent = self.without == "announcement" and move in (Move.WITHDRAWN, Move.CANCELLED, Move.EXPIRED)
        return replace(
            self,
            offers=self.offers + (move is Move.OFFER),
            remarks=self.remarks + (move in TALK),
            **{
                side: tasks.make(course, act, overdue=True),
                queue: getattr(self, queue) + (act,) * (not silent),
            },
        )

    def lapse(self):
        return replace(self, requester=tasks.lapse(self.requester))

    def worker_takes(self):
        act = self.to_worker[0]
        worker = Course(side=WORKER, offer=act.hash) if self.worker is None else tasks.adopt(self.worker, act)
        world = replace(self, worker=worker, to_worker=self.to_worker[1:])
        return world.make(WORKER, owed) if (owed := tasks.owed(worker)) else world

    def worker_refuses(self, expired):
        offer = self.to_worker[0].hash
        worker = self.worker or Course(side=WORKER, offer=offer)
        if self.without != "refused offer" or self.worker is None:
            worker = tasks.refuse_offer(worker, expired=expired)
        refusals = (*self.to_requester, Refusal(offer, expired))
        return replace(self, worker=worker, to_worker=self.to_worker[1:], to_requester=refusals)

    def requester_takes(self):
        arrived, course = self.to_requester[0], self.requester
        if isinstance(arrived, Refusal):
            if arrived.offer == course.offer:
                course = tasks.refuse_offer(course, expired=arrived.expired)
        elif not (self.without == "adoption" and course.lapsed):
            course = tasks.adopt(course, arrived)
        return replace(self, requester=course, to_requester=self.to_requester[1:])

    def settled(self):
        """Delivers all. A lapse is provisional, so the worker's timer then runs out too."""
        world = self
        while True:
            if world.to_worker:
                world = world.worker_takes()
            elif world.to_requester:
                world = world.requester_takes()
            elif world.requester.lapsed and world.worker.state in NEGOTIATING:
                world = world.make(WORKER, Move.EXPIRED)
            else:
                return world

    def agrees(self):
        ours, theirs = (settled := self.settled()).requester, settled.worker
        same_terms = ours.acceptance is None or ours.offer == theirs.offer
        return (ours.state, ours.acceptance) == (theirs.state, theirs.acceptance) and same_terms

    def crossings(self):
        """What the requester has sent or presumed, beside what the worker has sent meanwhile."""
        ours = [word(act) for act in self.to_worker] + ["lapse"] * self.requester.lapsed
        return {(one, word(other)) for one in ours for other in self.to_requester}


def word(sent):
    if isinstance(sent, Refusal):
        return "refusal as expired" if sent.expired else "refusal"
    return sent.move.removeprefix("task.")


CROSSINGS = {
    *(("cancel", theirs) for theirs in ("accept", "counter", "reject", "expired", "complete", "fail")),
    *(("cancel", theirs) for theirs in ("progress", "refusal", "refusal as expired")),
    *(("offer", theirs) for theirs in ("reject", "expired")),
    *(("lapse", theirs) for theirs in ("accept", "counter", "reject", "expired", "withdrawn")),
    *(("lapse", theirs) for theirs in ("complete", "refusal", "refusal as expired")),
    *(("input", theirs) for theirs in ("complete", "fail")),
    *(("verdict", theirs) for theirs in ("complete", "verdict")),
}

# Most steps end a task, so an even choice would seldom get as far as a second offer.
WEIGHTS = {World.worker_takes: 6, World.requester_takes: 6, Move.COUNTER: 4, Move.OFFER: 6, Move.ACCEPT: 3}
CHOICES = st.binary(min_size=24, max_size=24)


def play(choices, without=None):
    world = World.start(without)
    yield world
    for choice in choices:
        steps = [step for step in world.steps() for _ in range(WEIGHTS.get(step[-1], 1))]
        if not steps:
            return
        method, *arguments = steps[choice % len(steps)]
        world = method(world, *arguments)
        yield world


def test_both_sides_always_end_in_the_same_state_and_every_crossing_is_reached():
    crossings, endings, refused_again = set(), set(), set()

    @settings(SEEDED, max_examples=1500)
    @given(CHOICES)
    def run(choices):
        for world in play(choices):
            crossings.update(world.crossings())
            if world.offers > 1:
                refused_again.update(each.expired for each in world.to_requester if isinstance(each, Refusal))
        assert world.agrees()
        endings.add(world.settled().requester.state)

    run()
    assert CROSSINGS - crossings == set()
    assert endings >= set(State) - OPEN
    assert refused_again == {False, True}


@pytest.mark.parametrize("rule", RULES)
def test_the_sides_diverge_without_any_one_rule(rule):
    def diverges(choices):
        return not list(play(choices, rule))[-1].agrees()

    find(CHOICES, diverges, settings=settings(SEEDED, max_examples=1500, phases=[Phase.generate]))


@cache
def every_world():
    """With up to three offers and two remarks."""
    seen = {World.start()}
    waiting = list(seen)
    while waiting:
        world = waiting.pop()
        for method, *arguments in world.steps():
            after = method(world, *arguments)
            if after.offers <= 3 and after.remarks <= 2 and after not in seen:
                seen.add(after)
                waiting.append(after)
    return seen


def test_no_order_at_all_of_a_short_task_makes_the_sides_disagree():
    assert [world for world in every_world() if not world.agrees()] == []
    assert {crossing for world in every_world() for crossing in world.crossings()} >= CROSSINGS


def test_a_cancel_always_ends_the_task():
    cancelled = [world for world in every_world() if world.requester.cancel]
    assert cancelled
    assert all(world.settled().requester.state not in OPEN for world in cancelled)
