"""Works out all that a template and its answers would make and be granted, and then makes that holon."""

import difflib
import re
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import Field

from holon_node.automation.sandbox import Package, packages, parse_grant
from holon_node.automation.templates import blanks
from holon_node.automation.templates.manifests import QUESTIONS, Files, PluginEntry, Template, open_template
from holon_node.automation.templates.origins import ORIGINS, Origin, origin_of
from holon_node.automation.templates.partners import Partner
from holon_node.automation.templates.questions import Answer, is_yes
from holon_node.core import residence, template_files
from holon_node.core.config import Section
from holon_node.core.config_text import FILE_BYTES, FILE_NAME
from holon_node.core.errors import HolonError, quoted
from holon_node.core.features import features_of
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import Reference, Report, TypedName
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Step
from holon_node.upkeep.holons import Parsed, creation, parse

Answers = Annotated[dict[str, Answer], Field(max_length=QUESTIONS)]


class Wanted(Report):
    holder: str  # group:NAME or plugin:NAME
    grant: str


class Plan(Report):
    config: str
    plugins: tuple[str, ...]
    grants: tuple[Wanted, ...]
    partners: dict[str, Partner]  # by domain
    # Whatever else in the configuration lets somebody in or something out, as `key = value`.
    openings: tuple[str, ...]
    secrets: tuple[str, ...]  # their names
    warnings: tuple[str, ...] = ()  # what is valid, and yet cannot work as it stands


@dataclass(frozen=True)
class Draft:
    plan: Plan
    kind: str
    parsed: Parsed
    packages: tuple[Package, ...]
    secrets: dict[str, str]
    origin: Origin


@procedure("template.plan", on_node=True, offline=True)
async def plan(
    call: Call,
    template: Reference | None = None,
    *,
    files: Files | None = None,
    answers: Answers | None = None,
) -> Plan:
    """What `template.new` would make and grant. It changes nothing."""
    return draft(call.runtime, template, files, answers).plan


def draft(
    runtime: Runtime,
    template: str | None = None,
    files: dict[str, str] | None = None,
    answers: Mapping[str, Any] | None = None,
) -> Draft:
    return draft_of(open_template(template, files), answers or {}, features_of(runtime).sections)


def draft_of(
    template: Template,
    answers: Mapping[str, Any],
    sections: Mapping[str, Section[Any]],
    earlier: Mapping[str, Any] | None = None,
) -> Draft:
    """`earlier` are the answers to an earlier version. They count where they still apply."""
    values, secrets = _values(template, answers, earlier or {})
    file = template.called(FILE_NAME)
    text = blanks.fill(template.config, file, values)
    if len(text.encode()) > FILE_BYTES:
        raise HolonError("invalid", f"{file} would be larger than {FILE_BYTES >> 10} KiB.", "Shorten it.")
    parsed = parse(text, file, sections, template.files)
    plugins = tuple(_packages(template, values))
    granted = [Wanted(holder=f"plugin:{each.name}", grant=grant) for each in plugins for grant in each.grants]
    made = Plan(
        config=parsed.text,
        plugins=tuple(each.name for each in plugins),
        grants=(*grants_in(parsed.values), *granted),
        partners=parsed.values.get("partners", {}),
        openings=tuple(openings_in(parsed.values, sections)),
        secrets=tuple(secrets),
        warnings=parsed.warnings,
    )
    origin = origin_of(template.name, template.config, values, parsed.files, plugins)
    return Draft(made, "human" if template.manifest.human else "software", parsed, plugins, secrets, origin)


