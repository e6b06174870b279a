"""One seed's run: set up, storm, heal, judge."""

import logging
import tempfile
import time
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations, permutations
from pathlib import Path
from unittest.mock import patch

import trio
import trio.testing
from nacl import bindings

from holon_node.core.errors import HolonError
from holon_node.upkeep.moving import encryption
from tests.simulation import waterworks
from tests.simulation.faults import Faults, older_version
from tests.simulation.garden import Garden
from tests.simulation.hosts import Down
from tests.simulation.liar import Liar
from tests.simulation.oracles import bundles, chains, credit, messages, outputs, settling, tasks
from tests.simulation.oracles.views import look
from tests.simulation.owners import Owners
from tests.simulation.parts import PARTS
from tests.simulation.plans import for_pumps, plan_of
from tests.simulation.trace import Trace
from tests.simulation.world import Member, World

SETTLING_S = 600  # for each of the three waits, once the faults have stopped

_NAMES = ("alder", "birch", "cedar")


@dataclass(frozen=True)
class Outcome:
    seed: int
    violations: list[tuple[str, str]]  # each invariant, and how it was broken
    counts: Counter
    digest: str
    cpu_s: float


def simulate(seed, show=None, *, pumps=False):
    """`show` is given each line of the trace. With `pumps`, any seed plays the waterworks."""
    trace, began_s, violations = Trace(show), time.process_time(), []
    scheduler = trio._core._run
    scheduler._r.seed(seed)
    with (
        patch.object(scheduler, "_ALLOW_DETERMINISTIC_SCHEDULING", True),
        patch.object(encryption, "MEMORY_KIB", 8),
        tempfile.TemporaryDirectory() as folder,
        _bugs_logged(violations, show),
        _true_signatures_remembered(),
    ):
        trace.folder = Path(folder).name.encode()
        try:
            clock = trio.testing.MockClock(autojump_threshold=0)
            story = waterworks.story if pumps or plan_of(seed).is_pumps else _story
            trio.run(_run, story, seed, trace, Path(folder), violations, clock=clock)
        except Exception as error:
            violations.append(("no bugs", _described(error)))
            if show:
                show("".join(traceback.format_exception(error)))
    return Outcome(seed, violations, trace.counts, trace.digest, time.process_time() - began_s)


def _described(error):
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    where = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} at {Path(where.filename).name}:{where.lineno}"


@contextmanager
def _bugs_logged(violations, show):
    """A node survives a bug of its own, and only logs it."""

    class Handler(logging.Handler):
        def emit(self, record):
            if record.exc_info:
                violations.append(("no bugs", f"{record.getMessage()}: {_described(record.exc_info[1])}"))
            if show:
                show(f"{'':18} log: {self.format(record)}")

    logger = logging.getLogger("holon_node")
    with patch.multiple(logger, handlers=[Handler(logging.WARNING)], propagate=False):
        yield


@contextmanager
def _true_signatures_remembered():
    """Spares checking what libsodium has itself just signed with that key. It checks all other bytes."""
    true, sign, check = set(), bindings.crypto_sign, bindings.crypto_sign_open

    def signing(message, secret):
        true.add((signed := sign(message, secret), secret[32:]))
        return signed

    def checking(signed, public):
        return signed[64:] if (signed, public) in true else check(signed, public)

    with patch.multiple(bindings, crypto_sign=signing, crypto_sign_open=checking):
        yield


async def _run(story, seed, trace, folder, violations):
    async with trio.open_nursery() as nursery:
        plan = plan_of(seed) if story is _story else for_pumps(plan_of(seed), seed)
        world = World(nursery, seed, plan, trace, folder)
        world.violations = violations
        trace.note("", "seeds", world.plan)
        await story(world)
        trace.counts["simulated seconds"] = round(trio.current_time())
        nursery.cancel_scope.cancel()


async def _story(world):
    owners = Owners(world)
    faults = Faults(world, owners)
    world.parts = {
        name: part(world, owners, faults) for name, part in PARTS.items() if name in world.plan.work
    }
    await _set_up(world, owners)
    await _storm(world, owners, faults)
    await _calm(world, owners)


def _first_version(world):
    if "downgrade" not in world.plan.faults or world.chance.random() < 0.7:
        return ()
    world.trace.note("", "an older node from the start")
    return older_version(world.chance) - ({"streams"} if "publish" in world.parts else set())  # to subscribe


