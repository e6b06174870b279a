"""Finds where a holon.toml refers to its settings, and puts their values there.

That happens before a section is validated, so no feature's model needs to know of references. Each `Section`
lists the keys at which one may stand. Anywhere else `{ setting = "NAME" }` is an ordinary table.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

from holon_node.core.config import Section, SettingReference
from holon_node.core.durations import duration_ms
from holon_node.core.problems import Doubt, Problem
from holon_node.core.setting_values import SettingValues, between, is_steps, referred
from holon_node.core.strict_settings import refuse
from holon_node.upkeep.holons.setting_reader import no_such_setting

Path = tuple[str | int, ...]

REFERENCES = 1024
TEXTS = 12  # of one setting with steps. The whole file is validated with each

_IN_TEXT = re.compile(r"\{settings\.([\w-]+)\}")
_CHARTER_TEXTS = ("charter.purpose", "charter.accountabilities")
_FILLED_CHARACTERS = 1 << 20
_TESTS_OF_ANY_VALUE = frozenset({"is", "not", "one_of", "contains"})


def _found(value: Any, pattern: Sequence[str], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield from _found(each, pattern, (*path, index))
    elif not pattern:
        yield path, value
    elif isinstance(value, dict):
        for key in value if pattern[0] == "*" else value.keys() & {pattern[0]}:
            yield from _found(value[key], pattern[1:], (*path, key))


def _at(document: Mapping[str, Any], patterns: Iterable[str]) -> list[tuple[Path, Any]]:
    return [each for pattern in patterns for each in _found(document, pattern.split("."))]


def in_words(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(in_words, value))
    return f"{value:.12g}" if isinstance(value, float) else str(value)


class References:
    """Those of one document. Its methods raise ValidationError, with paths from the top of the file."""

    def __init__(
        self, document: dict[str, Any], settings: SettingValues, sections: Mapping[str, Section[Any]]
    ) -> None:
        self._document, self._settings = deepcopy(document), settings
        settable = (f"{name}.{each}" for name, section in sections.items() for each in section.settable)
        self._all = [
            SettingReference(path=path, setting=name)
            for path, value in _at(document, settable)
            if (name := referred(value)) is not None
        ]
        worded = (f"{name}.{each}" for name, section in sections.items() for each in section.worded)
        texts = [each for each in _at(document, (*_CHARTER_TEXTS, *worded)) if isinstance(each[1], str)]
        named = [(each.path, each.setting) for each in self._all]
        named += [(path, name) for path, text in texts for name in _IN_TEXT.findall(text)]
        if len(named) > REFERENCES:
            refuse([Problem(named[-1][0], f"a file may refer to settings {REFERENCES:,} times")])
        known = settings.written
        self.doubts = self._left_as_written([(path, name) for path, name in named if name not in known])
        self._all = [each for each in self._all if each.setting in known]
        named = [(path, name) for path, name in named if name in known]
        if sum(len(str(settings.stated(name))) for _, name in named) > _FILLED_CHARACTERS:
            refuse([Problem(named[-1][0], "the settings that the file refers to come to over 1 MiB in all")])
        for path, text in texts:
            filled = _IN_TEXT.sub(
                lambda found: self._described(found[1]) if found[1] in known else found[0], text
            )
            SettingReference(path=path, setting="").put(self._document, filled)

    def _left_as_written(self, missing: Sequence[tuple[Path, str]]) -> list[Problem]:
        """In a file with no controls, a text or a tested value may look like a reference only by chance."""
        tables = {tuple(each.path) for each in self._all}
        refuse(
            Problem(path, no_such_setting(name, self._settings.written))
            for path, name in missing
            if self._settings.controls or (path in tables and not _TESTS_OF_ANY_VALUE.intersection(path[-2:]))
        )
        return [
            Doubt(path, f"there is no setting {name[:40]}, so this stays as written")
            for path, name in missing
        ]

    def _described(self, name: str) -> str:
        """A charter is signed and sent to peers, so it gives the span of a setting that varies."""
        stated = self._extremes(name)
        if len(stated) == 1:
            return in_words(stated[0])
        return (" to " if self._is_ordered(name) else " or ").join(map(in_words, stated))

    def _is_ordered(self, name: str) -> bool:
        return self._settings.controls[name]["type"] in ("number", "whole", "duration")

    def _extremes(self, name: str) -> list[Any]:
        stated = self._settings.stated(name)
        if len(stated) == 1 or not self._is_ordered(name):
            return stated
        stated.sort(key=lambda each: duration_ms(each) if isinstance(each, str) else each)
        return [stated[0], stated[-1]]

    def _samples(self, name: str) -> list[Any]:
        """Enough of its values to show that all of them fit wherever it is used. The first step's leads."""
        stated, extremes = self._settings.stated(name), self._extremes(name)
        if len(stated) > 1 and self._is_ordered(name):
            kind, fractional = self._settings.controls[name]["type"], []
            if kind == "number" and self._has_ramp(name):
                fractional = [between(extremes[0], extremes[1], 0.371, kind)]
            return [stated[0], *extremes, *fractional]
        if len(stated) > 1 and self._settings.controls[name]["type"] == "time":
            return stated[:1]
        if len(stated) > TEXTS:
            refuse([Problem(("settings", name), f"a text that is referred to may take {TEXTS} values")])
        return stated

    def _has_ramp(self, name: str) -> bool:
        steps = self._settings.written[name] if self._settings.varies(name) else ()
        others = {referred(step["value"]) or "" for step in steps}
        return any("ramp" in step for step in steps) or any(map(self._has_ramp, others))

    def documents(self) -> Iterator[dict[str, Any]]:
        """The document with its references filled in, and then with other values of settings that vary.

        Each is the same object, changed in place.
        """
        samples = {name: self._samples(name) for name in {each.setting for each in self._all}}
        for round_ in range(max(map(len, samples.values()), default=1)):
            for each in self._all:
                values = samples[each.setting]
                each.put(self._document, deepcopy(values[min(round_, len(values) - 1)]))
            yield self._document

    def placed(self, values: dict[str, Any]) -> tuple[SettingReference, ...]:
        """The references with their paths in the clean values, where a lone table may have become a list."""
        return tuple(each.changed(path=tuple(_clean_path(each.path, values))) for each in self._all)

    def explained(self, problem: Problem) -> Problem:
        """Says which setting gave a refused value, or that no setting may stand there."""
        path, value = _written_path(problem.path, self._document)
        for each in self._all:
            if tuple(each.path) == path[: len(each.path)]:
                text = f"the setting {each.setting} is {in_words(value)[:60]}. Here, {problem.text}"
                if is_steps(self._settings.written[each.setting]) and not self._settings.varies(each.setting):
                    text = f"a setting with steps needs a control. Add [controls.{each.setting}]."
                return Problem(problem.path, text)
        place = path[:-1] if path[-1:] == ("setting",) else path
        if len(place) > 1 and referred(_written_path(place, self._document)[1]) is not None:
            if place[0] in ("outputs", "sensors"):
                why = (
                    "a device's keys and limits never refer to a setting, so that no operator can loosen them"
                )
            else:
                why = "this key cannot refer to a setting"
            return Problem(place, f"{why}. Write the value here.")
        return problem


def _clean_path(path: Sequence[str | int], values: Any) -> Iterator[str | int]:
    for key in path:
        if isinstance(values, list) and isinstance(key, str):
            yield 0
            values = values[0]
        yield key
        values = values[key]


def _written_path(path: Sequence[Any], document: Any) -> tuple[Path, Any]:
    """As much of a validation error's path as the document has, and the value there."""
    written: list[str | int] = []
    for key in path:
        if (isinstance(document, dict) and key in document) or (
            isinstance(document, list) and isinstance(key, int) and key < len(document)
        ):
            written.append(key)
            document = document[key]
        elif key != 0:
            break
    return tuple(written), document
