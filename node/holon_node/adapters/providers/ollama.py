"""Asks Ollama for a model's real context size.

Ollama drops the start of a prompt that does not fit, and answers as if nothing had happened. Its Chat
Completions API can neither set the size nor report it, and the default is as small as 4,096 tokens.
"""

from contextlib import suppress

import httpx2
import trio

from holon_node.core.models import ModelEndpoint

FINGERPRINT = "fp_ollama"  # the `system_fingerprint` of its replies

_TIMEOUT_S = 10


async def context_of(endpoint: ModelEndpoint, http: httpx2.AsyncClient) -> int | None:
    """Of a model that has just answered, and so is loaded. None if a proxy or an old version does not say."""
    failures = (httpx2.HTTPError, AttributeError, LookupError, TypeError, ValueError)
    with trio.move_on_after(_TIMEOUT_S), suppress(*failures):
        response = await http.get(f"{endpoint.url.removesuffix('/v1')}/api/ps", timeout=None)
        for loaded in response.json()["models"]:
            if _plain(loaded["name"]) == _plain(endpoint.model):
                return int(loaded["context_length"]) or None
    return None


def _plain(name: str) -> str:
    return name.casefold().removesuffix(":latest")