async def _set_up(world, owners):
    plan = world.plan
    hosts = [await world.add_host(_first_version(world)) for _ in range(plan.machines)]
    for number, name in enumerate(_NAMES[: plan.holons]):
        host = hosts[number % len(hosts)]
        world.members.append(Member(name, (await host.node.new(name)).id, host))
    for pair in combinations(world.members, 2):
        if pair[1] is world.members[1] or world.chance.random() < 0.7:  # the rest meet in the storm
            await owners.connect(pair)
    for part in world.parts.values():
        await part.set_up()
    if "move" in plan.work:
        world.mover = world.members[0]
        await world.add_host()
    if "switch" in plan.work:
        world.garden = Garden(world, world.members[1])
        await world.garden.set_up()
    if "lie" in plan.faults:
        world.liar = Liar(world)
        await world.liar.set_up()
    for member in world.members if plan.is_followed else ():
        world.nursery.start_soon(owners.follow, member)


async def _storm(world, owners, faults):
    plan, chance = world.plan, world.chance
    for part in world.parts.values():
        part.begin_storm()
    world.is_stormy = True
    async with trio.open_nursery() as steps:
        for _ in range(plan.steps):
            doer, table = (faults, plan.faults) if chance.random() < plan.fault_share else (owners, plan.work)
            (name,) = chance.choices(list(table), list(table.values()))
            steps.start_soon(world.parts[name].work if name in world.parts else getattr(doer, name))
            member = chance.choice(world.members)
            if (member.restored_s or member is world.mover) and chance.random() < 0.6:
                steps.start_soon(owners.look_after, member)
            await trio.sleep(chance.choice([0, 0.01, 0.1, 0.3, 1]) * plan.pace_s * chance.random())
        await trio.sleep(0.001)  # the last step has begun
        world.is_stormy = False
        world.trace.note("", "the faults stop")
        for each in (world.lan, *world.hosts, *([world.garden] if world.garden else [])):
            each.heal()
        steps.cancel_scope.deadline = trio.current_time() + SETTLING_S
    if steps.cancel_scope.cancelled_caught:
        world.violate("settling", "a command never returned")


async def _calm(world, owners):
    """First the nodes alone must come to agree. Then every pair must be able to work together again."""
    for host in world.hosts:
        await host.wait_until_up()
    for part in world.parts.values():
        await part.end_storm()
    pairs = list(combinations(world.members, 2))
    untouched = [pair for pair in pairs if not any(each.restored_s for each in pair)]
    if not await _until_settled(world, owners, untouched, settling.connections, tasks.convergence):
        return

    async def reconnect(views):
        for pair in pairs:
            if not settling.is_open(world, views, pair):
                await owners.connect(pair)

    if not await _until_settled(world, owners, pairs, settling.openness, tasks.convergence, nudge=reconnect):
        return

    async def end_work(views):
        if world.garden:
            await world.garden.arm_if_left_on()
        for member, view in views.items():
            for task in view.tasks.values():
                if verb := tasks.way_to_end(world, task):
                    await owners.make_move(member, task.id, verb)
                elif await tasks.is_left_to_owner(member, task):
                    await owners.make_move(member, task.id, "fail")

    for pair in permutations(world.members, 2):
        await owners.send(pair)
    checks = (tasks.convergence, tasks.all_ended, outputs.all_off)
    if await _until_settled(world, owners, pairs, *checks, nudge=end_work, parts=world.parts.values()):
        if world.keeper is None:  # or the two may have settled by mail, and have no link yet
            await settling.promptness(world, owners)
        await _judge(world, await look(world))


async def _until_settled(world, owners, pairs, *checks, nudge=None, parts=()):
    """What the holons show once those pairs have delivered all and the checks pass. None if they never do."""
    deadline, wait_s = trio.current_time() + SETTLING_S, world.plan.hop_s
    while True:
        await trio.sleep(wait_s)
        problems = await settling.unrest(world, owners, pairs)
        for part in parts:
            try:
                problems += [("settling", each) async for each in part.unrest()]
            except (Down, HolonError) as error:
                problems.append(("settling", f"a holon does not answer: {error!r}"))
        if not problems or (nudge and all(host.is_up for host in world.hosts)):
            views = await look(world)
            problems += [each for check in checks for each in check(world, views, pairs)] if views else []
            if views and not problems:
                return views
            if views and nudge:
                await nudge(views)
        if trio.current_time() > deadline:
            for problem in problems or [("settling", "a holon cannot be read")]:
                world.violate(*problem)
            return None
        wait_s = min(2 * wait_s, 30)


async def _judge(world, views):
    for member, view in views.items():
        await view.read_history(member)
    problems = await chains.check(world, views) + await bundles.check(world, views)
    for part in world.parts.values():
        problems += [each async for each in part.check(views)]
    for check in (messages.check, tasks.check, credit.check, outputs.check, settling.holds):
        problems += check(world, views)
    for problem in problems:
        world.violate(*problem)
