"""HTTP requests to an agent: bounded in size and time, and only to origins that the owner named."""

import base64
import ipaddress
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Literal

import httpx
import trio

from holon_node.automation import a2a_format as a2a
from holon_node.automation.a2a_peers.records import Choices, Login
from holon_node.core.errors import HolonError, quoted
from holon_node.core.runtime import Runtime

ANSWER_BYTES = 24 * 1024 * 1024  # also of a whole stream
ANSWER_VALUES = 200_000  # of JSON. Three bytes of it can take hundreds once parsed
CONNECT_S = 10.0
REDIRECTS = 3

_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?')

UNUSABLE = "UNUSABLE"  # the reason for an answer that is too large, or is not A2A

# unsent: the agent did not act, and may later. refused: it said no. unknown: it may have acted.
Outcome = Literal["unsent", "refused", "unknown"]


class AgentError(HolonError):
    def __init__(self, outcome: Outcome, problem: str, fix: str = "", *, reason: str = "") -> None:
        super().__init__("refused" if outcome == "refused" else "unreachable", problem, fix)
        self.outcome = outcome
        self.reason = reason  # the name of an ErrorCode, UNUSABLE, or empty


def typed_address(typed: str) -> str:
    """One spelling for each address. With no scheme it is https, or http on this machine."""
    text = typed.strip().strip("<>\"'")
    try:
        if "://" not in text:
            text = f"{'http' if _means_this_machine(httpx.URL(f'//{text}').host) else 'https'}://{text}"
        url = _checked(httpx.URL(text))
    except (httpx.InvalidURL, ValueError) as error:
        fix = "Write it like https://agents.example.org/translator."
        raise HolonError("invalid", f"That is not an agent's address: {error}.", fix) from None
    path = url.raw_path.decode().partition("?")[0].removesuffix(a2a.CARD_PATH).rstrip("/")
    return f"{origin_of(url)}{path}{'?' * bool(url.query)}{url.query.decode()}"


