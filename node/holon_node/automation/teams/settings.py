"""`[team]`, which a team has, `[recruiting]`, which a founder has, and `[membership]`, for a member."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from holon_node.automation.workflows import Name
from holon_node.core.config import Section, Settings, WrittenDuration
from holon_node.core.reports import TypedDomain, clean_lower
from holon_node.core.strict_settings import OneOrMany, Strict
from holon_protocol.charters import Accountabilities
from holon_protocol.values import Count

ROLES = 16
MEMBERS = 64  # places in one team


class Role(Strict):
    domain: TypedDomain | None = None  # the role's name, if None
    count: Annotated[int, Field(ge=1, le=MEMBERS, strict=True)] = 1
    accountabilities: Annotated[Accountabilities, OneOrMany] = ()
    price: Count = 0
    most_price: Count = 0

    def domain_as(self, name: str) -> str:
        return self.domain or name.lower()


Roles = Annotated[dict[Name, Role], Field(max_length=ROLES)]


class TeamSettings(Settings):
    roles: Annotated[Roles, Field(default_factory=dict)]
    answer_within: WrittenDuration = "10m"
    open: bool = False

    @model_validator(mode="after")
    def _is_not_too_large(self) -> Self:
        if sum(each.count for each in self.roles.values()) > MEMBERS:
            raise ValueError(f"a team has at most {MEMBERS} places; make a team of teams")
        return self


class MembershipSettings(Settings):
    join: Annotated[Literal["ask", "accept", "decline"], BeforeValidator(clean_lower)] = "ask"
    capacity: Annotated[int, Field(ge=0, le=1000, strict=True)] = 8
    price: Count = 0


class RecruitingSettings(Settings):
    strangers: bool = False
    domains: Annotated[tuple[TypedDomain, ...], OneOrMany] = ()  # if any, strangers are only for these

    def takes_strangers(self, domain: str) -> bool:
        return self.strangers and (not self.domains or domain in self.domains)


RECRUITING = Section("recruiting", RecruitingSettings)
TEAM = Section("team", TeamSettings)
MEMBERSHIP = Section("membership", MembershipSettings)
