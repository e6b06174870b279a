"""The SDK's real server, with what servers in the field get wrong written into its replies.

Its arguments are a file in which it logs the calls that it runs, and for HTTP a listening socket's number.
Over HTTP it has sessions, as servers did before the protocol of 2026, and a test can make it forget them.
"""

import json
import os
import socket
import sys
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import JSONResponse

server = MCPServer("odd", log_level="CRITICAL")
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
SCHEMAS = {
    "empty": {},
    "null": None,
    "wrong": {"type": "array", "properties": [], "required": True},
    "referred": {"$ref": "#/$defs/a", "$defs": {"a": {"properties": {"n": NUMBER}, "required": ["n"]}}},
    "either": {"oneOf": [{"properties": {"id": NUMBER}}, {"properties": {"path": TEXT}}]},
    "names": {"type": "object", "properties": {"a-b": TEXT, "a_b": NUMBER, "from": True, "$top": NUMBER}},
}
TOOLS = [
    None,
    {"description": "It has no name."},
    *({"name": name, "inputSchema": schema} for name, schema in SCHEMAS.items()),
    {"name": "empty", "description": "It is listed twice."},
    {"name": "bare", "description": 7, "annotations": "none", "outputSchema": {"type": "nonsense"}},
]
ODD_RESULTS = {
    "no content": {"structuredContent": {"a": 1}},
    "new block": {"content": [{"type": "video", "url": "v"}]},
    "large": {"content": [{"type": "text", "text": "x" * 2_000_000}]},
}
forgotten, sessions, refusal = set(), set(), {}


def log(word):
    with Path(sys.argv[1]).open("a") as file:
        print(word, file=file)


@server.tool()
def work(word: str, crash: bool = False) -> int:
    log(word)
    if crash:
        os._exit(1)
    return os.getpid()


@server.tool()
def forget(status: int) -> None:
    forgotten.update(sessions)
    refusal["status"] = status


@server.tool()
async def grow(context: Context) -> None:
    server.add_tool(lambda: "here", name="grown")
    await context.session.send_tool_list_changed()


@server.resource("notes://today")
def today() -> str:
    return "Water the kale."


@server.resource("notes://map", mime_type="image/png")
def picture() -> bytes:
    return b"png"


@server.resource("beds://{size}")
def bed(size: int) -> str:
    return "x" * size


@server.prompt()
def plan(crop: str, beds: int = 1) -> str:
    return f"Plan {beds} beds of {crop}."


def answer(request, session):
    """The status and body with which to answer in the SDK's place, if any."""
    method, parameters = request.get("method"), request.get("params", {})
    arguments = parameters.get("arguments", {})
    if method == "server/discover":
        return 400, {"error": {"code": -32601, "message": "Method not found"}}
    if session in forgotten:
        return refusal["status"], {"error": {"code": -32000, "message": "No valid session ID provided"}}
    if method == "tools/list" and "cursor" not in parameters:
        return 200, {"result": {"tools": TOOLS, "nextCursor": "the SDK's own"}}
    if method == "tools/call" and "status" in arguments and parameters["name"] == "bare":
        log(arguments["status"])
        return arguments["status"], {"error": {"code": -32000, "message": "The pump is dry"}}
    if method == "tools/call" and parameters["name"] in (*SCHEMAS, "bare"):
        echo = {"content": [], "structuredContent": arguments}
        return 200, {"result": ODD_RESULTS.get(arguments.get("give"), echo)}
    return None


async def app(scope, receive, send):
    if scope["type"] != "http" or scope["method"] != "POST":
        return await real(scope, receive, send)
    body = b""
    while (message := await receive()).get("more_body"):
        body += message["body"]
    body += message["body"]
    if session := dict(scope["headers"]).get(b"mcp-session-id"):
        sessions.add(session)
    if found := answer(request := json.loads(body), session):
        reply = {"jsonrpc": "2.0", "id": request.get("id"), **found[1]}
        return await JSONResponse(reply, found[0])(scope, receive, send)
    unread = [{"type": "http.request", "body": body}]

    async def again():
        return unread.pop() if unread else await receive()

    return await real(scope, again, send)


if len(sys.argv) == 2:
    server.run()
else:
    real = server.streamable_http_app()
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([socket.socket(fileno=int(sys.argv[2]))])
