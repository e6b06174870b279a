"""Finds what in `[groups]` names a sensor, an output or a setting that the holon lacks, or misuses one.

Such a group is well-formed, but it never wakes or always fails. Only what is certain is reported. A device
may still be added, so a missing one is only a doubt, unless its name is a slip of the pen.
"""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any

from holon_node.core.config import Config
from holon_node.core.operations import EXPOSED
from holon_node.core.problems import Doubt, Problem
from holon_node.core.strict_settings import suggest
from holon_node.core.typed import units

Path = tuple[str | int, ...]

_DEVICES = {"sensors": "sensor", "outputs": "output"}
_OWN_STREAMS = (None, "readings", "sensors", "outputs")
_MAY_BE_SKIPPED = (
    *(ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.With, ast.While, ast.For, ast.Match),
    *(ast.FunctionDef, ast.Lambda, ast.comprehension),
)


def faults(config: Config) -> Iterator[Problem]:
    values = config.values
    yield from _other_units(config)
    for name, group in values.get("groups", {}).items():
        for index, wanted in enumerate(group.get("on", ())):
            yield from _in_subscription(("groups", name, "on", index), wanted, values)
        for grant in group.get("may", ()):
            found = re.fullmatch(r"(sensors|outputs)\.([\w-]+)(\.\w+)?", grant)
            if found is not None and grant not in EXPOSED:  # such as sensors.list
                yield from _device(("groups", name, "may"), found[1], found[2], values)
        for index, track in enumerate(group["tracks"]):
            place = ("groups", name, "tracks", index)
            if awaited := (track.get("wait_for") or {}).get("event"):
                yield from _in_subscription((*place, "wait_for", "event"), awaited, values)
            if re.search(r"\b(settings|sensors|outputs)\b", code := track.get("code") or ""):
                yield from _in_code((*place, "file" if track.get("file") else "code"), code, config)


def _other_units(config: Config) -> Iterator[Problem]:
    """A reference gives a bare number, which must not be compared with a reading in another unit."""
    for each in config.references:
        match each.path:
            case ["groups", str(group), "on", int(index), "where", "value", *_]:
                sensor = str(config.values["groups"][group]["on"][index]["where"].get("sensor"))
                theirs = config.values.get("sensors", {}).get(sensor, {}).get("unit")
                ours = config.settings.controls.get(each.setting, {}).get("unit")
                if ours and theirs and units.conversion(ours, theirs) not in (None, units.Conversion(1)):
                    text = f"{each.setting} is in {ours}, but {sensor} in {theirs}. Give both the same unit"
                    yield Problem(tuple(each.path), text)


def _device(
    path: Path, table: str, name: str, values: Mapping[str, Any], lead: str = ""
) -> Iterator[Problem]:
    if name not in (known := values.get(table, {})):
        kind = Problem if any(_is_slip(name, each) for each in known) else Doubt
        yield kind(path, f"{lead}there is no {_DEVICES[table]} {name[:40]}. {suggest(name, known, table)}")


def _is_slip(typed: str, name: str) -> bool:
    """One letter is wrong, missing, added or swapped. But bed1 and bed2, or bed_a and bed_b, are siblings."""
    if typed.lower() == name.lower():
        return True
    one, other = (
        re.sub(r"\d|(?<![a-z])[a-z](?![a-z])", "", each.lower()).strip("_-") for each in (typed, name)
    )
    if one == other:
        return False
    same = len(list(takewhile(bool, map(str.__eq__, typed, name))))
    one, other = typed[same:], name[same:]
    return one[1:] in (other, other[1:]) or one == other[1:] or one[1::-1] + one[2:] == other


def _in_subscription(path: Path, wanted: Mapping[str, Any], values: Mapping[str, Any]) -> Iterator[Problem]:
    """An event from a peer is about that peer's devices."""
    if wanted.get("source") not in (None, "node", "owner") or wanted.get("stream") not in _OWN_STREAMS:
        return
    for table, key in _DEVICES.items():
        is_about_it = (wanted.get("type") or "").startswith(f"{key}.") or (
            wanted.get("type") is None and key == "sensor" and wanted.get("stream") == "readings"
        )
        if is_about_it and (test := wanted.get("where", {}).get(key)) is not None:
            names = [test.get("is"), *test.get("one_of", ())] if isinstance(test, dict) else [test]
            for name in (each for each in names if each is not None):
                for fault in _device((*path, "where", key), table, str(name), values):
                    # The owner may emit events of their own into `readings`, with any name in them.
                    if wanted.get("type") or not isinstance(fault, Doubt):
                        yield fault


