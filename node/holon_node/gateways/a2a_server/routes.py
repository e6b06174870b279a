"""The HTTP side: the card, which anyone may read, and JSON-RPC and files, which need a token."""

import hashlib
import re
from functools import partial
from urllib.parse import quote

import trio
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from holon_node.automation import a2a_format as a2a
from holon_node.automation.a2a_format import ErrorCode
from holon_node.core import events, history, steps
from holon_node.core.errors import HolonError
from holon_node.core.holons import name_key
from holon_node.core.http.endpoint import Endpoint
from holon_node.core.http.errors import HttpError
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.gateways.a2a_server import methods, rpc
from holon_node.gateways.a2a_server.callers import Caller, url_of
from holon_node.gateways.a2a_server.card import card_of
from holon_node.gateways.tokens import authenticate, charge, until_revoked
from holon_node.peering.attachments import operations as attachments
from holon_protocol.attachments import CHUNK_BYTES

REQUEST_BYTES = 8 * 1024 * 1024
CARD_MAX_AGE_S = 60
KEEP_ALIVE_S = 3  # the official Python client gives up on a stream after 5 s of silence

_PATH = re.compile(
    rf"/a2a/(?P<holon>.+?)(?:(?P<card>{re.escape(a2a.CARD_PATH)})|/files/(?P<seq>[0-9]{{1,15}})/(?P<hash>\w+)|/)?"
)
_CODES = {"invalid": ErrorCode.INVALID_PARAMS, "refused": ErrorCode.UNSUPPORTED_OPERATION}
_JSON = "application/json"


class Application:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope, receive), _PATH.fullmatch(scope["path"])
        if path is None or path["card"] or (request.method == "GET" and not path["hash"]):
            await self._card(request, path and path["holon"])(scope, receive, send)
            return
        # Before the body is read, so that a stranger cannot make the node hold one.
        caller = Caller(self._runtime, authenticate(self._runtime, request.headers.get("authorization")))
        if not caller.permissions:
            raise HttpError(
                403, "This token does not have the grant a2a.", "Ask the owner for one that does."
            )
        if not _is_called(host := caller.host(), path["holon"]):
            raise HttpError(403, "This token is for another agent.", f"That one is at {url_of(host)}.")
        if caller.is_turned_away:
            raise HttpError(403, "The agent's owner has disconnected this caller.", "Ask for a new token.")
        _require_method(request, "GET" if path["hash"] else "POST")
        answer = partial(_file, int(path["seq"]), path["hash"]) if path["hash"] else _rpc
        endpoint = Endpoint(partial(answer, caller), too_large=413, limit_bytes=REQUEST_BYTES)
        await endpoint(scope, receive, send)

    def _card(self, request: Request, name: str | None) -> Response:
        _require_method(request, "GET")
        hosts = steps.all_scopes(self._runtime)
        cards = [
            card for each in hosts if (name is None or _is_called(each, name)) and (card := card_of(each))
        ]
        if not cards:
            fix = "Its owner serves one with `holon-node token new NAME --may a2a`."
            raise HttpError(404, "No A2A agent is served at this address.", fix)
        if len(cards) > 1:
            raise HttpError(404, "This node serves several agents.", f"Ask for /a2a/NAME{a2a.CARD_PATH}.")
        body = cards[0].model_dump_json(by_alias=True, exclude_unset=True).encode()
        tag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
        headers = {"etag": tag, "cache-control": f"max-age={CARD_MAX_AGE_S}"}
        if tag in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        return Response(body, headers=headers, media_type=_JSON)


def _is_called(host: steps.Scope, name: str) -> bool:
    return name == host.id or name_key(name) == name_key(host.holon.name)


def _require_method(request: Request, method: str) -> None:
    if request.method != method:
        raise HttpError(405, f"This address takes {method}.", headers={"allow": method})


