"""A holon's controls: showing them, reading what a person typed for them, and saving that.

The page sends each change with the value that it had seen, so that it never replaces one that nobody saw.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any

from pydantic import Field, JsonValue

from holon_node.core.config import config_of, zone_of
from holon_node.core.config_text import FILE_NAME
from holon_node.core.errors import HolonError
from holon_node.core.reports import Report
from holon_node.core.setting_values import is_steps, referred
from holon_node.core.steps import Scope, Step
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.dashboard.setting_authors import LastChange, last_changes
from holon_node.upkeep.holons import CONTROLS, STEPS, Control, read_start, setting_operations
from holon_protocol.values import Text

CHANGES_AT_ONCE = 32

Changes = Annotated[dict[Text, JsonValue], Field(min_length=1, max_length=CHANGES_AT_ONCE)]

_PLACE_IN_FILE = re.compile(rf"\S*{re.escape(FILE_NAME)}(:\d+)?: (\S+: )?")
_CHANGED_MEANWHILE = "Somebody else has changed this meanwhile, so yours was not saved."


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
    saved: dict[str, Any]  # the new values
    problems: dict[str, str]
    warnings: tuple[str, ...]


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


def _is_unseen(scope: Scope, name: str, seen: Any, wanted: Any) -> bool:
    return config_of(scope).settings.written.get(name) not in (seen, wanted)


def _set(name: str, seen: Any, value: Any, step: Step) -> setting_operations.SettingChanged:
    if _is_unseen(step, name, seen, value):
        raise HolonError("refused", _CHANGED_MEANWHILE)
    return setting_operations.set_.within(step, {"name": name, "value": value, "always": True})


@view("save_controls", role="operate", holons="shared")
async def save(call: PageCall, changes: Changes, seen: Changes) -> Saved:
    """Saves nothing if a value cannot be read, or was changed by somebody else.

    Each change is then a decision of its own, since parsing the file for all at once could delay an output.
    """
    read = checked(scope := call.scope(), changes)
    unseen = (name for name, value in read.values.items() if _is_unseen(scope, name, seen.get(name), value))
    problems = read.problems | dict.fromkeys(unseen, _CHANGED_MEANWHILE)
    saved: dict[str, Any] = {}
    warnings: tuple[str, ...] = ()

    async def try_each(names: list[str]) -> None:
        for name in names:
            try:
                changed = await call.author.decide(partial(_set, name, seen.get(name), read.values[name]))
            except HolonError as error:
                problems[name] = sentence(error.problem.removeprefix(f"{name}: "))
            else:
                nonlocal warnings
                warnings = changed.warnings
                saved[name] = changed.new
                problems.pop(name, None)

    if not problems:
        await try_each(list(read.values))
        # One may fit only after a later one, as when a window is moved to begin where it used to end.
        await try_each(list(reversed(problems)) if saved else [])
    # A warning may quote the configuration's code.
    return Saved(saved=saved, problems=problems, warnings=warnings if call.login.has("own") else ())
