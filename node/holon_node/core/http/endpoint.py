"""Reads a request, runs its handler until the caller goes away, and turns an error into a response."""

import json
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from holon_node.core.errors import Code, HolonError, unwrapped
from holon_node.core.http import json_bodies, paths
from holon_node.core.http.errors import HttpError
from holon_node.core.operations import Operation
from holon_node.core.signals import cut_short_by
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


@dataclass(frozen=True)
class Endpoint:
    """Plain ASGI, because a wait or a feed must end when its caller goes away."""

    answer: Callable[[Request, bytes, Send], Awaitable[None]]
    too_large: int = 400  # the status for a body over the limit
    limit_bytes: int = paths.REQUEST_BYTES

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            body = await read_body(request, self.limit_bytes)
            with unwrapped():
                async with cut_short_by(_disconnection, receive):
                    await self.answer(request, body, send)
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
            is_too_large = isinstance(failure, HttpError) and failure.status == 413
            await refusal(failure, self.too_large if is_too_large else None)(scope, receive, send)


async def read_body(request: Request, limit_bytes: int, fix: str = "") -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit_bytes:
            error = paths.too_large(limit_bytes)
            raise HttpError(413, error.problem, fix or error.fix)
    return bytes(body)


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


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


def refusal(error: HolonError, status: int | None = None) -> Response:
    usual, headers = (
        (error.status, error.headers) if isinstance(error, HttpError) else (STATUSES.get(error.code, 500), {})
    )
    # Not JSONResponse, which cannot encode a lone surrogate that an error quotes.
    return Response(json.dumps({"error": error.plain()}), status or usual, headers, "application/json")
