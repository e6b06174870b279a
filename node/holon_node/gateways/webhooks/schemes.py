"""Checks the signature of a delivery: GitHub's, or that of Standard Webhooks."""

import hmac
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote

from holon_node.core.errors import HolonError
from holon_node.core.http.errors import HttpError
from holon_node.core.steps import Scope
from holon_node.gateways.webhooks.settings import Webhook
from holon_protocol.identity import is_signed_by

TOLERANCE_S = 300  # as in the reference libraries of Standard Webhooks
SIGNATURES = 8  # that are tried, of one delivery

_PUBLIC = "whpk_"


def path_of(holon: str, webhook: str) -> str:
    return f"/webhooks/{quote(holon, safe='')}/{webhook}"


def key_of(scope: Scope, webhook: Webhook) -> tuple[str, bytes]:
    """The signatures' version, and the key. It raises if the owner's secret is missing or is not one."""
    if webhook.secret is None:
        return "", b""
    secret = webhook.secret.reveal(scope)
    if webhook.scheme == "github":
        return "sha256", secret.encode()
    secret = secret.strip()
    is_public = secret.startswith(_PUBLIC)
    with suppress(ValueError):
        key = _from_base64(secret.removeprefix(_PUBLIC if is_public else "whsec_"))
        if len(key) == 32 if is_public else key:
            return "v1a" if is_public else "v1", key
    fix = (
        f"Set it to the sender's whsec_... or whpk_... with `holon-node secret set {webhook.secret.secret}`."
    )
    raise HolonError("invalid", f"The secret {webhook.secret.secret} is not a key in base64.", fix)


def _from_base64(text: str) -> bytes:
    bare = text.rstrip("=")
    return b64decode(bare + "=" * (-len(bare) % 4), validate=True)


def wrong_signature() -> HttpError:
    return HttpError(401, "The signature is missing or wrong.", "Give the sender the webhook's secret.")


def check_github(key: bytes, headers: Mapping[str, str], body: bytes) -> None:
    expected = b"sha256=" + hmac.digest(key, body, "sha256").hex().encode()
    if not hmac.compare_digest(headers.get("x-hub-signature-256", "").lower().encode(), expected):
        raise wrong_signature()


def standard_header(headers: Mapping[str, str], name: str) -> str:
    """Svix, from which the standard came, sends the same headers under its own name."""
    return headers.get(f"webhook-{name}") or headers.get(f"svix-{name}", "")


def check_standard(version: str, key: bytes, headers: Mapping[str, str], body: bytes, now_s: float) -> None:
    delivery, timestamp, listed = (
        standard_header(headers, each) for each in ("id", "timestamp", "signature")
    )
    signed = f"{delivery}.{timestamp}.".encode("latin-1") + body
    offered = [each.removeprefix(f"{version},") for each in listed.split() if each.startswith(f"{version},")]
    if not delivery or not any(_matches(version, key, signed, each) for each in offered[:SIGNATURES]):
        raise wrong_signature()
    if not (timestamp.isdecimal() and len(timestamp) < 20 and abs(int(timestamp) - now_s) <= TOLERANCE_S):
        problem = f"The timestamp is more than {TOLERANCE_S // 60} minutes from the node's clock."
        raise HttpError(401, problem, "Send it again, or set the clock that is wrong.")


def _matches(version: str, key: bytes, signed: bytes, offered: str) -> bool:
    try:
        signature = _from_base64(offered)
    except ValueError:
        return False
    if version == "v1a":
        return len(signature) == 64 and is_signed_by(key, signed, signature)
    return hmac.compare_digest(signature, hmac.digest(key, signed, "sha256"))
