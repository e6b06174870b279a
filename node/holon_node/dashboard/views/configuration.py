"""Checks an edit of the configuration, made in its text or in a group's form. Only owners get these views."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from holon_node.automation.workflows import Name
from holon_node.core.config import Config, Section, config_of
from holon_node.core.config_text import FILE_BYTES, FILE_NAME, named_files, normalise
from holon_node.core.errors import HolonError, quoted
from holon_node.core.features import features_of
from holon_node.core.problems import Problem
from holon_node.core.reports import Report
from holon_node.core.strict_settings import check_name
from holon_node.dashboard.group_form import fields, rewrite, sheets
from holon_node.dashboard.group_form.sheets import Sheet
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.dashboard.worker_thread import off_the_loop
from holon_node.upkeep.holons import ConfigFiles, ConfigText, InvalidConfig, Places, parse
from holon_protocol.values import Text

FINDINGS = 200

R = TypeVar("R")
Sections = Mapping[str, Section[Any]]

_LINE_OF_CODE = re.compile(r"line (\d+) of the code")
_NO_FILE = re.compile(r"(there is no file .*)\. Put it in the folder.*")


class Sources(Report):
    text: str
    files: dict[str, str]


class Finding(Report):
    is_error: bool  # a warning does not stand in the way
    text: str
    path: tuple[str | int, ...] = ()
    key: str = ""  # the path, for people
    file: str | None = None  # a track's own file, or else it is in holon.toml
    line: int | None = None
    line_of_code: int | None = None


class Checked(Report):
    before: Sources  # what is in force now
    after: Sources | None = None  # what would be, unless there are errors
    findings: tuple[Finding, ...] = ()  # errors first
    more: int = 0  # findings that were left out
    named: tuple[str, ...] | None = None  # the files that the text names, if it is TOML


class GroupForm(Report):
    sheet: Sheet | None
    layouts: dict[str, fields.Layout]
    suggestions: dict[str, list[str]]  # by the last part of a field's key


class Newer(Report):
    """Somebody has changed the group since its form was filled."""

    base: Sheet | None  # the group now, or None if it was removed
    merged: Sheet
    clashes: tuple[tuple[str | int, ...], ...]


class GroupChecked(Checked):
    newer: Newer | None = None


def _sources(config: Config) -> Sources:
    return Sources(text=config.text, files=config.files)


async def _on_config(call: PageCall, work: Callable[..., R], *arguments: Any) -> R:
    sections = features_of(call.runtime).sections
    return await off_the_loop(call, work, sections, config_of(call.scope()), *arguments)


def _checked(sections: Sections, old: Config, text: str, files: Mapping[str, str]) -> Checked:
    text, before = normalise(text), _sources(old)
    if len(text.encode()) > FILE_BYTES:
        raise HolonError(
            "invalid", f"{FILE_NAME} would be larger than {FILE_BYTES >> 10} KiB.", "Shorten it."
        )
    after, errors = None, tuple[Problem, ...]()
    try:
        parsed = parse(text, FILE_NAME, sections, {**old.files, **files}, replacing=old)
        after, doubts = _sources(parsed.config), parsed.doubts
    except InvalidConfig as invalid:
        if not invalid.errors:
            said = re.sub(rf"^{FILE_NAME}(:\d+)?: ", "", str(invalid))
            return Checked(before=before, findings=(Finding(is_error=True, text=said, line=invalid.line),))
        errors, doubts = invalid.errors, invalid.doubts
    document, problems = tomllib.loads(text), [*errors, *doubts]
    places = Places(text if problems else "")
    findings = (
        _finding(each, at < len(errors), document, places) for at, each in enumerate(problems[:FINDINGS])
    )
    return Checked(
        before=before,
        after=after,
        findings=tuple(
            sorted(findings, key=lambda each: (not each.is_error, each.file or "", each.line or 0))
        ),
        more=len(problems[FINDINGS:]),
        named=tuple(dict.fromkeys(named_files(document))),
    )


def _finding(problem: Problem, is_error: bool, document: Any, places: Places) -> Finding:
    path, file = problem.path, None
    within = int(found[1]) if (found := _LINE_OF_CODE.search(problem.text)) else None
    if within and path[-1] == "file":
        with suppress(LookupError):
            file = document["groups"][path[1]]["tracks"][path[3]]["file"]
    return Finding(
        is_error=is_error,
        text=_NO_FILE.sub(
            r"\1. Correct the name, or choose it under File and write its code.", problem.sentence
        ),
        path=path,
        key=problem.key if path else "",
        file=file,
        line=within if file else places.line_of(path, within),
        line_of_code=within,
    )


@view("config_check")
async def config_check(call: PageCall, text: ConfigText, files: ConfigFiles) -> Checked:
    """Judges a text as `apply` would, and gives every error and warning with its place."""
    return await _on_config(call, _checked, text, files)


def _group_in(config: Config, name: str) -> dict[str, Any] | None:
    """As it is written, with its references to settings."""
    group: dict[str, Any] | None = tomllib.loads(config.text).get("groups", {}).get(name)
    return group


def _existing_group(config: Config, name: str) -> dict[str, Any]:
    if (group := _group_in(config, name)) is None:
        raise HolonError(
            "unknown", f"There is no group {quoted(name)}.", "Somebody may have just removed it."
        )
    return group


@view("group_form")
async def group_form(call: PageCall, name: Name | None = None) -> GroupForm:
    config = config_of(call.scope())
    sensors, outputs = (list(config.values.get(each, ())) for each in ("sensors", "outputs"))
    usual = [
        "sensor.reading",
        "sensor.fault",
        "output.on",
        "output.off",
        "message.received",
        "task.completed",
    ]
    group = None if name is None else await off_the_loop(call, _existing_group, config, name)
    return GroupForm(
        sheet=None if group is None else sheets.sheet_of(group, config.files),
        layouts={"group": fields.GROUP, "on": fields.TRIGGER, "tracks": fields.TRACK},
        suggestions={
            "type": usual,
            "path": ["sensor", "value", "output"],
            "value": [*sensors, *outputs, *(f"settings.{each}" for each in config.settings.written)],
        },
    )


@view("group_check")
async def group_check(call: PageCall, name: Text, sheet: Sheet, base: Sheet | None = None) -> GroupChecked:
    """Writes the form into the configuration that is in force, and judges that. A new group has no `base`."""
    return await _on_config(call, _group_checked, name.strip(), sheet, base)


def _group_checked(
    sections: Sections, config: Config, name: str, sheet: Sheet, base: Sheet | None
) -> GroupChecked:
    old = _group_in(config, name)
    try:
        check_name(name)
    except ValueError as error:
        return _unreadable(config, name, [Problem(("name",), str(error) if name else "fill this in")])
    if base is None and old is not None:
        return _unreadable(config, name, [Problem(("name",), f"there is a group {name} already")])
    if base is not None and base != (now := None if old is None else sheets.sheet_of(old, config.files)):
        merged, clashes = (sheet, []) if now is None else sheets.merged(base, sheet, now)
        return GroupChecked(
            before=_sources(config), newer=Newer(base=now, merged=merged, clashes=tuple(clashes))
        )
    units = {key: each.get("unit") for key, each in config.values.get("sensors", {}).items()}
    reading = sheets.Reading(sheet, old or {}, config.files, units)
    if reading.problems:
        return _unreadable(config, name, reading.problems)
    text = rewrite.with_group(config.text, name, reading.table)
    return GroupChecked(**dict(_checked(sections, config, text, reading.files)))


def _unreadable(config: Config, name: str, problems: Iterable[Problem]) -> GroupChecked:
    """A field that cannot be read is also empty, so only its first problem is given."""
    first = {each.path: each for each in reversed(list(problems))}.values()
    findings = (
        Finding(is_error=True, text=each.sentence, path=("groups", name, *each.path)) for each in first
    )
    return GroupChecked(before=_sources(config), findings=tuple(findings)[::-1])


@view("group_removal")
async def group_removal(call: PageCall, name: Name) -> Checked:
    return await _on_config(call, _without_group, name)


def _without_group(sections: Sections, config: Config, name: str) -> Checked:
    _existing_group(config, name)
    return _checked(sections, config, rewrite.with_group(config.text, name, None), {})
