"""The `[alerts]` table."""

from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator

from holon_node.core.config import Section, Settings, WrittenDuration
from holon_node.core.durations import duration_ms
from holon_node.core.reports import Reference
from holon_node.core.setting_types import Secret
from holon_node.core.typed.clock import as_clock, read_clock
from holon_node.core.typed.urls import read_url

Way = Literal["ntfy", "webhook"]
WAYS: tuple[Way, ...] = ("ntfy", "webhook")


def check_url(typed: str) -> str:
    """Its errors never quote the address, which may be a secret."""
    url = urlsplit(typed := read_url(typed, "https://HOST/TOPIC"))
    if url.username is not None:
        raise ValueError('leave the login out of the address, and give token = { secret = "NAME" }')
    return typed


def _url_or_secret(given: Any, handler: Any) -> Any:
    return check_url(given[:2000]) if isinstance(given, str) else Secret.model_validate(given)


def _check_type(pattern: str) -> str:
    if not pattern.rstrip("*") or "*" in pattern[:-1]:
        raise ValueError('name an event type, or the start of some like "task.*"')
    return pattern


def _check_interval(duration: Any) -> Any:
    if duration_ms(duration) < 20_000:
        raise ValueError("give at least 20s")
    return duration


Address = Annotated[str | Secret, WrapValidator(_url_or_secret)]


class AlertSettings(Settings):
    ntfy: Address | None = None
    webhook: Address | None = None
    token: Secret | None = None
    also: Annotated[
        tuple[Annotated[str, Field(max_length=100), AfterValidator(_check_type)], ...], Field(max_length=16)
    ] = ()
    silent_after: WrittenDuration = "10m"
    may_sleep: Annotated[tuple[Reference, ...], Field(max_length=100)] = ()
    summary: Annotated[str, BeforeValidator(lambda given: as_clock(read_clock(given)))] | None = None
    ping: Address | None = None
    ping_every: Annotated[WrittenDuration, AfterValidator(_check_interval)] = "5m"
    ping_while: Literal["running", "fine"] = "running"

    def address(self, way: Way) -> str | Secret | None:
        return self.ntfy if way == "ntfy" else self.webhook

    @property
    def ways(self) -> tuple[Way, ...]:
        return tuple(way for way in WAYS if self.address(way) is not None)


SECTION = Section("alerts", AlertSettings)
