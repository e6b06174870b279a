"""What a plugin says of itself: its functions, its handlers, what it needs and what it persists."""

import difflib
import json
import keyword
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from holon_plugins import limits
from holon_plugins.errors import Failure
from holon_plugins.shapes import Mismatch, Shape, check

Effect = Literal["read", "idempotent", "once"]
Trigger = Literal["start", "interval", "timer", "data"]

# Python callers put their positional arguments under this key.
POSITIONAL = "*"


def _check_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier() and len(name) <= 64):
        raise ValueError(f"{name[:70]!r} is not a name; use up to 64 ASCII letters, digits and _")
    return name


def _check_callable(name: str) -> str:
    if name.startswith("_") or keyword.iskeyword(name):
        raise ValueError(f"callers could not write {name!r}; choose another name")
    return name


Name = Annotated[str, AfterValidator(_check_name)]
Doc = Annotated[str, Field(max_length=4000)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Parameter(_Part):
    name: Name
    type: Shape
    required: bool = True
    default: Any = None

    def __str__(self) -> str:
        return f"{self.name}: {self.type}" + ("" if self.required else f" = {self.default!r}")


class Function(_Part):
    name: Annotated[Name, AfterValidator(_check_callable)]
    effect: Effect
    doc: Doc = ""
    parameters: Annotated[tuple[Parameter, ...], Field(max_length=32)]
    result: Shape
    open: bool = False  # it also takes named arguments that it does not list

    @property
    def signature(self) -> str:
        parameters = [*map(str, self.parameters), *(["**more"] if self.open else [])]
        return f"{self.name}({', '.join(parameters)}) -> {self.result}"

    def bind(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments by name, checked."""
        known = {each.name: each for each in self.parameters}
        try:
            arguments = by_name(given, list(known))
            for name, value in arguments.items():
                if name not in known and not self.open:
                    raise Mismatch(f"there is no parameter {name[:64]!r}{did_you_mean(name, list(known))}")
                check(known[name].type if name in known else Shape(), value, name[:64])
            if missing := [name for name, each in known.items() if each.required and name not in arguments]:
                raise Mismatch(f"{', '.join(missing)} must be given")
        except ValueError as error:
            raise Failure("invalid", f"{error}. The signature is {self.signature}.") from None
        return arguments


class Handler(_Part):
    name: Name
    on: Trigger
    seconds: Annotated[float, Field(ge=0.1, le=366 * 86_400)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.on == "interval") != (self.seconds is not None):
            raise ValueError("an interval handler has `seconds`, and no other has")
        return self


class Need(_Part):
    grant: Annotated[str, Field(max_length=300)]
    why: Annotated[str, Field(max_length=300)] = ""


class Surface(_Part):
    title: Annotated[str, Field(min_length=1, max_length=40)]
    page: Annotated[str, Field(max_length=limits.PAGE_CHARACTERS)]
    functions: Annotated[tuple[Name, ...], Field(max_length=100)] = ()  # that the page may call


class Manifest(_Part):
    doc: Doc = ""
    functions: Annotated[tuple[Function, ...], Field(max_length=100)] = ()
    handlers: Annotated[tuple[Handler, ...], Field(max_length=16)] = ()
    needs: Annotated[tuple[Need, ...], Field(max_length=32)] = ()
    persists: Doc = ""
    surface: Surface | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [each.name for each in self.functions] + [each.name for each in self.handlers]
        offered = {each.name for each in self.functions}
        if self.surface and (missing := [each for each in self.surface.functions if each not in offered]):
            raise ValueError(f"its surface names {missing[0]}, which is not marked with @function")
        if len(set(names)) < len(names):
            raise ValueError("two functions or handlers have the same name")
        for trigger in ("start", "timer", "data"):
            if sum(each.on == trigger for each in self.handlers) > 1:
                raise ValueError(f"it may have only one {trigger} handler")
        return self

    def function(self, name: str) -> Function:
        for each in self.functions:
            if each.name == name:
                return each
        names = [each.name for each in self.functions]
        offered = f"Its functions are: {', '.join(names) or 'none'}."
        raise Failure("invalid", f"It has no function {name[:64]!r}{did_you_mean(name, names)}. {offered}")

    def handler(self, on: Trigger) -> Handler | None:
        return next((each for each in self.handlers if each.on == on), None)


def read_manifest(described: Any) -> Manifest:
    if len(text := json.dumps(described)) > limits.MANIFEST_BYTES:
        raise Failure(
            "invalid", f"Its manifest is larger than {limits.MANIFEST_BYTES >> 10} KiB. Split it up."
        )
    try:
        manifest = Manifest.model_validate_json(text)  # as it will be read back, with the same limit on depth
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part)[:40] for part in first["loc"][:6])
        problem = first["msg"].removeprefix("Value error, ")
        raise Failure("invalid", f"Its manifest is wrong{place and ' at '}{place}: {problem}.") from None
    if not (manifest.functions or manifest.handlers or manifest.surface):
        raise Failure("invalid", 'It offers nothing; mark a function with @function(effect="read"), say.')
    return manifest


def by_name(given: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Gives positional arguments their names. Raises ValueError."""
    arguments = dict(given)
    positional = arguments.pop(POSITIONAL, [])
    if not isinstance(positional, list) or len(positional) > len(names):
        raise ValueError(f"it takes at most {len(names)} positional arguments")
    for name, value in zip(names, positional, strict=False):
        if name in arguments:
            raise ValueError(f"{name} is given twice")
        arguments[name] = value
    return arguments


def did_you_mean(typed: str, known: Sequence[str]) -> str:
    near = difflib.get_close_matches(typed[:100], known, n=1)
    return f" (did you mean {near[0]}?)" if near else ""
