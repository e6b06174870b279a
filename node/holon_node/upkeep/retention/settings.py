"""The `[retention]` table, and the rule that it gives each stream."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from holon_node.core.config import Section, Settings
from holon_node.core.durations import clean_duration, duration_ms
from holon_node.core.errors import quoted
from holon_node.core.setting_types import clean_size, size_bytes
from holon_node.core.steps import Scope
from holon_protocol.values import Value

# The pool of every stream that has no table of its own, and of events with no stream.
SHARED = ""

FOREVER = "forever"
UNLIMITED = "unlimited"

_LEAST_AGE_MS = 3_600_000
_STREAMS = 64


def _clean_age(age: object) -> str:
    if not isinstance(age, str):
        raise ValueError(f'write it in quotes and with its unit, like "36h" or "90d", or write "{FOREVER}"')
    if age.strip().lower() == FOREVER:
        return FOREVER
    try:
        age_ms = duration_ms(age)
    except ValueError:
        raise ValueError(
            f'{quoted(age)} is not an age; write it like "36h", "90d" or "52w", up to "3650d", or "{FOREVER}"'
        ) from None
    if age_ms < _LEAST_AGE_MS:
        raise ValueError('the least age is "1h". The unit m is minutes: for 3 months, write "90d"')
    return clean_duration(age)


def _clean_size(size: object) -> str:
    if not isinstance(size, str):
        raise ValueError(f'write it in quotes and with its unit, like "500MB", or write "{UNLIMITED}"')
    size = size.strip()
    if size.lower() == UNLIMITED:
        return UNLIMITED
    return clean_size(size, otherwise=f', or "{UNLIMITED}"')


def _check_streams(streams: dict[str, "AgeAndSize"]) -> dict[str, "AgeAndSize"]:
    for name in streams:
        # A pattern would match nothing, and its owner would believe those streams safe.
        if not re.fullmatch(r"[\w.:/-]{1,64}", name):
            raise ValueError(f"{quoted(name)} is not a stream; name each in full, with no *")
    return streams


class AgeAndSize(Settings):
    age: Annotated[str, BeforeValidator(_clean_age)] = "90d"
    size: Annotated[str, BeforeValidator(_clean_size)] = "1GiB"


class RetentionSettings(AgeAndSize):
    streams: Annotated[dict[str, AgeAndSize], AfterValidator(_check_streams)] = Field({}, max_length=_STREAMS)


SETTINGS = Section("retention", RetentionSettings)


class Rule(Value):
    """None is no limit."""

    age_ms: int | None = None
    size_bytes: int | None = None


def rules_of(scope: Scope) -> dict[str, Rule]:
    """By pool: SHARED, and each stream that has a table of its own."""
    settings = SETTINGS.of(scope)
    shared = _rule(settings, _rule_of(AgeAndSize().age, AgeAndSize().size))
    return {SHARED: shared, **{name: _rule(each, shared) for name, each in settings.streams.items()}}


def _rule(limits: AgeAndSize, otherwise: Rule) -> Rule:
    written, own = limits.model_fields_set, _rule_of(limits.age, limits.size)
    age_ms = own.age_ms if "age" in written else otherwise.age_ms
    if "size" in written:
        return Rule(age_ms=age_ms, size_bytes=own.size_bytes)
    # Whoever writes "forever" does not expect a size that they never chose for it to delete anything.
    return Rule(age_ms=age_ms, size_bytes=None if limits.age == FOREVER else otherwise.size_bytes)


def _rule_of(age: str, size: str) -> Rule:
    return Rule(
        age_ms=None if age == FOREVER else duration_ms(age),
        size_bytes=None if size == UNLIMITED else size_bytes(size),
    )
