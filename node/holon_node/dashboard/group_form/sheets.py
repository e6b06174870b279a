"""A group as its form shows it, and the table that a changed form makes of it."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from operator import ne
from typing import Annotated, Any

import pydantic

from holon_node.automation.templates import merge
from holon_node.core.problems import Problem
from holon_node.dashboard.group_form import typed_values
from holon_node.dashboard.group_form.fields import GROUP, TRACK, TRIGGER, Field, Layout
from holon_node.dashboard.group_form.rewrite import Entry, Path
from holon_node.dashboard.group_form.typed_values import Condition
from holon_node.upkeep.holons import ConfigText
from holon_protocol.values import Items, Text, Value

_LISTED = 100  # above what a group may have, so that the check of the file is the one to say so

# A text in place of one of these tables stands for one key of it.
_SHORTHANDS = {"agent": "role", "event": "type"}


class Part(Value):
    """The group's own keys, an event that wakes it, or a track."""

    # A track's name in the file, or an event's position there. For a new one, anything else.
    origin: Text = ""
    kind: Text = ""
    fields: dict[Text, ConfigText | Annotated[Items[Condition], pydantic.Field(max_length=_LISTED)]]
    others: Items[Text] = ()  # the keys that have no field


class Sheet(Value):
    group: Part
    on: Annotated[Items[Part], pydantic.Field(max_length=_LISTED)] = ()
    tracks: Annotated[Items[Part], pydantic.Field(max_length=_LISTED)] = ()


def sheet_of(group: Mapping[str, Any], files: Mapping[str, str]) -> Sheet:
    return Sheet(
        group=_part(GROUP, _own_keys(group)),
        on=tuple(
            _part(TRIGGER, _as_trigger(each), str(place)) for place, each in enumerate(_triggers(group))
        ),
        tracks=tuple(_part(TRACK, _with_code(each, files), each["name"]) for each in group.get("tracks", ())),
    )


def _own_keys(group: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in group.items() if key not in ("on", "tracks")}


def _triggers(group: Mapping[str, Any]) -> list[Any]:
    written = group.get("on", [])
    return written if isinstance(written, list) else [written]


def _as_trigger(written: Any) -> dict[str, Any]:
    return {"type": written} if isinstance(written, str) else written


def _with_code(track: dict[str, Any], files: Mapping[str, str]) -> dict[str, Any]:
    return {**track, "code": files.get(track["file"], "")} if "file" in track else track


def _part(layout: Layout, table: dict[str, Any], origin: str = "") -> Part:
    # The last that fits, since a track with a file has code too.
    kind = next((each.key for each in reversed(layout.kinds) if _at(table, each.key) is not None), "")
    fields = layout.fields_of(kind)
    shown = {each.key: _shown(each, _at(table, each.key)) for each in fields}
    return Part(
        origin=origin,
        kind=kind,
        fields={key: value for key, value in shown.items() if value},
        others=tuple(_other_keys(table, set(shown))),
    )


def _shown(field: Field, value: Any) -> Any:
    if field.type == "conditions":
        return tuple(typed_values.conditions_shown(value))
    return typed_values.shown(value, field.type)


def _other_keys(table: Any, known: set[str], prefix: str = "") -> Iterator[str]:
    for key, value in table.items() if isinstance(table, dict) else ():
        if any(each.startswith(f"{prefix}{key}.") for each in known):
            yield from _other_keys(value, known, f"{prefix}{key}.")
        elif prefix + key not in known:
            yield prefix + key


def _inside(table: dict[str, Any], name: str) -> dict[str, Any]:
    written = table.get(name, {})
    return written if isinstance(written, dict) else {_SHORTHANDS[name]: written}


def _at(table: dict[str, Any], key: str) -> Any:
    name, _, rest = key.partition(".")
    return _at(_inside(table, name), rest) if rest else table.get(name)


def _put(table: dict[str, Any], key: str, value: Any) -> None:
    """None removes the key, and any table that this leaves empty."""
    name, _, rest = key.partition(".")
    if rest:
        _put(inner := _inside(table, name), rest, value)
        stays_short = isinstance(table.get(name), str) and list(inner) == [_SHORTHANDS[name]]
        value = inner[_SHORTHANDS[name]] if stays_short else inner or None
    if value is None:
        table.pop(name, None)
    else:
        table[name] = value


