"""`settings` and `set`: the controls, which an operator may see and change."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, JsonValue

from holon_node.core import history
from holon_node.core.config import Config, Section, config_of
from holon_node.core.config_text import FILE_BYTES, FILE_NAME
from holon_node.core.errors import HolonError, quoted
from holon_node.core.features import features_of
from holon_node.core.operations import command, query
from holon_node.core.problems import Problem
from holon_node.core.reports import Report, as_time
from holon_node.core.setting_values import is_steps, referred
from holon_node.core.steps import OWNER, PERSON_SOURCE, Entry, Scope, Step
from holon_node.core.strict_settings import suggest
from holon_node.core.typed.names import matching
from holon_node.upkeep.holons import events
from holon_node.upkeep.holons.config_parser import Parsed, parse
from holon_node.upkeep.holons.config_warnings import copies_of
from holon_node.upkeep.holons.configuration import STREAM, Applied, replace_config
from holon_node.upkeep.holons.controls import CONTROLS, Control, Scalar, with_kind
from holon_node.upkeep.holons.setting_reader import read_start
from holon_node.upkeep.holons.setting_references import in_words
from holon_protocol.values import Text

Typed = Annotated[Text, Field(max_length=200)]


class Setting(Report):
    name: str
    value: Any  # its present one; None for an optional setting that is left out
    unit: str
    label: str
    type: str
    range: tuple[float | str, ...] | None
    choices: tuple[Any, ...]
    steps: tuple[dict[str, Any], ...]  # if it follows the day or the season
    until: datetime | None  # when it may next change by itself


class SettingChanged(Report):
    name: str
    old: Any
    new: Any
    unit: str
    text: str  # the change in words
    seq: int | None  # the `config.set` event; None if the value was that already
    warnings: tuple[str, ...]


@query("settings", role="operate", holons="shared", offline=True, audit="never")
def settings(scope: Scope) -> list[Setting]:
    """The settings that have a control, each with its present value."""
    config = config_of(scope)
    return [_setting(config, name, each, scope.time_ms) for name, each in CONTROLS.of(scope).tables.items()]


def _setting(config: Config, name: str, control: Control, time_ms: int) -> Setting:
    value, until_ms = config.settings.at(name, time_ms)
    return Setting(
        name=name,
        value=deepcopy(value),
        steps=tuple(deepcopy(config.settings.written[name])) if config.settings.varies(name) else (),
        until=None if until_ms is None else as_time(until_ms),
        **control.model_dump(exclude={"difference", "optional"}),
    )


@command("set", role="operate", holons="shared", offline=True, audit="never", as_person=True)
def set_(
    step: Step, name: Typed, value: JsonValue, *, start: Typed | None = None, always: bool = False
) -> SettingChanged:
    """Changes a setting that has a control. The value may be text as a person types it, such as "26 °C".

    Of a setting that follows the day or the season, `start` picks the step that is changed, and `always`
    replaces all the steps with the one value. A list of steps as the value replaces them too.
    A null takes an optional setting out. The owner may also change a single value that has no
    control, to another of its type.
    """
    config, controls = config_of(step), CONTROLS.of(step).tables
    name = _find(step, name, config)
    old: Any = config.settings.written.get(name)
    control = controls.get(name) or Control.model_validate(with_kind({}, old, {}))
    with _faults_of(name):
        written, position = _written(config, name, control, value, start, always=always)
    # The first release's templates have no controls, and repeat a setting's number in a trigger.
    copies = [] if name in controls or written == old else list(copies_of(name, old, config))
    copy = copies[0].path if len(copies) == 1 and copies[0].is_certain else ()
    text = _rewritten(config.text, {name: written}, position, copy)
    parsed = parse(text, FILE_NAME, features_of(step.runtime).sections, config.files, replacing=config)
    new: Any = parsed.config.settings.written.get(name)
    subject = name
    # A warning may quote the configuration's code, which an operator on the dashboard must not see.
    may_be_warned = not step.source.startswith(PERSON_SOURCE)
    data: dict[str, Any] = {"old": deepcopy(old), "new": deepcopy(new), "unit": control.unit}
    if position is not None and start is not None:
        index = _position(config, new, start)
        subject, old, new = f"{name} from {read_start(start)}", old[index]["value"], new[index]["value"]
    if old == new:
        said = f"{subject} is {_amount(new, control)} already."
        warnings = parsed.warnings if may_be_warned else ()
        return SettingChanged(name=name, text=said, seq=None, warnings=warnings, **data)
    data["text"] = _change_in_words(subject, old, new, control)
    if copy:
        data["text"] += f" {Problem(copy, '').key} had the same number, and now refers to the setting."
    applied = replace_config(step, parsed, None if copy else name)
    warnings = applied.warnings if may_be_warned else ()
    if copies and any(f"{old:g}" in re.findall(r"-?\d+(?:\.\d+)?", each) for each in _promises(step)):
        warnings += (f"The charter still says {old:g}. To make it follow, write {{settings.{name}}} there.",)
    return SettingChanged(name=name, seq=_record(step, applied, name, data), warnings=warnings, **data)


def with_values(config: Config, sections: Mapping[str, Section[Any]], values: Mapping[str, Any]) -> Parsed:
    """The configuration with new values for several controls, which need only be valid together.

    It reads nothing else, so it may run on another thread.
    """
    written = {}
    for name, value in values.items():
        with _faults_of(name):
            control = Control.model_validate(config.settings.controls[name])
            written[name], _ = _written(config, name, control, value, None, always=True)
    return parse(_rewritten(config.text, written), FILE_NAME, sections, config.files, replacing=config)


def set_together(step: Step, parsed: Parsed, given: Iterable[str]) -> tuple[str, ...]:
    """Applies what `with_values` made of the configuration that is in force. Returns the warnings."""
    before, after = config_of(step).settings.written, parsed.config.settings.written
    controls = CONTROLS.of(step).tables
    assert step.source != OWNER  # whose change of several keys would count as a review of the grants
    if not (names := [name for name in given if before.get(name) != after.get(name)]):
        return parsed.warnings
    applied = replace_config(step, parsed, names[0] if len(names) == 1 else None)
    for name in names:
        old, new, control = deepcopy(before.get(name)), deepcopy(after.get(name)), controls[name]
        text = _change_in_words(name, old, new, control)
        _record(step, applied, name, {"old": old, "new": new, "unit": control.unit, "text": text})
    return applied.warnings


@contextmanager
def _faults_of(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise HolonError(
            "invalid", f"{name}: {str(error).rstrip('.')}{'' if str(error)[-1] == '?' else '.'}"
        ) from None


def _change_in_words(subject: str, old: Any, new: Any, control: Control) -> str:
    return f"{subject} was changed from {_amount(old, control)} to {_amount(new, control)}."


def _record(step: Step, applied: Applied, name: str, change: Mapping[str, Any]) -> int:
    data = {"author": step.source, "setting": name, **change}
    return history.record(step, Entry(events.SET, data, (STREAM,), follows=applied.seq))


def _promises(scope: Scope) -> tuple[str, ...]:
    charter = scope.holon.card.profile.charter
    return (charter.purpose, *charter.accountabilities)


def _find(step: Step, typed: str, config: Config) -> str:
    """A setting with no control is the owner's alone, so nobody else learns whether there is one."""
    controls = set(config.settings.controls)
    if step.source == OWNER:
        controls |= {name for name, value in config.settings.written.items() if isinstance(value, Scalar)}
    if (
        len(found := matching(typed.strip(), controls) or matching(typed.strip().replace("-", "_"), controls))
        == 1
    ):
        return found[0]
    hint = suggest(typed, sorted(controls), "controls")
    if not hint.endswith("?"):
        fix = "The owner can change a setting that has no control, or give it one, with `holon-node edit`."
        hint = f"{hint}. {fix}" if controls else fix
    raise HolonError("unknown", f"{step.holon.name} has no control called {quoted(typed)}.", hint)