def _in_code(path: Path, code: str, config: Config) -> Iterator[Problem]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):  # it was stored under another version of Python
        return
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    own: set[str | None] = {
        each.id for each in parents if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
    }
    own |= {each.arg for each in parents if isinstance(each, ast.arg)}
    own |= {getattr(each, key, None) for each in parents for key in ("name", "asname", "rest")}
    if re.search(r"\bsettings(\.setdefault|\.update|(\.\w+|\[.+\]) *=[^=])", code):
        own.add("settings")  # the code adds to its own copy
    for node, parent in parents.items():
        family, name = _member(node)
        if family in own or hasattr(dict, name) or not isinstance(node, ast.expr):
            continue
        lead = f"in line {node.lineno} of the code, "
        if family in _DEVICES and isinstance(parent, ast.Attribute) and _is_always_reached(node, parents):
            yield from _device(path, family, name, config.values, lead)
        elif family == "settings" and not (isinstance(parent, ast.Call) and parent.func is node):
            yield from (
                Problem(path, lead + text) for text in _setting_faults(name, node, parents, config, path)
            )


def _member(node: ast.AST) -> tuple[str, str]:
    """The two names in `settings.dry_below` or `settings["dry_below"]`, where that is read."""
    match node:
        case ast.Attribute(ast.Name(family), name, ast.Load()):
            return family, name
        case ast.Subscript(ast.Name(family), ast.Constant(str(name)), ast.Load()):
            return family, name
    return "", ""


def _is_always_reached(node: ast.AST, parents: Mapping[ast.AST, ast.AST]) -> bool:
    while (parent := parents.get(node)) is not None:
        is_test = isinstance(parent, ast.If | ast.IfExp | ast.While) and parent.test is node
        if isinstance(parent, _MAY_BE_SKIPPED) and not is_test:
            return False
        if isinstance(parent, ast.Module) and _may_end_before(node, parent):
            return False
        node = parent
    return True


def _may_end_before(statement: ast.AST, code: ast.Module) -> bool:
    earlier = takewhile(lambda each: each is not statement, code.body)
    return any(
        isinstance(each, ast.Raise | ast.Assert)
        or "exit" in (getattr(each, "id", ""), getattr(each, "attr", ""))
        for one in earlier
        for each in ast.walk(one)
    )


def _setting_faults(
    name: str, node: ast.expr, parents: Mapping[ast.AST, ast.AST], config: Config, path: Path
) -> Iterator[str]:
    settings = config.settings.written
    if name in settings:
        is_text = isinstance(settings[name], str) and name not in config.settings.controls
        triggers = config.values["groups"][path[1]].get("on", ())
        # The `value` of an event of the owner's own may be text, such as a date.
        is_reading = any(each.get("type") == "sensor.reading" for each in triggers)
        if is_text and _needs_a_number(parents[node], is_reading):
            fix = "Write it without quotes, or give it a control with a unit or a range"
            yield f"the setting {name} is used as a number, but it is text. {fix}"
        return
    # Code may test for an optional setting first. But a similar name that no code uses gives a typo away.
    groups = config.values["groups"].values()
    sources = "\n".join(track.get("code") or "" for group in groups for track in group["tracks"])
    unused = [each for each in settings if _is_slip(name, each) and not _is_named(each, sources)]
    if unused or _is_always_reached(node, parents):
        yield f"there is no setting {name[:40]}. {suggest(name, unused or settings, 'settings')}"


def _is_named(name: str, sources: str) -> bool:
    return re.search(rf"\b{re.escape(name)}\b", sources) is not None


def _needs_a_number(use: ast.AST, event_is_reading: bool) -> bool:
    """Whether it subtracts or divides, or compares with a number or with a reading's value."""
    if isinstance(use, ast.BinOp):
        return isinstance(use.op, ast.Sub | ast.Div)
    if not isinstance(use, ast.Compare) or isinstance(use.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn):
        return False
    reading = ".*" if event_is_reading else "sensors.*"
    return any(
        re.fullmatch(rf"-?[\d.]+|{reading}(\.value|\['value'\])", ast.unparse(each))
        and _member(each)[0] != "settings"
        for each in (use.left, *use.comparators)
    )
