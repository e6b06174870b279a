"""One POST route for each operation, and one server-sent-event route for each feed."""

import json
import logging
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any

import trio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from holon_node.api import json_bodies, paths
from holon_node.api.openapi import describe_api
from holon_node.core.errors import Code, HolonError, unwrapped
from holon_node.core.large_data import write_json
from holon_node.core.operations import Call, Feed, Operation
from holon_node.core.runtime import Runtime
from holon_protocol.json_slices import NotJson

STATUSES: dict[Code, int] = {
    "invalid": 400,
    "unknown": 404,
    "ambiguous": 409,
    "refused": 409,
    "unreachable": 502,
    "timeout": 504,
    "storage": 507,
}

log = logging.getLogger(__name__)


def application(runtime: Runtime) -> Starlette:
    features = runtime.features
    description = cache(partial(describe_api, features))

    async def openapi(request: Request) -> Response:
        return JSONResponse(description())

    routes = [Route("/openapi.json", openapi)]
    for name, operation in features.operations.items():
        routes.append(
            Route(paths.path_of(name), Endpoint(partial(_operate, runtime, operation)), methods=["POST"])
        )
    for name, feed in features.feeds.items():
        routes.append(Route(paths.path_of(name), Endpoint(partial(_feed, runtime, feed)), methods=["GET"]))
    return Starlette(routes=routes, exception_handlers={HTTPException: _no_such_route})


class Endpoint:
    """Plain ASGI, because a wait or a feed must end when its caller goes away."""

    def __init__(self, answer: Callable[[Request, bytes, Send], Awaitable[None]]) -> None:
        self._answer = answer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            body = await _read_body(request)
            with unwrapped():
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(_cancel_on_disconnect, receive, nursery.cancel_scope)
                    await self._answer(request, body, send)
                    nursery.cancel_scope.cancel()
            return
        except ClientDisconnect:
            return
        except HolonError as error:
            failure = error
        except Exception as error:
            log.exception("%s failed", request.url.path)
            failure = HolonError(
                "internal", f"The node failed: {error!r}.", "See its log, and please report this."
            )
        if not scope.get("streaming"):
            await refusal(failure, STATUSES.get(failure.code, 500))(scope, receive, send)


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > paths.REQUEST_BYTES:
            raise paths.too_large()
    return bytes(body)


async def _cancel_on_disconnect(receive: Receive, scope: trio.CancelScope) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    scope.cancel()


async def arguments_in(request: Request, body: bytes, operation: Operation[..., Any]) -> dict[str, Any]:
    if stray := [key for key in request.query_params if key != "as"]:
        raise HolonError("invalid", f"{stray[0]} is in the query string.", "Put arguments in the JSON body.")
    try:
        arguments = await json_bodies.read(body, operation.shape)
    except (ValueError, RecursionError, NotJson) as error:
        raise HolonError("invalid", f"The body is not JSON: {error}.", "Send one JSON object.") from None
    if not isinstance(arguments, dict):
        raise HolonError(
            "invalid", "The body is not a JSON object.", "Send one, with a key for each argument."
        )
    return arguments


async def _operate(
    runtime: Runtime, operation: Operation[..., Any], request: Request, body: bytes, send: Send
) -> None:
    arguments = await arguments_in(request, body, operation)
    result = await operation.run_packed(Call(runtime, request.query_params.get("as")), arguments)
    answer = await write_json(partial(operation.result.dump_json, result))
    await Response(answer, media_type="application/json")(request.scope, request.receive, send)


async def _feed(runtime: Runtime, feed: Feed[..., Any], request: Request, body: bytes, send: Send) -> None:
    arguments = dict(request.query_params)
    call = Call(runtime, arguments.pop("as", None))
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
            text += b"data: %s\n\n" % data
        await send({"type": "http.response.body", "body": text, "more_body": True})

    await feed.run_packed(call, arguments, deliver)


def refusal(error: HolonError, status: int) -> Response:
    # Not JSONResponse, which cannot encode a lone surrogate that an error quotes.
    return Response(json.dumps({"error": error.plain()}), status, media_type="application/json")


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    fix = "Operations take POST and feeds take GET; GET /openapi.json lists them."
    return refusal(
        HolonError("unknown", f"There is no {request.method} {request.url.path}.", fix), error.status_code
    )
