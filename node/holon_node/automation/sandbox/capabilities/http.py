"""HTTP, by origin. Redirects are followed here, so that each one is checked."""

from __future__ import annotations

import zlib
from base64 import b64encode
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal

import trio
from pydantic import Base64Bytes, Field
from pydantic_core import to_json

from holon_node.automation.sandbox.capabilities import capability
from holon_node.automation.sandbox.grant_syntax import origin
from holon_node.automation.sandbox.policy import Caller, hashed
from holon_node.automation.sandbox.reserved_addresses import check_address
from holon_node.automation.sandbox.secret_insertion import Parts, SecretInserter
from holon_node.core.errors import HolonError, quoted
from holon_plugins import Effect

if TYPE_CHECKING:
    import ssl

    import httpx

BODY_BYTES = 4 * 1024 * 1024
REDIRECTS = 5
SILENCE_S = 20.0

_EFFECTS: dict[str, Effect] = {"GET": "read", "HEAD": "read", "PUT": "idempotent", "DELETE": "idempotent"}
# Host would reach another site at a granted address, and the rest would break the framing.
_OURS = frozenset({"host", "content-length", "transfer-encoding", "connection", "upgrade", "accept-encoding"})


@dataclass(frozen=True)
class Outgoing:
    method: str
    url: httpx.URL
    headers: tuple[tuple[str, bytes], ...] = ()
    body: bytes = b""


@dataclass(frozen=True)
class Answer:
    url: str
    status: int
    headers: dict[str, str]
    body: bytes


def parse_url(text: str, base: httpx.URL | None = None) -> tuple[httpx.URL, str]:
    """With its origin, from the parser that will also make the connection."""
    import httpx

    try:
        url = httpx.URL(text) if base is None else base.join(text)
        if url.userinfo:
            raise ValueError("a login goes in a header, not in the URL")
        return url, origin(url.scheme, url.raw_host.decode(), url.port)
    except (httpx.InvalidURL, ValueError) as error:
        raise HolonError("invalid", f"{quoted(text)} is not a usable URL: {error}.") from None


@cache
def _tls() -> ssl.SSLContext:
    import httpx

    return httpx.create_ssl_context()


async def fetch(caller: Caller, outgoing: Outgoing, most_bytes: int = BODY_BYTES) -> Answer:
    """The caller has checked the grant for the first origin."""
    _, here = parse_url(str(outgoing.url))
    for _ in range(REDIRECTS + 1):
        port = outgoing.url.port or (443 if outgoing.url.scheme == "https" else 80)
        await check_address(caller.call.scope(), outgoing.url.raw_host.decode(), port)
        answer = await _exchange(outgoing, here, most_bytes)
        if answer.status not in (301, 302, 303, 307, 308) or "location" not in answer.headers:
            return answer
        url, there = parse_url(answer.headers["location"], outgoing.url)
        caller.require("http", there, f"{here} redirected to {there}, and ")
        # Headers may hold a secret, which is for the first origin alone.
        outgoing = replace(outgoing, url=url, headers=outgoing.headers if there == here else ())
        if outgoing.method != "HEAD" and (
            answer.status == 303 or (answer.status < 303 and outgoing.method == "POST")
        ):
            outgoing = replace(outgoing, method="GET", body=b"")
        here = there
    raise HolonError("unreachable", f"{here} redirected more than {REDIRECTS} times.", "Check the URL.")


async def _exchange(outgoing: Outgoing, where: str, most_bytes: int) -> Answer:
    import httpx

    secure = outgoing.url.scheme == "https"
    headers = httpx.Headers({"user-agent": "holon-node", "accept": "*/*", "accept-encoding": "gzip"})
    patience = {"timeout": httpx.Timeout(SILENCE_S).as_dict()}
    try:
        headers.update([(name.encode(), value) for name, value in outgoing.headers])
        request = httpx.Request(
            outgoing.method, outgoing.url, headers=headers, content=outgoing.body, extensions=patience
        )
        # A transport and not a client: no cookies, no proxy from the environment, and no URL in the log.
        verify = await trio.to_thread.run_sync(_tls) if secure else False
        async with httpx.AsyncHTTPTransport(verify=verify) as transport:
            response = await transport.handle_async_request(request)
            body = await _read(response, where, most_bytes)
    except httpx.LocalProtocolError:  # its text would quote the header, secret and all
        raise HolonError(
            "invalid", "A header has a character that HTTP does not allow.", "Remove it."
        ) from None
    except httpx.TimeoutException:
        raise HolonError("timeout", f"{where} was silent for {SILENCE_S:g} s.", "Try again later.") from None
    except (httpx.HTTPError, OSError, zlib.error) as error:
        why = str(error)[:200] or type(error).__name__
        raise HolonError("unreachable", f"The request to {where} failed: {why}.", "Is it up?") from None
    kept = {k: v for k, v in response.headers.items() if k not in ("content-encoding", "transfer-encoding")}
    return Answer(str(outgoing.url), response.status_code, kept, body)


async def _read(response: httpx.Response, where: str, most_bytes: int) -> bytes:
    """Unpacks by hand, because httpx would expand a small gzip bomb whole before we could count it."""
    packed = response.headers.get("content-encoding", "").lower() == "gzip"
    unpacker, body, received = zlib.decompressobj(wbits=31), bytearray(), 0
    async for chunk in response.aiter_raw():
        received += len(chunk)
        body += unpacker.decompress(chunk, most_bytes + 1 - len(body)) if packed else chunk
        if max(received, len(body)) > most_bytes:
            fix = "Ask for a part of it, with a Range header."
            raise HolonError(
                "refused", f"The answer from {where} is larger than {most_bytes >> 20} MiB.", fix
            )
    if packed and received and not unpacker.eof:
        raise zlib.error("the compressed answer was cut short")
    return bytes(body)


@capability("http.request", "once")
async def request(
    caller: Caller,
    url: Annotated[str, Field(max_length=8192)],
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"] = "GET",
    params: Annotated[dict[str, Parts], Field(max_length=100)] | None = None,
    headers: Annotated[dict[str, Parts], Field(max_length=100)] | None = None,
    body: Base64Bytes = b"",
) -> Any:
    """GET and HEAD are `read`, PUT and DELETE `idempotent`, and the others `once`."""
    target, where = parse_url(url)
    caller.require("http", where)
    if (effect := _EFFECTS.get(method, "once")) != "read":
        caller.check_may_change(f"HTTP {method}")
    if ours := sorted(_OURS.intersection(map(str.lower, headers or ()))):
        raise HolonError("invalid", f"The host sets the header {ours[0]}.", "Leave it out.")
    inserter = SecretInserter(where)
    inserter.watch_for_all(caller)
    if params:
        query = {name: inserter.fill(caller, each).decode(errors="replace") for name, each in params.items()}
        target = target.copy_merge_params(query)
    filled = tuple((name, inserter.fill(caller, each)) for name, each in (headers or {}).items())

    async def act() -> Any:
        try:
            answer = await fetch(caller, Outgoing(method, target, filled, body))
        except HolonError as error:
            error.problem = inserter.hide_text(error.problem)
            raise
        return {
            "url": inserter.hide_text(answer.url),
            "status": answer.status,
            "headers": {name: inserter.hide_text(value) for name, value in answer.headers.items()},
            "body": b64encode(inserter.hide(answer.body)).decode(),
        }

    # Not the headers, which often hold a token that is fetched afresh.
    sent = hashed(params=to_json(params) if params else b"", body=body)
    return await caller.perform("http.request", {"method": method, "url": url, **sent}, effect, act)


CAPABILITIES = (request,)
