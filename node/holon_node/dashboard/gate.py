"""Every request to the dashboard passes here: its Host, its Origin, its login, and that login's role."""

from contextlib import suppress
from functools import partial
from typing import Any

import trio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from holon_node.core.errors import HolonError, unwrapped
from holon_node.core.features import features_of
from holon_node.core.http import paths
from holon_node.core.http.endpoint import Endpoint, arguments_in, refusal
from holon_node.core.http.origins import check_origin
from holon_node.core.large_data import write_json
from holon_node.core.operations import Operation
from holon_node.core.runtime import Runtime
from holon_node.core.signals import cut_short_by
from holon_node.dashboard import advice, listener, logins, page_calls, page_files, redaction, retries, roles
from holon_node.dashboard.feature import VIEWS
from holon_node.dashboard.page_calls import PageCall
from holon_protocol.encoding import digest

_NO_LOGIN = HolonError("refused", "You are not logged in.", "Run `holon-node web` on the node for a link.")
_DEVICES = ("iPhone", "iPad", "Android", "Windows", "Macintosh", "Linux")


class Gate:
    def __init__(self, runtime: Runtime, nursery: trio.Nursery) -> None:
        self._runtime = runtime
        self._answers = retries.Answers(nursery)
        self._views = {each.name for each in VIEWS}
        self._operations = {
            paths.path_of(each.name): each for each in (*features_of(runtime).operations.values(), *VIEWS)
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                scope["answered"] = True
                message["headers"] = [*message["headers"], *page_files.headers_for(scope["path"])]
            await send(message)

        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        with suppress(ClientDisconnect):
            if (response := await self._answer(Request(scope, receive), send_guarded)) is not None:
                await response(scope, receive, send_guarded)

    async def _answer(self, request: Request, send: Send) -> Response | None:
        path, token = request.scope["path"], request.headers.get("authorization", "").removeprefix("Bearer ")
        try:
            check_origin(request, listener.settings_of(self._runtime.view).url, "The dashboard", "web")
        except HolonError as stranger:
            return _closing(refusal(stranger))
        if request.method in ("GET", "HEAD") and (file := page_files.find(path)):
            return page_files.response(file, request.headers.get("if-none-match"))
        if (request.method, path) == ("POST", "/login"):
            return _closing(await self._log_in(token, request.headers.get("user-agent", "")))
        if (login := logins.find(self._runtime, token)) is None:
            return _closing(refusal(_NO_LOGIN, 401))
        if request.method != "POST" or (operation := self._operations.get(path)) is None:
            return _closing(refusal(HolonError("unknown", "There is no such page or operation."), 404))
        call = PageCall(self._runtime, request.query_params.get("as") or login.person, login=login)
        try:
            holon = call.scope().holon
        except HolonError:  # its own text would name the other holons
            return _closing(refusal(HolonError("unknown", "That holon is not on this node."), 404))
        if (error := roles.refusal(login, operation, holon)) is not None:
            return _closing(refusal(error, 403))
        async with cut_short_by(logins.until_revoked, self._runtime, token):
            await Endpoint(partial(self._run, call, operation))(request.scope, request.receive, send)
        return None if request.scope.get("answered") else _closing(refusal(_NO_LOGIN, 401))

    async def _log_in(self, token: str, browser: str) -> Response:
        device = next((each for each in _DEVICES if each in browser), "")
        try:
            return JSONResponse({"token": await logins.redeem(self._runtime, token, device)})
        except HolonError as error:
            return refusal(error, 401)

    async def _run(
        self, call: PageCall, operation: Operation[..., Any], request: Request, body: bytes, send: Send
    ) -> None:
        async def answer(arguments: dict[str, Any]) -> bytes:
            if operation.name in self._views:
                result = await operation.run_packed(call, arguments)
            else:
                result = await page_calls.operate(call, operation, arguments)
            written = await write_json(partial(operation.result.dump_json, result))
            return redaction.without_credentials(call, written)

        with advice.errors_for_the_page(call.login), unwrapped():
            arguments = await arguments_in(request, body, operation)
            key, headers = request.headers.get("idempotency-key"), {}
            # What makes outputs safe is done each time that it is asked for: they may have come on since.
            if key is None or operation.audit == "after":
                content = await answer(arguments)
            else:
                if "key" in operation.parameters.parameters:  # which is stored, and so outlasts a restart
                    arguments.setdefault("key", key)
                same = (key, operation.name, call.holon_id, digest(body))
                content, is_repeated = await self._answers.once(
                    call.login.id, same, partial(answer, arguments)
                )
                headers = {"idempotent-replayed": "true"} if is_repeated else {}
        with trio.CancelScope(shield=True):  # logging out revokes the very login that is being answered
            response = Response(content, headers=headers, media_type="application/json")
            await response(request.scope, request.receive, send)


def _closing(response: Response) -> Response:
    """Closes the connection: the request's body is unread, and only a login may keep a connection open."""
    response.headers["connection"] = "close"
    return response