def _written(
    config: Config, name: str, control: Control, value: Any, start: str | None, *, always: bool
) -> tuple[Any, int | None]:
    """What to write, and the position in the file of the step whose value it is. Raises ValueError."""
    if start is not None and (always or is_steps(value)):
        raise ValueError("change either one step or all of them")
    if value is None and control.optional and start is None:
        return None, None
    if is_steps(value):
        return _checked_steps(config, name, value), None
    if not config.settings.varies(name):
        if start is not None:
            raise ValueError("it has one value and no steps, so leave out --from")
        return control.read(value), None
    if always:
        return control.read(value), None
    if start is None:
        fix = "Change one step with --from, or replace them all with --always"
        raise ValueError(f"it has steps: {_amount(config.settings.written[name], control)}. {fix}")
    steps = tomllib.loads(config.text)["settings"][name]
    position = _position(config, steps, start)
    if other := referred(steps[position]["value"]):
        raise ValueError(f"from then on it has the value of {other}, so set {other} instead")
    return control.read(value), position


def _checked_steps(config: Config, name: str, steps: list[Any]) -> list[Any]:
    """The parser checks the rest.

    An operator must not get at a setting that has no control, but may keep what the steps refer to already.
    """
    before = config.settings.written[name] if config.settings.varies(name) else []
    kept = [pair for step in before for pair in step.items()]
    for step in steps:
        for key, part in step.items() if isinstance(step, dict) else [("", None)]:
            if (
                not isinstance(part, bool | int | float | str)
                and referred(part) not in config.settings.controls
                and (key, part) not in kept
            ):
                raise ValueError(
                    "a step's from, value and ramp must each be one value, or refer to a control"
                )
    return steps


