"""`ask`: sends a message and waits for the reply."""

from functools import partial
from typing import Annotated

import trio
from pydantic import Field

from holon_node.automation.agents.conversations import RECEIVED
from holon_node.automation.agents.drafts import Drafts
from holon_node.automation.agents.track import agent_of
from holon_node.automation.workflows import groups, raw_event_at
from holon_node.core import history
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.events import Filter, check_cause, event_at, read_page
from holon_node.core.operations import Call, command, procedure
from holon_node.core.reports import Duration, Reference, Report
from holon_node.core.steps import OWNER, Entry, Event, Step
from holon_node.peering.attachments import FileReferences, references
from holon_node.work.messages import operations as messages
from holon_protocol.packed import unpacked
from holon_protocol.values import Count, Ordinal, Text

Words = Annotated[Text, Field(max_length=100_000)]


class Asked(Report):
    question: int  # its event


class Answer(Report):
    text: str
    more: bool  # it is still at work, and will say more
    question: int
    seq: int


class AnswerSoFar(Report):
    answer: Answer | None  # None while there is only a draft
    draft: (
        str  # what the model has written of its present reply. It is not stored, and may never be the answer
    )
    version: int  # of the draft. Pass it as `seen`


@command("ask_begin")
def begin(
    step: Step,
    text: Words,
    *,
    peer: Reference | None = None,
    new: bool = False,
    files: FileReferences = (),
    stream: bool = False,
) -> Asked:
    """Asks a peer, or with no `peer` this holon itself, and does not wait. `new` forgets what was said.

    With `stream`, `ask_next` gives this holon's own answer while it is written. A peer's comes whole.
    """
    if not text.strip() and not files:
        raise HolonError("invalid", "The question is empty.", "Say something.")
    data = {"data": {"new": True}} if new else {}
    if peer is not None:
        return Asked(
            question=messages.send.within(step, {"peer": peer, "text": text, "files": files, **data}).seq
        )
    named = references.named(step, files)
    told = {
        "peer": step.id,
        "name": OWNER,
        "by_owner": True,
        "text": text,
        **references.in_event(named),
        **data,
    }
    seq = history.record(step, Entry(RECEIVED, told, ("messages",)))
    _check_answered(step, seq)
    for file in references.shown(named):
        references.use(step, file, seq)
    if stream:
        step.transaction.after_commit(
            (Drafts, step.id, seq), partial(step.runtime.part(Drafts).open, step.id, seq)
        )
    return Asked(question=seq)


def _check_answered(step: Step, seq: int) -> None:
    event = raw_event_at(step, seq)
    assert event is not None
    paused = None
    for standing in groups.every(step):
        group = groups.definition(step, standing.definition)
        replies = any(agent.reply for agent in map(agent_of, group.tracks) if agent)
        if replies and any(each.matches(step, event) for each in group.on):
            if not standing.paused:
                return
            paused = standing.name
    name = step.holon.name
    if paused:
        raise HolonError("refused", f"{name}'s group {paused} is paused.", "Resume it first.")
    fix = "Give it one, or make a holon that has one: holon-node new helper --from assistant"
    raise HolonError("refused", f"{name} has no agent track with reply = true that would answer.", fix)


@procedure("ask_wait")
async def wait(call: Call, question: Ordinal, *, after: Count = 0, timeout: Duration = "5m") -> Answer:
    """The next thing that is said in reply to a question. Pass an answer's `seq` as `after` for the rest."""
    answer = (await _next(call, question, after, None, timeout)).answer
    assert answer is not None
    return answer


@procedure("ask_next")
async def next_news(
    call: Call, question: Ordinal, *, after: Count = 0, seen: Count = 0, timeout: Duration = "5m"
) -> AnswerSoFar:
    """Like `ask_wait`, but also returns when a streamed answer's draft is newer than version `seen`."""
    return await _next(call, question, after, seen, timeout)


async def _next(call: Call, question: int, after: int, seen: int | None, timeout: str | float) -> AnswerSoFar:
    asked = event_at(call.scope(), check_cause(call.scope(), question))
    if (asked.type, asked.source) != (RECEIVED, OWNER) and asked.type != "message.sent":
        raise HolonError("invalid", f"Event {question} is not a question.", "Give the one that `ask` gave.")
    name = call.scope().holon.name if asked.type == RECEIVED else asked.data["name"]
    cursor = max(after, question)
    drafts, key = call.runtime.part(Drafts).by_question, (call.holon_id, question)
    with trio.move_on_after(duration_ms(timeout) / 1000):
        while True:
            page = read_page(call.scope(), Filter(stream="messages"), cursor)
            cursor, draft = page.cursor, drafts.get(key)
            for event in page.events:
                if (answer := _answer_in(event, asked, name)) is not None:
                    if not answer.more:
                        drafts.pop(key, None)
                    return AnswerSoFar(answer=answer, draft="", version=draft.version if draft else 0)
            if page.more:
                await trio.lowlevel.checkpoint()
            elif draft is None or seen is None:
                await call.runtime.signals.wait(history.topic(call.holon_id))
            elif draft.version > seen:
                return AnswerSoFar(answer=None, draft=draft.text, version=draft.version)
            else:
                await call.runtime.signals.wait(history.topic(call.holon_id), draft)
    fix = f"It may still come: holon-node events --stream messages --after {question} --follow"
    raise HolonError("timeout", f"{name} has not answered yet.", fix)


def _answer_in(event: Event, asked: Event, name: str) -> Answer | None:
    if (
        event.type in ("message.refused", "message.expired")
        and event.cause
        and event.cause.event == asked.seq
    ):
        fix = "Its owner can change that with `holon-node allow PEER --add message`."
        raise HolonError("refused", f"{name} did not take the message: {event.data['reason']}.", fix)
    if event.type != ("message.sent" if asked.type == RECEIVED else RECEIVED):
        return None
    marks = data if isinstance(data := unpacked(event.data.get("data")), dict) else {}
    # A person's reply names no question, and counts as the answer to any.
    if event.data["peer"] != asked.data["peer"] or marks.get("reply_to", asked.seq) != asked.seq:
        return None
    if marks.get("failed") is True:
        raise HolonError("refused", f"{name}: {event.data['text'][:2000]}")
    return Answer(text=event.data["text"], more=marks.get("more") is True, question=asked.seq, seq=event.seq)


@procedure("ask")
async def ask(
    call: Call,
    text: Words,
    *,
    peer: Reference | None = None,
    new: bool = False,
    files: FileReferences = (),
    timeout: Duration = "5m",
) -> Answer:
    """Asks a peer, or with no `peer` this holon itself, and returns the final answer."""
    question = (await begin.run(call, {"text": text, "peer": peer, "new": new, "files": files})).question
    deadline, after = trio.current_time() + duration_ms(timeout) / 1000, 0
    while True:
        left_s = max(deadline - trio.current_time(), 0.001)
        answer = await wait.run(call, {"question": question, "after": after, "timeout": left_s})
        if not answer.more:
            return answer
        after = answer.seq
