"""Events, messages and offers wake groups, whose code runs in the real sandbox.

The effect that cannot share a commit with its record is a plugin's, which counts how often it was called.
"""

from collections import Counter
from contextlib import suppress

import trio

from holon_node.core.errors import HolonError
from tests.kit.groups import TALLY, code, counts, group, wait
from tests.simulation.hosts import Down
from tests.simulation.parts.part import Part
from tests.simulation.world import ACKNOWLEDGED, REFUSED, Command, history_of

_NAME = "workflows"
_DOMAIN = "pour"
_ENDED = ("completed", "failed", "cancelled")
_CHARTER = '[charter]\ndomains = ["water"]\n'  # or a holon with groups would reject its owner's tasks

_TEND = """text = event.data["text"]
emit("bed.tended", {"text": text}, streams=["beds"])
plugins.tally.add(text, seconds=1)
send("birch", "tended " + text)"""
_ORDER = f'task.offer("birch", event.data["text"], domain="{_DOMAIN}")'


def _wakes(event):
    """The group that an event must start a run of, by the configuration below."""
    if event.type == "bed.dry":
        return "tend"
    if event.type == "message.received" and event.data["text"].startswith("order"):
        return "order"
    return None


class Workflows(Part):
    async def set_up(self):
        self._bed, self._tank = self._world.members[:2]
        at_once = self._chance.choice([1, 4])
        await self._bed.api.plugin.add("tally.py", source=TALLY)
        may = ["plugins.tally", "send"]
        tend = [wait(delay="1s"), code(_TEND)][:: self._chance.choice([1, -1])]
        asked = {"type": "message.received", "where": {"text": {"starts_with": "order"}}}
        await self._bed.configure(
            _CHARTER
            + group("tend", *tend, on="bed.dry", may=may, writes="beds", concurrency=at_once)
            + group("order", code(_ORDER), wait(task="work"), on=asked, may=f"task:{_DOMAIN}")
        )
        await self._tank.configure(_CHARTER + group("supply", code("offer.goal.upper()"), serves=_DOMAIN))

    async def work(self):
        world, chance, bed, text = self._world, self._chance, self._bed, self._world.text()
        if chance.random() < 0.6:
            await world.keyed_command(
                bed, "wake", lambda holon: holon.emit("bed.dry", {"text": text}, key=text), text=text
            )
        else:
            text = f"order {text}"
            details = {"to": bed, "texts": [text], "expires": None}
            await world.command(self._tank, "send", lambda holon: holon.send(bed.id, text), **details)
        # At any other time, a fault seldom meets a run.
        if chance.random() < 0.3 and world.is_stormy:
            await self._faults.crash_at_commit(chance.choice([bed, bed, self._tank]).host)
        elif chance.random() < 0.3 and "jump_clock" in world.plan.faults:
            await trio.sleep(chance.uniform(0, 2))
            if world.is_stormy:
                await self._faults.jump_clock(bed.host)
        elif chance.random() < 0.3:
            await trio.sleep(chance.uniform(0, 5))
            with suppress(Down, HolonError):
                await self._attend(bed)

    async def _attend(self, member):
        """Does for each interrupted run what the manual tells its owner to. Returns the open runs."""
        runs = [each for each in await member.api.run.list() if each.state not in _ENDED]
        for run in [each for each in runs if each.state == "interrupted"]:
            events = await history_of(member.api)
            told = [each for each in events if each.type == "run.interrupted" and each.data["run"] == run.id]
            if not told or "alerts" not in told[-1].streams:
                self._world.violate(_NAME, f"run {run.id} of {member.name} is interrupted, with no alert")
            elif any(each.type == "holon.recovered" and each.seq > run.id for each in events):
                await self._world.command(
                    member, "cancel run", lambda holon, run=run: holon.run.cancel(run.id)
                )
            elif "may or may not have happened" in told[-1].data["text"]:
                await self._resolve(run, events[run.event - 1].data["text"])
            else:  # it was cut short five times
                await self._world.command(member, "retry run", lambda holon, run=run: holon.run.retry(run.id))
        return runs

    async def _resolve(self, run, text):
        if (tally := await counts(self._bed.api)) is not None:
            happened = text in tally
            await self._world.command(
                self._bed,
                f"resolve as {'happened' if happened else 'not happened'}",
                lambda holon: holon.run.resolve(run.id, happened=happened),
            )

    async def unrest(self):
        for member in (self._bed, self._tank):
            for run in await self._attend(member):
                yield f"run {run.id} of {member.name} is still {run.state}"
            if waiting := [each.name for each in await member.api.group.list() if each.backlog]:
                yield f"events still wait for {waiting} of {member.name}"

    async def check(self, views):
        bed, tally = views[self._bed], await counts(self._bed.api)
        self._add_sends(bed)
        problems = [*self._each_wakes_once(bed), *self._effects(bed, tally), *self._supplied(views)]
        for problem in problems:
            yield _NAME, problem

    def _add_sends(self, view):
        """The delivery oracle then holds the runs' messages to all that it asks of an owner's."""
        sent = {
            each.data["text"] for each in (*view.events, *self._bed.forgotten) if each.type == "message.sent"
        }
        for wake in self._world.asked("wake"):
            if (text := f"tended {wake.details['text']}") in sent:
                details = {"to": self._tank, "texts": [text], "expires": None}
                self._world.commands.append(
                    Command(self._bed, "send", details, wake.began_s, None, ACKNOWLEDGED)
                )

    def _each_wakes_once(self, view):
        emitted = Counter(each.data["text"] for each in view.of_type("bed.dry"))
        for wake in self._world.asked("wake"):
            is_due = wake.outcome == ACKNOWLEDGED and not self._bed.was_reset_since(wake.began_s)
            if not is_due <= (times := emitted[wake.details["text"]]) <= (wake.outcome != REFUSED):
                yield f"an emit that was {wake.outcome} is recorded {times} times"
        recovered = max((each.seq for each in view.of_type("holon.recovered")), default=0)
        started = Counter((each.cause.event, each.data["group"]) for each in view.of_type("run.started"))
        for event in filter(_wakes, view.events):
            if not (event.seq > recovered) <= (times := started.pop((event.seq, _wakes(event)), 0)) <= 1:
                yield f"event {event.seq} started {times} runs"
        for seq, name in started:
            yield f"event {seq} started a run of {name}, which it does not match"

    def _effects(self, view, tally):
        ends = {each.data["run"]: each for each in view.of_type(*(f"run.{each}" for each in _ENDED))}
        done = Counter((each.type, each.data["text"]) for each in view.of_type("bed.tended", "message.sent"))
        self._count("run: resumed", len(view.of_type("run.resumed")))
        self._count("run: interrupted", len(view.of_type("run.interrupted")))
        for start in view.of_type("run.started"):
            text, end = view.events[start.cause.event - 1].data["text"], ends.get(start.seq)
            if end is None:
                yield f"run {start.seq} never ended"
                continue
            self._count(end.type.replace(".", ": "))
            tasks = [each for each in view.tasks.values() if each.goal == text]
            if start.data["group"] == "tend":
                times = [done["bed.tended", text], tally.get(text, 0), done["message.sent", f"tended {text}"]]
            else:  # a restored holon also gets back from its peer the task that its earlier copy offered
                times = [sum(each.cause.chain == start.cause.chain for each in self._offers(view))]
            if max(times) > 1 or (end.type == "run.completed" and min(times) < 1):
                yield f"the `once` calls of run {start.seq} were made {times} times, and then came {end.type}"
            if end.type == "run.failed" and not self._may_fail(tasks):
                yield f"run {start.seq} failed for no reason: {end.data['text']}"

    def _offers(self, view):
        return [each for each in view.of_type("task.offered") if each.source == "group:order"]

    def _may_fail(self, tasks):
        """A full disk fails the plugin's own write. The rest refuse a send or an offer."""
        world = self._world
        changes = [
            e
            for e in world.asked("disconnect", "allow")
            if {e.by, e.details["to"]} == {self._bed, self._tank}
        ]
        is_undone = any(each.state != "completed" for each in tasks)
        is_reset = self._bed.restored_s or self._tank.restored_s
        return changes or is_undone or is_reset or world.trace.counts["fault: commit refused"]

    def _supplied(self, views):
        view = views[self._tank]
        offers = Counter(view.events[each.cause.event - 1].task for each in view.of_type("run.started"))
        for task in [each for each in view.tasks.values() if each.domain == _DOMAIN]:
            self._count(f"task of a workflow: {task.state}")
            if offers[task.id] > 1:
                yield f"{task.id} started {offers[task.id]} runs"
            is_whole = not (self._bed.restored_s and self._tank.restored_s)
            if task.state == "completed" and is_whole and task.result != task.goal.upper():
                yield f"{task.id} has the result {task.result!r}, which no run gave"
