"""What a template asks, and how an answer, typed or given as JSON, becomes a value."""

import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from holon_node.core.config import Settings
from holon_node.core.durations import clean_duration
from holon_node.core.errors import quoted
from holon_node.core.setting_types import SecretName
from holon_node.core.typed import units
from holon_node.core.typed.amounts import read_number, read_yes_no
from holon_node.core.typed.clock import as_clock, read_clock
from holon_node.core.typed.names import matching
from holon_node.core.typed.urls import read_url
from holon_node.core.typed.zones import read_zone
from holon_protocol.values import Text, check_text

ANSWER_CHARACTERS = 16_384

Key = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
Scalar = bool | int | float | str
Answer = Scalar | list[str] | dict[str, Scalar]

_INNER_COMMA = "\ue000"  # stands in for a comma between digits, while commas separate the pairs

# An answer says which device it is and how to read it, in any dialect's keys. It can set none of these.
DEVICE_LIMITS = frozenset(
    {"unit", "calibrate", "range", "error_values", "stale_after", "stuck_after"}
    | {"safe", "max_on", "max_per_day", "rest", "confirm_within"}
    | {"interlock", "while_open", "only_while", "needs", "fallback"}
)
_NOT_TEXT = (
    "manual",
    "scale",
    "offset",
    "sleeps",
    "binary",
    "relay",
    "timer",
    "gpio",
    "active_low",
    "position",
)


def is_yes(value: object) -> bool:
    return value is not None and value is not False


class Question(Settings):
    ask: Annotated[Text, Field(min_length=1, max_length=500)]
    type: Literal[
        "text",
        "number",
        "yes-no",
        "duration",
        "time",
        "timezone",
        "list",
        "secret",
        "keys",
        "sensor",
        "output",
    ] = "text"
    default: Answer | None = None
    optional: bool = False
    advanced: bool = False  # only --set changes it
    when: Key | None = None  # it applies only if that earlier question is answered, and not with a no
    example: Annotated[Text, Field(max_length=200)] = ""
    choices: tuple[str, ...] = ()  # for `keys`, the keys that an answer may set
    starts_with: tuple[Text, ...] = ()  # a text must start with one of these
    range: tuple[float, float] | None = None
    unit: Annotated[Text, Field(max_length=units.LONGEST)] | None = None  # an answer in another is converted
    difference: bool = False  # the number is a width, such as a band of 2 °C, which is 3.6 °F
    secret: SecretName | None = None  # what the secret is called, if not the key in capitals

    @model_validator(mode="after")
    def _can_be_answered(self) -> Self:
        if self.type == "keys" and not self.choices:
            raise ValueError("list in choices the keys that an answer may set")
        if self.advanced and self.default is None and not self.optional:
            raise ValueError("nobody is asked an advanced question, so give it a default")
        if self.default is not None:
            if self.type == "secret":
                raise ValueError("a secret can have no default")
            self.read(self.default)
        return self

    @property
    def wanted_unit(self) -> str | None:
        """Without `unit`, it is the one that ends the question, as in "Water below, in %"."""
        named = self.ask.rstrip(".?").rpartition(", in ")[2]
        return self.unit or (named if units.is_known(named) else None)

    @property
    def wants_address(self) -> bool:
        return str(self.example or self.default).startswith(("http://", "https://"))

    def answered(self, given: Any) -> Answer | None:
        """None if it may go unanswered, and does. Raises ValueError."""
        if given is not None and str(given).strip():
            return self.read(given)
        if self.optional:
            return None
        like = f", like {self.example}" if self.example else ""
        raise ValueError(f"it needs an answer. {self.ask.rstrip('.?')}{like}")

    def read(self, given: Any) -> Answer:
        """Raises ValueError."""
        if len(str(given)) > ANSWER_CHARACTERS:
            raise ValueError(f"an answer may have {ANSWER_CHARACTERS:,} characters")
        return _READERS[self.type](self, given)


def _text(question: Question, given: Any) -> str:
    if not isinstance(given, str):
        raise ValueError("this must be text")
    text = check_text(given if question.type == "secret" else given.strip())
    if question.wants_address and "://" not in text:
        try:
            text = read_url(text, question.example or str(question.default))
        except ValueError:
            if question.starts_with:  # else the template may take a word, such as "none"
                raise
    if question.starts_with and not text.startswith(question.starts_with):
        raise ValueError(f"it must start with {' or '.join(question.starts_with)}")
    if not question.choices:
        return text
    if chosen := matching(text, question.choices):
        return chosen[0]
    raise ValueError(f"{quoted(text)} is not one of {', '.join(question.choices)}")


def _number(question: Question, given: Any) -> int | float:
    return read_number(given, question.wanted_unit, question.range, difference=question.difference)


def _list(question: Question, given: Any) -> list[str]:
    items = given if isinstance(given, list) else str(given).split(",")
    return [text for each in items if (text := _text(question, each))]


def _keys(question: Question, given: Any) -> dict[str, Scalar]:
    pairs = given if isinstance(given, dict) else _typed_pairs(str(given), question.type == "keys")
    if not pairs:
        raise ValueError(f"write it like {question.example or 'KEY=VALUE KEY=VALUE'}")
    for key, value in pairs.items():
        if question.choices and key not in question.choices:
            raise ValueError(f"{quoted(key)} cannot be set here; choose from {', '.join(question.choices)}")
        if not question.choices and (key in DEVICE_LIMITS or not re.fullmatch(r"[a-z][a-z0-9_]*", key)):
            raise ValueError(f"{quoted(key)} cannot be set here; give the keys that `sensors --scan` shows")
        if not isinstance(value, Scalar):
            raise ValueError(f"{key} must be text, a number, true or false")
        check_text(str(value))
    return pairs


def _typed_pairs(text: str, guess: bool) -> dict[str, Scalar]:
    """`gpio=17 active_low=true`, or the same as TOML writes it. Empty if it is neither."""
    text = text.rpartition("when a template asks:")[2]  # the whole line of `sensors --scan`
    text = re.sub(r"(?<=\d),(?=\d)", _INNER_COMMA, text)
    lexer = shlex.shlex(re.sub("[\u201c\u201d\u201e]", '"', text), punctuation_chars="=")
    lexer.whitespace += ",\u00a0"
    lexer.whitespace_split, lexer.commenters = True, ""
    words = [word.replace(_INNER_COMMA, ",") for word in lexer]
    if len(words) % 3 or set(words[1::3]) != {"="} or len(set(words[::3])) < len(words) / 3:
        return {}
    pairs = zip(map(str.lower, words[::3]), words[2::3], strict=True)
    return {key: _typed_value(word, guess or key in _NOT_TEXT) for key, word in pairs}


def _typed_value(word: str, guess: bool) -> Scalar:
    if word[0] in "\"'":
        return word[1:-1]
    if not guess:  # a device may well be called 007
        return word
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    with suppress(ValueError):
        return read_number(word)
    return word


_READERS: dict[str, Callable[[Question, Any], Answer]] = {
    "text": _text,
    "secret": _text,
    "number": _number,
    "yes-no": lambda _, given: read_yes_no(given),
    "duration": lambda _, given: clean_duration(str(given)),
    "time": lambda _, given: as_clock(read_clock(given)),
    "timezone": lambda _, given: read_zone(str(given)),
    "list": _list,
    "keys": _keys,
    "sensor": _keys,
    "output": _keys,
}
