"""Alerts as one HTTP request, and the sending of it."""

import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast
from urllib.parse import urlsplit

import trio

from holon_node.core.errors import HolonError, as_invalid
from holon_node.core.reports import Report, as_time
from holon_node.core.runtime import Runtime
from holon_node.core.setting_types import Secret
from holon_node.core.steps import Event, Scope
from holon_node.upkeep.alerts.settings import SECTION, Way, check_url

TEXT_CHARACTERS = 500
MESSAGE_BYTES = 3500  # ntfy makes a message of over 4,096 bytes into an attachment
ANSWER_S = 20.0

_LATE_S = 300


class Notification(Report):
    seq: int | None  # None for what is no event
    time: datetime
    type: str
    text: str


@dataclass(frozen=True)
class HttpRequest:
    url: str
    params: dict[str, str]
    headers: dict[str, str]
    body: bytes
    method: str = "POST"


def alert_of(event: Event) -> Notification:
    said = event.data.get("text") or event.data.get("goal") or ""
    if "alerts" not in event.streams or not said:  # so that a peer's words cannot pass for the node's
        said = " ".join(
            str(each) for each in (event.type, event.data.get("name"), said and repr(said)) if each
        )
    text = " ".join(str(said)[:TEXT_CHARACTERS].split())
    return Notification(seq=event.seq, time=event.time, type=event.type, text=text)


def request_for(scope: Scope, way: Way, alerts: Sequence[Notification]) -> HttpRequest:
    chosen, name = SECTION.of(scope), scope.holon.name
    url = _revealed(scope, way, chosen.address(way))
    headers = (
        {} if chosen.token is None else {"authorization": f"Bearer {chosen.token.reveal(scope).strip()}"}
    )
    text = _message(alerts, as_time(scope.time_ms))
    if way == "ntfy":
        return HttpRequest(url, {"title": name}, headers, text.encode())
    listed = [each.model_dump(mode="json") for each in alerts]
    body = {"holon": name, "id": scope.id, "text": f"{name}: {text}", "alerts": listed}
    return HttpRequest(url, {}, {**headers, "content-type": "application/json"}, json.dumps(body).encode())


def ping_request(scope: Scope) -> HttpRequest:
    """A GET of the address as it was given, which Healthchecks.io and every Uptime Kuma take. No token."""
    return HttpRequest(_revealed(scope, "ping", SECTION.of(scope).ping), {}, {}, b"", "GET")


def _revealed(scope: Scope, key: str, address: str | Secret | None) -> str:
    with as_invalid(f"The {key} address is no good", "Set its secret again."):
        return check_url(address.reveal(scope) if isinstance(address, Secret) else address or "")


def _message(alerts: Sequence[Notification], now: datetime) -> str:
    """The newest first, as many as fit."""
    lines: list[str] = []
    for each in reversed(alerts):
        late = (now - each.time).total_seconds() > _LATE_S
        line = each.text + (f" ({each.time:%Y-%m-%d %H:%M} UTC)" if late else "")
        if len("\n".join([*lines, line]).encode()) > MESSAGE_BYTES:
            lines.append(f"And {len(alerts) - len(lines)} more: see `holon-node events --stream alerts`.")
            break
        lines.append(line)
    return "\n".join(lines)


class StatusError(HolonError):
    def __init__(self, host: str, status: int) -> None:
        super().__init__("refused", f"{host} answered with status {status}.", _advice(status))
        self.status = status


class Post:
    """Sends HTTP requests. A simulation replaces its `send`."""

    def __init__(self, runtime: Runtime) -> None:
        self._tls: Any = None

    async def send(self, request: HttpRequest) -> None:
        """Raises HolonError, which names only the host: the rest of an address is a password."""
        import httpx

        host = urlsplit(request.url).netloc
        if self._tls is None and request.url.lower().startswith("https"):
            self._tls = await trio.to_thread.run_sync(httpx.create_ssl_context)
        try:
            url = httpx.URL(request.url).copy_merge_params(request.params)
            outgoing = httpx.Request(request.method, url, headers=request.headers, content=request.body)
            with trio.fail_after(ANSWER_S):
                # A transport and not a client: no redirects, no proxy, and no address in the log.
                async with httpx.AsyncHTTPTransport(verify=self._tls or False) as transport:
                    response = await transport.handle_async_request(outgoing)
                    status, start = response.status_code, b""
                    if request.method == "GET":
                        async with aclosing(
                            cast("AsyncGenerator[bytes, None]", response.aiter_raw())
                        ) as chunks:
                            start = await anext(chunks, b"")
        except trio.TooSlowError:
            raise HolonError("timeout", f"{host} did not answer in {ANSWER_S:g} s.", "Is it up?") from None
        except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):
            raise HolonError(
                "invalid", "The address or the token has a stray character.", "Set it again."
            ) from None
        except (httpx.HTTPError, OSError) as error:
            why = str(error)[:200] or type(error).__name__
            raise HolonError("unreachable", f"{host} is out of reach: {why}.", "Is it up?") from None
        if not 200 <= status < 300:
            raise StatusError(host, status)
        if start.startswith(b"OK (not found)"):  # Healthchecks.io's answer to an id that it does not know
            raise HolonError("refused", f"{host} knows no check at that address.", "Copy the address again.")


def _advice(status: int) -> str:
    if status == 429:
        return "It takes no more messages for now: ntfy.sh allows 250 a day from one IP address. Wait."
    if status >= 500:
        return "The server has trouble of its own. Wait."
    if 300 <= status < 400:
        return "It redirects, which is not followed. Give the final address."
    return "Check the address and token."
