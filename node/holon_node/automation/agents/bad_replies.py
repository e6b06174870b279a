"""Replies that cannot be acted on, and what the model is told about each."""

import json
import re
from typing import Any

from holon_node.automation.agents import reasoning
from holon_node.automation.agents.json_text import decoded
from holon_node.automation.agents.tools import NAMES
from holon_node.core.errors import quoted
from holon_node.core.models import ChatMessage, ToolCall
from holon_node.work.tasks import schemas
from holon_protocol.values import check_data

CALLS_AT_ONCE = 16
ARGUMENT_CHARACTERS = 300_000

_TOOL = f"(?:{'|'.join(NAMES)})"
# The spellings that the common chat templates teach, and a call written as code at the start of a line.
_CALL_AS_TEXT = re.compile(
    r"<\|?/?tool_(?:calls?|response|result)\b|<function[=_ ]|<invoke |\[TOOL_CALLS\]|<\|python_tag\|>"
    rf"""|["'](?:name|tool|tool_name|function|action)["']\s*:\s*["'](?:functions\.)?{_TOOL}["']"""
    rf"""|["']name["']\s*:\s*["'][\w.-]{{1,64}}["']\s*,\s*["']arguments["']\s*:"""
    rf"""|^[ \t`\[]{{0,8}}(?:functions\.)?(?:(?:RunCode|SendMessage)\s?[({{]|Task\(\s*(?:action|[{{"']))""",
    re.MULTILINE,
)
_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)


def repaired(call: ToolCall) -> ToolCall:
    """Mends what has only one meaning: arguments that are encoded twice or absent, and a decorated name."""
    name = call.name.partition("<|")[0].strip().removeprefix("functions.")  # as gpt-oss writes it
    arguments = call.arguments.strip() or "{}"
    if arguments.startswith('"') and isinstance(inner := decoded(arguments), dict):
        arguments = json.dumps(inner)
    return call.model_copy(update={"name": name, "arguments": arguments})


def problem_with(message: ChatMessage) -> str | None:
    if not message.calls:
        if not (text := reasoning.answer_in(message.text)):
            return "the reply was empty"
        return (
            "a tool call or its result was written as text, so nothing was done"
            if _CALL_AS_TEXT.search(text)
            else None
        )
    if len(message.calls) > CALLS_AT_ONCE:
        return f"there were more than {CALLS_AT_ONCE} tool calls at once, so none was made"
    for call in message.calls:
        if call.name not in NAMES:
            return (
                f"there is no tool {quoted(call.name)}, so nothing was done. The tools are {', '.join(NAMES)}"
            )
        try:
            if len(call.arguments) > ARGUMENT_CHARACTERS or not isinstance(data_in(call.arguments), dict):
                raise ValueError
            json.loads(call.arguments)  # an answer may stand in a fence, and arguments may not
        except ValueError:
            return (
                f"the arguments of {call.name} were not one JSON object of a usual size, so nothing was done"
            )
    return None


def data_in(text: str) -> Any:
    """Raises ValueError."""
    try:
        return check_data(json.loads(fenced[1] if (fenced := _FENCED.fullmatch(text)) else text), depth=1)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def read_answer(answer: str, schema: Any) -> tuple[Any, str | None]:
    """Its value, which is text if there is no schema, and what is wrong with it."""
    if schema is None:
        return answer, None
    try:
        value = data_in(answer)
    except ValueError as error:
        if not (isinstance(schema, dict) and schema.get("type") == "string"):
            return None, f"it is not JSON ({error})"
        value = answer
    return value, schemas.mismatch(schema, value)
