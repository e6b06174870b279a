"""What both SDKs share: an HTTP client that takes nothing from the environment, and the owner's settings."""

from collections.abc import AsyncIterator
from typing import Any

import httpx2

from holon_node.core.models import ModelEndpoint, Tap

# Loading the certificates is slow, so it happens once, on the thread that imports this.
_TLS = httpx2.create_ssl_context()

_SENT = (
    "accept",
    "accept-encoding",
    "anthropic-version",
    "content-length",
    "content-type",
    "host",
    "user-agent",
)


class _Pieces(httpx2.AsyncByteStream):
    """A body that is copied and encrypted a piece at a time, so that other tasks get their turns."""

    def __init__(self, pieces: list[bytes]) -> None:
        self._pieces = pieces

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self._pieces:
            yield piece


def client(endpoint: ModelEndpoint, login: dict[str, str], tap: Tap) -> httpx2.AsyncClient:
    """The SDKs add headers from environment variables, which may hold another account's credentials."""

    async def only_ours(request: httpx2.Request) -> None:
        for name in [name for name in request.headers if name not in _SENT]:
            del request.headers[name]
        for name, value in (*login.items(), *endpoint.headers, *endpoint.secret_headers):
            request.headers[name] = value
        if request.method == "POST":
            pieces = await tap.sending(await request.aread())
            request.stream = _Pieces(pieces)
            request.headers["content-length"] = str(sum(map(len, pieces)))

    return httpx2.AsyncClient(
        verify=_TLS, trust_env=False, follow_redirects=False, event_hooks={"request": [only_ours]}
    )


def settings(endpoint: ModelEndpoint, **effort: Any) -> dict[str, Any]:
    """The fields of a request that the owner has set. `effort` is this API's spelling of reasoning_effort."""
    named = {"temperature": endpoint.temperature, "top_p": endpoint.top_p}
    given = {name: value for name, value in named.items() if value is not None}
    return given | (effort if endpoint.reasoning_effort else {}) | endpoint.extra_body
