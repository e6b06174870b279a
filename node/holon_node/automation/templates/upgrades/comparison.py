"""Works out what an upgrade would make of a holon's configuration, code and plugins."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from holon_node.automation.sandbox import Package, packages
from holon_node.automation.templates import blanks, plans
from holon_node.automation.templates.manifests import Template
from holon_node.automation.templates.origins import Origin, hash_of
from holon_node.automation.templates.plans import Wanted
from holon_node.automation.templates.questions import DEVICE_LIMITS
from holon_node.automation.templates.upgrades import recovery
from holon_node.automation.templates.upgrades.answers import follow_edits, places_in
from holon_node.automation.templates.upgrades.merge import (
    ABSENT,
    Path,
    at,
    differences,
    merge,
    plain,
    tree_of,
)
from holon_node.automation.templates.upgrades.rewrite import rewritten
from holon_node.core.config import Config
from holon_node.core.config_text import FILE_BYTES, FILE_NAME, named_files
from holon_node.core.errors import HolonError, quoted
from holon_node.core.features import features_of
from holon_node.core.reports import Report
from holon_node.core.steps import Scope
from holon_node.upkeep.holons import Parsed, parse

ALL = "all"


class Conflict(Report):
    key: str  # a key of holon.toml, a code file, or plugin:NAME
    yours: str | None  # None if it is not there
    template: str | None


class Upgrade(Report):
    template: str
    state: str  # current, undecided, ready or applied
    difference: str  # from the holon's files to the upgraded ones, as a unified diff
    kept: tuple[str, ...]  # the owner's edits that stay
    dropped: tuple[Conflict, ...]  # those that `take` gives up
    conflicts: tuple[Conflict, ...]  # those that `keep` or `take` must still name
    grants: tuple[Wanted, ...] = ()  # the new ones
    openings: tuple[str, ...] = ()  # the new ones, as in `template.plan`
    plugins: tuple[str, ...] = ()  # that are added or replaced
    warnings: tuple[str, ...] = ()
    fingerprint: str = ""


@dataclass
class Choices:
    """Settles each conflict as the owner said, and notes what came of it."""

    keep: Sequence[str]
    take: Sequence[str]
    kept: list[str] = field(default_factory=list)
    dropped: list[Conflict] = field(default_factory=list)
    undecided: list[Conflict] = field(default_factory=list)

    def takes(self, key: str, yours: str | None, template: str | None) -> bool:
        conflict = Conflict(key=key, yours=yours, template=template)
        if key in self.take or (ALL in self.take and key not in self.keep):
            self.dropped.append(conflict)
            return True
        if key in self.keep or ALL in self.keep:
            self.kept.append(key)
        else:
            self.undecided.append(conflict)
        return False

    def of_values(self, path: Path, owners: Any, templates: Any) -> Any:
        shown = (None if each is ABSENT else blanks.toml_value(plain(each)) for each in (owners, templates))
        return templates if self.takes(_key(path), *shown) else owners

    def check(self) -> None:
        if both := set(self.keep) & set(self.take):
            raise HolonError("invalid", f"{quoted(min(both))} is given to both keep and take.", "Choose one.")
        known = [*self.kept, *(each.key for each in self.dropped + self.undecided)]
        if unknown := {*self.keep, *self.take} - {ALL, *known}:
            fix = f"The conflicts are: {', '.join(known)}." if known else "There is none, so leave it out."
            raise HolonError("invalid", f"There is no conflict about {quoted(min(unknown))}.", fix)


@dataclass(frozen=True)
class Work:
    report: Upgrade
    drafted: plans.Draft
    parsed: Parsed | None = None  # None while a conflict is undecided
    packages: tuple[Package, ...] = ()


def compare(
    scope: Scope,
    config: Config,
    origin: Origin,
    newest: Template,
    answers: Mapping[str, Any],
    choices: Choices,
) -> Work:
    base = tree_of(recovery.base_of(origin))
    drafted = _drafted(scope, origin, newest, answers, base, tree_of(config.text))
    return _merged(scope, config, origin, drafted, base, choices)


def _drafted(
    scope: Scope, origin: Origin, newest: Template, given: Mapping[str, Any], base: Any, owners: Any
) -> plans.Draft:
    """The newest version, filled with the answers as the owner has edited them."""
    sections = features_of(scope.runtime).sections
    questions = newest.manifest.questions
    # An answer that the newest version refuses may since have been corrected by an edit.
    values = {key: each.default for key, each in questions.items()} | origin.answers
    unedited = blanks.fill(newest.config, newest.called(FILE_NAME), values)
    places = places_in(origin.config, origin.answers), places_in(newest.config, values)
    open_questions = {key: each for key, each in questions.items() if key not in given}
    edited = follow_edits(places, base, owners, tree_of(unedited), open_questions)
    return plans.draft_of(newest, given, sections, origin.answers | edited)


def _merged(
    scope: Scope, config: Config, origin: Origin, drafted: plans.Draft, base: Any, choices: Choices
) -> Work:
    sections = features_of(scope.runtime).sections
    owners, templates = tree_of(config.text), tree_of(drafted.parsed.text)
    _keep_limits(base, templates)
    merged = merge(base, owners, templates, choices.of_values)
    if drafted.parsed.text == (based := recovery.base_of(origin)) and merged == owners:
        text = config.text
    else:
        text = rewritten(plain(merged), based, config.text, drafted.parsed.text)
    files = _merged_files(origin, config.files, drafted.parsed.files, named_files(plain(merged)), choices)
    plugins, granted = _merged_plugins(scope, origin, drafted.packages, choices)
    choices.check()
    kept = [
        *map(_key, differences(templates, merged)),
        *(name for name, code in files.items() if code != drafted.parsed.files.get(name)),
        *choices.kept,
    ]
    undecided = {each.key for each in choices.undecided}
    report = Upgrade(
        template=drafted.origin.template,
        state="undecided",
        difference="".join(_diff({FILE_NAME: config.text} | config.files, {FILE_NAME: text} | files)),
        kept=tuple(each for each in dict.fromkeys(kept) if each not in undecided),
        dropped=tuple(choices.dropped),
        conflicts=tuple(choices.undecided),
    )
    if undecided:
        return Work(report, drafted)
    parsed = _parsed(text, files, config, sections)
    had = plans.grants_in(config.values), set(plans.openings_in(config.values, sections))
    is_current = not (report.difference or plugins or drafted.secrets or choices.kept)
    details = {
        "state": "current" if is_current else "ready",
        "grants": (*(each for each in plans.grants_in(parsed.values) if each not in had[0]), *granted),
        "openings": tuple(each for each in plans.openings_in(parsed.values, sections) if each not in had[1]),
        "plugins": tuple(each.name for each in plugins),
        "warnings": parsed.warnings,
        "fingerprint": hash_of(repr((report, [(each.file.sha256, each.grants) for each in plugins])))[:16],
    }
    return Work(report.model_copy(update=details), drafted, parsed, plugins)


def _keep_limits(base: dict[str, Any], templates: dict[str, Any]) -> None:
    """An output's limit that the new version lacks counts as the owner's, so no upgrade removes one."""
    for name, output in base.get("outputs", {}).items():
        if isinstance(newest := at(templates, ("outputs", name)), dict):
            for key in (output.keys() & DEVICE_LIMITS) - newest.keys():
                del output[key]


def _parsed(text: str, files: dict[str, str], config: Config, sections: Any) -> Parsed:
    if len(text.encode()) > FILE_BYTES:
        raise HolonError(
            "invalid", f"{FILE_NAME} would be larger than {FILE_BYTES >> 10} KiB.", "Shorten it."
        )
    try:
        return parse(text, f"the upgraded {FILE_NAME}", sections, files, replacing=config)
    except HolonError as error:
        fix = "Nothing was changed. Take the template's side of a conflict, or undo that edit with `edit`."
        raise HolonError("invalid", f"Your edits do not fit the new version:\n{error.problem}", fix) from None


def _merged_files(
    origin: Origin, owners: dict[str, str], templates: dict[str, str], named: list[str], choices: Choices
) -> dict[str, str]:
    files = owners | templates
    for name, code in owners.items():
        new, was = templates.get(name), origin.files.get(name)
        if hash_of(code) == was or code == new:
            continue
        if name not in named:
            if not choices.takes(name, code, None) and name in choices.kept:
                problem = f"No track of the new version runs {name}, so your edit of it cannot be kept."
                raise HolonError("refused", problem, f"Give it up with --take {name}. The history keeps it.")
        elif new is None or hash_of(new) == was or not choices.takes(name, code, new):
            files[name] = code
    return {name: files[name] for name in named if name in files}


def _merged_plugins(
    scope: Scope, origin: Origin, wanted: Sequence[Package], choices: Choices
) -> tuple[tuple[Package, ...], list[Wanted]]:
    """Those to install, and their new grants. A grant that the owner revoked is not given again."""
    present = {each.name: each for each in packages.installed(scope)}
    installing, granted = [], []
    for package in wanted:
        name, sha256 = package.name, package.file.sha256
        if (old := present.get(name)) is None and name in origin.plugins:
            choices.kept += [f"plugin:{name}"] * (sha256 != origin.plugins[name])
            continue
        if old and old.file.sha256 not in (sha256, origin.plugins.get(name)):
            hashes = f"SHA-256 {old.file.sha256}", f"SHA-256 {sha256}"
            is_owners = not (package.is_bundled and packages.came_bundled(scope, name))
            if is_owners and (
                sha256 == origin.plugins.get(name) or not choices.takes(f"plugin:{name}", *hashes)
            ):
                package = old.granted(package.grants)
        had = (*origin.grants.get(name, ()), *(old.grants if old else ()))
        new = tuple(each for each in package.grants if each not in had)
        granted += [Wanted(holder=f"plugin:{name}", grant=each) for each in new]
        if new or old is None or old.file != package.file:
            installing.append(package.granted(new))
    return tuple(installing), granted


def _diff(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[str]:
    for name in {**before, **after}:
        old, new = (each.get(name, "").splitlines() for each in (before, after))
        yield from (f"{line}\n" for line in difflib.unified_diff(old, new, name, name, n=2, lineterm=""))


def _key(path: Path) -> str:
    return ".".join(map(str, path))
