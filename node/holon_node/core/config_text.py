"""Reads a holon.toml in any encoding that editors save. The CLI imports this, so it has no heavy imports."""

import codecs
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from holon_node.core.errors import HolonError, os_error_as

FILE_NAME = "holon.toml"
FILE_BYTES = 256 * 1024

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Strings and comments, which must stay as they are, or else a space that TOML does not know.
_ODD_SPACE = re.compile(
    r'''("""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#[^\n]*)'''
    r"|([\u00a0\u2000-\u200a\u202f\u3000])|[\u200b\ufeff]",
    re.DOTALL,
)


def config_file(path: Path) -> Path:
    return path / FILE_NAME if path.is_dir() else path


def read_config(file: Path) -> str:
    fix = f"Name a {FILE_NAME}, or the folder that holds one."
    with os_error_as("invalid", file, fix), file.open("rb") as opened:
        raw = opened.read(FILE_BYTES + 1)
    if len(raw) > FILE_BYTES:
        raise HolonError("invalid", f"{file} is larger than {FILE_BYTES >> 10} KiB.", "Is it the right file?")
    encoding = next((name for mark, name in _MARKS if raw.startswith(mark)), "utf-8")
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        # Any guess at a legacy code page could put wrong letters into a signed charter.
        line = raw.count(b"\n", 0, error.start) + 1
        raise HolonError(
            "invalid", f"{file}:{line}: this is not UTF-8 text.", "Save the file as UTF-8."
        ) from None


def named_files(document: dict[str, Any]) -> list[str]:
    """The files that tracks name in place of their code. The document need not be valid."""

    def inside(holder: Any) -> list[dict[str, Any]]:
        items = holder.values() if isinstance(holder, dict) else holder if isinstance(holder, list) else ()
        return [each for each in items if isinstance(each, dict)]

    tracks = (track for group in inside(document.get("groups")) for track in inside(group.get("tracks")))
    return [track["file"] for track in tracks if isinstance(track.get("file"), str)]


def read_files(folder: Path, text: str) -> dict[str, str]:
    """The files that a holon.toml names and its folder holds. Validation reports any that is missing."""
    try:
        names = named_files(tomllib.loads(normalise(text)))
    except (RecursionError, ValueError):
        return {}
    files = {}
    for name in filter(str.isprintable, names):
        path = folder / name.replace("\\", "/")
        # Somebody else's configuration must not pull one of our own files into the history.
        if os.path.isfile(path) and path.resolve().is_relative_to(folder.resolve()):  # noqa: PTH113
            files[name] = read_config(path).replace("\r\n", "\n").removeprefix("\ufeff")
    return files


def normalise(text: str) -> str:
    text = (
        text.lstrip("\ufeff")
        .replace("\r\r\n", "\n")
        .replace("\r\n", "\n")
        .replace("\r", "\n")
        .rstrip("\x1a\0")
    )
    return _ODD_SPACE.sub(lambda found: found[1] or (" " if found[2] else ""), text)
