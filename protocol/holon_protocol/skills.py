"""A skill: what a holon takes and gives in one domain.

A card has room only for an outline of the skills. A peer that understands the outline asks for the rest, so
a node that knows nothing of skills is never sent them.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from holon_protocol.charters import Domain, Purpose
from holon_protocol.encoding import digest, encode
from holon_protocol.values import Hash, Items, Text, Value, check_data

ASK = "skills.ask"
TELL = "skills.tell"

SKILLS = 32  # of one holon
DESCRIPTION_CHARACTERS = 2000
SUMMARY_CHARACTERS = 120
SCHEMA_BYTES = 32 * 1024
ALL_BYTES = 256 * 1024


def check_schema_size(schema: Any) -> Any:
    if len(encode(schema := check_data(schema))) > SCHEMA_BYTES:
        raise ValueError(f"a schema may take at most {SCHEMA_BYTES >> 10} KiB")
    return schema


Schema = Annotated[dict[str, Any], AfterValidator(check_schema_size)]


class Skill(Value):
    domain: Domain
    description: Purpose = ""
    input_schema: Schema | None = None
    result_schema: Schema | None = None
    accepted_schema: Schema | None = None  # if the worker takes more than `input_schema` asks for

    @property
    def checked_schema(self) -> dict[str, Any] | None:
        return self.input_schema if self.accepted_schema is None else self.accepted_schema


class Skills(Value):
    skills: Annotated[Items[Skill], Field(max_length=SKILLS)]

    @model_validator(mode="after")
    def _is_within_bounds(self) -> Self:
        if len({each.domain for each in self.skills}) < len(self.skills):
            raise ValueError("two skills have the same domain")
        if len(_encoded(self.skills)) > ALL_BYTES:
            raise ValueError(f"a holon's skills may take at most {ALL_BYTES >> 10} KiB together")
        return self


class SkillSummary(Value):
    domain: Domain
    summary: Annotated[Text, Field(max_length=SUMMARY_CHARACTERS)] = ""


class Outline(Value):
    """What a card says of its holon's skills."""

    hash: Hash  # it changes whenever they do
    summaries: Annotated[Items[SkillSummary], Field(max_length=SKILLS)] = ()


def outline_of(skills: Sequence[Skill]) -> Outline | None:
    summaries = tuple(SkillSummary(domain=each.domain, summary=summary_of(each)) for each in skills)
    return Outline(hash=digest(_encoded(skills)), summaries=summaries) if skills else None


def summary_of(skill: Skill) -> str:
    """The description's first paragraph, on one line."""
    text = " ".join(skill.description.strip().partition("\n\n")[0].split())
    return text if len(text) <= SUMMARY_CHARACTERS else text[: SUMMARY_CHARACTERS - 3] + "..."


def _encoded(skills: Sequence[Skill]) -> bytes:
    return encode([each.plain() for each in skills])
