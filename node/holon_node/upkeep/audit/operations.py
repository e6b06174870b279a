"""`events`, its feed, `emit`, `why`, `verify` and `transcript`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any

import trio
from pydantic import AfterValidator, Field, ValidatorFunctionWrapHandler, WrapValidator

from holon_node.core import gaps, history
from holon_node.core.atomic_files import FilePath, drafting, in_thread
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.events import (
    PAGE_EVENTS,
    Page,
    Watchers,
    causes_of,
    check_cause,
    event_at,
    follow,
    read_page,
)
from holon_node.core.features import features_of
from holon_node.core.grants import check_label
from holon_node.core.idempotency import OnceKey, once
from holon_node.core.operations import Call, Deliver, Exposure, Feed, GrantScope, command, procedure, query
from holon_node.core.reports import Duration, Report
from holon_node.core.steps import Entry, Event, Scope, Step
from holon_node.upkeep.audit import verification
from holon_node.upkeep.audit.filters import filter_for
from holon_node.upkeep.audit.transcript_files import TranscriptWriter
from holon_node.upkeep.audit.verification import Verification
from holon_protocol import limits, transcripts
from holon_protocol.encoding import MAP, encode
from holon_protocol.packed import Packed, Unfit
from holon_protocol.values import PAYLOAD, Count, Ordinal

CAUSES = 200  # that one `why` follows


def _check_pattern(pattern: str) -> str:
    if pattern != "*":
        check_label(pattern.removesuffix("*"))
    return pattern


def _check_map(data: Any, check: ValidatorFunctionWrapHandler) -> Any:
    if type(data) is Packed:
        return data if data.stored[0] >> 5 == MAP else check([])
    return data if type(data) is Unfit else check(data)


EventData = Annotated[dict[str, Any], WrapValidator(_check_map), PAYLOAD]
Label = Annotated[str, AfterValidator(check_label)]
Pattern = Annotated[str, AfterValidator(_check_pattern), Field(description="A type, or a prefix and `*`")]


class Emitted(Report):
    seq: int


def _within_streams(page: Page, readable: list[str]) -> Page:
    events = tuple(each for each in page.events if not set(readable).isdisjoint(each.streams))
    return page.model_copy(update={"events": events})


_READ_STREAMS = GrantScope("stream", check_label, "stream", narrow=_within_streams)


@procedure("events", offline=True, code=Exposure("read", scope=_READ_STREAMS))
async def events(
    call: Call,
    *,
    type: Pattern | None = None,
    stream: Label | None = None,
    task: Label | None = None,
    run: Ordinal | None = None,
    after: Count = 0,
    limit: Annotated[int, Field(ge=1, le=PAGE_EVENTS)] = PAGE_EVENTS,
    wait: Duration | None = None,
) -> Page:
    """A page of the history, oldest first. With `wait`, it waits that long for an event if there is none."""
    wanted, after = filter_for(call.scope(), type, stream, task, run), max(after, (run or 1) - 1)
    await call.runtime.writer.catch_up()
    if wait is not None:
        watchers = call.runtime.part(Watchers)
        with watchers.watching(call.holon_id, wanted), trio.move_on_after(duration_ms(wait) / 1000):
            return await follow(call.runtime, call.holon_id, wanted, after, limit, while_here=True)
    return read_page(call.scope(), wanted, after, limit)


async def _feed(
    call: Call,
    deliver: Deliver[Event | None],
    *,
    type: Pattern | None = None,
    stream: Label | None = None,
    task: Label | None = None,
    run: Ordinal | None = None,
    after: Count = 0,
) -> None:
    """The history and then each new event. `after`, or the Last-Event-ID header, resumes it."""
    holon_id, wanted = call.holon_id, filter_for(call.scope(), type, stream, task, run)
    after = max(after, (run or 1) - 1)
    await deliver(None)
    with call.runtime.part(Watchers).watching(holon_id, wanted):
        await call.runtime.writer.catch_up()
        while True:
            page = await follow(call.runtime, holon_id, wanted, after, while_here=True)
            for event in page.events:
                await deliver(event)
            after = page.cursor


def _if_readable(event: Event, readable: list[str]) -> Event | None:
    return None if set(readable).isdisjoint(event.streams) else event


FEED = Feed(
    "events.feed",
    Event,
    _feed,
    cursor=lambda event: event.seq,
    token=Exposure("read", "events", replace(_READ_STREAMS, narrow=_if_readable)),
)


@command("emit", code=Exposure("once", scope=GrantScope("stream", check_label, "streams", is_list=True)))
def emit(
    step: Step,
    type: Label,
    data: EventData | None = None,
    *,
    streams: Annotated[Sequence[Label], Field(max_length=16)] = (),
    cause: Ordinal | None = None,
    key: OnceKey | None = None,
) -> Emitted:
    """Records an event of the owner's own. A repeat with the same `key` only gives the same `seq`."""
    if (family := type.partition(".")[0]) in features_of(step.runtime).event_families:
        raise HolonError(
            "refused", f"Only the node records {family}.* events.", "Choose a type like note.added."
        )
    if len(encoded := encode(data)) > limits.BODY_BYTES:
        raise HolonError(
            "invalid", f"An event holds at most {limits.BODY_BYTES >> 20} MiB of data.", "Split it."
        )
    follows = None if cause is None else check_cause(step, cause)
    entry = Entry(type, data or {}, tuple(dict.fromkeys(streams)), follows=follows)
    request = ["emit", type, encoded, list(entry.streams)]
    return Emitted(seq=int(once(step, key, request, lambda: str(history.record(step, entry)))))


@query("why", offline=True, code=Exposure("read", "events"))
def why(scope: Scope, seq: Ordinal) -> list[Event]:
    """An event's chain of causes in this history, the first cause first, as far back as it is kept."""
    event_at(scope, seq)  # says so if that one was pruned itself
    return list(islice(causes_of(scope, seq), CAUSES))[::-1]


@procedure("verify", offline=True)
async def verify(call: Call) -> Verification:
    """Checks every table of the store, and the acting holon's history, or every holon's if none is named."""
    verified = await verification.verify(call.runtime, None if call.acting is None else call.holon_id)
    if verified.ok and not verified.holons:
        call.scope()  # says that there is no holon yet
    return verified


class Transcript(Report):
    file: str
    size_bytes: int
    events: int
    pruned: int


@procedure("transcript", offline=True)
async def transcript(call: Call, file: FilePath) -> Transcript:
    """Writes the whole signed history, unencrypted, to `file` on the node's machine, for `verify FILE`."""
    runtime, scope = call.runtime, call.scope()
    await runtime.writer.catch_up()
    async with drafting(runtime, file, transcripts.MAGIC, "a transcript") as draft:
        async with runtime.part(gaps.PruningLock).lock:
            checked = await verification.check(scope, TranscriptWriter(runtime, draft.file))
        if checked.problem is not None:
            problem = (
                f"The history of {checked.name} is broken at event {checked.broken_at}: {checked.problem}."
            )
            raise HolonError("refused", problem, "No file was changed. `holon-node events` reads the rest.")
        await in_thread(runtime, draft.put_in_place)
        return Transcript(
            file=file, size_bytes=draft.file.tell(), events=checked.events, pruned=checked.pruned
        )
