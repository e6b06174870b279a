"""One POST route for each operation, and one server-sent-event route for each feed."""

from functools import cache, partial
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Send

from holon_node.api.openapi import describe_api
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.http import paths
from holon_node.core.http.endpoint import Endpoint, arguments_in, refusal
from holon_node.core.large_data import write_json
from holon_node.core.operations import Call, Feed, Operation
from holon_node.core.runtime import Runtime


def application(runtime: Runtime) -> Starlette:
    features = features_of(runtime)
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


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    fix = "Operations take POST and feeds take GET; GET /openapi.json lists them."
    return refusal(
        HolonError("unknown", f"There is no {request.method} {request.url.path}.", fix), error.status_code
    )
