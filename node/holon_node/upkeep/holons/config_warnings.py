"""What a stored configuration says, and yet cannot do."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from holon_node.core.concerns import Concern
from holon_node.core.config import CONFIGS, Config
from holon_node.core.features import features_of
from holon_node.core.problems import Problem
from holon_node.core.steps import Scope
from holon_node.upkeep.holons.config_parser import faults_in

_SHOWN = 10


def concerns(scope: Scope) -> Iterator[Concern]:
    """The faults that an earlier version let through. Their details are for the owner only."""
    config = scope.get(CONFIGS)
    if config is None:
        return
    if "faults" not in config.validated:
        config.validated["faults"] = faults_in(config, features_of(scope.runtime).sections)
    for key, fault in list({each.key: each for each in config.validated["faults"]}.items())[:_SHOWN]:
        yield Concern(
            key=f"config:{key}",
            level="warning",
            text=f"the key {key} in its holon.toml cannot work.",
            detail=fault.sentence[0].upper() + fault.sentence[1:],
            fix="Correct it with `holon-node edit`.",
        )


class Copy(NamedTuple):
    """A number in a trigger that equals a setting, and may be meant as that setting."""

    path: tuple[str | int, ...]
    is_certain: bool  # the group's code reads the setting, and the setting is named for that test


def copies_of(name: str, value: Any, config: Config) -> Iterator[Copy]:
    if type(value) not in (int, float):
        return
    referring = {tuple(each.path) for each in config.references}
    for group, table in config.values.get("groups", {}).items():
        code = "\n".join(track.get("code") or "" for track in table["tracks"])
        is_used = re.search(rf"\b{re.escape(name)}\b", code) is not None
        for path, number in _numbers(table.get("on"), ("groups", group, "on")):
            is_named = path[-1] in name.split("_")
            if number == value and path not in referring and (is_used or is_named):
                yield Copy(path, is_used and is_named)


def left_behind(old: Config, new: Config) -> Iterator[str]:
    """Warns of each trigger that still has, written out, the number that a setting has just left."""
    for name, was in old.settings.written.items():
        if new.settings.written.get(name, was) != was:
            for path, _ in copies_of(name, was, new):
                fix = f'To make it follow, write {{ setting = "{name}" }} there.'
                yield f"{Problem(path, '').key} is still {was:g}, which {name} no longer is. {fix}"


def _numbers(value: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], float]]:
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _numbers(each, (*path, key))
    elif type(value) in (int, float):
        yield path, value
