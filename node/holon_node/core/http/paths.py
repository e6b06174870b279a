"""What the control API's server and its clients agree on. The CLI imports this, so it stays light."""

import json
from urllib.parse import urlencode

from holon_node.core.errors import HolonError

REQUEST_BYTES = 16 * 1024 * 1024


def path_of(name: str) -> str:
    return "/v1/" + name.replace(".", "/")


def target(name: str, acting: str | None, **query: object) -> str:
    given = {key: value for key, value in {"as": acting, **query}.items() if value is not None}
    return path_of(name) + (f"?{urlencode(given, errors='replace')}" if given else "")


def request_body(arguments: object) -> bytes:
    body = json.dumps(arguments).encode()
    if len(body) > REQUEST_BYTES:
        raise too_large()
    return body


def too_large(limit_bytes: int = REQUEST_BYTES) -> HolonError:
    limit = f"{limit_bytes >> 20} MiB" if limit_bytes >> 20 else f"{limit_bytes >> 10} KiB"
    return HolonError("invalid", f"A request may take {limit}, and this is larger.", "Send it in parts.")


def error_in(body: bytes) -> HolonError:
    try:
        return HolonError(**json.loads(body)["error"])
    except (ValueError, KeyError, TypeError):
        return HolonError("internal", "The node gave an answer that makes no sense.", "See its log.")


def interrupted() -> HolonError:
    return HolonError(
        "interrupted",
        "The node stopped before it answered, so the command may or may not have been stored.",
        "Start it again and look at `holon-node events`. A command that had a key is safe to repeat.",
    )
