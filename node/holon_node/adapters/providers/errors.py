"""What a provider's error means, and its own words for it, however it is wrapped."""

import json
import math
import re
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from holon_node.core.models import ModelEndpoint, ModelError, ModelRequest, Trouble

_SAID_CHARACTERS = 500
_READ_CHARACTERS = 10_000
_DEEPEST = 12

# An empty account is often reported as a 429, like a rate limit, but waiting does not help.
_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance)|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)"
    r"|used all available credits",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window|limit)|(prompt|input) (is )?too long|maximum (prompt|model) length"
    r"|exceeds the maximum number of tokens|reduce the length of the messages|exceeded model token limit",
    re.IGNORECASE,
)
# Servers that take only text complain of images, or of content that is a list.
_NO_IMAGES = re.compile(r"image|vision|multi-?modal|content\b.{0,60}\bstring", re.IGNORECASE)
_STATED_CONTEXT = re.compile(
    r"(?:maximum (?:context|prompt|model) length (?:is|of) |context (?:length|size) (?:is only |of only |\()"
    r'|"n_ctx\\*": ?|tokens allowed \(|tokens > |model with |context limit: \d+ \+ \d+ > )(\d{3,8})\b'
)
# Where servers keep their words. OpenRouter passes on those of the provider behind it in `metadata.raw`.
_WORDS = ("error", "errors", "message", "msg", "detail", "metadata", "raw", "base_resp", "status_msg")
_RETRY_DELAY = re.compile(r'"retryDelay": ?"([\d.]+)s"')  # Gemini's, which sends no Retry-After
_TITLE = re.compile(r"<title>([^<]*)", re.IGNORECASE)
_FIXES = {401: "Check its key.", 403: "Check its key.", 404: "Check its url and model."}


def connection_error(endpoint: ModelEndpoint, error: Exception) -> ModelError:
    if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
        return ModelError("unreachable", f"{endpoint.url} cannot be reached. Is its server running?")
    return ModelError("lost", f"The connection to {endpoint.url} broke before the answer was whole.")


def status_error(endpoint: ModelEndpoint, request: ModelRequest, response: httpx2.Response) -> ModelError:
    said, status = _words(response.text) or response.reason_phrase, response.status_code
    is_about_images = status in (400, 404, 415, 422, 500, 501) and _NO_IMAGES.search(said[:_READ_CHARACTERS])
    if request.images and (status == 413 or is_about_images) and not _TOO_LONG.search(said):
        return ModelError("no_images", f"It answered {status}: {_fit_to_record(said, endpoint)}.")
    # Groq answers 400 when the model has written a call badly, which it may not do twice.
    otherwise: Trouble = "lost" if "tool_use_failed" in response.text else "refused"
    return _classified(endpoint, response, status, said, otherwise)


def refuses_streams(response: httpx2.Response) -> bool:
    """As OpenAI does for some models until an account is verified, and older servers for `stream_options`."""
    is_named = re.search(r"(?<![a-z])stream", response.text[:_READ_CHARACTERS], re.IGNORECASE)
    return response.status_code in (400, 422, 500, 501) and is_named is not None


def error_within(endpoint: ModelEndpoint, response: httpx2.Response, part: Any) -> ModelError:
    """For a response whose status says success, and of which `part` holds an error in place of a reply.

    Raises ValueError if it holds neither.
    """
    if not (said := _words(part)):
        raise ValueError("neither a reply nor an error")
    inner = part.get("error") if isinstance(part, dict) else None
    code = str(inner.get("code")) if isinstance(inner, dict) else ""
    if re.fullmatch(r"[45]\d\d", code):
        return _classified(endpoint, response, int(code), said, "refused")
    return _classified(endpoint, response, response.status_code, said, "lost")


def _classified(
    endpoint: ModelEndpoint, response: httpx2.Response, status: int, said: str, otherwise: Trouble
) -> ModelError:
    body = response.text[:_READ_CHARACTERS]
    text = f"It answered {status}: {_fit_to_record(said, endpoint)}. {_FIXES.get(status, '')}".strip()
    if status == 413 or (status in (200, 400, 422, 500) and _TOO_LONG.search(body)):
        stated = _STATED_CONTEXT.search(body)
        return ModelError("too_long", text, context=int(stated[1]) if stated else None)
    if _NO_CREDIT.search(body):
        return ModelError("refused", text)
    if status >= 500 and response.is_success:  # it failed part of the way, and may charge for that part
        return ModelError("lost", text)
    if status in (408, 409, 429) or status >= 500:
        return ModelError("busy", text, _retry_after_s(response.headers, body), status=status)
    return ModelError(otherwise, text)


def _words(value: Any, depth: int = 0) -> str:
    if depth > _DEEPEST:
        return ""
    if isinstance(value, str):
        if value.lstrip().startswith("<"):  # a proxy's page
            return title[1] if (title := _TITLE.search(value)) else ""
        with suppress(ValueError, RecursionError):
            if isinstance(inner := json.loads(value), dict | list | str):
                return _words(inner, depth + 1) or (value if inner else "")
        return value
    if isinstance(value, dict):
        where = ".".join(map(str, value["loc"])) if isinstance(value.get("loc"), list) else ""
        parts = [where, *(_words(value.get(key), depth + 1) for key in _WORDS)]
        return ": ".join(dict.fromkeys(filter(None, parts)))
    if isinstance(value, list):
        return "; ".join(filter(None, (_words(each, depth + 1) for each in value[:5])))
    return ""


def _fit_to_record(said: str, endpoint: ModelEndpoint) -> str:
    # The last word too, since a server that is sent "Bearer TOKEN" echoes only the token.
    secrets = {part for each in endpoint.secrets for part in (each, *each.split()[-1:]) if part}
    for secret in sorted(secrets, key=len, reverse=True):
        said = said.replace(secret, "[secret]")
    printable = "".join(each if each.isprintable() else " " for each in said[:_READ_CHARACTERS])
    return " ".join(printable.split())[:_SAID_CHARACTERS].rstrip(".")


def _retry_after_s(headers: httpx2.Headers, body: str) -> float | None:
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif delay := _RETRY_DELAY.search(body):
            seconds = float(delay[1])
        elif headers["retry-after"][:1].isalpha():  # a date, which only the server's own clock can measure
            later, now = (parsedate_to_datetime(headers[each]) for each in ("retry-after", "date"))
            seconds = (later - now).total_seconds()
        else:
            seconds = float(headers["retry-after"])
    except (KeyError, TypeError, ValueError):
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None
