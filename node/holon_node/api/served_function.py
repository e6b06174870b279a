"""Reads a served function's signature as the shape of a task's input and result, and so as a skill."""

import inspect
import io
import json
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from holon_node.api.accepted_inputs import accepted_by
from holon_node.api.sure_inputs import surely_accepted
from holon_node.core.errors import quoted
from holon_node.core.problems import describe
from holon_protocol.skills import DESCRIPTION_CHARACTERS, check_schema_size

# Not a plain Path, which has always been whatever path the peer wrote.
TaskFile = Annotated[Path, "one of the task's files"]

_TEXT_BYTES = 1024 * 1024
_SURE_CHARACTERS = 4096


@cache
def _anything() -> TypeAdapter[Any]:
    return TypeAdapter(Any)  # not at import, where the first adapter is slow to build


class _Published(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # it would only repeat the name

    def default_schema(self, schema: Any) -> dict[str, Any]:
        """Text, or anything that may hold some, could be a key or a path that is not for peers."""
        if isinstance(schema.get("default"), int | float):
            return super().default_schema(schema)
        return self.generate_inner(schema["schema"])


class ServedFunction:
    def __init__(self, function: Callable[..., Any], job_type: type, *, has_own_schema: bool) -> None:
        self.function = function
        is_function = inspect.isroutine(function) or isinstance(function, partial)
        self.body = function if is_function else type(function).__call__
        signature = inspect.signature(function, eval_str=True)
        parameters = signature.parameters.values()
        hints = {each.name: each.annotation for each in parameters if each.annotation is not each.empty}
        if any(each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) for each in parameters):
            raise TypeError("a served function takes named parameters only: no *args, **kwargs or /")
        self.job_names = [each.name for each in parameters if hints.get(each.name) is job_type]
        # What a partial has bound is the program's own choice, and no peer's input may override it.
        fixed = {*self.job_names, *getattr(function, "keywords", ())}
        given = [each for each in parameters if each.name not in fixed]
        self._takes_any_input = has_own_schema and not given
        # By name: whether it takes a list.
        self._file_parameters = {
            each.name: hints[each.name] == list[TaskFile]
            for each in given
            if hints.get(each.name) in (TaskFile, TaskFile | None, list[TaskFile])
        }
        # Aliased, so that a parameter may have a name that pydantic keeps for itself.
        fields: dict[str, Any] = {
            f"p_{each.name}": (
                hints.get(each.name, Any),
                Field(... if each.default is each.empty else each.default, alias=each.name),
            )
            for each in given
        }
        self._input = create_model("Input", __config__=ConfigDict(extra="forbid"), **fields)
        self._sure_inputs = surely_accepted(
            {each.name: hints.get(each.name, Any) for each in given},
            [each.name for each in given if each.default is each.empty],
        )
        self._result = _result_type(self.body, signature)
        self._item = _item_type(signature.return_annotation)

    def description(self) -> str:
        function = self.function
        while isinstance(function, partial):
            function = function.func
        return inspect.cleandoc(function.__doc__ or "")[:DESCRIPTION_CHARACTERS]

    def input_schema(self) -> dict[str, Any] | None:
        if self._takes_any_input or (schema := _schema(TypeAdapter(self._input), "validation")) is None:
            return None
        del schema["title"]
        if required := [name for name in schema.pop("required", ()) if name not in self._file_parameters]:
            schema["required"] = required
        for name, is_list in self._file_parameters.items():
            what = "The task's files" if is_list else "One of the task's files"
            schema["properties"][name]["description"] = f"{what}, by name. By default they go in order."
        return schema

    def accepted_schema(self) -> dict[str, Any] | None:
        if self.input_schema() is None:
            return None
        schema = accepted_by(self._input)
        if required := [name for name in schema.pop("required", ()) if name not in self._file_parameters]:
            schema["required"] = required
        try:
            checked: dict[str, Any] = check_schema_size(schema)
        except ValueError:
            return {}
        return checked

    def sure_inputs(self) -> str | None:
        """A JSON Schema that passes only inputs which `arguments` takes. None if there is no telling."""
        if self._takes_any_input:
            return "{}"
        text = json.dumps(self._sure_inputs, separators=(",", ":"))
        return None if self._sure_inputs is None or len(text) > _SURE_CHARACTERS else text

    def result_schema(self) -> dict[str, Any] | None:
        return _schema(self._result, "serialization")

    def arguments(self, input: Any, file_names: Sequence[str]) -> dict[str, Any]:
        """Raises ValueError if the input does not fit. A task's file is still only its name."""
        if self._takes_any_input:
            return {}
        if isinstance(given := {} if input is None else input, dict):
            given = self._files_for(given, file_names) | given
        try:
            checked = self._input.model_validate(given)
        except ValidationError as error:
            problems = describe(error, self._input)[:5]
            texts = (
                f"{each.key}: attach a file."
                if each.key in self._file_parameters
                else f"{each.key}: {each.text}"
                for each in problems
            )
            raise ValueError(" ".join(texts)) from None
        return {name.removeprefix("p_"): value for name, value in checked}

    def _files_for(self, given: dict[str, Any], file_names: Sequence[str]) -> dict[str, Any]:
        named = [each for name in self._file_parameters for each in _listed(given.get(name))]
        if unknown := [each for each in named if each is not None and each not in file_names]:
            raise ValueError(f"the task has no file {quoted(str(unknown[0]))}.")
        spare = [each for each in file_names if each not in named]
        found: dict[str, Any] = {}
        for name, is_list in sorted(self._file_parameters.items(), key=lambda each: each[1]):
            if name not in given and (spare or is_list):
                found[name], spare = (spare, []) if is_list else (spare[0], spare[1:])
        return found

    def is_file(self, parameter: str) -> bool:
        return parameter in self._file_parameters

    def takes_files(self) -> bool:
        return bool(self._file_parameters)

    def with_files(self, arguments: dict[str, Any], saved: Sequence[Path]) -> dict[str, Any]:
        """The arguments, with each name of a task's file replaced by where that has been saved."""
        places = {Path(each.name): each for each in saved}

        def placed(value: Any) -> Any:
            return [placed(each) for each in value] if isinstance(value, list) else places.get(value, value)

        return arguments | {name: placed(arguments[name]) for name in self._file_parameters}

    def checked_result(self, result: Any) -> Any:
        return self._result.validate_python(result)

    def checked_item(self, item: Any) -> Any:
        """For a value that a plain generator yields."""
        return self._item.validate_python(item)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _result_type(body: Callable[..., Any], signature: inspect.Signature) -> TypeAdapter[Any]:
    returns = signature.return_annotation
    if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
        returned = get_args(returns)[2:] if get_origin(returns) is Generator else ()
        returns = returned[0] if returned and returned[0] not in (None, type(None)) else Any
    with suppress(PydanticUserError):  # such as an open file's type
        return TypeAdapter(Any if returns is signature.empty else returns)
    return _anything()


