"""`models.ask`: one question to a model, from code. The model gets no tools, so the code stays in charge."""

from typing import Annotated, Any

from pydantic import Field

from holon_node.automation.agents import bad_replies, model_calls, model_choice, reasoning
from holon_node.automation.agents.budgets import Exhausted, TrackBudget
from holon_node.automation.agents.prompts import quote
from holon_node.automation.agents.settings import MODELS, Limits
from holon_node.automation.agents.track import agent_of
from holon_node.automation.workflows import Name, RecordingCall, groups, records
from holon_node.core.errors import HolonError, quoted
from holon_node.core.models import ChatMessage, ModelRequest
from holon_node.core.operations import Call, Exposure, procedure
from holon_node.core.strict_settings import suggest
from holon_node.work.tasks import schemas
from holon_protocol.values import Data, Text

PROMPT_CHARACTERS = 1_000_000
TRIES = 3

_MOST_OUTPUT = 128_000
_SYSTEM = "A program is asking, and will use your reply as it stands. Give the answer and nothing else."

Prompt = Annotated[Text, Field(max_length=PROMPT_CHARACTERS)]


@procedure("models.ask", code=Exposure("once", repeatable=True))
async def ask(
    call: Call,
    prompt: Annotated[Prompt, Field(min_length=1)],
    *,
    system: Prompt = "",
    model: Name | None = None,
    result_schema: Data = None,
    max_output: Annotated[int, Field(ge=16, le=_MOST_OUTPUT)] | None = None,
) -> Any:
    """Asks one of this holon's models, within its budget. It gives text, or JSON that fits the schema."""
    named = MODELS.of(model_choice.model_source(call.scope())).named
    if named and model is not None and model not in named:
        raise HolonError(
            "unknown", f"There is no model {quoted(model)} under [models].", suggest(model, named, "models")
        )
    if result_schema is not None:
        schemas.check_schema(result_schema)
        prompt += (
            f"\n\nAnswer with JSON, and nothing else, that fits: {quote(result_schema, PROMPT_CHARACTERS)}"
        )
    first = ChatMessage(role="user", text=prompt)
    request = ModelRequest(
        system=system or _SYSTEM, messages=(first,), tools=(), max_output=max_output or _MOST_OUTPUT
    )
    budget = _budget_of(call)
    try:
        return await _answer(budget, model, request, result_schema)
    except Exhausted as error:
        await budget.report(error)
        raise HolonError("refused", str(error)) from None
    except model_calls.TooLong as error:
        raise HolonError("invalid", str(error), "Send it less.") from None
    except model_calls.NoReply as error:
        raise HolonError("unreachable", str(error)) from None


def _budget_of(call: Call) -> TrackBudget:
    """A track's code spends its run's budget, and an agent's code that of the agent too."""
    if not isinstance(call, RecordingCall) or (execution := call.execution) is None:
        return TrackBudget(call, None, "", Limits())
    scope = call.scope()
    group = groups.definition(scope, records.find(scope, execution.run).definition)
    if (agent := agent_of(group.graph.tracks[execution.track])) is None:
        return TrackBudget(call, execution.run, execution.track, Limits())
    return TrackBudget(call, execution.run, execution.track, agent.budget, bills_time=False)


async def _answer(budget: TrackBudget, model: str | None, request: ModelRequest, schema: Any) -> Any:
    for _ in range(TRIES):
        reply = await model_calls.get_reply(budget, model, request, purpose="code")
        if reply.stop == "cut_off":
            fix = "Ask for less, or raise max_output, here or under [models]."
            raise HolonError("refused", "The model's answer was cut off.", fix)
        text = reasoning.answer_in(reply.message.text)
        value, objection = bad_replies.read_answer(text, schema) if text else (None, "it is empty")
        if objection is None:
            return value
        exchange = (
            ChatMessage(role="assistant", text=text or "(nothing)"),
            ChatMessage(role="user", text=f"Your answer was not used: {quote(objection)}. Correct it."),
        )
        request = request.model_copy(update={"messages": (*request.messages, *exchange)})
    raise HolonError("refused", f"The model gave no usable answer in {TRIES} tries: {objection}.")
