"""The `[webhooks]` table."""

import re
from collections.abc import Iterator
from typing import Literal, Self

from pydantic import model_validator

from holon_node.core.config import Section, WrittenDuration
from holon_node.core.problems import Problem
from holon_node.core.setting_types import Secret
from holon_node.core.strict_settings import NamedTables, Strict, misnamed

WEBHOOKS_EACH = 32


def check_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name):
        raise ValueError("a webhook's name is up to 40 small letters, digits and _ -, like github")
    return name


class Webhook(Strict):
    scheme: Literal["github", "standard", "bearer"]
    secret: Secret | None = None
    same_body_within: WrittenDuration = "10m"  # counts as a repeat, if the delivery has no id

    @model_validator(mode="after")
    def _has_its_credential(self) -> Self:
        if self.scheme == "bearer" and self.secret is not None:
            raise ValueError("bearer takes no secret: run `holon-node token new NAME --may webhook:WEBHOOK`")
        if self.scheme != "bearer" and self.secret is None:
            raise ValueError('give secret = { secret = "NAME" }, and run `holon-node secret set NAME`')
        return self


class Webhooks(NamedTables[Webhook]):
    def _problems(self) -> Iterator[Problem]:
        if len(self.named) > WEBHOOKS_EACH:
            yield Problem((), f"a holon may have {WEBHOOKS_EACH} webhooks; remove some")
        for name in self.named:
            yield from misnamed(name, check_name)


SECTION = Section("webhooks", Webhooks)
