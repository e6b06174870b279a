"""Validates the text of a holon.toml. Each error gives the file, the line, the key and the fix."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
    model_validator,
)

from holon_node.core.config import Config, Section, Settings
from holon_node.core.config_text import FILE_BYTES, named_files, normalise
from holon_node.core.errors import HolonError, quoted
from holon_node.core.problems import Doubt, Problem, describe
from holon_node.core.reports import TypedDomain
from holon_node.core.setting_values import SettingValues
from holon_node.core.strict_settings import refuse
from holon_node.core.typed.zones import read_zone
from holon_node.upkeep.holons.config_places import Places
from holon_node.upkeep.holons.controls import Controls, Location, with_kind
from holon_node.upkeep.holons.setting_reader import SettingReader
from holon_node.upkeep.holons.setting_references import References
from holon_protocol import limits
from holon_protocol.charters import Accountabilities, Charter, Purpose
from holon_protocol.encoding import encode
from holon_protocol.values import Text

ConfigText = Annotated[Text, Field(max_length=FILE_BYTES, description="The text of a holon.toml")]
ConfigFiles = Annotated[
    dict[Text, Annotated[Text, Field(max_length=FILE_BYTES)]],
    Field(max_length=256, description="The text of each file that it names"),
]

CHARTER_BYTES = limits.CARD_BYTES - 2 * limits.SEAT_BYTES  # the rest of a card takes less than that

_SHOWN = 10


_OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class CharterSettings(Settings):
    purpose: Purpose = ""
    domains: Annotated[tuple[TypedDomain, ...], Field(max_length=32), _OneOrMany] = ()
    accountabilities: Annotated[Accountabilities, _OneOrMany] = ()
    publish: bool = False

    @property
    def charter(self) -> Charter:
        domains = tuple(dict.fromkeys(self.domains))
        return Charter(purpose=self.purpose, domains=domains, accountabilities=self.accountabilities)

    @model_validator(mode="after")
    def _fits_on_a_card(self) -> Self:
        if len(encode(self.charter.plain())) > CHARTER_BYTES:
            raise ValueError(f"a charter may take {CHARTER_BYTES >> 10} KiB in all; shorten it")
        return self


class _File(Settings):
    timezone: Annotated[str, Field(max_length=100), AfterValidator(read_zone)] = "UTC"
    charter: CharterSettings = CharterSettings()


class _Declarations(Settings):
    """The tables that are needed to read `[settings]`, which the other tables may then refer to."""

    model_config = ConfigDict(extra="ignore")

    controls: Controls = Field(default_factory=Controls)
    location: Location = Field(default_factory=Location)


class InvalidConfig(HolonError):
    """Its text names the first few problems. An editor, which can show them all, reads the attributes."""

    errors: tuple[Problem, ...] = ()  # none if the text is not TOML
    doubts: tuple[Problem, ...] = ()
    line: int | None = None  # where it stops being TOML


@dataclass(frozen=True)
class Parsed:
    config: Config
    charter: CharterSettings
    warnings: tuple[str, ...] = ()  # its doubts, and the faults that the configuration before it had too
    doubts: tuple[Problem, ...] = ()  # the same, uncut and with their keys

    @property
    def text(self) -> str:
        return self.config.text

    @property
    def values(self) -> dict[str, Any]:
        """Those that the file sets, in their clean form."""
        return self.config.values

    @property
    def files(self) -> dict[str, str]:
        return self.config.files


def parse(
    text: str,
    file: str,
    sections: Mapping[str, Section[Any]],
    files: Mapping[str, str] | None = None,
    *,
    replacing: Config | None = None,
) -> Parsed:
    """A validator has a context only here, and so can leave out its slow checks when values are read back.

    An earlier version took some faults that this one refuses. So that they do not stand in the way of another
    change, those that `replacing` already has are only warnings.
    """
    text, files = normalise(text), files or {}
    model = file_model(tuple(sections.values()))
    references = None
    try:
        document = tomllib.loads(text)
        references = References(document, _read_settings(document), sections)
        # It is validated once for each of several values of a setting that varies. The first is stored.
        settings, *_ = (
            model.model_validate(each, context={"files": files, "document": each})
            for each in references.documents()
        )
    except tomllib.TOMLDecodeError as error:
        raise _syntax_error(error, text, file) from None
    except ValidationError as error:
        problems = map(_placed, describe(error, model))
        raise _refusal(map(references.explained, problems) if references else problems, text, file) from None
    except (RecursionError, ValueError):
        raise InvalidConfig(
            "invalid", f"{file}: a value is nested too deeply or is too long.", "Simplify it."
        ) from None
    values = settings.model_dump(mode="json", exclude_unset=True)
    named = {name: files[name] for name in named_files(document)}
    config = Config(text=text, values=values, files=named, references=references.placed(values))
    faults = faults_in(config, sections)
    known = set(map(_identity, faults_in(replacing, sections))) if faults and replacing else set()
    new = [each for each in faults if not isinstance(each, Doubt) and _identity(each) not in known]
    doubts = tuple(dict.fromkeys(each for each in (*faults, *references.doubts) if each not in new))
    if new:
        raise _refusal(new, text, file, doubts)
    return Parsed(config, settings.charter, _lines(doubts, text, file), doubts)


def _read_settings(document: dict[str, Any]) -> SettingValues:
    """Puts the clean `[settings]` into the document, and each control's type."""
    written, controls = document.get("settings", {}), document.get("controls", {})
    if not isinstance(written, dict):
        refuse([Problem(("settings",), "this must be a table of keys and values")])
    for name in controls if isinstance(controls, dict) else ():
        controls[name] = with_kind(controls[name], written.get(name), written)
    declared = _Declarations.model_validate(document)
    has_place = declared.location.latitude is not None
    written.update(SettingReader(written, declared.controls.tables, has_place).read())
    return SettingValues({"settings": written, **declared.model_dump(mode="json")})


