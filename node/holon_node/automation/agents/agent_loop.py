"""The loop of an agent track: ask the model, make its tool calls, and check its answer.

The transcript is stored after every step. After a restart the loop goes on where it was, so it neither asks
again for a reply that it has acted on nor repeats a `once` call.
"""

import hashlib
import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import trio
from pydantic import BaseModel, ConfigDict

from holon_node.automation.agents import (
    bad_replies,
    compaction,
    conversations,
    images,
    model_calls,
    model_choice,
    prompts,
    reasoning,
)
from holon_node.automation.agents.budgets import Exhausted, TrackBudget
from holon_node.automation.agents.conversations import Question
from holon_node.automation.agents.drafts import Drafts
from holon_node.automation.agents.events import ACTED, STREAM
from holon_node.automation.agents.record import Content
from holon_node.automation.agents.redaction import Redactor
from holon_node.automation.agents.settings import Agent
from holon_node.automation.agents.task_tool import Parked, TaskAction
from holon_node.automation.agents.tools import Tools
from holon_node.automation.sandbox import run_code
from holon_node.automation.workflows import (
    Countdown,
    Done,
    Failed,
    Suspended,
    Turn,
    decide_with_retry,
    is_over,
    waits,
)
from holon_node.core import history
from holon_node.core.durations import duration_ms
from holon_node.core.events import Filter, read_page
from holon_node.core.models import ChatMessage, Image, ModelReply, ModelRequest, ToolCall
from holon_node.core.steps import OWNER, Entry, Step
from holon_protocol.packed import unpacked

UNUSABLE_REPLIES = 3  # in a row from one model, before the track escalates or fails
REJECTIONS = 3  # answers that fail the check, before the track fails
SAME_FAILURES = 3  # of one call with no success in between, before the track escalates or fails
SAME_FAILURES_IN_ALL = 6  # more, since a model may rightly try again after each thing that it mends
INPUTS = 5  # of the requester's, passed to the model at once. Earlier ones are in the history
ANSWER_CHARACTERS = 200_000

_RECORDED_CHARACTERS = 2000
_ANY_LENGTH = 10**9


class Transcript(BaseModel):
    model_config = ConfigDict(defer_build=True)

    account: str  # the first message: why the agent was triggered, and what becomes of its answer
    images: list[Image] = []  # that come with the account
    is_blind: bool = False  # its models have refused images
    summary: str = ""  # of all that is no longer in `past` or `messages`
    past: list[ChatMessage] = []  # the conversation before this run
    messages: list[ChatMessage] = []
    unfinished: str = ""  # the start of an answer that was cut off
    answer: str | None = None  # it is yet to be checked
    calls: int = 0
    stumbles: int = 0  # unusable replies in a row
    rejections: int = 0
    failures: dict[str, int] = {}  # by the fingerprint of a call: how often it has failed
    recent_failures: dict[str, int] = {}  # the same, since any call last succeeded
    room: int = 1  # multiplies the model's max_output, after a reply was cut off
    escalated: bool = False
    heard: dict[str, int] = {}  # by task: the last of its events that the model has seen
    limit: dict[str, Any] | None = None  # the track's timeout, as a countdown
    wait: dict[str, Any] | None = None  # the timeout of the tool call at which it is parked

    @property
    def pending(self) -> ToolCall | None:
        """The first call that has no result yet."""
        for answered, message in enumerate(reversed(self.messages)):
            if message.role != "tool":
                return next(iter(message.calls[answered:]), None)
        return None


def countdown_to_json(countdown: Countdown) -> dict[str, Any]:
    return countdown.plain() | {"boot": countdown.boot.hex()}


def countdown_from_json(kept: dict[str, Any] | None) -> Countdown | None:
    return None if kept is None else Countdown.model_validate(kept | {"boot": bytes.fromhex(kept["boot"])})