class Reading:
    """What a sheet makes of a group: its `table`, the `files` that change, and what could not be read."""

    def __init__(
        self, sheet: Sheet, old: Mapping[str, Any], files: Mapping[str, str], units: Mapping[str, str]
    ) -> None:
        self._old, self._old_files, self._units = old, files, units
        self.files: dict[str, str] = {}
        self.problems: list[Problem] = []  # their paths begin inside the group
        triggers = self._read_triggers(sheet)
        self.table = {} if triggers is None else {"on": triggers}
        self.table |= self._read(GROUP, sheet.group, _own_keys(old), ())
        self.table["tracks"] = [self._read_track(each, place) for place, each in enumerate(sheet.tracks)]
        if not sheet.tracks:
            self.problems.append(Problem(("tracks",), "a group needs a track. Add one"))

    def _read_triggers(self, sheet: Sheet) -> Any:
        written, triggers = _triggers(self._old), list[Any]()
        positions = {str(each): each for each in range(len(written))}
        for place, part in enumerate(sheet.on):
            old = {} if (origin := positions.get(part.origin)) is None else written[origin]
            table = self._read(TRIGGER, part, _as_trigger(old), ("on", place))
            # Tables may stand under headers of their own, where a new text could not join them.
            is_short = isinstance(old, str) or not any(isinstance(each, dict) for each in written)
            triggers.append(table["type"] if is_short and list(table) == ["type"] else Entry(table, origin))
        if triggers == written:
            return self._old.get("on")
        is_lone = len(triggers) == 1 and not isinstance(self._old.get("on"), list)
        return triggers[0] if is_lone else triggers or None

    def _read_track(self, part: Part, place: int) -> Entry:
        written = self._old.get("tracks", ())
        origin = next((at for at, each in enumerate(written) if each["name"] == part.origin), None)
        old = {} if origin is None else _with_code(written[origin], self._old_files)
        table = self._read(TRACK, part, old, ("tracks", place))
        if part.kind == "file":
            self._take_code(table, old, ("tracks", place))
        return Entry(table, origin)

    def _take_code(self, table: dict[str, Any], old: dict[str, Any], path: Path) -> None:
        code, file = table.pop("code", ""), table.get("file")
        if not isinstance(file, str) or (file, code) == (old.get("file"), old.get("code")):
            return
        is_anothers = file != old.get("file") and file in self._old_files
        if is_anothers and code in ("", self._old_files[file]):
            return
        if is_anothers or self.files.setdefault(file, code) != code:
            text = (
                "another track has other code in this file. Choose another name, or give both the same code"
            )
            self.problems.append(Problem((*path, "file"), text))

    def _read(self, layout: Layout, part: Part, old: dict[str, Any], path: Path) -> dict[str, Any]:
        table, was = deepcopy(old), _part(layout, old)
        if part.kind != was.kind:
            for field in layout.fields_of(was.kind):
                if field not in layout.fields_of(part.kind):
                    _put(table, field.key, None)
            if (holder := was.kind.partition(".")[0]) != part.kind.partition(".")[0]:
                table.pop(holder, None)
            elif was.kind:
                _put(table, was.kind, None)
        for field in layout.fields_of(part.kind):
            value, typed = _at(table, field.key), part.fields.get(field.key)
            if (typed or None) != (_shown(field, value) or None):
                try:
                    _put(table, field.key, self._value(field, typed, value))
                except ValueError as error:
                    self.problems.append(Problem((*path, *field.key.split(".")), str(error)))
        if part.kind and _at(table, part.kind) is None:
            first = next((each.fields[0].key for each in layout.kinds if each.key == part.kind), "")
            self.problems.append(Problem((*path, *first.split(".")), "fill this in"))
        return table

    def _value(self, field: Field, typed: str | tuple[Condition, ...] | None, old: Any) -> Any:
        if field.type == "conditions" and isinstance(typed, tuple):
            return typed_values.read_conditions(typed, old, self._units)
        is_text = field.type != "conditions" and isinstance(typed, str)
        return typed_values.read(str(typed), field.type) if is_text else None


def merged(base: Sheet, mine: Sheet, theirs: Sheet) -> tuple[Sheet, list[Path]]:
    """Both sides' changes, field by field. Where they clash it takes mine, and gives the path."""
    clashes: list[Path] = []

    def choose(path: Path, my_value: Any, _: Any) -> Any:
        clashes.append(path)
        return my_value

    trees = [_tree(each) for each in (base, mine, theirs)]
    if _have_moved(base.on, theirs.on):  # a position may now mean another event, so the list merges whole
        trees = [tree | {"on": merge.plain(tree["on"])} for tree in trees]
    tree = merge.merge(trees[0], trees[1], trees[2], choose)
    sheet = Sheet.model_validate(merge.plain(tree))
    # The merge names a list's entries by their origin, and the page by their position.
    places = {
        key: {each.origin: at for at, each in enumerate(getattr(sheet, key))} for key in ("on", "tracks")
    }
    paths: list[Path] = []
    for first, *rest in clashes:
        place = places[str(first)].get(str(rest[0])) if first in places and rest else None
        key = str(rest[-1]).split(".") if "fields" in rest else []
        paths.append(tuple(key) if first == "group" else (first,) if place is None else (first, place, *key))
    return sheet, paths


def _have_moved(before: tuple[Part, ...], after: tuple[Part, ...]) -> bool:
    """One changed event is an edit. Two may have changed places."""
    return len(before) != len(after) or sum(map(ne, before, after)) > 1


def _tree(sheet: Sheet) -> dict[str, Any]:
    def named(parts: tuple[Part, ...]) -> merge.Named:
        return merge.Named((each.origin, each.model_dump(mode="json")) for each in parts)

    return {
        "group": sheet.group.model_dump(mode="json"),
        "on": named(sheet.on),
        "tracks": named(sheet.tracks),
    }
