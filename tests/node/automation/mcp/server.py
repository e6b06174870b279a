"""A real MCP server: on stdio, or over HTTP on the listening socket whose number is its argument."""

import os
import socket
import sys
from pathlib import Path
from typing import Annotated, Literal

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

server = MCPServer("garden", instructions="Knows the beds.", log_level="CRITICAL")


class Bed(BaseModel):
    number: int
    crops: list[str]


@server.tool(name="find-bed", annotations=ToolAnnotations(read_only_hint=True))
def find_bed(
    crop: Annotated[str, Field(description="What grows there")], side: Literal["north", "south"] = "north"
) -> Bed:
    """Finds a bed."""
    return Bed(number=len(crop), crops=[crop, side])


@server.tool()
def add(numbers: list[int]) -> int:
    return sum(numbers)


@server.tool(structured_output=False)
def token(context: Context):
    request = context.request_context.request
    given = request.headers["authorization"] if request else os.environ["TOKEN"]
    return f"It is {given}, and {os.environ.get('PLANTED')}"


@server.tool(structured_output=False)
def photo():
    return Image(data=b"png", format="png")


@server.tool()
def fail() -> str:
    raise ToolError("the shed is locked")


@server.tool()
async def hang(log: str = os.devnull) -> str:
    Path(log).write_text("began")
    try:
        await anyio.sleep_forever()
    finally:
        Path(log).write_text("stopped")


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def crash() -> int:
    os._exit(1)


if len(sys.argv) == 1:
    server.run()
else:
    import uvicorn

    config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
