"""How long a full store of receipts holds a node's trio thread, while it is loaded and while it is trimmed.

    uv run python -m scripts.benchmarks.receipts

It fills a new home with 20,000 verdicts among 2,000 holons. Each piece of work is then done in slices, as the
node does it, and at once, for comparison. A stall is the thread's own CPU time between two turns of a 1 ms
timer, so other load hardly counts. The receipts are random bytes of the usual size: neither job opens one.
"""

import random
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import trio

from holon_node.api.direct import Direct
from holon_node.api.handles import Node
from holon_node.api.hosting import hosted
from holon_node.core.home import Home
from holon_node.core.operations import Call
from holon_node.core.steps import Entry, Step
from holon_node.core.tables import number_key
from holon_node.work.reputation import evidence_store, receipt_intake, trimming
from holon_node.work.reputation.evidence_store import StoredVerdict
from holon_protocol.identity import id_of
from holon_trust import retention

RANDOM = random.Random(1)
HOLONS = [id_of(RANDOM.randbytes(32)) for _ in range(2000)]
CONTACTS = 30
RECEIPT_BYTES = 1700


def add(count: int, step: Step, *, own: bool = False) -> None:
    last = step.get(evidence_store.COUNTS, b"log") or 0
    for number in range(last + 1, last + count + 1):
        witness, subject = RANDOM.sample(HOLONS, 2)
        verdict = StoredVerdict(
            witness=step.id if own else witness,
            subject=subject,
            domain=RANDOM.choice(("water", "art", "sums")),
            good=own or RANDOM.random() < 0.9,
            revision=1,
            time_ms=step.time_ms - RANDOM.randrange(10**10),
            supplier=RANDOM.choice(HOLONS[:CONTACTS]),
            hops=0 if own else RANDOM.randint(1, 4),
            number=number,
        )
        key = receipt_intake.key_of(RANDOM.randbytes(32), verdict.witness)
        evidence_store.put_testimony(step, key, verdict)
        step.put(evidence_store.RECEIPTS, key, RANDOM.randbytes(RECEIPT_BYTES))
        step.put(evidence_store.LOG, number_key(number), key)
    step.put(evidence_store.COUNTS, b"log", last + count)
    if not own:
        step.put(
            evidence_store.COUNTS, b"hearsay", (step.get(evidence_store.COUNTS, b"hearsay") or 0) + count
        )


async def overfill(call: Call) -> None:
    while (room := 1 - trimming.excess(call.scope(), b"hearsay")) > 0:
        await call.decide(partial(add, min(room, 1000)))
    evidence_store.assess(call.scope(), HOLONS[0], None)


def trim_at_once(step: Step) -> None:
    rows = {key: each for key, each in step.scan(evidence_store.TESTIMONIES) if each.hops}
    held = [
        retention.Held(key, each.witness, each.subject, each.domain, each.time_ms, each.supplier, each.hops)
        for key, each in rows.items()
    ]
    credibility = evidence_store.index_of(step).credibility(step.time_ms)
    for key in retention.surplus(held, credibility, receipt_intake.HEARSAY * 9 // 10):
        receipt_intake.drop(step, key, rows[key])


@asynccontextmanager
async def measured(what: str, call: Call) -> AsyncIterator[None]:
    """It includes the first question afterwards, so that no work can hide there."""
    longest_s, began_s = 0.0, time.process_time()

    async def tick() -> None:
        nonlocal longest_s
        while True:
            turn_s = time.thread_time()
            await trio.sleep(0.001)
            longest_s = max(longest_s, time.thread_time() - turn_s)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(tick)
        await trio.sleep(0.01)
        yield
        await trio.sleep(0.01)
        evidence_store.assess(call.scope(), HOLONS[1], "water")
        await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    print(f"{what:<16} longest stall {longest_s * 1000:6.0f} ms   CPU {time.process_time() - began_s:5.2f} s")


async def main(home: Path) -> None:
    async with hosted(Home(home), ["/ip4/127.0.0.1/tcp/0"], mdns=False, web="off") as runtime:
        call = Call(runtime, (await Node(Direct(runtime), None).new("viewer")).id)
        await call.decide(partial(add, CONTACTS, own=True))
        await overfill(call)
        forget = partial(evidence_store.forget_index, entry=Entry("", {}, ()))
        await call.decide(forget)
        async with measured("load at once", call):
            evidence_store.assess(call.scope(), HOLONS[0], None)
        await call.decide(forget)
        async with measured("load in slices", call):
            await evidence_store.load_indexes(call.runtime)
        async with measured("trim at once", call):
            await call.decide(trim_at_once)
        await overfill(call)
        async with measured("trim in slices", call):
            await trimming.trim(call, "hearsay")
        assert trimming.excess(call.scope(), b"hearsay") == -receipt_intake.HEARSAY // 10


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        trio.run(main, Path(folder) / "home")
