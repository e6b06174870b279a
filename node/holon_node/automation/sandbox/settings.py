"""The `[sandbox]` table."""

from typing import Annotated

from pydantic import AfterValidator, Field

from holon_node.core.config import Section, Settings, WrittenDuration
from holon_node.core.durations import duration_ms
from holon_node.core.steps import Scope
from holon_plugins import Limits

LONGEST_S = 3600


def at_most_an_hour(duration: str | float) -> str | float:
    if duration_ms(duration) > LONGEST_S * 1000:
        raise ValueError("a run or a call may take at most 1h")
    return duration


class SandboxSettings(Settings):
    cpu: Annotated[WrittenDuration, AfterValidator(at_most_an_hour)] = f"{Limits.cpu_s:g}s"
    time: Annotated[WrittenDuration, AfterValidator(at_most_an_hour)] = f"{Limits.time_s:g}s"
    memory_mib: Annotated[int, Field(ge=32, le=2048)] = Limits.memory_mib


SECTION = Section("sandbox", SandboxSettings)


def limits_of(scope: Scope, *, cpu: str | float | None = None, time: str | float | None = None) -> Limits:
    chosen = SECTION.of(scope)
    return Limits(
        duration_ms(cpu or chosen.cpu) / 1000, duration_ms(time or chosen.time) / 1000, chosen.memory_mib
    )