def _means_this_machine(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost"


def _checked(url: httpx.URL) -> httpx.URL:
    if url.scheme not in ("http", "https") or not re.fullmatch(rb"[\w.:-]+", url.raw_host):
        raise ValueError("it needs https:// or http://, and a host")
    if url.port is not None and not 0 < url.port < 2**16:
        raise ValueError("there is no such port")
    if url.userinfo:
        raise ValueError("a login belongs in a secret, not in the URL")
    return url


def origin_of(url: httpx.URL | str) -> str:
    """By the parser that also makes the connection, so that the two cannot disagree."""
    url = httpx.URL(url)
    usual_port = ":443" if url.scheme == "https" else ":80"
    return f"{url.scheme}://{url.netloc.decode().removesuffix(usual_port)}"


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Site:
    """The origins that the owner named for one agent. The secret goes only to the origin of `home`."""

    def __init__(self, runtime: Runtime, host_id: str, choices: Choices, home: str, login: Login) -> None:
        self.origin = origin_of(home)
        self._named = {origin_of(choices.address), *choices.also}
        self._secret_name = choices.secret
        self._secret = runtime.keys.secrets(host_id).get(choices.secret or "", "").strip()
        self._login = login

    def locate(self, text: str, base: httpx.URL | str, what: str) -> httpx.URL:
        """The URL that the agent gave in `what`, if the node may go there."""
        try:
            url = _checked(httpx.URL(base).join(text))
        except (httpx.InvalidURL, ValueError):
            raise AgentError(
                "refused", f"{what} leads to {self.quote(text)}, which is no usable URL."
            ) from None
        home = httpx.URL(self.origin)
        is_itself = (url.scheme, url.port) == (home.scheme, home.port) and _means_this_machine(url.host)
        if is_itself and origin_of(url) not in self._named:  # a server often gives the address that it binds
            url = url.copy_with(netloc=home.netloc)
        if (origin := origin_of(url)) not in self._named:
            raise AgentError(
                "refused",
                f"{what} leads to {origin[:300]}, which the owner has not named.",
                f"If you trust that address, run `holon-node a2a add` with --also {origin[:300]}.",
            )
        return url

    def quote(self, text: str) -> str:
        """The agent's words inside ours: short, on one line, and without the secret."""
        return repr((text.replace(self._secret, "[secret]") if self._secret else text)[:300])

    @asynccontextmanager
    async def request(
        self,
        method: str,
        url: httpx.URL,
        headers: Mapping[str, str],
        body: bytes = b"",
        *,
        silence_s: float,
        before_sending: Callable[[], Awaitable[None]] | None = None,
    ) -> AsyncIterator[httpx.Response]:
        """`before_sending` runs once there is a connection, before the first byte is written to it."""
        is_sent = False

        async def trace(event: str, details: object) -> None:
            nonlocal is_sent
            if event == "http11.send_request_headers.started":
                if before_sending is not None:
                    await before_sending()
                is_sent = True

        extensions = {"timeout": httpx.Timeout(silence_s, connect=CONNECT_S).as_dict(), "trace": trace}
        try:
            # A transport and not a client: no cookies, no proxy from the environment, and no URL in the log.
            async with httpx.AsyncHTTPTransport(verify=await trio.to_thread.run_sync(_tls)) as transport:
                for _ in range(REDIRECTS + 1):
                    is_sent = False
                    target, login = self._with_login(url)
                    # Uncompressed, so that the limit on an answer's size is also one on memory.
                    every = {"user-agent": "holon-node", "accept-encoding": "identity", **login, **headers}
                    response = await transport.handle_async_request(
                        httpx.Request(method, target, headers=every, content=body, extensions=extensions)
                    )
                    if not response.has_redirect_location:
                        self._check_status(response.status_code)
                        yield response
                        return
                    await response.aclose()
                    url = self.locate(response.headers["location"], url, "A redirect")
                    if method == "POST" and response.status_code == 303:  # it has acted, so do not repeat it
                        method, body = "GET", b""
        except (httpx.HTTPError, OSError) as error:
            why = "it was silent for too long" if isinstance(error, httpx.TimeoutException) else str(error)
            problem = (
                f"The request to {origin_of(url)} failed: {self.quote(why or type(error).__name__)[1:-1]}."
            )
            raise AgentError("unknown" if is_sent else "unsent", problem, "Is the agent running?") from None
        raise AgentError("refused", f"{self.origin} redirected more than {REDIRECTS} times.")

    def _with_login(self, url: httpx.URL) -> tuple[httpx.URL, dict[str, str]]:
        if self._secret_name is None or origin_of(url) != self.origin:
            return url, {}
        fix = f"Set it with `holon-node secret set {self._secret_name}`."
        if not self._secret:
            raise AgentError("refused", f"There is no secret called {self._secret_name}.", fix)
        place, name, secret = self._login.place, self._login.name, self._secret
        if place == "query":
            return url.copy_set_param(name, secret), {}
        if place == "basic":
            return url, {"authorization": f"Basic {base64.b64encode(secret.encode()).decode()}"}
        if not re.fullmatch(r"[ -~]+", secret):
            raise AgentError(
                "refused", f"The secret {self._secret_name} does not fit in an HTTP header.", fix
            )
        if place == "bearer":
            return url, {"authorization": f"Bearer {re.sub(r'(?i)^bearer +', '', secret)}"}
        return url, {"cookie": f"{name}={secret}"} if place == "cookie" else {name: secret}

    def _check_status(self, status: int) -> None:
        """For the statuses whose meaning does not depend on the body."""
        if status in (401, 403):
            if self._secret_name is None:
                problem = f"{self.origin} wants a login (HTTP {status})."
                raise AgentError("refused", problem, SECRET_FIX)
            problem = f"{self.origin} did not accept the secret {self._secret_name} (HTTP {status})."
            raise AgentError(
                "refused", problem, f"Correct it with `holon-node secret set {self._secret_name}`."
            )
        if status in (408, 429, 503):
            raise AgentError("unsent", f"{self.origin} is busy or down (HTTP {status}).", "Try again later.")
        if status in (502, 504):
            raise AgentError("unknown", f"{self.origin} got no answer from the agent (HTTP {status}).")


SECRET_FIX = "Keep its key with `holon-node secret set NAME`, and add the agent with --secret NAME."


def too_large(most_bytes: int) -> AgentError:
    return AgentError(
        "unknown", f"The agent's answer is larger than {most_bytes >> 20} MiB.", reason=UNUSABLE
    )


def not_a2a(what: str) -> AgentError:
    return AgentError("unknown", f"The agent's answer is not A2A 1.0: {quoted(what)[1:-1]}.", reason=UNUSABLE)


def count_values(raw: bytes, most: int) -> int:
    """How many values that JSON has at most, without parsing it. Raises if it has more than `most`."""
    if (count := sum(map(raw.count, b",[{"))) > most:
        count = sum(map(_JSON_STRING.sub(b"", raw).count, b",[{"))
    if count > most:
        raise AgentError("unknown", "The agent's answer has too many JSON values.", reason=UNUSABLE)
    return count


async def read_body(response: httpx.Response, most_bytes: int = ANSWER_BYTES) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > most_bytes:
            raise too_large(most_bytes)
    return bytes(body)


async def read_events(response: httpx.Response, deliver: Callable[[bytes], Awaitable[None]]) -> None:
    """Delivers the data of each server-sent event."""
    line, data, size, after_return = bytearray(), list[bytes](), 0, False
    async for chunk in response.aiter_raw():
        if (size := size + len(chunk)) > ANSWER_BYTES:
            raise too_large(ANSWER_BYTES)
        pieces = (chunk.removeprefix(b"\n") if after_return else chunk).splitlines(keepends=True)
        after_return = chunk.endswith(b"\r")
        for piece in pieces:
            line += piece.rstrip(b"\r\n")
            if not piece.endswith((b"\r", b"\n")):
                continue
            if line.startswith(b"data:"):
                data.append(bytes(line[5:]))
            elif not line and data:
                await deliver(b"\n".join(data))
                await trio.lowlevel.checkpoint()
                data = []
            line.clear()