def faults_in(config: Config, sections: Mapping[str, Section[Any]]) -> list[Problem]:
    """What is well-formed, and yet cannot work."""
    found = (each for section in sections.values() if section.faults for each in section.faults(config))
    return list(dict.fromkeys(found))


def _identity(fault: Problem) -> tuple[object, ...]:
    """What stays the same when a track or a line of code is added above it, or its hint changes."""
    cause = re.sub(r"line \d+", "", fault.text.partition(". ")[0])
    return *(key for key in fault.path if isinstance(key, str)), cause


def _lines(problems: Sequence[Problem], text: str, file: str) -> tuple[str, ...]:
    if not problems:
        return ()
    places = Places(text)
    shown = ((each, places.line_of(each.path)) for each in problems[:_SHOWN])
    return tuple(f"{file}{f':{line}' if line else ''}: {each.key}: {each.sentence}" for each, line in shown)


def _refusal(
    problems: Iterable[Problem], text: str, file: str, doubts: tuple[Problem, ...] = ()
) -> InvalidConfig:
    errors = tuple(dict.fromkeys(problems))
    refusal = InvalidConfig("invalid", "\n".join(_lines(errors, text, file)))
    refusal.errors, refusal.doubts = errors, doubts
    return refusal


@cache
def file_model(sections: tuple[Section[Any], ...]) -> type[_File]:
    fields: dict[str, Any] = {each.name: (each.model, Field(default_factory=each.model)) for each in sections}
    return create_model("HolonToml", __base__=_File, **fields)


def _placed(problem: Problem) -> Problem:
    """A `timezone` at the end of a file falls into its last table. Says so, and suggests no `timeout`."""
    if problem.path[-1:] == ("timezone",) and problem.text.startswith("unknown key"):
        return Problem(problem.path, "this key belongs at the top, above every table.")
    return problem


def _syntax_error(error: tomllib.TOMLDecodeError, text: str, file: str) -> InvalidConfig:
    lines = text.rstrip("\n").split("\n")
    place = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)", str(error))
    number = min(int(place[1]), len(lines)) if place and place[1] else len(lines)
    line, cause = lines[number - 1].strip(), str(error)[: place.start() if place else None]
    if re.search("[\u2018\u2019\u201c\u201d\u201e]", line):
        fix = 'Use straight quotes ("), not curly ones.'
    elif line.startswith("```"):
        fix = "Delete the lines of backticks: they belong to the page that this was copied from."
    elif "twice" in cause or "overwrite" in cause:
        fix = "It is set twice: keep one."
    elif "\\" in line:
        fix = "Double each backslash, or put the text in single quotes."
    elif bare := re.fullmatch(r"([\w.-]{1,60}) *= *([+-]?\d[^\"'#\[\]{}=]{0,40}?) *(#.*)?", line):
        pointed = re.sub(r"^([+-]?\d+),(\d{1,2}|\d{4,})$", r"\1.\2", bare[2])
        written = pointed if pointed != bare[2] else f'"{bare[2]}"'
        fix = (
            f"Write {bare[1]} = {written}: text and durations go in quotes, and a number has a decimal point."
        )
    else:
        fix = 'Write key = "value": text and durations go in quotes, and lists in [ ].'
    refusal = InvalidConfig("invalid", f"{file}:{number}: {cause} in {quoted(line)}.", fix)
    refusal.line = number
    return refusal
