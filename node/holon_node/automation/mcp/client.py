"""One session with a server, through the `mcp` SDK. It is imported when first needed."""

import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any, Self

import httpx2
import trio
from mcp import Client, ConnectionClosedError, MCPError, SessionNotFoundError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ToolListChangedNotification

from holon_node.automation.mcp import replies, resources_and_prompts
from holon_node.automation.mcp.settings import Server
from holon_node.automation.sandbox import Failed, ServerFunction
from holon_node.core.atomic_files import scratch_folder

PAGES = 50

_EVENT_BYTES = 16 * 1024 * 1024  # room for the largest result, as text and as structured content

_TLS = httpx2.create_ssl_context()

# It logs a traceback for whatever a server does wrong, which may hold a secret. We report those ourselves.
logging.getLogger("mcp").setLevel(logging.CRITICAL)


# The HTTP responses to the current request. The SDK reports no status, but posts in its caller's context.
_RESPONSES: ContextVar[list[httpx2.Response]] = ContextVar("responses")


class Session:
    def __init__(self, transport: Any, settings: Server) -> None:
        self.client = Client(
            transport,
            cache=None,
            middleware=[_shield],
            message_handler=self._hear,
            validate_tool_results=False,  # the tool has run by then, so its result is better than an error
        )
        self.outdated = False  # the server has said that its tools changed
        self._settings = settings

    async def _hear(self, message: Any) -> None:
        self.outdated |= isinstance(message, ToolListChangedNotification)

    @property
    def doc(self) -> str:
        return self.client.instructions or "An MCP server."

    async def offered(self) -> list[ServerFunction]:
        self.outdated = False
        capabilities, chosen = self.client.server_capabilities, self._settings.tools
        tools = await self._tools()
        functions = [
            replies.function_of(each, trust_hints=self._settings.trust_hints) for each in tools.values()
        ]
        others = (
            *(resources_and_prompts.RESOURCES if capabilities.resources else ()),
            *(resources_and_prompts.PROMPTS if capabilities.prompts else ()),
        )
        if chosen is None:
            return [*functions, *others]
        # An owner who chose a tool did not also choose our function of the same name.
        functions += [each for each in others if each.name not in tools]
        return [each for each in functions if each.name in chosen]

    async def _tools(self) -> dict[str, replies.Json]:
        tools: dict[str, replies.Json] = {}
        cursors: list[str | None] = [None]
        for _ in range(PAGES):
            try:
                page = replies.original(await self.client.list_tools(cursor=cursors[-1]))
            except MCPError as error:
                if self.client.server_capabilities.tools or isinstance(error, ConnectionClosedError):
                    raise
                break  # it never claimed to have tools
            for each in replies.entries(page, "tools", having="name"):
                tools.setdefault(each["name"], each)
            if (cursor := replies.next_cursor(page)) in cursors:
                break
            cursors.append(cursor)
        return tools

    async def call(self, function: ServerFunction, arguments: dict[str, Any]) -> Any:
        """Raises Failed, ConnectionRefusedError if the server cannot have acted, or ConnectionError."""
        responses: list[httpx2.Response] = []
        token = _RESPONSES.set(responses)
        try:
            if function.is_tool:
                return _result_of(replies.original(await self.client.call_tool(function.name, arguments)))
            return await resources_and_prompts.request(self.client, function.name, arguments)
        except MCPError as error:
            raise await self._meaning_of(error, list(responses)) from None
        except (
            RuntimeError,
            ValueError,
        ) as error:  # such as a request for input, which nobody is here to give
            raise Failed(str(error)) from None
        finally:
            _RESPONSES.reset(token)

    async def _meaning_of(self, error: MCPError, responses: list[httpx2.Response]) -> Exception:
        if isinstance(error, SessionNotFoundError):
            return ConnectionRefusedError()
        if isinstance(error, ConnectionClosedError):
            unsent = not responses and isinstance(
                error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout
            )
            return ConnectionRefusedError() if unsent else ConnectionError()
        if not responses or (status := responses[-1].status_code) < 400:
            return Failed(str(error))
        if status >= 500:  # perhaps from a proxy, whose server went away in the middle of the call
            return Failed(f"HTTP {status}, so the call may or may not have happened: {error}")
        if status == 400 and len(responses) == 1 and await self._is_forgotten(error, responses[0].request):
            return ConnectionRefusedError()
        advice = " Check its key and headers." if status in (401, 403) else ""
        return Failed(f"HTTP {status}: {str(error).rstrip('.')}.{advice}")

    async def _is_forgotten(self, refusal: MCPError, request: httpx2.Request) -> bool:
        """Some servers answer an unknown session with 400, not 404. Then they refuse a ping alike."""
        if "mcp-session-id" not in request.headers:
            return False
        try:
            await self.client.session.send_ping()
        except MCPError as error:
            return _RESPONSES.get()[-1].status_code == 400 and error.error == refusal.error
        return False


def _result_of(reply: replies.Json) -> Any:
    blocks, structured = replies.blocks_of(reply, "content"), reply.get("structuredContent")
    if reply.get("isError"):
        text = "\n".join(filter(None, map(replies.text_of, blocks)))
        raise Failed(text or str(structured or "It reported an error."))
    return replies.content_of(blocks) if structured is None else structured


async def _shield(message: Any, call_next: Any) -> Any:
    reply = await call_next(message)
    return replies.shielded(message.method, reply)


async def _note(response: httpx2.Response) -> None:
    if response.request.method == "POST" and not response.is_redirect:
        _RESPONSES.get([]).append(response)


@asynccontextmanager
async def connect(
    settings: Server, values: dict[str, str], on_stderr: Callable[[bytes], None], on_exit: Callable[[], None]
) -> AsyncIterator[Session]:
    """`values` are its environment or its headers. The callbacks are for a program, not a URL."""
    async with AsyncExitStack() as stack:
        if settings.url is not None:
            http = httpx2.AsyncClient(
                headers=values,
                verify=_TLS,
                trust_env=False,
                timeout=httpx2.Timeout(None, connect=30),
                event_hooks={"response": [_note]},
            )
            transport = streamable_http_client(
                settings.url,
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=_EVENT_BYTES,
                keep_open_on_network_error=True,  # so that each call learns what became of its own request
            )
        else:
            program, *arguments = settings.command or ()
            folder = await stack.enter_async_context(scratch_folder("holon-mcp-"))
            server = StdioServerParameters(command=program, args=arguments, env=values, cwd=folder)
            transport = _watched(server, await stack.enter_async_context(_pipe_to(on_stderr)), on_exit)
        session = Session(transport, settings)
        await stack.enter_async_context(session.client)
        yield session


@asynccontextmanager
async def _watched(
    server: StdioServerParameters, stderr: Any, on_exit: Callable[[], None]
) -> AsyncIterator[Any]:
    async with stdio_client(server, stderr) as (reading, writing):
        yield _Output(reading, on_exit), writing


class _Output:
    """A program's messages. The SDK tells of their end only by failing the next call, as if it were sent."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._on_end = on_end

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            return await anext(self._stream)
        except StopAsyncIteration:
            self._on_end()
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stream.aclose()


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
