"""The agent track: its place among the kinds of track, and the limits around its loop."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import trio

from holon_node.automation.agents.agent_loop import AgentLoop, countdown_from_json, countdown_to_json
from holon_node.automation.agents.budgets import Exhausted, TrackBudget
from holon_node.automation.agents.conversations import RECEIVED, Question
from holon_node.automation.agents.model_calls import NoReply, TooLong
from holon_node.automation.agents.settings import Agent, WrittenAgent
from holon_node.automation.agents.task_tool import BUILT_IN, TaskAction
from holon_node.automation.workflows import (
    Countdown,
    Done,
    Failed,
    Group,
    Suspended,
    Track,
    TrackKind,
    Turn,
    code_lint,
    is_over,
)
from holon_node.core.durations import duration_ms


def agent_track(*more_actions: TaskAction) -> TrackKind:
    work = partial(_work, (*BUILT_IN, *more_actions))
    return TrackKind(key="agent", setting=WrittenAgent, problems=_problems, work=work)


def agent_of(track: Track) -> Agent | None:
    agent: Agent | None = getattr(track, "agent", None)
    return agent


def withheld_moves(domains: Sequence[str]) -> list[str]:
    """The grants of `serves` that an agent does not get: completing a task itself would skip its check."""
    return [f"task.complete:{domain}" for domain in domains]


def _problems(group: Group, track: Track, agent: Agent) -> Iterator[str]:
    if agent.reply and not any(RECEIVED.startswith((each.type or "*").rstrip("*")) for each in group.on):
        yield f'reply = true answers a message, so its group needs on = "{RECEIVED}"'
    if agent.escalate is not None and agent.escalate == agent.model:
        yield "escalate names the model that it starts with. Name a stronger one"
    if agent.check is not None:
        yield from (f"check: {each}" for each in code_lint.problems(agent.check, group.grants))


async def _work(actions: Sequence[TaskAction], turn: Turn) -> Done | Failed | Suspended:
    question = Question.in_event(turn.variables["event"]) if turn.setting.reply else None
    if question and not question.wants_reply and (question.marks.get("more") or question.marks.get("failed")):
        return Done()  # another agent's "working on it" or "I failed" is not worth a model's time
    granted, withheld = turn.caller.granted, set(withheld_moves(turn.group.serves))
    turn = replace(turn, caller=replace(turn.caller, granted=lambda scope: set(granted(scope)) - withheld))
    budget = TrackBudget(turn.caller.call, turn.variables["run"]["id"], turn.track.name, turn.setting.budget)
    loop = AgentLoop(turn, budget, actions)
    try:
        ending = await _within_time_limits(turn, budget, loop)
    except Exhausted as error:
        await budget.report(error)
        ending = Failed("budget", str(error))
    except (NoReply, TooLong) as error:
        ending = Failed("model", str(error))
    await budget.close()
    return ending


async def _within_time_limits(turn: Turn, budget: TrackBudget, loop: AgentLoop) -> Done | Failed | Suspended:
    scope, transcript, meter = turn.caller.call.scope(), loop.transcript, budget.tightest_on_time()
    timed_out = Failed("timeout", f"It reached its time limit of {turn.track.timeout}.")
    if is_over(scope, countdown_from_json(transcript.limit)):
        transcript.limit = None  # a retry has its time afresh
        if turn.woken is not None:
            await loop.keep()
            return timed_out
    if turn.track.timeout is not None and transcript.limit is None:
        transcript.limit = countdown_to_json(Countdown.start(scope, duration_ms(turn.track.timeout)))
    limit = countdown_from_json(transcript.limit)
    budget_ms = meter.left()["time"]
    timeout_ms = float("inf") if limit is None else limit.left_ms(scope)
    with trio.move_on_after(max(0, min(budget_ms, timeout_ms)) / 1000):
        await trio.lowlevel.checkpoint()
        ending = await loop.work()
        if isinstance(ending, Failed):  # a retry goes on from here, with its tries afresh
            transcript.stumbles = transcript.rejections = 0
            await loop.keep()
        return ending
    if budget_ms < timeout_ms:
        raise Exhausted(meter, "time")
    return timed_out
