"""Gets one reply from a model: reserves its cost, retries with backoff, and falls back to other models.

Every call of a model goes through `get_reply`, which also records it.
"""

import json
import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal

import trio

from holon_node.automation.agents import images, model_choice, reasoning
from holon_node.automation.agents.budgets import Exhausted, TrackBudget, cost_of
from holon_node.automation.agents.drafts import Draft
from holon_node.automation.agents.events import REPLIED, UNANSWERED
from holon_node.automation.agents.exchanges import Exchange
from holon_node.automation.agents.ledger import Spend
from holon_node.automation.agents.model_choice import Choice
from holon_node.automation.agents.prompts import quote
from holon_node.automation.agents.redaction import Redactor
from holon_node.core.errors import HolonError
from holon_node.core.models import (
    ChatMessage,
    ModelEndpoint,
    ModelError,
    ModelReply,
    ModelRequest,
    TokenUsage,
)
from holon_node.core.runtime import Runtime

ATTEMPTS = 4
FIRST_BACKOFF_S = 1.0
LONGEST_WAIT_S = 60.0  # a provider that asks for more is passed over
LONGEST_COOLDOWN_S = 3600.0
COOLDOWN_S = 30.0  # for which a model that kept failing is passed over, if there is a fallback
BYTES_PER_TOKEN = 3  # English has about four. Too high an estimate only reserves too much
IMAGE_TOKENS = 1600  # about what Anthropic counts for a large image. Other providers' counts vary widely

_RECORDED_CHARACTERS = 2000
_KEPT_TOKENS = 64  # allows for the start of a prompt, which Ollama keeps when it cuts


class TooLong(Exception):
    pass


class NoReply(Exception):
    pass


class Rejected(NoReply):
    """No model answered, and one might have answered another request."""


def estimate(part: ModelRequest | ChatMessage) -> int:
    text = part.model_dump_json(exclude_defaults=True).encode()
    return math.ceil(len(text) / BYTES_PER_TOKEN) + IMAGE_TOKENS * len(part.images)


class _Cooldowns:
    """Shared by all runs, so that each does not have to learn of a rate limit or an outage for itself."""

    def __init__(self, runtime: Runtime) -> None:
        self.asked_until: dict[ModelEndpoint, float] = {}
        self.failing_until: dict[ModelEndpoint, float] = {}

    @staticmethod
    def left_s(cooldowns: dict[ModelEndpoint, float], endpoint: ModelEndpoint) -> float:
        for over in [each for each, until in cooldowns.items() if until <= trio.current_time()]:
            del cooldowns[over]
        return cooldowns[endpoint] - trio.current_time() if endpoint in cooldowns else 0


