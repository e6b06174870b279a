"""Holons with one agent track, and running it."""

import trio

from holon_node.adapters.providers.sdks import Sdks
from tests.kit.cluster import Cluster
from tests.kit.models import MODEL

OPEN = ("running", "queued", "waiting")


def thinker(agent='"Think."', group="", *, models=MODEL, track="", more="", on='on = "go"'):
    tracks = f'[[groups.think.tracks]]\nname = "mind"\nagent = {agent}\n{track}'
    return f"{more}\n{models}\n[groups.think]\n{on}\n{group}\n{tracks}\n"


def talker(group="", **options):
    return thinker('{ role = "Answer.", reply = true }', group, on='on = "message.received"', **options)


async def with_sdks(nursery, config):
    holon = await Cluster(nursery).holon("alder", config=config)
    holon.machine.runtime.models = Sdks()
    return holon


async def last_run(holon, *, waiting=False):
    """Once it has ended, or waits."""
    passing = OPEN[:2] if waiting else OPEN
    with trio.fail_after(20_000):
        while True:
            started = await holon.history("run.started")
            if started and (run := await holon.run.show(started[-1].seq)).state not in passing:
                return run
            await holon.events(after=(await holon.history())[-1].seq, wait="1s")


async def go(holon, data=None, **options):
    seq = (await holon.emit("go", data or {})).seq
    await holon.events(type="run.started", after=seq, wait="10m")
    return await last_run(holon, **options)


async def answer_of(holon, data=None):
    run = await go(holon, data)
    assert run.state == "completed", run
    return run.tracks[-1].value


async def failure_of(holon):
    assert (await go(holon)).state == "failed"
    failed = (await holon.history("run.failed"))[-1].data
    return failed["kind"], failed["text"]
