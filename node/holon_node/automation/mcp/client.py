"""One session with a server, through the `mcp` SDK. It is imported when first needed."""

import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import httpx2
import trio
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CONNECTION_CLOSED

from holon_node.automation.mcp.settings import Server
from holon_node.automation.sandbox import Failed, ServerFunction
from holon_node.core.atomic_files import scratch_folder

PAGES = 50

_TLS = httpx2.create_ssl_context()

# It logs a traceback for whatever a server does wrong, which may hold a secret. We report those ourselves.
logging.getLogger("mcp").setLevel(logging.CRITICAL)


class Session:
    def __init__(self, client: Client, settings: Server) -> None:
        self._client = client
        self._settings = settings

    @property
    def doc(self) -> str:
        return self._client.instructions or "An MCP server."

    async def offered(self) -> list[ServerFunction]:
        tools, cursor = [], None
        for _ in range(PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools += [each for each in page.tools if each.name in (self._settings.tools or (each.name,))]
            if not (cursor := page.next_cursor):
                break
        return [
            ServerFunction(
                each.name, each.description or "", self._effect(each), each.input_schema, each.output_schema
            )
            for each in tools
        ]

    def _effect(self, tool: Any) -> Any:
        """A server's hints count only if the owner trusts them, since recovery would repeat calls on them."""
        if (hints := tool.annotations) is None or not self._settings.trust_hints:
            return "once"
        return "read" if hints.read_only_hint else "idempotent" if hints.idempotent_hint else "once"

    async def call(self, tool: str, arguments: dict[str, Any]) -> tuple[dict[str, Any] | None, Any]:
        """Its structured result if it has one, and its content. Raises Failed, or ConnectionError."""
        try:
            result = await self._client.call_tool(tool, arguments)
        except MCPError as error:
            raise (ConnectionError if error.code == CONNECTION_CLOSED else Failed)(str(error)) from None
        except (RuntimeError, ValueError) as error:  # a result that does not fit its own schema
            raise Failed(str(error)) from None
        blocks = [each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in result.content]
        text = "\n".join(each["text"] for each in blocks if each["type"] == "text")
        if result.is_error:
            raise Failed(text or "It reported an error.")
        return result.structured_content, text if all(each["type"] == "text" for each in blocks) else blocks


@asynccontextmanager
async def connect(
    settings: Server, values: dict[str, str], on_stderr: Callable[[bytes], None]
) -> AsyncIterator[Session]:
    """`values` are its environment or its headers. `on_stderr` gets what a program writes to stderr."""
    async with AsyncExitStack() as stack:
        if settings.url is not None:
            timeout = httpx2.Timeout(None, connect=30)
            http = httpx2.AsyncClient(headers=values, verify=_TLS, trust_env=False, timeout=timeout)
            transport = streamable_http_client(
                settings.url, http_client=await stack.enter_async_context(http)
            )
        else:
            program, *arguments = settings.command or ()
            folder = await stack.enter_async_context(scratch_folder("holon-mcp-"))
            server = StdioServerParameters(command=program, args=arguments, env=values, cwd=folder)
            transport = stdio_client(server, await stack.enter_async_context(_pipe_to(on_stderr)))
        yield Session(await stack.enter_async_context(Client(transport, cache=None)), settings)


@asynccontextmanager
async def _pipe_to(on_stderr: Callable[[bytes], None]) -> AsyncIterator[Any]:
    reading, writing = os.pipe()

    async def listen() -> None:
        async for chunk in stream:
            on_stderr(chunk)

    async with trio.lowlevel.FdStream(reading) as stream, trio.open_nursery() as nursery:
        nursery.start_soon(listen)
        with os.fdopen(writing, "w") as file:
            try:
                yield file
            finally:
                nursery.cancel_scope.cancel()
                with suppress(BlockingIOError):  # its last words, which say why it ended
                    on_stderr(os.read(reading, 65_536))
