"""One POST route for each operation, one server-sent-event route for each feed, and the gateways' routes.

A request with a token has that token's grants. One without is the owner's on the control socket, and is
refused on the TCP listener.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from holon_node.core.credentials import without_credentials
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.http import paths
from holon_node.core.http.endpoint import Endpoint, arguments_in, refusal
from holon_node.core.http.errors import HttpError
from holon_node.core.http.origins import check_origin
from holon_node.core.large_data import write_json
from holon_node.core.operations import Call, Feed, Operation
from holon_node.core.runtime import Runtime
from holon_node.gateways.tokens import Token, authenticate, listening, run_feed, run_operation, until_revoked

_Answer = Callable[[Token | None, Request, bytes, Send], Awaitable[None]]


def application(runtime: Runtime, *, on_tcp: bool = False) -> ASGIApp:
    return _Routes(runtime, on_tcp)


class _Routes:
    def __init__(self, runtime: Runtime, on_tcp: bool) -> None:
        self._runtime = runtime
        self._on_tcp = on_tcp
        self._features = features = features_of(runtime)
        every = (*features.operations.values(), *features.feeds.values())
        self._targets = {paths.path_of(each.name): each for each in every}
        self._description = cache(self._describe)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_noted(message: Message) -> None:
            scope["answered"] = True
            await send(message)

        if scope["type"] != "http":
            await _decline(scope, receive, send)
            return
        try:
            with suppress(ClientDisconnect):
                await self._answer(Request(scope, receive), send_noted)
        except HolonError as error:
            if not scope.get("answered"):
                response = refusal(error)
                response.headers["connection"] = "close"  # the request's body may be unread
                await response(scope, receive, send)

    async def _answer(self, request: Request, send: Send) -> None:
        # A base URL that ends in a slash, joined to a path, gives two.
        request.scope["path"] = path = "/" + request.scope["path"].lstrip("/")
        runtime = self._runtime
        if self._on_tcp:
            check_origin(request, listening.settings_of(runtime.view).url, "The node", "listen")
        authorization = request.headers.get("authorization")
        request.scope["is_owner"] = is_owner = authorization is None and not self._on_tcp
        for route, make in self._features.routes.items():
            if path.removesuffix("/") == route or (route.endswith("/") and path.startswith(route)):
                await runtime.part(make)(request.scope, request.receive, send)
                return
        if is_owner:
            await Endpoint(partial(self._find(request), None))(request.scope, request.receive, send)
            return
        token = authenticate(runtime, authorization)
        endpoint = Endpoint(partial(self._find(request), token), too_large=413)
        async with until_revoked(runtime, token):
            await endpoint(request.scope, request.receive, send)

    def _find(self, request: Request) -> _Answer:
        path = request.scope["path"]
        target = self._targets.get(path.removesuffix("/"))
        if isinstance(target, Operation) and request.method == "POST":
            return partial(_operate, self._runtime, target)
        if isinstance(target, Feed) and request.method == "GET":
            return partial(_feed, self._runtime, target)
        if path == "/openapi.json" and request.method in ("GET", "HEAD"):
            return self._send_description
        status = 404 if target is None and path != "/openapi.json" else 405
        fix = "Operations take POST and feeds take GET; GET /openapi.json lists them."
        raise HttpError(status, f"There is no {request.method} {path[:200]}.", fix)

    def _describe(self) -> dict[str, Any]:
        from holon_node.api.openapi import describe_api

        return describe_api(self._features)

    async def _send_description(self, token: Token | None, request: Request, body: bytes, send: Send) -> None:
        await JSONResponse(self._description())(request.scope, request.receive, send)


async def _decline(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})
        return
    for stage in ("startup", "shutdown"):  # Hypercorn announces both, and there is nothing to do
        await receive()
        await send({"type": f"lifespan.{stage}.complete"})


async def _operate(
    runtime: Runtime,
    operation: Operation[..., Any],
    token: Token | None,
    request: Request,
    body: bytes,
    send: Send,
) -> None:
    arguments, acting = await arguments_in(request, body, operation), request.query_params.get("as")
    if token is None:
        result = await operation.run_packed(Call(runtime, acting), arguments)
    else:
        result = await run_operation(runtime, token, acting, operation, arguments, len(body))
    answer = await write_json(partial(operation.result.dump_json, result))
    if token is not None and not arguments.get("base64"):  # base64 can look like a ticket by chance
        answer = without_credentials(answer)
    await Response(answer, media_type="application/json")(request.scope, request.receive, send)


async def _feed(
    runtime: Runtime, feed: Feed[..., Any], token: Token | None, request: Request, body: bytes, send: Send
) -> None:
    arguments = dict(request.query_params)
    acting = arguments.pop("as", None)
    if feed.cursor is not None and "last-event-id" in request.headers:
        arguments["after"] = request.headers["last-event-id"]

    async def deliver(item: Any) -> None:
        if item is None:
            request.scope["streaming"] = True
            headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store")]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            text = b": open\n\n"
        else:
            data = await write_json(partial(item.__pydantic_serializer__.to_json, item))
            text = b"" if feed.cursor is None else b"id: %d\n" % feed.cursor(item)
            text += b"data: %s\n\n" % (data if token is None else without_credentials(data))
        await send({"type": "http.response.body", "body": text, "more_body": True})

    if token is None:
        await feed.run_packed(Call(runtime, acting), arguments, deliver)
    else:
        await run_feed(runtime, token, acting, feed, arguments, deliver)