async def get_reply(
    budget: TrackBudget,
    wanted: str | None,
    request: ModelRequest,
    *,
    room: int = 1,
    purpose: Literal["turn", "summary", "code"] = "turn",
    draft: Draft | None = None,
) -> ModelReply:
    """`request.max_output` is a ceiling, and `room` multiplies each model's own. A `draft` gets the reply
    as it is written.

    Raises Exhausted, TooLong or NoReply.
    """
    choices = model_choice.choices(budget.call.scope(), wanted)
    request = images.marked(budget.call.scope(), request)
    troubles, exhausted, is_blind, is_request_at_fault = [], None, False, False
    for choice in choices:
        max_output = min(request.max_output, choice.max_output * room, choice.context // 2)
        try:
            sized = request.model_copy(update={"max_output": max_output})
            if request.images and not choice.model.images:
                raise ModelError("no_images", "Its table has images = false.")
            try_once = partial(_attempt, budget, choice, sized, purpose, draft)
            reply = await _from_one(budget, choice, try_once, is_last=choice is choices[-1])
        except Exhausted as error:  # a cheaper one may still be affordable
            exhausted = exhausted or error
        except (ModelError, HolonError) as error:
            if isinstance(error, ModelError) and error.kind == "too_long":
                raise TooLong(f"The model {choice.name} cannot take so long a request. {error}") from None
            if isinstance(error, ModelError) and error.kind == "no_images":
                troubles.append(f"The model {choice.name} cannot take the images. {error}")
                is_blind = True
            else:
                troubles.append(f"The model {choice.name} failed. {error}")
                is_request_at_fault |= isinstance(error, ModelError) and _is_about_the_request(error)
        else:
            if reply.stop != "declined":
                return reply
            said, is_request_at_fault = reasoning.answer_in(reply.message.text), True
            troubles.append(
                f"The model {choice.name} declined to answer{f': {quote(said, 300)}' if said else ''}."
            )
    if is_blind:
        raise Rejected(" ".join([*troubles, "Ask without them, or name a model that takes them."]))
    raise exhausted or (Rejected if is_request_at_fault else NoReply)(" ".join(troubles))


def _is_about_the_request(error: ModelError) -> bool:
    """As opposed to an outage or a rate limit. A chat template that expects text fails with a 500."""
    return error.kind in ("refused", "lost") or error.status in (500, 501)


async def _from_one(
    budget: TrackBudget,
    choice: Choice,
    try_once: Callable[[ModelEndpoint], Awaitable[ModelReply]],
    *,
    is_last: bool,
) -> ModelReply:
    runtime, endpoint = budget.call.runtime, choice.endpoint()
    cooldowns = runtime.part(_Cooldowns)
    if not is_last and cooldowns.left_s(cooldowns.failing_until, endpoint):
        raise ModelError("busy", "It kept failing a moment ago.")
    attempt = 0
    while True:
        if (wait_s := cooldowns.left_s(cooldowns.asked_until, endpoint)) > LONGEST_WAIT_S:
            raise ModelError("busy", f"Its provider has asked for a pause of {wait_s:,.0f} s more.")
        await trio.sleep(wait_s)
        try:
            return await try_once(endpoint)
        except ModelError as error:
            if error.kind in ("refused", "too_long", "no_images"):
                raise
            if error.retry_after_s is not None:
                cooldowns.asked_until[endpoint] = trio.current_time() + min(
                    error.retry_after_s, LONGEST_COOLDOWN_S
                )
            attempt += 2 if error.kind == "lost" else 1  # a lost reply is slow, and may be charged for
            if attempt >= ATTEMPTS or (error.retry_after_s or 0) > LONGEST_WAIT_S:
                cooldowns.failing_until[endpoint] = trio.current_time() + COOLDOWN_S
                raise
        await trio.sleep(FIRST_BACKOFF_S * 2 ** (attempt - 1) * (1 + runtime.random(1)[0] / 1024))


async def _attempt(
    budget: TrackBudget,
    choice: Choice,
    request: ModelRequest,
    purpose: str,
    draft: Draft | None,
    endpoint: ModelEndpoint,
) -> ModelReply:
    reservation = await budget.reserve(choice.model, estimate(request), request.max_output)
    paid_for = request.model_copy(update={"max_output": reservation.spend.output})
    exchange = Exchange(
        budget.recorder, {"model": choice.name, "purpose": purpose}, endpoint, paid_for, draft
    )
    hide = Redactor(budget.call.scope()).in_text
    try:
        reply = await budget.call.runtime.models.complete(endpoint, paid_for, exchange)
    except ModelError as error:
        choice.remember_context(error.context)
        data: dict[str, Any] = {"kind": error.kind, "text": hide(str(error))}
        spend = reservation.spend if error.kind == "lost" else Spend()
        await exchange.close(UNANSWERED, data, {"text": str(error)}, budget.settlement(reservation, spend))
        raise
    reply = reply.model_copy(update={"message": _well_formed(reply.message)})
    apart = 0 if reply.message.thinking else len(reply.reasoning.encode(errors="replace")) // BYTES_PER_TOKEN
    guessed = reservation.spend.output if reply.stop == "cut_off" else estimate(reply.message) + apart
    spend = cost_of(choice.model, reply.usage or TokenUsage(input=reservation.spend.input, output=guessed))
    data = {
        "input": spend.input,
        "output": spend.output,
        "money": spend.micros / 1e6,
        "stop": reply.stop,
        "text": hide(reply.message.text)[:_RECORDED_CHARACTERS],
        "calls": [each.name for each in reply.message.calls[:32]],
    }
    facts = {"message": reply.message.model_dump(exclude_defaults=True), "reasoning": _thoughts(reply)}
    await exchange.close(REPLIED, data, facts, budget.settlement(reservation, spend))
    choice.remember_context(reply.context)
    if reply.context is not None and _may_have_been_cut(request, reply.usage, reply.context):
        enough = max(choice.model.context, 2 * reply.context)
        raise ModelError(
            "too_long",
            f"Its server has a context of {reply.context:,} tokens, and silently cuts what does not fit. "
            f"Give it more: OLLAMA_CONTEXT_LENGTH={enough} ollama serve",
        )
    return reply


def _thoughts(reply: ModelReply) -> str:
    blocks = reply.message.thinking.blocks if reply.message.thinking else ()
    return reply.reasoning or "".join(str(each.get("thinking", "")) for each in blocks)


def _may_have_been_cut(request: ModelRequest, usage: TokenUsage | None, context: int) -> bool:
    """Ollama drops whole messages, which leaves no sign, and then cuts the last to its context or to half."""
    if usage is not None and usage.input >= context:
        return True
    if estimate(request) <= context:
        return False
    # The estimate is high, and a lone message cannot be shortened, so there the server's count decides.
    return usage is None or len(request.messages) > 1 or usage.input <= context // 2 + _KEPT_TOKENS


def _well_formed(message: ChatMessage) -> ChatMessage:
    """JSON can carry half of a surrogate pair, which no store or peer can."""
    text = json.dumps(message.model_dump(), ensure_ascii=False)
    return ChatMessage.model_validate_json(text.encode(errors="replace"))
