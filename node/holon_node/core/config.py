"""A holon's configuration, as features read it. A TOML file is only how a person writes it."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from holon_node.core.durations import clean_duration
from holon_node.core.problems import Problem
from holon_node.core.reports import Duration
from holon_node.core.setting_values import SettingValues, earliest
from holon_node.core.steps import Scope
from holon_node.core.tables import often_read, table_of
from holon_protocol.values import Items, Value


class Settings(BaseModel):
    """One table of holon.toml. Every key has a default, and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


S = TypeVar("S", bound=Settings)


def _with_unit(duration: Any) -> Any:
    if isinstance(duration, int | float):
        raise ValueError('give the unit too, in quotes, like "90s", "5m" or "2 hours"')
    return duration


WrittenDuration = Annotated[Duration, BeforeValidator(_with_unit), AfterValidator(clean_duration)]


class SettingReference(Value):
    """A place in a configuration's values at which holon.toml says `{ setting = "NAME" }`."""

    path: Items[str | int]
    setting: str

    def put(self, values: Any, value: Any, *, skip: int = 0) -> None:
        """`values` is the whole configuration, or the part of it that the first `skip` keys lead to."""
        for key in self.path[skip:-1]:
            values = values[key]
        values[self.path[-1]] = value


def _replaced(holder: Any, path: Sequence[str | int], value: Any) -> Any:
    """Copies only the tables and lists on the way to the value, since a group may hold much else."""
    if not path:
        return value
    changed = copy(holder)
    changed[path[0]] = _replaced(holder[path[0]], path[1:], value)
    return changed


class Config(Value):
    text: str
    # Each reference is replaced by its setting's value, or by the first one if the setting varies.
    values: dict[str, Any]
    files: dict[str, str]  # the text of each file that holon.toml names
    references: Items[SettingReference] = ()

    @cached_property
    def validated(self) -> dict[str, Any]:
        """A cache of the sections that have been validated, by name."""
        return {}

    @cached_property
    def settings(self) -> SettingValues:
        return SettingValues(self.values)

    @cached_property
    def varying(self) -> dict[str | int, list[SettingReference]]:
        """The references to settings that follow the day or the season, by section."""
        found: dict[str | int, list[SettingReference]] = {}
        for each in self.references:
            if self.settings.varies(each.setting):
                found.setdefault(each.path[0], []).append(each)
        return found

    def _varying_in(self, path: tuple[str, ...]) -> list[SettingReference]:
        return [each for each in self.varying.get(path[0], ()) if tuple(each.path[: len(path)]) == path]

    def table_at(self, time_ms: int, *path: str) -> dict[str, Any]:
        """A section, or a table inside one, with the values that its settings have at that time."""
        table = self.values
        for key in path:
            table = table.get(key, {})
        for each in self._varying_in(path):
            table = _replaced(table, each.path[len(path) :], self.settings.at(each.setting, time_ms).value)
        return table

    def next_change_ms(self, time_ms: int, *path: str) -> int | None:
        """When `table_at` may next give something else."""
        return earliest(
            *(self.settings.at(each.setting, time_ms).until_ms for each in self._varying_in(path))
        )


CONFIGS = often_read(table_of("configs", Config))


def config_of(scope: Scope) -> Config:
    """A holon has one from the transaction that creates it."""
    config = scope.get(CONFIGS)
    assert config is not None
    return config


def settings_now(scope: Scope) -> dict[str, Any]:
    """Every key of `[settings]` with its present value, as code sees it."""
    config = scope.get(CONFIGS)
    return {} if config is None else deepcopy(config.settings.for_code(scope.time_ms))


def zone_of(scope: Scope) -> str:
    config = scope.get(CONFIGS)
    return "UTC" if config is None else str(config.values.get("timezone", "UTC"))


@dataclass(frozen=True)
class Section(Generic[S]):
    name: str
    model: type[S]
    # Lists the keys that make the node contact somebody, for a section in which most do not. The review of a
    # template shows them.
    outward_keys: Callable[[S], Iterable[str]] | None = field(default=None, kw_only=True)
    # The keys whose value may be `{ setting = "NAME" }`, and the texts that may hold `{settings.NAME}`. In
    # these paths `*` is any one key, and positions in lists are left out. The model sees only the values.
    # An operator can change a setting, so never list a key that limits an output or grants something.
    settable: tuple[str, ...] = field(default=(), kw_only=True)
    worded: tuple[str, ...] = field(default=(), kw_only=True)
    # Finds what is well-formed and yet cannot work, in a whole configuration. A new fault is refused. A
    # `Doubt`, or one that a holon already has, is a warning. The paths are from the top of the file.
    faults: Callable[[Config], Iterable[Problem]] | None = field(default=None, kw_only=True)

    @cached_property
    def _defaults(self) -> S:
        return self.model.model_validate({})

    def of(self, scope: Scope) -> S:
        """The section, with the present value of each setting that it refers to."""
        if (config := scope.get(CONFIGS)) is None:
            return self._defaults
        until_ms = config.next_change_ms(scope.time_ms, self.name) if self.name in config.varying else None
        cached: tuple[int | None, S] | None = config.validated.get(self.name)
        if cached is None or cached[0] != until_ms:
            table = self.model.model_validate(config.table_at(scope.time_ms, self.name))
            if (replay := scope.runtime.replay) and self.name in replay.sections:
                table = replay.sections[self.name](table)
            config.validated[self.name] = cached = until_ms, table
        return cached[1]

    def next_change_ms(self, scope: Scope) -> int | None:
        """When `of` may next give something else, though nobody has changed the configuration."""
        config = scope.get(CONFIGS)
        return None if config is None else config.next_change_ms(scope.time_ms, self.name)