def _values(
    template: Template, answers: Mapping[str, Any], earlier: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    questions = template.manifest.questions
    problems = [_unknown(key, list(questions)) for key in answers if key not in questions]
    values: dict[str, Any] = {}
    secrets: dict[str, str] = {}
    for key, question in questions.items():
        try:
            if question.when is None or is_yes(values.get(question.when, True)):
                if key not in answers and question.type == "secret" and isinstance(earlier.get(key), dict):
                    values[key] = earlier[key]
                    continue
                stands = key in earlier and (earlier[key] is not None or question.optional)
                values[key] = question.answered(
                    answers.get(key, earlier[key] if stands else question.default)
                )
            elif str(answers.get(key, "")).strip():
                raise ValueError(f"it does nothing without {question.when}")
            else:
                values[key] = None
        except ValueError as error:
            problems.append(f"{key}: {error}.")
        if question.type == "secret" and values.get(key) is not None:
            secrets[name := question.secret or key.upper()] = values[key]
            values[key] = {"secret": name}
    if problems:
        raise HolonError("invalid", "\n".join(problems[:20]), "Answer with --set KEY=VALUE.")
    return values, secrets


def _unknown(key: str, known: list[str]) -> str:
    near = difflib.get_close_matches(key, known, 1)
    hint = f"Did you mean {near[0]}?" if near else f"It asks: {', '.join(known) or 'nothing'}."
    return f"{quoted(key)}: the template asks no such thing. {hint}"


def _packages(template: Template, values: Mapping[str, Any]) -> Iterator[Package]:
    entries = dict(template.manifest.plugins)
    try:
        for path, text in template.files.items():
            if PurePosixPath(path).parent.name == template_files.PLUGINS and path.count("/") == 1:
                content = (
                    b64decode(text, validate=True) if template_files.is_compiled(path) else text.encode()
                )
                package = packages.of_file(path, content)
                yield from _if_wanted(package, entries.pop(package.name, PluginEntry()), values)
        for name, entry in entries.items():
            path = f"{template_files.MANIFEST}: plugins.{name}"
            yield from _if_wanted(packages.of_bundled(name), entry, values)
    except ValueError as error:
        raise HolonError("invalid", f"{template.called(path)}: {error}.") from None


def _if_wanted(package: Package, entry: PluginEntry, values: Mapping[str, Any]) -> Iterator[Package]:
    if entry.when is None or is_yes(values[entry.when]):
        yield package.granted(_grants(entry, values))


def _grants(entry: PluginEntry, values: Mapping[str, Any]) -> tuple[str, ...]:
    """One that names an unanswered question is left out."""
    return tuple(
        parse_grant(_filled(each, values))
        for each in entry.grants
        if all(values.get(key, "") is not None for key in blanks.BLANK.findall(each))
    )


def _filled(grant: str, values: Mapping[str, Any]) -> str:
    """A secret's blank is its name, and a URL that is all of an `http` grant is its origin."""

    def word(blank: re.Match[str]) -> str:
        value = values.get(blank[1], blank[0])
        if isinstance(value, dict) and "secret" in value:
            return str(value["secret"])
        text = blanks.in_words(value)
        return blanks.origin_of(text) if grant == f"http:{blank[0]}" else text

    return blanks.BLANK.sub(word, grant)


def grants_in(values: Mapping[str, Any]) -> list[Wanted]:
    return [
        Wanted(holder=f"group:{name}", grant=prefix + each)
        for name, group in values.get("groups", {}).items()
        for key, prefix in {"may": "", "reads": "events:", "writes": "emit:", "serves": "serves:"}.items()
        for each in group.get(key, ())
    ]


# A section that is not named here is shown, so that a new one cannot slip past the owner.
_INWARD = (
    "timezone",
    "charter",
    "accountabilities",
    "groups",
    "partners",
    "settings",
    "controls",
    "location",
    "sensors",
    "sandbox",
    "workflows",
    "agent",
)


def openings_in(values: Mapping[str, Any], sections: Mapping[str, Section[Any]]) -> Iterator[str]:
    if values.get("charter", {}).get("publish"):
        yield "charter.publish = true"
    for name, table in values.items():
        shown = () if name in _INWARD else table
        if (section := sections.get(name)) and section.outward_keys:
            shown = section.outward_keys(section.model.model_validate(table))
        yield from (f"{name}.{key} = {blanks.toml_value(table[key])}" for key in shown)


@procedure("template.new", on_node=True, offline=True, creates_home=True)
async def new(
    call: Call,
    name: TypedName,
    template: Reference | None = None,
    *,
    files: Files | None = None,
    answers: Answers | None = None,
    human: bool = False,
) -> creation.Created:
    """Creates a holon from a template, and gives it the grants that `template.plan` shows."""
    drafted = draft(call.runtime, template, files, answers)
    return await make(call, name, replace(drafted, kind="human") if human else drafted)


async def make(
    call: Call, name: str, drafted: Draft, then: Callable[[Step], object] = lambda step: None
) -> creation.Created:
    """`then` gets the new holon's step in the same transaction. If it raises, nothing is made."""
    residence.check_room(call.runtime.view, name)  # before a compile that can take a minute
    tried = [await packages.try_out(call.runtime, each) for each in drafted.packages]

    def furnish(step: Step) -> None:
        step.put(ORIGINS, b"", drafted.origin)
        for each in tried:
            packages.install(step, each)
        then(step)

    created = await creation.create(call, name, drafted.kind, drafted.parsed, furnish, drafted.secrets)
    await packages.start(call.runtime, created.id, drafted.plan.plugins)
    return created
