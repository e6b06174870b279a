"""The `[mcp]` table."""

import re
import shlex
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from holon_node.automation.sandbox import at_most_an_hour
from holon_node.core.config import Section, WrittenDuration
from holon_node.core.plugin_names import plugin_name
from holon_node.core.problems import Problem
from holon_node.core.setting_types import Secret, ServiceUrl
from holon_node.core.strict_settings import NamedTables, OneOrMany, Strict
from holon_protocol.encoding import digest

SERVERS = 16

_CREDENTIAL = re.compile(r"(.*[_-])?(key|apikey|token|secret|password|authorization)", re.IGNORECASE)

Word = Annotated[str, Field(max_length=4000, pattern=r"^[^\x00]*$")]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,99}$")]


def _words(given: Any) -> Any:
    return shlex.split(given) if isinstance(given, str) else given


class Server(Strict):
    command: (
        Annotated[tuple[Word, ...], Field(min_length=1, max_length=64), BeforeValidator(_words)] | None
    ) = None
    env: Annotated[dict[Variable, Word | Secret], Field(max_length=32)] = Field(default_factory=dict)
    url: ServiceUrl | None = None
    key: Secret | None = None
    headers: Annotated[dict[Variable, Word | Secret], Field(max_length=16)] = Field(default_factory=dict)
    tools: Annotated[tuple[Word, ...], Field(min_length=1, max_length=100), OneOrMany] | None = None
    trust_hints: bool = False
    timeout: Annotated[WrittenDuration, AfterValidator(at_most_an_hour)] = "1m"

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if self.exactly_one("command", "url") == "url":
            if self.env:
                raise ValueError("env goes with command; a server at a url takes key and headers")
        elif self.key or self.headers:
            raise ValueError("key and headers go with url; a command takes env")
        for name, value in (self.env | self.headers).items():
            # A credential in the file would enter the history and exports.
            if isinstance(value, str) and _CREDENTIAL.fullmatch(name):
                fix = f'run `holon-node secret set {name}`, and write {{ secret = "{name}" }}'
                raise ValueError(f"keep {name} out of the file: {fix}")
        return self

    @property
    def origin(self) -> str:
        return self.url or shlex.join(self.command or ())

    @property
    def fingerprint(self) -> str:
        return digest(self.model_dump_json(exclude_defaults=True).encode()).hex()


class Servers(NamedTables[Server]):
    def _problems(self) -> Iterator[Problem]:
        if len(self.named) > SERVERS:
            yield Problem((), f"a holon may have {SERVERS} servers; remove some")
        for name in self.named:
            try:
                if plugin_name(name) != name:
                    yield Problem((name,), f"code could not write this name; call it {plugin_name(name)}")
            except ValueError as error:
                yield Problem((name,), str(error))


SECTION = Section("mcp", Servers)
