"""template.toml: what a template is for, what it asks, and its plugins' grants."""

import tomllib
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, ValidationError, model_validator

from holon_node.automation.sandbox import GRANTS, PLUGINS_EACH, PluginName
from holon_node.automation.templates.questions import Key, Question
from holon_node.core import template_files
from holon_node.core.config import Settings
from holon_node.core.config_text import FILE_NAME, normalise
from holon_node.core.errors import HolonError, quoted
from holon_node.core.operations import Call, procedure
from holon_node.core.problems import describe
from holon_node.core.reports import Reference, Report
from holon_protocol.values import Text

QUESTIONS = 100

Files = Annotated[
    dict[Annotated[Text, Field(max_length=255)], Text],
    Field(max_length=template_files.FILES, description="A template's files by path; a .wasm is in Base64"),
]


class PluginEntry(Settings):
    grants: Annotated[tuple[Text, ...], Field(max_length=GRANTS)] = ()  # they may hold blanks
    when: Key | None = None  # it is added only if this question is answered, and not with a no


class Manifest(Settings):
    summary: Annotated[Text, Field(max_length=500)] = ""
    human: bool = False
    questions: Annotated[dict[Key, Question], Field(max_length=QUESTIONS, default_factory=dict)]
    plugins: Annotated[dict[PluginName, PluginEntry], Field(max_length=PLUGINS_EACH, default_factory=dict)]

    @model_validator(mode="after")
    def _depends_on_earlier_questions(self) -> Self:
        keys = list(self.questions)
        whens = [(each.when, keys[:index]) for index, each in enumerate(self.questions.values())]
        for when, earlier in [*whens, *((each.when, keys) for each in self.plugins.values())]:
            if when not in (None, *earlier):
                raise ValueError(f"`when` names {when}, and no earlier question is called that")
        return self


class Described(Report):
    name: str
    summary: str
    questions: dict[str, Question]


@dataclass(frozen=True)
class Template:
    name: str  # for a folder, its path
    files: dict[str, str]
    manifest: Manifest

    @property
    def described(self) -> Described:
        return Described(name=self.name, summary=self.manifest.summary, questions=self.manifest.questions)

    @property
    def config(self) -> str:
        return normalise(self.files[FILE_NAME])

    def called(self, file: str) -> str:
        return f"{self.name}/{file}" if self.name else file


def open_template(name: str | None, files: dict[str, str] | None) -> Template:
    """With `files`, `name` is only what errors call their folder."""
    if files is None:
        if name not in template_files.shipped():
            fix = f"Name a folder that holds a {FILE_NAME}, or one of: {', '.join(template_files.shipped())}."
            raise HolonError("unknown", f"No such file, folder or template: {quoted(name or '')}.", fix)
        files = template_files.read_folder(template_files.shipped()[name or ""])
    if FILE_NAME not in files:
        raise HolonError("invalid", f"The template has no {FILE_NAME}.", "Pass its text in `files`.")
    file = f"{name}/{template_files.MANIFEST}" if name else template_files.MANIFEST
    try:
        manifest = Manifest.model_validate(tomllib.loads(normalise(files.get(template_files.MANIFEST, ""))))
    except ValidationError as error:
        lines = [f"{file}: {each.key}: {each.text}" for each in describe(error, Manifest)]
        raise HolonError("invalid", "\n".join(lines[:10])) from None
    except (ValueError, RecursionError) as error:
        raise HolonError("invalid", f"{file}: {error}.", "Correct its TOML.") from None
    return Template(name or "", files, manifest)


@procedure("template.list", on_node=True, offline=True)
async def list_templates(call: Call) -> list[Described]:
    """The templates that come with the package."""
    return all_shipped()


def all_shipped() -> list[Described]:
    return [open_template(name, None).described for name in template_files.shipped()]


@procedure("template.show", on_node=True, offline=True)
async def show(call: Call, template: Reference | None = None, *, files: Files | None = None) -> Described:
    """What a template is for and what it asks. It is a shipped one by name, or else `files`."""
    return open_template(template, files).described