def _item_type(returns: Any) -> TypeAdapter[Any]:
    if get_origin(returns) in (Generator, Iterator, Iterable, list) and get_args(returns):
        with suppress(PydanticUserError):
            return TypeAdapter(get_args(returns)[0])
    return _anything()


def _schema(shape: TypeAdapter[Any], mode: Literal["validation", "serialization"]) -> dict[str, Any] | None:
    """None if JSON Schema cannot say it, or it is too large to publish. The function serves all the same."""
    try:
        return check_schema_size(shape.json_schema(mode=mode, schema_generator=_Published)) or None
    except (PydanticUserError, ValueError):
        return None


def is_named_in(path: Path, said: Any) -> bool:
    """Whether `said` holds any path, or text that is in the file's name or names a folder above it."""
    if isinstance(said := _opened(said), Path):
        return True
    if isinstance(said, str):
        names = {each.casefold() for each in (*path.parts, path.stem)} - {path.anchor}
        parts = Path(said.strip().casefold()).parts
        return any(each in names or (len(each) > 2 and each in path.stem.casefold()) for each in parts)
    inner = [*said, *said.values()] if isinstance(said, dict) else said if isinstance(said, list) else ()
    return any(is_named_in(path, each) for each in inner)


def split_files(value: Any, may_send: Callable[[Path], bool]) -> tuple[Any, list[Any]]:
    """The value as JSON, with each file in it replaced by its name; and those files, for `files=`."""
    if isinstance(value, bytes | bytearray):
        with suppress(UnicodeDecodeError):
            if len(value) <= _TEXT_BYTES:
                return value.decode(), [("result.txt", bytes(value))]
        return "result.bin", [("result.bin", bytes(value))]
    files: list[Any] = []

    def take(file: Any) -> Any:
        # Path.is_file raises for a name that is too long.
        if isinstance(file, Path) and not (os.path.isfile(file) and may_send(file)):  # noqa: PTH113
            return file
        known = file if isinstance(file, Path) else getattr(file, "name", None)
        name = Path(known).name if isinstance(known, str | Path) else "result.bin"
        files.append((name, file.getvalue() if isinstance(file, io.BytesIO) else file))
        return name

    opened = _opened(value)
    replaced = _replace_files(opened, take)
    # NaN is kept, to be refused, where the default would turn it into null.
    return to_jsonable_python(replaced if files else value, inf_nan_mode="constants"), files


def _opened(value: Any) -> Any:
    """Models and dataclasses as dicts. Containers are opened here, as pydantic would read a file's lines."""
    if isinstance(value, dict):
        return {key: _opened(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_opened(each) for each in value]
    is_model = hasattr(value, "__pydantic_serializer__") or hasattr(value, "__dataclass_fields__")
    return _anything().dump_python(value, by_alias=True) if is_model else value


def _replace_files(value: Any, replace: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _replace_files(each, replace) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_replace_files(each, replace) for each in value]
    return replace(value) if isinstance(value, Path | io.BufferedIOBase | io.RawIOBase) else value
