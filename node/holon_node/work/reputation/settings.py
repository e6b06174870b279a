"""The `[trust]` table."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from holon_node.core.config import Section, Settings
from holon_node.core.reports import TypedDomain, clean_lower
from holon_protocol.values import Count
from holon_trust import DEFAULT_THRESHOLD

Threshold = Annotated[float, Field(ge=0, le=1)]


class TrustSettings(Settings):
    connections: Threshold = DEFAULT_THRESHOLD
    tasks: Threshold | None = None
    domains: Annotated[dict[TypedDomain, Threshold], Field(max_length=256, default_factory=dict)]
    references: Annotated[Literal["nobody", "connections", "everyone"], BeforeValidator(clean_lower)] = (
        "nobody"
    )
    first_credit: Count = 100
    credit_step: Count = 50
    most_credit: Count = 10_000
    forward_harm: Annotated[Literal["ask", "always", "never"], BeforeValidator(clean_lower)] = "ask"

    def threshold(self, domain: str | None) -> float | None:
        return self.domains.get(domain or "", self.tasks)


SETTINGS = Section("trust", TrustSettings)
