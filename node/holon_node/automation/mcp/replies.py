"""Reads what a server lists and returns, and passes over what is malformed in it.

The SDK refuses a whole reply for one fault, so a single odd tool would hide all the others. `shielded`
therefore gives the SDK a valid reply to check, which carries the real one in `_meta`, and `original` takes
that out again.
"""

from typing import Any, Literal

from holon_node.automation.sandbox import ServerFunction

Json = dict[str, Any]

# For each request, the key of the list in its reply.
LISTS = {
    "tools/list": "tools",
    "tools/call": "content",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "resources/read": "contents",
    "prompts/list": "prompts",
    "prompts/get": "messages",
}


def shielded(method: str, reply: Json) -> Json:
    if method not in LISTS or reply.get("resultType") == "input_required":
        return reply
    valid: Json = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", LISTS[method]: []}
    if method == "tools/list":  # the SDK reads from these which arguments also go into HTTP headers
        valid["tools"] = [_valid_tool(each) for each in entries(reply, "tools", having="name")]
    return valid | {"_meta": {"original": reply}}


def _valid_tool(tool: Json) -> Json:
    properties = _part(_part(tool, "inputSchema", dict), "properties", dict)
    kept = {key: each for key, each in properties.items() if isinstance(each, dict)}
    return {"name": tool["name"], "inputSchema": {"type": "object", "properties": kept}}


def original(result: Any) -> Json:
    reply: Json = result.meta["original"]
    return reply


def entries(reply: Json, key: str, *, having: str) -> list[Json]:
    """The entries of a list that have the text that identifies one."""
    return [each for each in _part(reply, key, list) if _part(each, having, str)]


def next_cursor(reply: Json) -> str | None:
    return _part(reply, "nextCursor", str) or None


def function_of(tool: Json, *, trust_hints: bool) -> ServerFunction:
    # A server's hints count only if the owner trusts them, since recovery would repeat calls on them.
    hints = _part(tool, "annotations", dict) if trust_hints else {}
    effect: Literal["read", "idempotent", "once"] = "once"
    if hints.get("readOnlyHint") is True:
        effect = "read"
    elif hints.get("idempotentHint") is True:
        effect = "idempotent"
    doc = _part(tool, "description", str) or _part(tool, "title", str)
    return ServerFunction(tool["name"], doc, effect, tool.get("inputSchema"), tool.get("outputSchema"))


def blocks_of(reply: Json, key: str) -> list[Any]:
    given = reply.get(key)
    return given if isinstance(given, list) else [] if given is None else [given]


def text_of(block: Any) -> str | None:
    text = block.get("text") if isinstance(block, dict) and block.get("type", "text") == "text" else block
    return text if isinstance(text, str) else None


def content_of(blocks: list[Any]) -> Any:
    """The text, if that is all there is, and otherwise the blocks."""
    texts = [text for each in blocks if (text := text_of(each)) is not None]
    return "\n".join(texts) if len(texts) == len(blocks) else blocks


def _part(value: Any, key: str, kind: type) -> Any:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, kind) else kind()