class _Events:
    """Server-sent events. The response starts with the first one, so an earlier error can be plain JSON."""

    def __init__(self, request: Request, send: Send) -> None:
        self._request = request
        self._send = send
        self._writing = trio.Lock()
        self.is_open = False

    async def write(self, text: bytes) -> None:
        async with self._writing:
            if not self.is_open:
                self.is_open = True
                await _start(self._request, self._send, {"content-type": "text/event-stream"})
            await self._send({"type": "http.response.body", "body": text, "more_body": True})

    async def keep_alive(self) -> None:
        while True:
            await trio.sleep(KEEP_ALIVE_S)
            if self.is_open:
                await self.write(b":\n")


async def _start(request: Request, send: Send, headers: dict[str, str]) -> None:
    request.scope["streaming"] = True
    # The second header stops nginx from holding a stream back.
    every = {"cache-control": "no-store", "x-accel-buffering": "no", **headers}
    encoded = [(name.encode(), value.encode()) for name, value in every.items()]
    await send({"type": "http.response.start", "status": 200, "headers": encoded})


async def _rpc(caller: Caller, request: Request, body: bytes, send: Send) -> None:
    charge(caller.runtime, caller.token, len(body))
    exchange, stream = rpc.Exchange(), _Events(request, send)
    try:
        async with until_revoked(caller.runtime, caller.token), trio.open_nursery() as nursery:
            nursery.start_soon(stream.keep_alive)
            last = await _last_answer(caller, request, body, exchange, stream)
            nursery.cancel_scope.cancel()
    except HttpError as error:
        if not stream.is_open:
            raise
        last = exchange.error(rpc.RpcError(ErrorCode.INVALID_REQUEST, error.problem))
    if stream.is_open:
        await send({"type": "http.response.body", "body": last and b"data: %s\n\n" % last})
    else:
        await Response(last, media_type=_JSON)(request.scope, request.receive, send)


async def _last_answer(
    caller: Caller, request: Request, body: bytes, exchange: rpc.Exchange, stream: _Events
) -> bytes:
    """The result or the error. It is empty for a stream that ended well."""

    async def deliver(update: a2a.Update) -> None:
        await stream.write(b"data: %s\n\n" % await exchange.result(update))

    try:
        _check_media_type(request.headers.get("content-type", ""))
        await exchange.read(body)
        rpc.check_version(request.headers.get("a2a-version") or request.query_params.get("A2A-Version", ""))
        result = await methods.answer(caller, exchange, deliver)
        return b"" if result is None else await exchange.result(result)
    except rpc.RpcError as error:
        return exchange.error(error)
    except HolonError as error:  # its `fix` is for the owner
        return exchange.error(rpc.RpcError(_CODES.get(error.code, ErrorCode.INTERNAL_ERROR), error.problem))


def _check_media_type(header: str) -> None:
    if header.partition(";")[0].strip().lower() not in (_JSON, "application/a2a+json"):
        raise rpc.RpcError(ErrorCode.CONTENT_TYPE_NOT_SUPPORTED, f"Send the header Content-Type: {_JSON}.")


async def _file(seq: int, file_hash: str, caller: Caller, request: Request, body: bytes, send: Send) -> None:
    """A caller may read a file only through an event of its own that names it."""
    stand_in = caller.stand_in()
    event = events.kept_event(stand_in, seq) if stand_in and 0 < seq <= history.head(stand_in).seq else None
    named = event.data.get("files", ()) if event is not None and event.type.startswith("task.") else ()
    if (name := next((each["name"] for each in named if each["hash"] == file_hash), None)) is None:
        raise HttpError(404, "None of your tasks has that file.")
    try:
        blob = await attachments.whole(Call(caller.runtime, caller.token.holon), file_hash)
    except HolonError:
        raise HttpError(410, "The agent does not have that file any more.") from None
    headers = {
        "content-type": a2a.media_type_of(name),
        "content-length": str(blob.size),
        "content-disposition": f"attachment; filename*=UTF-8''{quote(name)}",
        "x-content-type-options": "nosniff",
    }
    await _start(request, send, headers)
    async with until_revoked(caller.runtime, caller.token):
        for start in range(0, blob.size, CHUNK_BYTES):
            if not (chunk := attachments.content_of(caller.host(), blob, start, start + CHUNK_BYTES)):
                return  # it was removed meanwhile, and the client sees a response that was cut short
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body", "body": b""})