class AgentLoop:
    def __init__(self, turn: Turn, budget: TrackBudget, actions: Sequence[TaskAction]) -> None:
        self._turn = turn
        self._agent: Agent = turn.setting
        self._budget = budget
        self._call = turn.caller.call
        self._question = Question.in_event(turn.variables["event"]) if self._agent.reply else None
        self._replying = self._question is not None and self._question.wants_reply
        self._tools = Tools(turn, actions, self._question if self._replying else None)
        offered = turn.variables["offer"]["result_schema"] if prompts.gives_result(turn) else None
        offered = prompts.promised_schema(turn.caller.call.scope(), turn) or offered
        self._schema = offered if self._agent.result_schema is None else self._agent.result_schema
        self.transcript = Transcript.model_validate(turn.memo or {"account": ""})

    @property
    def _model(self) -> str | None:
        return self._agent.escalate if self.transcript.escalated else self._agent.model

    async def keep(self) -> None:
        await self._turn.keep(self.transcript.model_dump(mode="json", exclude_defaults=True))

    async def work(self) -> Done | Failed | Suspended:
        transcript = self.transcript
        if not transcript.account:
            shown, problems = await images.among(self._call, self._files(), self._image_wait_s)
            if problems and self._is_owners_question:
                return Failed("invalid", " ".join(problems))
            if self._question is not None:
                transcript.summary, transcript.past = await conversations.recall(
                    self._budget, self._model, self._question, shown
                )
            transcript.images = list(shown)
            transcript.account = prompts.account(
                self._call.scope(), self._turn, self._schema, replying=self._replying
            )
            transcript.account = "\n".join([transcript.account, *problems])
        while True:
            ending: Done | Failed | Suspended | None
            if (call := transcript.pending) is not None:
                ending = await self._act(call)
            elif await self._add_new_input():
                transcript.answer = ending = None  # the model answered before it saw this input
            elif transcript.answer is not None:
                ending = await self._conclude(transcript.answer)
            else:
                ending = await self._accept_reply(await self._ask())
            if ending is not None:
                return ending
            await self.keep()

    @property
    def _is_owners_question(self) -> bool:
        return self._question is not None and self._question.asker == OWNER

    @property
    def _image_wait_s(self) -> float:
        """An image that never arrives must leave the track time to do without it."""
        limit = countdown_from_json(self.transcript.limit)
        left_ms = self._budget.tightest_on_time().left()["time"]
        if limit is not None:
            left_ms = min(left_ms, limit.left_ms(self._call.scope()))
        return min(images.ARRIVAL_S, left_ms / 1000 / 2)

    def _files(self) -> Sequence[dict[str, Any]]:
        """Those of the message or the task that woke it. Only the node records such events."""
        event, offer = self._turn.variables["event"], self._turn.variables["offer"]
        files: Sequence[dict[str, Any]] = ()
        if event["type"] == conversations.RECEIVED or event["type"].startswith("task."):
            files = event["data"].get("files", ())
        return files if offer is None else offer["files"]

    async def _record(self, what: str, **data: Any) -> None:
        entry = Entry(
            f"agent.{what}", {"run": self._budget.run, "track": self._turn.track.name, **data}, (STREAM,)
        )
        await decide_with_retry(self._call, partial(history.record, entry=entry))

    def _tell(self, text: str) -> None:
        self.transcript.messages.append(ChatMessage(role="user", text=text))

    async def _add_new_input(self) -> bool:
        """Passes on what the requester has added to the task, and returns whether there was any."""
        if (offer := self._turn.variables["offer"]) is None or self.transcript.unfinished:
            return False
        scope, heard = self._call.scope(), self.transcript.heard
        page = read_page(scope, Filter(type="task.input", task=offer["id"]), heard.get(offer["id"], 0))
        for event in page.events[-INPUTS:]:
            shown, problems = await images.among(
                self._call, unpacked(event.data.get("files", ())), self._image_wait_s
            )
            text = "\n".join([prompts.addition(scope, event), *problems])
            self.transcript.messages.append(ChatMessage(role="user", text=text, images=shown))
            heard[offer["id"]] = event.seq
        return bool(page.events)

    # Asking.

    def _request(self) -> ModelRequest:
        transcript = self.transcript
        summary = f"Your own summary of what came before: {prompts.quote(transcript.summary, _ANY_LENGTH)}"
        before = [ChatMessage(role="user", text=summary)] if transcript.summary else []
        account = ChatMessage(role="user", text=transcript.account, images=tuple(transcript.images))
        messages = [*before, *transcript.past, account, *transcript.messages]
        return ModelRequest(
            system=prompts.system(self._call.scope(), self._agent, self._turn.caller.grants()),
            messages=_alternating(
                images.fitting(self._call.scope(), messages, can_see=not transcript.is_blind)
            ),
            tools=self._tools.described(),
            max_output=_ANY_LENGTH,
        )

    async def _ask(self) -> ModelReply:
        """Images never fail work that could be done without them, whatever a server's words for the trouble.

        The owner's own question does fail, since the owner can choose another model.
        """
        try:
            return await self._ask_as_it_is()
        except (model_calls.Rejected, model_calls.TooLong, Exhausted):
            if not self._request().images or (self._is_owners_question and self.transcript.images):
                raise
        self.transcript.is_blind = True
        try:
            return await self._ask_as_it_is()
        except (model_calls.NoReply, model_calls.TooLong, Exhausted):
            self.transcript.is_blind = False  # they were not the trouble, so a retry shows them again
            raise

    async def _ask_as_it_is(self) -> ModelReply:
        draft = None
        if self._question is not None and self._agent.check is None and self._schema is None:
            draft = self._call.runtime.part(Drafts).by_question.get((self._call.holon_id, self._question.seq))
        if draft is not None:
            draft.start = self.transcript.unfinished
        while True:
            choice = model_choice.choices(self._call.scope(), self._model)[0]
            assumed = choice.context
            while model_calls.estimate(self._request()) > choice.context - choice.max_output:
                if not await self._compact():
                    break
            try:
                return await model_calls.get_reply(
                    self._budget, self._model, self._request(), room=self.transcript.room, draft=draft
                )
            except model_calls.TooLong:  # its context is smaller than the owner said
                # With the real size known, asking for a shorter reply may be enough.
                if choice.context >= assumed and not await self._compact():
                    raise

    async def _compact(self) -> bool:
        """Summarises all but the latest exchange, or that too if it is all there is. False if empty."""
        transcript = self.transcript
        latest = max(
            (at for at, each in enumerate(transcript.messages) if each.role == "assistant"), default=0
        )
        cut = latest if latest or transcript.past else len(transcript.messages)
        if not (folded := [*transcript.past, *transcript.messages[:cut]]):
            return False
        transcript.summary = await compaction.summarise(self._budget, self._model, transcript.summary, folded)
        transcript.past, transcript.messages = [], transcript.messages[cut:]
        await self._record("compacted", messages=len(folded), summary=transcript.summary)
        await self.keep()
        return True

    async def _accept_reply(self, reply: ModelReply) -> Failed | None:
        transcript = self.transcript
        message = reply.message.model_copy(
            update={"calls": tuple(map(bad_replies.repaired, reply.message.calls))}
        )
        text = reasoning.continued(transcript.unfinished, message.text)
        if reply.stop == "cut_off":
            # Half a tool call is never made. It is asked for again with more room, and text is continued.
            if message.calls or not reasoning.answer_in(message.text):
                transcript.room = min(transcript.room * 2, 4)
            else:
                transcript.unfinished = text
                transcript.messages.append(message)
                self._tell("That was cut off. Go on from exactly where it stopped, and repeat nothing.")
            return await self._count_unusable(
                "the reply was cut off. Raise the model's max_output, or ask for less"
            )
        whole = message.model_copy(update={"text": text})
        transcript.unfinished = ""
        if problem := bad_replies.problem_with(whole):
            self._tell(
                f"Your last reply was not used: {problem}. Make a real tool call, or give your final answer."
            )
            return await self._count_unusable(problem)
        # Our own ids, since providers differ in which they take, and some servers give none.
        numbered = enumerate(message.calls, start=transcript.calls + 1)
        calls = tuple(each.model_copy(update={"id": f"call{number:05}"}) for number, each in numbered)
        transcript.messages.append(message.model_copy(update={"calls": calls}))
        transcript.calls, transcript.stumbles, transcript.room = transcript.calls + len(calls), 0, 1
        if not calls:
            transcript.answer = reasoning.answer_in(text)
        return None

    async def _count_unusable(self, problem: str) -> Failed | None:
        self.transcript.stumbles += 1
        await self._record("stumbled", text=problem)
        if self.transcript.stumbles < UNUSABLE_REPLIES or await self._escalate(problem):
            return None
        return Failed("model", f"The model gave no usable reply in {UNUSABLE_REPLIES} tries: {problem}.")

    async def _escalate(self, why: str) -> bool:
        if self._agent.escalate is None or self.transcript.escalated:
            return False
        self.transcript.escalated, self.transcript.stumbles = True, 0
        await self._record("escalated", model=self._agent.escalate, text=why)
        return True

    # Acting.

    async def _act(self, call: ToolCall) -> Failed | Suspended | None:
        transcript = self.transcript
        timed_out = is_over(self._call.scope(), countdown_from_json(transcript.wait))
        failed_before = _fingerprint(call) in transcript.failures
        began = trio.current_time()
        result = await self._tools.perform(
            call, transcript.heard, timed_out=timed_out, failed_before=failed_before
        )
        if isinstance(result, Parked):
            return await self._park(result)
        transcript.messages.append(result)
        transcript.wait = None
        await self._record_result(call, result, trio.current_time() - began)
        return await self._count_failure(call, result)

    async def _record_result(self, call: ToolCall, result: ChatMessage, seconds: float) -> None:
        hide = Redactor(self._call.scope()).in_text
        arguments, text = (
            prompts.clipped(hide(each), _RECORDED_CHARACTERS) for each in (call.arguments, result.text)
        )
        data = {"tool": call.name, "arguments": arguments, "result": text, "failed": result.failed}
        content = Content({"call": {"name": call.name, "arguments": call.arguments}, "result": result.text})

        def keep_at_hand(step: Step, seq: int) -> None:
            if self._question is not None:
                conversations.keep_result(step, self._question, call, result.text, hide)

        await self._budget.recorder.write(ACTED, data | {"seconds": round(seconds, 3)}, content, keep_at_hand)

    async def _count_failure(self, call: ToolCall, result: ChatMessage) -> Failed | None:
        """Stops a model that keeps making the same failing call, which would otherwise spend its budget."""
        transcript, same = self.transcript, _fingerprint(call)
        if not result.failed:
            transcript.failures.pop(same, None)
            transcript.recent_failures.clear()
            return None
        said = next(each for each in reversed(transcript.messages) if each.role == "assistant")
        if any(_fingerprint(each) == same for each in said.calls[: said.calls.index(call)]):
            return None  # it made both before it saw the first fail
        for counts in (transcript.failures, transcript.recent_failures):
            counts[same] = counts.get(same, 0) + 1
        times = transcript.failures[same]
        if times < SAME_FAILURES_IN_ALL and transcript.recent_failures[same] < SAME_FAILURES:
            return None
        transcript.failures, transcript.recent_failures = {}, {}  # for the next model, or a retry
        problem = f"the same call of {call.name} failed {times} times: {prompts.clipped(result.text, 600)}"
        return None if await self._escalate(problem) else Failed("model", f"The model is stuck: {problem}")

    async def _park(self, parked: Parked) -> Suspended:
        transcript, scope = self.transcript, self._call.scope()
        if transcript.wait is None:
            length_ms = duration_ms(parked.timeout) if parked.timeout else waits.USUAL_TIMEOUT_MS
            transcript.wait = countdown_to_json(Countdown.start(scope, length_ms))
            said = next(each for each in reversed(transcript.messages) if each.role == "assistant")
            if self._replying:
                await self._tools.say(reasoning.answer_in(said.text) or "I am working on it.", more=True)
        countdowns = filter(
            None, (countdown_from_json(transcript.wait), countdown_from_json(transcript.limit))
        )
        left_ms = max(1, min(each.left_ms(self._call.scope()) for each in countdowns))
        memo = transcript.model_dump(mode="json", exclude_defaults=True)
        return Suspended(memo, waits.for_any_of(parked.tasks, parked.after), left_ms)

    # Concluding.

    async def _conclude(self, answer: str) -> Done | Failed | None:
        value, objection = self._read(answer)
        if objection is None and self._agent.check is not None:
            variables = self._tools.variables() | {"answer": value}
            outcome = await run_code(
                self._turn.caller, self._agent.check, variables=variables, file="<check>"
            )
            if outcome.error is not None and outcome.error.kind != "exception":
                return Failed(
                    "check", f"Its check could not run: {outcome.error.message}", outcome.error.line
                )
            if outcome.value is not True:
                said = outcome.error.message if outcome.error else outcome.value
                objection = (
                    prompts.clipped(said, 1000) if said and isinstance(said, str) else "it did not pass"
                )
        if objection is None:
            if self._replying:
                await self._tools.say(answer)
            return Done(value)
        self.transcript.answer = None
        self.transcript.rejections += 1
        self._tell(f"Your answer failed its check: {prompts.quote(objection)}. Correct it.")
        await self._record("rejected", text=objection)
        if await self._escalate(objection) or self.transcript.rejections < REJECTIONS:
            return None
        return Failed("check", f"Its answer failed the check {self.transcript.rejections} times: {objection}")

    def _read(self, answer: str) -> tuple[Any, str | None]:
        if len(answer) > ANSWER_CHARACTERS:
            return None, f"it is longer than {ANSWER_CHARACTERS:,} characters"
        return bad_replies.read_answer(answer, self._schema)


def _fingerprint(call: ToolCall) -> str:
    written = json.dumps([call.name, json.loads(call.arguments)], sort_keys=True)
    return hashlib.sha256(written.encode()).hexdigest()[:16]


def _alternating(messages: list[ChatMessage]) -> tuple[ChatMessage, ...]:
    """Many chat templates refuse two messages in a row from one side, or the assistant's first."""
    merged: list[ChatMessage] = []
    for each in messages:
        if merged and merged[-1].role == each.role != "tool":
            last = merged.pop()
            each = each.model_copy(
                update={"text": f"{last.text}\n\n{each.text}", "images": last.images + each.images}
            )
        merged.append(each)
    return tuple(merged[1:] if merged[0].role == "assistant" else merged)
