"""What both SDKs share: an HTTP client that takes nothing from the environment, and what each error means."""

import math
import re
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from holon_node.core.models import ModelEndpoint, ModelError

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
# Both providers report an empty account as a 429, like a rate limit, but waiting does not help.
_NO_CREDIT = re.compile(r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)")
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window|limit)|prompt is too long|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
_FIXES = {401: "Check its key.", 403: "Check its key.", 404: "Check its url and model."}


def client(login: dict[str, str]) -> httpx2.AsyncClient:
    """The SDKs add headers from environment variables, which may hold another account's credentials."""

    async def only_ours(request: httpx2.Request) -> None:
        for name in [name for name in request.headers if name not in _SENT]:
            del request.headers[name]
        request.headers.update(login)

    return httpx2.AsyncClient(
        verify=_TLS, trust_env=False, follow_redirects=False, event_hooks={"request": [only_ours]}
    )


def connection_error(endpoint: ModelEndpoint, error: Exception) -> ModelError:
    if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
        return ModelError("unreachable", f"{endpoint.url} cannot be reached. Is its server running?")
    return ModelError("lost", f"The connection to {endpoint.url} broke before the answer was whole.")


def status_error(endpoint: ModelEndpoint, response: httpx2.Response) -> ModelError:
    status, body = response.status_code, response.text[:10_000]
    said = _explanation(response)
    if endpoint.key:
        said = said.replace(endpoint.key, "[secret]")
    text = (
        f"It answered {status}: {' '.join(said.split())[:300].rstrip('.')}. {_FIXES.get(status, '')}".strip()
    )
    if status == 413 or (status == 400 and _TOO_LONG.search(body)):
        return ModelError("too_long", text)
    if (status in (408, 409, 429) or status >= 500) and not _NO_CREDIT.search(body):
        return ModelError("busy", text, _retry_after_s(response.headers))
    return ModelError("refused", text)


def _explanation(response: httpx2.Response) -> str:
    try:
        body = response.json()
        error: Any = (body[0] if isinstance(body, list) else body)["error"]
        return str(error["message"] if isinstance(error, dict) else error)
    except (LookupError, TypeError, ValueError):
        return response.reason_phrase


def _retry_after_s(headers: httpx2.Headers) -> float | None:
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif headers["retry-after"][:1].isalpha():  # a date, which only the server's own clock can measure
            later, now = (parsedate_to_datetime(headers[each]) for each in ("retry-after", "date"))
            seconds = (later - now).total_seconds()
        else:
            seconds = float(headers["retry-after"])
    except (KeyError, TypeError, ValueError):
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None
