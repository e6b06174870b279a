"""The frozen values that operations return, and the argument types that they share."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from holon_node.core.durations import duration_ms
from holon_node.core.typed.names import clean_name
from holon_protocol import limits
from holon_protocol.charters import Domain, Name

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


class Report(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


def as_time(time_ms: int) -> datetime:
    return _EPOCH + _MILLISECOND * min(max(time_ms, 0), limits.TIME_MS)


def as_rfc3339(time_ms: int | None) -> str | None:
    return None if time_ms is None else as_time(time_ms).isoformat().replace("+00:00", "Z")


def clean_text(typed: Any) -> Any:
    """Normalises Unicode and whitespace, so that two spellings that look the same are equal."""
    return clean_name(typed) if isinstance(typed, str) else typed


def clean_lower(typed: Any) -> Any:
    return clean_text(typed.lower()) if isinstance(typed, str) else typed


def _check_duration(duration: Any) -> Any:
    if isinstance(duration, bool) or not isinstance(duration, str | int | float):
        raise ValueError('write a duration like "90s", "5m", "1h30m" or "2 hours"')
    duration_ms(duration)
    return duration


Duration = Annotated[
    str | float, BeforeValidator(_check_duration), Field(description="Seconds, or text like `1h30m`")
]
TypedName = Annotated[Name, BeforeValidator(clean_text)]
TypedDomain = Annotated[Domain, BeforeValidator(clean_lower)]
Reference = Annotated[str, Field(min_length=1, max_length=512), AfterValidator(clean_text)]
