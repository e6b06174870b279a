"""Reads a template's answers back out of a configuration."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from holon_node.automation.templates import blanks
from holon_node.automation.templates.questions import Question, is_yes
from holon_node.automation.templates.upgrades.merge import ABSENT, Path, at, nodes, tree_of

_MARK = "\u2026"

# For each question, where its blank stands, and which keys of the table there are the template's own.
Places = dict[str, dict[Path, set[str]]]


def places_in(config: str, answers: Mapping[str, Any] | None = None) -> Places:
    """The answers choose the optional parts. Without them, each question counts as answered."""
    marks = {
        key: {_MARK + key: 0} if answers is None or is_yes(answers.get(key)) else None
        for key in {*blanks.keys_in(config), *(answers or ())}
    }
    found: Places = {}
    for path, table in nodes(tree_of(blanks.fill(config, "holon.toml", marks))):
        for key in table if isinstance(table, dict) else ():
            if key.startswith(_MARK):
                found.setdefault(key.removeprefix(_MARK), {})[path] = table.keys() - {key}
    return found


def read_back(config: str, tree: dict[str, Any]) -> dict[str, Any]:
    """The answers that would fill the template's `config` as `tree` is filled. None is no answer."""
    answers = {}
    for key, places in places_in(config).items():
        path, own = next(
            ((path, own) for path, own in places.items() if at(tree, path) is not ABSENT), ((), ())
        )
        value = at(tree, path) if path else None
        if isinstance(value, dict):
            value = {name: each for name, each in value.items() if name not in own}
        answers[key] = value
    return answers


def follow_edits(
    places: tuple[Places, Places],
    base: dict[str, Any],
    owners: Any,
    templates: Any,
    questions: Mapping[str, Question],
) -> dict[str, Any]:
    """The answers that the owner has since edited. `base` is changed so that these no longer count as edits.

    `places` are the earlier version's and the newest's. The first release's irrigation has `parched_below` in
    a trigger, and today's has it under [settings]. An edit of that trigger thus becomes the setting's value.
    An edit that does not clearly stand for the whole answer is left to the merge.
    """
    edited = {}
    for key in questions.keys() & places[0].keys() & places[1].keys():
        paths, new_paths = places[0][key], places[1][key]
        # A value that stays where it is keeps the owner's. So a setting never moves an output's limit.
        staying = {each for each in paths if each[0] != "settings" and at(templates, each) == at(base, each)}
        sources = [each for each in paths if each[0] == "settings"] or [
            each for each in paths if each not in staying and each[0] != "outputs"
        ]
        if len(paths) == 1 and staying:
            sources = list(paths)
        elif not sources or new_paths.keys() <= staying:
            continue
        value = at(owners, sources[0])
        if value in (at(base, sources[0]), ABSENT) or any(at(owners, each) != value for each in sources):
            continue
        if isinstance(value, dict):  # a device, a secret or a reference to a setting
            continue
        with suppress(ValueError):
            edited[key] = questions[key].read(value)
            for path in paths:
                if at(owners, path) == value:
                    at(base, path[:-1])[path[-1]] = value
                elif path in staying:
                    at(base, path[:-1])[path[-1]] = edited[key]
    return edited