def _position(config: Config, steps: list[dict[str, Any]], start: str) -> int:
    starts = [config.settings.written.get(referred(each["from"]) or "", each["from"]) for each in steps]
    if (wanted := read_start(start)) not in (starts := [read_start(each) for each in starts]):
        raise ValueError(f"no step is from {wanted}. They are from: {', '.join(starts)}")
    return starts.index(wanted)


def _rewritten(
    text: str, values: Mapping[str, Any], position: int | None = None, copy: Sequence[str | int] = ()
) -> str:
    """Changes those values, and keeps every comment and the layout.

    `position` and `copy` are for a single value: its step, and where to put a reference to it.
    """
    import tomlkit

    document: Any = tomlkit.parse(text)
    for place, (name, value) in enumerate(values.items()):
        if place:  # tomlkit loses track of dotted keys after a first change
            document = tomlkit.parse(tomlkit.dumps(document))
        if position is not None:
            document["settings"][name][position]["value"] = value
        elif is_steps(value):
            steps = tomlkit.array().multiline(True)
            for each in value:
                step = tomlkit.inline_table()
                step.update(each)
                steps.append(step)
            document.setdefault("settings", {})[name] = steps
        elif value is None:
            document.get("settings", {}).pop(name, None)
        else:
            document.setdefault("settings", {})[name] = value
    if copy:
        table, reference = document, tomlkit.inline_table()
        for key in copy[:-1]:  # a lone trigger may be written without its list
            table = table if key == 0 and not isinstance(table, list) else table[key]
        reference["setting"] = name
        table[copy[-1]] = reference
    if len((text := tomlkit.dumps(document)).encode()) > FILE_BYTES:
        raise HolonError(
            "invalid", f"{FILE_NAME} would be larger than {FILE_BYTES >> 10} KiB.", "Shorten it."
        )
    return text


def _amount(value: Any, control: Control) -> str:
    def part(given: Any, unit: str = "") -> str:
        return referred(given) or f"{in_words(given)} {unit}".strip() or "nothing"

    if value is None:
        return "nothing"
    if is_steps(value):
        return ", ".join(f"{part(each['value'], control.unit)} from {part(each['from'])}" for each in value)
    return part(value, control.unit)
