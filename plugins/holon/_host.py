"""Calls the host, with JSON both ways."""

import dataclasses
import datetime
import io
import json
import sys
from collections.abc import Callable
from typing import Any

# Small enough that the host can stop a flood long before it has all been copied.
_PRINT_CHARACTERS = 16_384


class HolonError(Exception):
    """The host refused a call, or the call failed. `code` says which way."""

    __module__ = "holon"

    def __init__(self, message: str, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code


class Denied(HolonError):
    """The call needs a grant that the owner has not given."""

    __module__ = "holon"


class PluginError(HolonError):
    """The plugin that was called raised an exception, or was stopped."""

    __module__ = "holon"


class Record(dict[str, Any]):
    """A dict whose keys also read as attributes."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no {name!r}; the keys are {', '.join(self)}") from None


def plain(value: Any) -> Any:
    """The JSON form of what `json` does not know."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, set | frozenset):
        return sorted(value, key=lambda each: (type(each).__name__, each))
    raise TypeError(f"{type(value).__name__} is not JSON data; use text, numbers, lists and dicts")


encode = json.JSONEncoder(default=plain, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode
read_records = json.JSONDecoder(object_hook=Record).decode

_ERRORS = {"denied": Denied, "plugin": PluginError}


def well_formed(text: str) -> str:
    """A lone surrogate cannot cross as a WIT string: the attempt would end the instance."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _no_host(name: str, arguments: str) -> str:
    raise RuntimeError(f"{name} needs a holon. In a test, call it inside `with holon.testing.FakeHolon():`.")


# Takes a function's name and its arguments, and gives the answer. A test's fake puts itself here.
transport: Callable[[str, str], str] = _no_host
if sys.platform == "wasi":
    from wit_world.imports import host

    transport = host.call


def call(name: str, arguments: dict[str, Any], *, records: bool = False) -> Any:
    answer = (read_records if records else json.loads)(transport(name, well_formed(encode(arguments))))
    if "error" in answer:
        error = answer["error"]
        raise _ERRORS.get(error["code"], HolonError)(error["message"], error["code"])
    return answer["value"]


def sleep(seconds: float) -> None:
    """Waits, using no CPU. The wait counts against the time limit."""
    call("sleep", {"seconds": seconds})


class Printer(io.TextIOBase):
    """Hands each line to the host at once, so that it survives whatever ends the instance."""

    encoding = "utf-8"
    _unsent = ""

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        self._unsent += text
        if "\n" in text or len(self._unsent) >= _PRINT_CHARACTERS:
            self.flush()
        return len(text)

    def flush(self) -> None:
        text, self._unsent = self._unsent, ""
        for start in range(0, len(text), _PRINT_CHARACTERS):
            call("print", {"text": text[start : start + _PRINT_CHARACTERS]})
