"""The tables `[settings]`, `[controls]` and `[location]`, and how a control reads a value."""

import difflib
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from holon_node.core.config import Config, Section, Settings
from holon_node.core.durations import clean_duration, duration_ms
from holon_node.core.errors import quoted
from holon_node.core.problems import Problem
from holon_node.core.setting_values import is_steps, referred
from holon_node.core.strict_settings import Strict, check_name, refuse, suggest
from holon_node.core.times_of_day import read_time_of_day
from holon_node.core.typed.amounts import read_number, read_whole, read_yes_no
from holon_node.core.typed.names import matching
from holon_protocol.values import Text, check_text

CONTROLS_AT_MOST = 256
TEXT_CHARACTERS = 2000
LIST_ITEMS = 64

Kind = Literal["number", "whole", "yes-no", "duration", "time", "text", "list"]
Scalar = bool | int | float | str

_OTHER_NAMES = {"integer": "whole", "int": "whole", "float": "number", "string": "text"}
_OTHER_NAMES |= {"boolean": "yes-no", "bool": "yes-no", "choice": "text"}


def _usual_kind(given: Any) -> Any:
    return _OTHER_NAMES.get(word := given.strip().lower(), word) if isinstance(given, str) else given


SettingName = Annotated[str, AfterValidator(check_name)]


class Control(Strict):
    """Declares a setting, so that its value is checked and an operator may change it."""

    label: Annotated[Text, Field(max_length=200)] = ""
    type: Annotated[Kind, BeforeValidator(_usual_kind)] = "number"  # `with_kind` fills it in
    unit: Annotated[Text, Field(max_length=20)] = ""
    range: tuple[float | str, float | str] | None = None
    choices: Annotated[tuple[Scalar, ...], Field(max_length=LIST_ITEMS)] = ()
    optional: bool = False  # the setting may be left out until somebody sets it
    difference: bool = False  # it is a number of degrees and not a temperature, so 9 °F is 5 °C

    @model_validator(mode="before")
    @classmethod
    def _has_two_bounds(cls, given: Any) -> Any:
        if isinstance(given, dict) and (bounds := given.get("range")) is not None:
            is_pair = isinstance(bounds, list | tuple) and len(bounds) == 2
            if not is_pair or not all(type(each) in (int, float, str) for each in bounds):
                refuse([Problem(("range",), "give the lowest and the highest value, like [0, 100]")])
        return given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.unit and self.type not in ("number", "whole"):
            refuse([Problem(("unit",), f"only a number has a unit, and the type is {self.type}")])
        try:
            low, high = self._bounds()
            if low > high:
                raise ValueError("give the lowest value first")
        except ValueError as error:
            refuse([Problem(("range",), str(error))])
        try:
            for each in self.choices:
                self._read_one(each)
        except ValueError as error:
            refuse([Problem(("choices",), str(error))])
        return self

    def _bounds(self) -> tuple[float, float]:
        """Those of a duration are in milliseconds."""
        if self.range is None:
            return -math.inf, math.inf
        if self.type in ("number", "whole"):
            low, high = (read_number(each, self.unit, difference=self.difference) for each in self.range)
        elif self.type == "duration":
            low, high = (duration_ms(_duration(each)) for each in self.range)
        else:
            raise ValueError(f"only a number or a duration has a range, and the type is {self.type}")
        return low, high

    def read(self, given: Any) -> Any:
        """The clean form of a value, as a person typed it or as TOML gave it. Raises ValueError."""
        if self.type != "list":
            return self._chosen(given)
        items = (
            given if isinstance(given, list) else [each for each in _text(given).split(",") if each.strip()]
        )
        if len(items) > LIST_ITEMS:
            raise ValueError(f"a list may have {LIST_ITEMS} items")
        return [self._chosen(each) for each in items]

    def _chosen(self, given: Any) -> Scalar:
        value = self._read_one(given)
        if not self.choices:
            return value
        for choice in map(self._read_one, self.choices):
            if choice == value or (isinstance(value, str) and matching(value, [str(choice)])):
                return choice
        names = [str(each) for each in self.choices]
        raise ValueError(f"{quoted(str(given))} is not a choice. {suggest(str(value), names, 'choices')}")

    def _read_one(self, given: Any) -> Scalar:
        if isinstance(given, dict | list):
            steps = 'or steps like [{ from = "06:00", value = 22 }, { from = "20:00", value = 16 }]'
            raise ValueError(f"give one value, {steps}")
        within = self._bounds() if self.range else None
        match self.type:
            case "number":
                return read_number(given, self.unit, within, difference=self.difference)
            case "whole":
                return read_whole(given, self.unit, within)
            case "yes-no":
                return read_yes_no(given)
            case "time":
                return str(read_time_of_day(given))
            case "duration":
                duration = _duration(given)
                if self.range and within and not within[0] <= duration_ms(duration) <= within[1]:
                    raise ValueError(f"it must be from {self.range[0]} to {self.range[1]}")
                return duration
        return _text(given)


