"""A value of holon.toml as a field shows it, and what a person typed there as a value."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from holon_node.automation.templates import toml_value
from holon_node.core.typed.amounts import read_number, read_whole, read_yes_no
from holon_node.dashboard.group_form.fields import Type
from holon_protocol.values import Text, Value

_SETTING = re.compile(r"settings\.([\w-]+)")
_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*)([.,]\d+)?")
_COMPARISONS = ("below", "above", "at_most", "at_least")
_NO_ITEMS = "[]"


class Condition(Value):
    path: Text
    test: Text
    value: Text


def shown(value: Any, type: Type) -> str:
    if value is None or (value == [] and type == "grants"):
        return ""
    if isinstance(value, list):
        return ("\n" if type == "grants" else ", ").join(shown(each, "word") for each in value) or _NO_ITEMS
    if isinstance(value, bool):
        return "yes" if value else ""
    return f"settings.{value['setting']}" if _is_reference(value) else str(value)


def read(typed: str, type: Type) -> Any:
    """None leaves the key out. Raises ValueError."""
    if not (text := typed.strip()):
        return None
    if type in ("code", "prose", "name"):
        return typed if type == "code" else text
    if setting := _SETTING.fullmatch(text):
        return {"setting": setting[1]}
    if type in ("words", "grants"):
        return [] if text == _NO_ITEMS else [read(each, "word") for each in _items(text) if each.strip()]
    return read_whole(text) if type == "whole" else read_yes_no(text) if type == "yes-no" else text


def _items(text: str) -> Iterator[str]:
    for line in text.splitlines():
        may_hold_commas = re.match(r"\s*(command|files\.\w+|http):", line)
        yield from [line] if may_hold_commas else re.split("[,;]", line)


def _is_reference(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == ["setting"]


def conditions_shown(table: Mapping[str, Any] | None) -> list[Condition]:
    return [condition for condition, _ in _conditions(table)]


def _conditions(table: Mapping[str, Any] | None) -> Iterator[tuple[Condition, Any]]:
    for path, wanted in (table or {}).items():
        tests = wanted if isinstance(wanted, dict) and not _is_reference(wanted) else {"is": wanted}
        for test, operand in tests.items():
            items = operand if test == "one_of" and isinstance(operand, list) else [operand]
            yield Condition(path=path, test=test, value=", ".join(map(_operand_shown, items))), operand


def _operand_shown(operand: Any) -> str:
    """A text has quotes only where it would otherwise be read as something else."""
    if _is_reference(operand):
        return shown(operand, "word")
    with suppress(ValueError):
        if isinstance(operand, str) and re.fullmatch(r"[^,\n]+", operand) and _operand(operand) == operand:
            return operand
    return toml_value(operand)


def read_conditions(
    rows: Sequence[Condition], old: Mapping[str, Any] | None, units: Mapping[str, str]
) -> dict[str, Any] | None:
    """`units` are those of the sensors, so that a reading may be compared with `30 %`. Raises ValueError."""
    kept, table = dict(_conditions(old)), dict[str, dict[str, Any]]()
    sensor = next((each.value.strip() for each in rows if each.path.strip() == "sensor"), "")
    for row in (each for each in rows if each.path.strip() or each.value.strip()):
        if not (path := row.path.strip()):
            raise ValueError("say which field of the data each condition tests, like value")
        if row.test in table.setdefault(path, {}):
            raise ValueError(f"{path[:60]} has the same test twice; remove one")
        unit = units.get(sensor) if path == "value" else None
        try:
            table[path][row.test] = kept[row] if row in kept else _read_operand(row, unit)
        except ValueError as error:
            raise ValueError(f"{path[:60]}: {error}") from None
    return {path: _short(tests, (old or {}).get(path)) for path, tests in table.items()} or None


def _short(tests: dict[str, Any], old: Any) -> Any:
    """`sensor = "soil"` says the same as `sensor = { is = "soil" }`."""
    value = tests.get("is")
    is_plain = _is_reference(value) or not isinstance(value, dict | list)
    return value if list(tests) == ["is"] and is_plain and tests != old else tests


def _read_operand(row: Condition, unit: str | None) -> Any:
    if not (text := row.value.strip()):
        raise ValueError('give a value. An empty text is ""')
    if _SETTING.fullmatch(text):
        return _operand(text)
    if row.test in _COMPARISONS:
        return read_number(text, unit)
    if row.test == "exists":
        return read_yes_no(text)
    if row.test == "one_of":
        items = re.findall(r'\s*("(?:\\.|[^"\\])*"|[^,]+)', text.removeprefix("[").removesuffix("]"))
        return [_operand(each) for each in items if each.strip()]
    return text if row.test in ("starts_with", "same_as") and text[0] != '"' else _operand(text)


def _operand(typed: str) -> Any:
    if _NUMBER.fullmatch(text := typed.strip()):
        return read_number(text)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text.startswith(('"', "'", "[", "{")):
        with suppress(ValueError, RecursionError, TypeError):
            toml_value(value := tomllib.loads(f"a = {text}")["a"])  # which refuses a date
            return value
    return read(text, "word")
