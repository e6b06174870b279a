"""The `[streams]` table."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from holon_node.core.config import Section, Settings
from holon_node.core.grants import StreamName
from holon_node.core.reports import Reference
from holon_node.core.setting_types import WrittenSize

SUBSCRIPTIONS = 256  # of one holon


def _as_list(streams: Any) -> Any:
    return [streams] if isinstance(streams, str) else streams


def _check_count(wanted: dict[str, list[str]]) -> dict[str, list[str]]:
    if sum(map(len, wanted.values())) > SUBSCRIPTIONS:
        raise ValueError(f"a holon can follow {SUBSCRIPTIONS} streams")
    return wanted


class StreamSettings(Settings):
    subscribe: Annotated[
        dict[Reference, Annotated[list[StreamName], BeforeValidator(_as_list)]], AfterValidator(_check_count)
    ] = Field({})
    max_per_day: WrittenSize = "32MB"


SETTINGS = Section("streams", StreamSettings)