def _duration(given: Any) -> str:
    if not isinstance(given, str):
        raise ValueError('give the unit too, in quotes, like "90s", "5m" or "2 hours"')
    return clean_duration(given)


def _text(given: Any) -> str:
    if not isinstance(given, str):
        raise ValueError("this must be text; put it in quotes")
    if len(given) > TEXT_CHARACTERS:
        raise ValueError(f"a text may have {TEXT_CHARACTERS:,} characters")
    return check_text(given.strip())


def with_kind(control: Any, value: Any, settings: Mapping[str, Any]) -> Any:
    """A control that names no type gets the one that its other keys or its setting's value suggest."""
    if not isinstance(control, dict) or "type" in control:
        return control
    for _ in range(8):  # down to a plain value, without following a circle for ever
        if is_steps(value):
            value = next(each for each in value if isinstance(each, dict)).get("value")
        value = settings.get(referred(value) or "", value)
    bounds, choices = control.get("range"), control.get("choices")
    if isinstance(choices, list) and choices and not isinstance(value, list):
        value = choices[0]
    if control.get("unit"):
        kind = "number"
    elif isinstance(bounds, list):
        kind = "duration" if all(map(_is_duration, bounds)) else "number"
    elif isinstance(value, str):
        kind = "duration" if _is_duration(value) else "time" if _is_time(value) else "text"
    else:
        kind = {"bool": "yes-no", "list": "list", "time": "time"}.get(type(value).__name__, "number")
    return {**control, "type": kind}


def _is_duration(value: Any) -> bool:
    try:
        return bool(_duration(value))
    except ValueError:
        return False


def _is_time(text: str) -> bool:
    return re.fullmatch(r"\d\d?:\d\d|sun(rise|set)( ?[+-].+)?", text) is not None


class OwnSettings(Settings):
    """The owner's numbers and words, under any keys, which tracks read as `settings`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[SettingName, JsonValue] = Field(init=False)


class Controls(Settings):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[SettingName, Control] = Field(init=False)

    @model_validator(mode="after")
    def _are_few(self) -> Self:
        if len(self.tables) > CONTROLS_AT_MOST:
            raise ValueError(f"a holon may have {CONTROLS_AT_MOST} controls; remove some")
        return self

    @property
    def tables(self) -> dict[str, Control]:
        return self.__pydantic_extra__


class Location(Strict):
    """Where the holon is, for sunrise and sunset. It is sent to nobody."""

    latitude: Annotated[float, BeforeValidator(lambda given: read_number(given, "°N", (-90, 90)))] | None = (
        None
    )
    longitude: (
        Annotated[float, BeforeValidator(lambda given: read_number(given, "°E", (-180, 180)))] | None
    ) = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("give both latitude and longitude")
        return self


def _unused(config: Config) -> Iterator[Problem]:
    """A setting that nothing uses, and whose name is nearly that of a control, is a slip of the pen."""
    controls = config.settings.controls
    words = Counter(re.findall(r"[\w-]+", "\n".join([config.text, *config.files.values()])))
    for name in config.settings.written:
        if name not in controls and words[name] == 1:
            # Code may make up names such as bed1 and bed2.
            others = [each for each in controls if re.sub(r"\d", "", each) != re.sub(r"\d", "", name)]
            if near := difflib.get_close_matches(name.lower(), others, n=1, cutoff=0.85):
                yield Problem(("settings", name), f"nothing uses this setting. Did you mean {near[0]}?")


SETTINGS = Section("settings", OwnSettings, faults=_unused)
CONTROLS = Section("controls", Controls)
LOCATION = Section("location", Location)
