"""Converts between A2A's parts and what a task's move carries: text, data and files."""

import mimetypes
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from holon_node.automation.a2a_format.objects import Part
from holon_protocol import limits
from holon_protocol.attachments import NAME_BYTES

# Python's own table, not the machine's: that one would be read from disk, and differ between nodes.
_MEDIA_TYPES = mimetypes.MimeTypes()


@dataclass(frozen=True)
class File:
    name: str
    content: bytes
    media_type: str = ""  # guessed from the name, if empty


@dataclass(frozen=True)
class Contents:
    text: str
    data: Any  # None without a data part, and a list if there are several
    files: list[File]
    links: list[Part]  # the files that are given by URL. Nothing here fetches them


def read_parts(parts: Sequence[Part]) -> Contents:
    data = [_with_whole_numbers(each.data) for each in parts if each.data is not None]
    files: dict[str, File] = {}
    for part in parts:
        if part.raw is not None:
            name = _file_name(part, files)
            files[name] = File(name, part.raw, part.media_type)
    return Contents(
        text="\n".join(each.text for each in parts if each.text),
        data=data[0] if len(data) == 1 else data or None,
        files=list(files.values()),
        links=[each for each in parts if each.url],
    )


def write_parts(text: str, data: Any, files: Iterable[File] = ()) -> list[Part]:
    """There is always at least one, as the protocol requires."""
    parts = [Part(text=text)] if text else []
    if data is not None:
        parts.append(Part(data=data, media_type="application/json"))
    for file in files:
        media_type = file.media_type or media_type_of(file.name)
        parts.append(Part(raw=file.content, filename=file.name, media_type=media_type))
    return parts or [Part(text="")]


def media_type_of(name: str) -> str:
    return _MEDIA_TYPES.guess_type(name)[0] or "application/octet-stream"


def _with_whole_numbers(value: Any, depth: int = 0) -> Any:
    """Protobuf keeps every number as a double, so an SDK writes 3 as 3.0."""
    if isinstance(value, float) and value.is_integer() and abs(value) <= limits.COUNT:
        return int(value)
    if isinstance(value, list) and depth < limits.DEPTH:
        return [_with_whole_numbers(each, depth + 1) for each in value]
    if isinstance(value, dict) and depth < limits.DEPTH:
        return {key: _with_whole_numbers(each, depth + 1) for key, each in value.items()}
    return value


def _file_name(part: Part, taken: dict[str, File]) -> str:
    """A valid name with no folder in it, which no earlier file has."""
    name = re.sub(r"[\x00-\x1f\x7f]", "", re.split(r"[/\\]", part.filename)[-1]).strip()
    if name in ("", ".", ".."):
        name = "file" + (_MEDIA_TYPES.guess_extension(part.media_type.partition(";")[0]) or "")
    name = name.encode()[-(NAME_BYTES - 16) :].decode(errors="ignore")  # the end has the extension
    return f"{len(taken) + 1}-{name}" if name in taken else name
