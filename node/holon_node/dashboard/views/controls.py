"""A holon's controls: showing them, reading what a person typed for them, and saving that.

The page sends each change with the value that it had seen, so that it never replaces one that nobody saw.
"""

import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Annotated, Any

from pydantic import Field, JsonValue

from holon_node.core.config import Config, config_of, zone_of
from holon_node.core.config_text import FILE_NAME
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.reports import Report
from holon_node.core.setting_values import is_steps, referred
from holon_node.core.steps import Scope, Step
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.dashboard.setting_authors import LastChange, last_changes
from holon_node.dashboard.worker_thread import off_the_loop
from holon_node.upkeep.holons import (
    CONTROLS,
    STEPS,
    Control,
    InvalidConfig,
    Parsed,
    read_start,
    setting_operations,
)
from holon_protocol.values import Text

CHANGES_AT_ONCE = 32

Changes = Annotated[dict[Text, JsonValue], Field(min_length=1, max_length=CHANGES_AT_ONCE)]

_PLACE_IN_FILE = re.compile(rf"\S*{re.escape(FILE_NAME)}(:\d+)?: (\S+: )?")
_CHANGED_MEANWHILE = "Somebody else has changed this meanwhile, so yours was not saved."
_TRIES = 3  # of a save, while others change the configuration


class Shown(setting_operations.Setting):
    optional: bool
    changed: LastChange | None


class Controls(Report):
    holon: str
    name: str
    purpose: str
    timezone: str
    holons: tuple[str, ...]  # those that have controls
    controls: tuple[Shown, ...]
    has_outputs: bool


class Checked(Report):
    values: dict[str, Any]  # the clean form of each change that could be read
    problems: dict[str, str]


class Saved(Report):
    saved: dict[str, Any]  # the new values: all or none
    problems: dict[str, str]
    warnings: tuple[str, ...] = ()


@view("controls", role="view", holons="shared")
async def controls(call: PageCall, or_first: bool = False) -> Controls:
    """With `or_first`, a holon that has no controls gives way to one that has some, and at best outputs."""
    configs = {each.id: config_of(each) for each in call.scopes()}
    having = [each for each, config in configs.items() if config.settings.controls]
    if or_first and having and call.holon_id not in having:
        first = max(having, key=lambda each: bool(configs[each].values.get("outputs")))
        call = PageCall(call.runtime, first, login=call.login)
    changed = await last_changes(call)
    settings, scope = await setting_operations.settings.run(call, {}), call.scope()
    declared = CONTROLS.of(scope).tables
    return Controls(
        holon=scope.id,
        name=scope.holon.name,
        purpose=scope.holon.card.profile.charter.purpose,
        timezone=zone_of(scope),
        holons=tuple(having),
        controls=tuple(
            Shown(**dict(each), optional=declared[each.name].optional, changed=changed.get(each.name))
            for each in settings
        ),
        has_outputs=bool(config_of(scope).values.get("outputs")),
    )


def sentence(problem: str) -> str:
    """An error of `set` or of the parser, without the places in the file that it names."""
    text = " ".join(dict.fromkeys(_PLACE_IN_FILE.sub("", line) for line in problem.split("\n")))
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


def _is_blank(typed: Any) -> bool:
    return typed is None or (isinstance(typed, str) and not typed.strip())


def _read(control: Control, typed: Any) -> Any:
    """Raises ValueError."""
    if is_steps(typed):
        if len(typed) > STEPS:
            raise ValueError(f"a control may have {STEPS} steps")
        return [_read_step(control, number, each) for number, each in enumerate(typed, start=1)]
    return None if control.optional and _is_blank(typed) else _read_value(control, typed)


def _read_value(control: Control, typed: Any) -> Any:
    if _is_blank(typed) and control.type not in ("text", "list"):
        raise ValueError("it needs a value")
    return control.read(typed)


def _read_step(control: Control, number: int, step: Any) -> dict[str, Any]:
    readers: dict[str, Callable[[Any], Any]] = {"from": read_start, "value": partial(_read_value, control)}
    try:
        if not isinstance(step, dict) or _is_blank(step.get("from")):
            raise ValueError("say from when it holds, like 06:00, sunset or 1 March")
        if not _is_blank(step.get("ramp")):
            readers["ramp"] = Control(type="duration").read
        return {
            key: step[key] if referred(step.get(key)) else read(step.get(key))
            for key, read in readers.items()
        }
    except ValueError as error:
        raise ValueError(f"step {number}: {error}") from None


def checked(scope: Scope, changes: Mapping[str, Any]) -> Checked:
    declared, values, problems = CONTROLS.of(scope).tables, {}, {}
    for name, typed in changes.items():
        try:
            if name not in declared:
                raise ValueError("there is no such control any more")
            values[name] = _read(declared[name], typed)
        except ValueError as error:
            problems[name] = sentence(str(error))
    return Checked(values=values, problems=problems)


@view("check_controls", role="operate", holons="shared")
async def check(call: PageCall, changes: Changes) -> Checked:
    """Only reads each value, which is cheap enough for each pause in typing. Saving checks the file."""
    return checked(call.scope(), changes)


async def with_values(call: PageCall, config: Config, values: Mapping[str, Any]) -> Parsed:
    sections = features_of(call.runtime).sections
    return await off_the_loop(call, setting_operations.with_values, config, sections, values)


def by_control(error: HolonError, names: Collection[str]) -> dict[str, str]:
    """A fault in another key of the file may come from any of the changes, so it stands at each."""
    if not isinstance(error, InvalidConfig):
        name, _, problem = error.problem.partition(": ")
        return {name: sentence(problem)} if name in names else dict.fromkeys(names, sentence(error.problem))
    own = {
        str(each.path[1]): sentence(each.sentence)
        for each in error.errors
        if each.path[:2] in [("settings", name) for name in names]
    }
    return own or dict.fromkeys(names, sentence(error.problem))


def _set_over(config: Config, parsed: Parsed, names: Collection[str], step: Step) -> tuple[str, ...] | None:
    """None if `config`, from which `parsed` was made, is no longer in force."""
    now = config_of(step)
    is_current = (now.text, now.files) == (config.text, config.files)
    return setting_operations.set_together(step, parsed, names) if is_current else None


@view("save_controls", role="operate", holons="shared")
async def save(call: PageCall, changes: Changes, seen: Changes) -> Saved:
    """Saves all in one commit, or none."""
    for _ in range(_TRIES):
        read, config = checked(call.scope(), changes), config_of(call.scope())
        unseen = (
            name
            for name, value in read.values.items()
            if config.settings.written.get(name) not in (seen.get(name), value)
        )
        if problems := read.problems | dict.fromkeys(unseen, _CHANGED_MEANWHILE):
            return Saved(saved={}, problems=problems)
        try:
            parsed = await with_values(call, config, read.values)
            warnings = await call.author.decide(partial(_set_over, config, parsed, changes))
        except HolonError as error:
            if error.code not in ("invalid", "refused"):
                raise
            return Saved(saved={}, problems=by_control(error, changes))
        if warnings is not None:
            saved = {name: parsed.config.settings.written.get(name) for name in changes}
            # A warning may quote the configuration's code.
            return Saved(saved=saved, problems={}, warnings=warnings if call.login.has("own") else ())
    raise HolonError("refused", "The configuration keeps changing, so nothing was saved.", "Try again.")
