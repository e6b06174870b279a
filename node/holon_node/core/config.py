"""A holon's configuration, as features read it. A TOML file is only how a person writes it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from holon_node.core.durations import clean_duration
from holon_node.core.reports import Duration
from holon_node.core.steps import Scope
from holon_node.core.tables import often_read, table_of
from holon_protocol.values import Value


class Settings(BaseModel):
    """One table of holon.toml. Every key has a default, and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


S = TypeVar("S", bound=Settings)


def _with_unit(duration: Any) -> Any:
    if isinstance(duration, int | float):
        raise ValueError('give the unit too, in quotes, like "90s", "5m" or "2 hours"')
    return duration


WrittenDuration = Annotated[Duration, BeforeValidator(_with_unit), AfterValidator(clean_duration)]


class Config(Value):
    text: str
    values: dict[str, Any]
    files: dict[str, str]  # the text of each file that holon.toml names

    @cached_property
    def validated(self) -> dict[str, Any]:
        """A cache of the sections that have been validated, by name."""
        return {}


CONFIGS = often_read(table_of("configs", Config))


@dataclass(frozen=True)
class Section(Generic[S]):
    name: str
    model: type[S]
    # Lists the keys that make the node contact somebody, for a section in which most do not. The review of a
    # template shows them.
    outward_keys: Callable[[S], Iterable[str]] | None = field(default=None, kw_only=True)

    @cached_property
    def _defaults(self) -> S:
        return self.model.model_validate({})

    def of(self, scope: Scope) -> S:
        if (config := scope.get(CONFIGS)) is None:
            return self._defaults
        if self.name not in config.validated:
            config.validated[self.name] = self.model.model_validate(config.values.get(self.name, {}))
        settings: S = config.validated[self.name]
        return settings
