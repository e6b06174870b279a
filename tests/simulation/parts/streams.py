"""One holon follows another's events and readings. What it took is held against the publisher's history."""

from collections import Counter
from contextlib import suppress

import trio

from holon_node.core.errors import HolonError
from tests.simulation.hosts import Down
from tests.simulation.parts.part import Part
from tests.simulation.world import ACKNOWLEDGED, history_of

_NAME = "streams"
_SENSORS = ("air", "soil")


def _published(events, stream):
    return [(each.type, each.data) for each in events if stream in each.streams]


def _is_within(some, every):
    """In the same order."""
    rest = iter(every)
    return all(each in rest for each in some)


def _of(events, stream, *types):
    return [each for each in events if each.type in types and each.data["stream"] == stream]


def _readings(pairs):
    return [(data["sensor"], data["value"]) for type, data in pairs if type == "sensor.reading"]


def _taken(events, stream):
    return [(each.data["type"], each.data["data"]) for each in _of(events, stream, "stream.received")]


class Streams(Part):
    async def set_up(self):
        self._publisher, self._subscriber = self._chance.sample(self._world.members[:2], 2)
        self._value = 0
        await self._publisher.configure("".join(f"[sensors.{each}]\nrecorded = true\n" for each in _SENSORS))
        await trio.sleep(2 * self._world.plan.hop_s)
        for stream in ("log", "readings"):
            await self._subscriber.api.subscribe(self._publisher.id, stream)

    async def work(self):
        luck = self._chance.random()
        if luck < 0.15:
            with suppress(Down, HolonError):
                await self._revoke()
        elif luck < 0.35 and "restore" in self._world.plan.faults and self._world.mover is None:
            await self._faults.restore(self._publisher.host)  # or a restore would seldom take events away
            await self._emit()
        else:
            for _ in range(self._chance.choice([1, 1, 3])):
                await (self._emit() if luck < 0.65 else self._record())

    async def _emit(self):
        data = {"text": (text := self._world.text())}
        return await self._world.keyed_command(
            self._publisher,
            "publish",
            lambda holon: holon.emit("note.made", data, streams=["log"], key=text),
            text=text,
        )

    async def _record(self):
        self._value += 1
        sensor, value = self._chance.choice(_SENSORS), self._value
        await self._world.command(
            self._publisher, "record", lambda holon: holon.sensors.record(sensor, value)
        )

    async def _share(self, verb, **change):
        to = self._subscriber
        return await self._world.command(self._publisher, verb, lambda holon: holon.allow(to.id, **change))

    async def _revoke(self):
        """What is emitted without the permission must stay here, also from an ask that was waiting."""
        publisher, before = self._publisher, len(await history_of(self._publisher.api))
        revoked = await self._share("revoke", remove=["stream:log"])
        text = (await self._emit()).details["text"]
        await trio.sleep(2 * self._world.plan.hop_s)
        taken = _taken(await history_of(self._subscriber.api), "log")
        since = (await history_of(publisher.api))[before:]
        is_only_change = sum(each.type.startswith("connection.") for each in since) == 1
        is_gone = not any(
            e.id == self._subscriber.id and "stream:log" in e.allowed for e in await publisher.api.peers()
        )
        if (
            revoked.outcome == ACKNOWLEDGED
            and is_only_change
            and is_gone
            and not publisher.was_reset_since(revoked.began_s)
        ):
            self._count("stream: emitted while revoked")
            if ("note.made", {"text": text}) in taken:
                self._world.violate(_NAME, f"{text!r} was shared after the permission was revoked")
        await self._share("share", add=["stream:log"])

    async def end_storm(self):
        """The events that an older node could not share must come once it is upgraded."""
        for host in [each for each in self._world.hosts if "streams" in each.network.lacks | each.lacks]:
            host.lacks.discard("streams")
            host.die("upgraded", power_cut=False)
            await host.wait_until_up()

    async def unrest(self):
        """A last event and reading show that the subscription is alive, and that all before has come."""
        if not self._world.asked("last"):
            await self._world.command(self._publisher, "last", self._publish_last)
        events = await history_of(self._subscriber.api)
        if ("note.made", {"text": "last"}) not in _taken(events, "log"):
            yield "the stream's last event has not come"
        if (_SENSORS[0], -1) not in _readings(_taken(events, "readings")):
            yield "the last reading has not come"

    async def _publish_last(self, holon):
        await holon.emit("note.made", {"text": "last"}, streams=["log"])
        await holon.sensors.record(_SENSORS[0], -1)

    async def check(self, views):
        ours, theirs = views[self._publisher].events, views[self._subscriber].events
        for stream, check in (("log", self._events), ("readings", self._readings)):
            gaps = _of(theirs, stream, "stream.gap")
            self._count("stream: gaps", len(gaps))
            if gaps and not self._publisher.restored_s:
                yield _NAME, f"{stream} has a gap, though its publisher lost nothing"
            since = theirs[gaps[-1].seq :] if gaps else theirs
            for problem in check(_published(ours, stream), _taken(since, stream), has_gap=bool(gaps)):
                yield _NAME, f"{stream}: {problem}"
        for problem in self._across_gaps(ours, _taken(theirs, "log")):
            yield _NAME, f"log: {problem}"

    def _events(self, published, taken, *, has_gap):
        self._count("stream: events taken", len(taken))
        if taken != (published[len(published) - len(taken) :] if has_gap else published):
            texts = [[data["text"] for _, data in each] for each in (taken, published)]
            yield "with no gap between, {} were taken of {}".format(*texts)

    def _readings(self, published, taken, *, has_gap):
        published, taken = _readings(published), _readings(taken)
        self._count("stream: readings taken", len(taken))
        if not _is_within(taken, published):
            yield f"{taken} were taken of {published}"
        elif not has_gap:
            self._count("stream: readings collapsed", len(published) - len(taken))
            if dict(taken) != dict(published):
                yield f"the newest taken are {dict(taken)}, and the newest are {dict(published)}"

    def _across_gaps(self, events, taken):
        """After a restore the publisher finds its place by the time, so this much needs a steady clock."""
        publisher, times = self._publisher, Counter(data["text"] for _, data in taken)
        known = {data["text"] for _, data in _published([*events, *publisher.forgotten], "log")}
        yield from (f"{text!r} was never published" for text in times if text not in known)
        if publisher.host.clock.has_jumped:
            return
        yield from (f"{text!r} came {number} times" for text, number in times.items() if number > 1)
        for command in self._world.asked("publish"):
            is_due = command.outcome == ACKNOWLEDGED and not any(
                e >= command.began_s for e in publisher.restored_s
            )
            if is_due and not times[text := command.details["text"]]:
                yield f"{text!r} never came"
