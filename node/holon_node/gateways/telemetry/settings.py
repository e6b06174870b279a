"""The `[telemetry]` table."""

from typing import Annotated

from pydantic import Field

from holon_node.core.config import Section, Settings
from holon_node.core.setting_types import Secret, ServiceUrl

HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,99}$")]


class TelemetrySettings(Settings):
    url: ServiceUrl | None = None
    headers: Annotated[dict[HeaderName, Secret], Field(max_length=16)] = Field(default_factory=dict)


SECTION = Section("telemetry", TelemetrySettings)
