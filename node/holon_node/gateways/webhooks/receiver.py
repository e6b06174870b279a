"""Answers `POST /webhooks/HOLON/NAME`."""

from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl

import trio
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Send
from starlette.types import Scope as AsgiScope

from holon_node.automation.sandbox import RateLimit
from holon_node.core import history, idempotency
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.holons import find_holon
from holon_node.core.http import json_bodies
from holon_node.core.http.endpoint import read_body
from holon_node.core.http.errors import HttpError, too_fast
from holon_node.core.operations import Call, Signature
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Step
from holon_node.core.tables import number_key
from holon_node.gateways.tokens import authenticate, caller_for, until_revoked
from holon_node.gateways.webhooks import events, schemes
from holon_node.gateways.webhooks.settings import SECTION, Webhook
from holon_protocol.json_slices import NotJson
from holon_protocol.values import Payload

BODY_BYTES = 1024 * 1024
BODY_S = 30  # a stranger can send a body, and must not hold a connection for long
FORM_FIELDS = 1000

_LABEL_CHARACTERS = 200
_QUICK_BYTES = 32 * 1024  # a form of this size is decoded in a few milliseconds


class Receiver:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._rates: dict[tuple[str, str], RateLimit] = {}

    async def __call__(self, scope: AsgiScope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        holon_id, name, webhook = self._find(request)
        if webhook.scheme == "bearer":
            token = authenticate(self._runtime, request.headers.get("authorization"))
            if token.holon != holon_id or not caller_for(self._runtime, token).holds("webhook", name):
                problem = f"The token {token.name} lacks the grant webhook:{name} of this holon."
                raise HttpError(403, problem, "Its owner can make one with `holon-node token new`.")
            async with until_revoked(self._runtime, token):
                call, body = Call(self._runtime, holon_id, token.source), await _body_of(request)
        else:
            call, body = Call(self._runtime, holon_id, f"webhook:{name}"), await _body_of(request)
            _check_signature(call, webhook, request.headers, body)
        # Only now, or a stranger could use up the sender's rate.
        if wait_s := self._rates.setdefault((holon_id, name), RateLimit()).take(len(body)):
            raise too_fast(f"The webhook {name} is called too often.", wait_s)
        await JSONResponse(await _store(call, name, webhook, request.headers, body))(scope, receive, send)

    def _find(self, request: Request) -> tuple[str, str, Webhook]:
        if request.method != "POST":
            raise HttpError(405, "A webhook takes only POST.", headers={"allow": "POST"})
        holon, _, name = request.scope["path"].removeprefix("/webhooks/").rstrip("/").rpartition("/")
        with suppress(HolonError, KeyError):  # the error would name the other holons
            scope = Call(self._runtime, find_holon(self._runtime.view, holon)).scope()
            return scope.id, name.lower(), SECTION.of(scope).named[name.lower()]
        raise HttpError(404, "There is no such webhook.", "`holon-node doctor` lists their addresses.")


async def _body_of(request: Request) -> bytes:
    with trio.move_on_after(BODY_S):
        return await read_body(request, BODY_BYTES, "Send a smaller body, such as a link to the data.")
    raise HttpError(408, f"The body took more than {BODY_S} s to arrive.", "Send it again.")


def _check_signature(call: Call, webhook: Webhook, headers: Headers, body: bytes) -> None:
    try:
        version, key = schemes.key_of(call.scope(), webhook)
    except HolonError:  # that is for `doctor` to tell the owner, and not for a stranger
        raise schemes.wrong_signature() from None
    if webhook.scheme == "github":
        schemes.check_github(key, headers, body)
    else:
        schemes.check_standard(version, key, headers, body, call.runtime.clock.time_ms() / 1000)


async def _store(call: Call, name: str, webhook: Webhook, headers: Headers, body: bytes) -> dict[str, Any]:
    content = await _content(body, headers.get("content-type", ""))
    if webhook.scheme == "github":
        delivery, event = headers.get("x-github-delivery"), headers.get("x-github-event")
    else:
        delivery = schemes.standard_header(headers, "id") or headers.get("idempotency-key")
        event = content.get("type") if isinstance(content, dict) else None
    identity = sha256(b"id " + delivery.encode() if delivery else b"body " + body).hexdigest()
    arguments = {
        "type": events.PINGED if (webhook.scheme, event) == ("github", "ping") else events.RECEIVED,
        "key": f"\0webhook {name} {identity}",  # no caller's own key has a NUL
        "within_ms": None if delivery else duration_ms(webhook.same_body_within),
        "labels": {"name": name, "event": _label(event), "delivery": _label(delivery)},
    }
    record = partial(_check_and_record, call)
    if content is not None:
        try:
            return await record({**arguments, "field": "body", "content": content})
        except HolonError as error:
            if error.code != "invalid":
                raise
    # What is not JSON, or is JSON that no event can hold, such as NaN, is kept as it came.
    return await record({**arguments, "field": "text", "content": body.decode(errors="replace")})


def _label(given: object) -> str | None:
    return given[:_LABEL_CHARACTERS].encode(errors="replace").decode() if isinstance(given, str) else None


async def _content(body: bytes, content_type: str) -> Any:
    """The body as data, or None. JSON is tried first, since curl calls whatever it sends a form."""
    with suppress(ValueError, RecursionError, NotJson, HolonError):
        return await json_bodies.read(body, None)
    if content_type.lower().startswith("application/x-www-form-urlencoded"):
        with suppress(ValueError, RecursionError, NotJson, HolonError):
            form = _form(body) if len(body) < _QUICK_BYTES else await trio.to_thread.run_sync(_form, body)
            return await json_bodies.read(form["payload"].encode(), None) if "payload" in form else form
    return None


def _form(body: bytes) -> dict[str, str]:
    fields = parse_qsl(body.decode(), True, True, errors="strict", max_num_fields=FORM_FIELDS)
    if len(form := dict(fields)) < len(fields):
        raise ValueError("a field is repeated")
    return form


def _record(
    step: Step,
    type: str,
    key: str,
    within_ms: int | None,
    labels: dict[str, Any],
    field: str,
    content: Payload,
) -> dict[str, Any]:
    seq, first = idempotency.progress(step, key)
    if seq and (within_ms is None or abs(step.time_ms - int.from_bytes(first)) < within_ms):
        return {"seq": seq, "repeat": True}
    seq = history.record(step, Entry(type, {**labels, field: content}, (events.STREAM,)))
    idempotency.advance(step, key, seq, number_key(step.time_ms))
    return {"seq": seq, "repeat": False}


_RECORD = Signature("webhook", _record, given=1)


async def _check_and_record(call: Call, arguments: dict[str, Any]) -> dict[str, Any]:
    """As for an operation, large data is checked and encoded in slices, ahead of the decision."""
    return await call.decide(partial(_record, **_RECORD.check(await _RECORD.packed(arguments))))
