"""Offers a server's resources and prompts as five more functions of its plugin, so grants cover them too."""

import json
from typing import Any

from holon_node.automation.mcp import replies
from holon_node.automation.sandbox import ServerFunction

_TEXT = {"type": "string"}
_OPTIONAL_TEXT = {"type": ["string", "null"]}


def _function(
    name: str, doc: str, takes: dict[str, Any], *required: str, gives: Any = None
) -> ServerFunction:
    schema = {"properties": takes, "required": list(required)}
    return ServerFunction(name, doc, "read", schema, gives, is_tool=False)


def _listing(name: str, key: str, what: str) -> ServerFunction:
    properties = {key: {"type": "array", "items": {"type": "object"}}, "next_cursor": _OPTIONAL_TEXT}
    gives = {"type": "object", "properties": properties, "required": list(properties)}
    doc = f"One page of {what}. Unless next_cursor is None, pass it as cursor for the next page."
    return _function(name, doc, {"cursor": _OPTIONAL_TEXT}, gives=gives)


RESOURCES = (
    _listing("list_resources", "resources", "the server's resources, each with its uri"),
    _listing("list_resource_templates", "templates", "the patterns of other uris, each with its uriTemplate"),
    _function(
        "read_resource",
        "A resource's text. If it is not all text, a list of its parts, each with text or a base64 blob.",
        {"uri": _TEXT},
        "uri",
    ),
)
PROMPTS = (
    _listing("list_prompts", "prompts", "the server's prompts, each with its name and arguments"),
    _function(
        "get_prompt",
        "A prompt, filled in with the arguments: a list of messages, each with a role and content.",
        {"name": _TEXT, "arguments": {"type": ["object", "null"]}},
        "name",
    ),
)

# By the SDK's name for the request: the server's key for the list, what identifies an entry, and our key.
_LISTINGS = {
    "list_resources": ("resources", "uri", "resources"),
    "list_resource_templates": ("resourceTemplates", "uriTemplate", "templates"),
    "list_prompts": ("prompts", "name", "prompts"),
}


async def request(client: Any, function: str, arguments: dict[str, Any]) -> Any:
    if function == "read_resource":
        reply = replies.original(await client.read_resource(arguments["uri"]))
        return replies.content_of(replies.blocks_of(reply, "contents"))
    if function == "get_prompt":
        texts = {  # the protocol takes only text
            key: each if isinstance(each, str) else json.dumps(each, ensure_ascii=False)
            for key, each in (arguments.get("arguments") or {}).items()
            if each is not None
        }
        reply = replies.original(await client.get_prompt(arguments["name"], texts))
        return [
            {"role": each["role"], "content": replies.content_of(replies.blocks_of(each, "content"))}
            for each in replies.entries(reply, "messages", having="role")
        ]
    key, having, ours = _LISTINGS[function]
    reply = replies.original(await getattr(client, function)(cursor=arguments.get("cursor")))
    return {ours: replies.entries(reply, key, having=having), "next_cursor": replies.next_cursor(reply)}
