"""`run.transcript` and `run.request`: the owner reads a run's record."""

from collections.abc import AsyncIterator, Iterator
from datetime import datetime
from typing import Any, Literal

import trio

from holon_node.automation.agents import images, record
from holon_node.automation.agents.events import ACTED, ASKED, REPLIED
from holon_node.automation.agents.record import Content, Reader
from holon_node.automation.workflows import records
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import Report
from holon_node.core.steps import Event
from holon_protocol.values import Count, Ordinal

PAGE_CHARACTERS = 1024 * 1024


class TranscriptCall(Report):
    name: str
    arguments: str


class TranscriptMessage(Report):
    role: str
    text: str = ""
    calls: tuple[TranscriptCall, ...] = ()
    images: tuple[str, ...] = ()  # their hashes, as attachments


class TranscriptStep(Report):
    """A request has only what its track had not sent before. A result's one call is the one that was run."""

    seq: int
    time: datetime
    kind: Literal["request", "reply", "failure", "result"]
    track: str
    purpose: str  # turn, summary or code
    model: str | None = None
    system: str | None = None
    tools: tuple[dict[str, Any], ...] | None = None
    messages: tuple[TranscriptMessage, ...] = ()
    repeated: int = 0  # further messages of a request, which earlier steps show
    reasoning: str = ""
    text: str = ""
    calls: tuple[TranscriptCall, ...] = ()
    note: str = ""  # such as that a reply was cut off


class RunTranscript(Report):
    steps: tuple[TranscriptStep, ...]
    unreadable: int  # entries up to the cursor that are damaged or changed, or whose start was pruned
    cursor: int  # pass it as `after`
    more: bool


class RecordedRequest(Report):
    url: str
    request: str  # its body
    is_exact: bool  # False if a secret was taken out, or an image has been removed since
    status: int | None  # None if no response came
    response: str  # its body. A streamed one is put together as if it had come whole


async def _entries(call: Call, run: int) -> AsyncIterator[tuple[Event | None, Content | None]]:
    reader = Reader()
    for event, text in reader.read_on(call.scope(), run):
        yield event, None if text is None else Content.decoded(text)
        await trio.lowlevel.checkpoint()
    if not reader.seen:
        records.find(call.scope(), run)  # says so if there is no such run


def _message(recorded: dict[str, Any]) -> TranscriptMessage:
    hashes = tuple(each["hash"] for each in recorded.get("images", ()))
    return TranscriptMessage.model_validate(recorded | {"images": hashes})


class _Steps:
    """Turns entries into steps, and leaves out of each request what an earlier step has shown."""

    def __init__(self) -> None:
        self._requests: dict[tuple[str, str], dict[str, Any]] = {}
        self._shown: set[int] = set()  # hashes of replies and results

    def of(self, event: Event, content: Content) -> Iterator[TranscriptStep]:
        facts, (track, purpose) = content.facts, record.lane_of(event.data)

        def step(kind: Any, **fields: Any) -> TranscriptStep:
            about: dict[str, Any] = {"track": track, "purpose": purpose, "model": event.data.get("model")}
            return TranscriptStep(seq=event.seq, time=event.time, kind=kind, **about, **fields)

        if event.type == ASKED:
            if "status" in facts:
                note = f"status {facts['status']}, so the node reworded the request"
                yield step("failure", text=content.response.decode(errors="replace"), note=note)
            yield step("request", **self._news((track, purpose), facts))
        elif event.type == REPLIED:
            self._shown.add(hash(said := _message(facts["message"])))
            note = {"cut_off": "cut off", "declined": "declined"}.get(event.data["stop"], "")
            yield step("reply", text=said.text, calls=said.calls, reasoning=facts["reasoning"], note=note)
        elif event.type == ACTED:
            self._shown.add(hash(TranscriptMessage(role="tool", text=facts["result"])))
            note = "failed" if event.data["failed"] else ""
            yield step("result", calls=[facts["call"]], text=facts["result"], note=note)
        else:
            yield step("failure", text=facts["text"])

    def _news(self, lane: tuple[str, str], request: dict[str, Any]) -> dict[str, Any]:
        before, self._requests[lane] = self._requests.get(lane, {}), request
        sent, earlier = request["messages"], before.get("messages", [])
        fresh = (_message(each) for at, each in enumerate(sent) if [each] != earlier[at : at + 1])
        messages = [each for each in fresh if hash(each) not in self._shown]
        changed = {key: request[key] for key in ("system", "tools") if request[key] != before.get(key)}
        return changed | {"messages": messages, "repeated": len(sent) - len(messages)}


@procedure("run.transcript", offline=True, audit="never")
async def transcript(call: Call, id: records.RunId, *, after: Count = 0) -> RunTranscript:
    """A page of all that a run's models were sent, and all that they answered, ran and got back."""
    steps, found = _Steps(), list[TranscriptStep]()
    unreadable, characters, cursor, more = 0, 0, after, False
    async for event, content in _entries(call, id):
        if characters >= PAGE_CHARACTERS:
            more = True
            break
        if event is None or content is None:
            unreadable += 1
            continue
        for step in steps.of(event, content):
            if event.seq > after:
                found.append(step)
                characters, cursor = characters + len(step.model_dump_json()), event.seq
    return RunTranscript(steps=tuple(found), unreadable=unreadable, cursor=cursor, more=more)


@procedure("run.request", offline=True, audit="never")
async def request(call: Call, id: records.RunId, seq: Ordinal) -> RecordedRequest:
    """One request to a model as it was sent, with the response. `seq` is its number in the transcript."""
    found: RecordedRequest | None = None
    async for event, content in _entries(call, id):
        if event is None or content is None:
            continue
        if (event.seq, event.type) == (seq, ASKED):
            pieces, has_images = await images.filled_in(call, content.request)
            found = RecordedRequest(
                url=event.data["url"],
                request=b"".join(pieces).decode(errors="replace"),
                is_exact=has_images and "redacted" not in content.facts,
                status=None,
                response="",
            )
        elif found is not None and event.data.get("asked") == seq:
            response = content.response.decode(errors="replace")
            return found.model_copy(update={"status": content.facts.get("status"), "response": response})
    if found is None:
        fix = f"`holon-node runs show {id} --transcript` gives the number of each."
        raise HolonError("unknown", f"The transcript of run {id} has no request {seq}.", fix)
    return found
