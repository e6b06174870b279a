"""Reports an exception with the user's own lines, and none of ours."""

import linecache
import traceback
from typing import Any

import library
from holon import Denied

_FRAMES = 20
_CHARACTERS = 8000

sources: dict[str, str] = {}


def report(error: BaseException) -> dict[str, Any]:
    for file, source in sources.items():
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    if isinstance(error, ModuleNotFoundError):
        error.add_note(_about_modules(error.name or ""))
    elif isinstance(error, OSError) and error.errno is not None:
        error.add_note(
            "The sandbox has no files or network of its own: use files, http, sockets or commands."
        )
    summary = traceback.TracebackException.from_exception(error, lookup_lines=False)
    _keep_users_frames(summary)
    line = summary.stack[-1].lineno if summary.stack else None
    if isinstance(error, SyntaxError) and error.filename in sources:
        line = error.lineno
    said = [each for each in summary.format_exception_only() if not each.startswith(" ")]
    return {
        "kind": _kind(error),
        "message": "".join(said).strip()[: _CHARACTERS // 4],
        "traceback": _shortened("".join(summary.format())),
        "line": line,
    }


def _about_modules(missing: str) -> str:
    if f"/plugin/{missing}.py" in sources:
        return f"A plugin imports its own modules relatively: from . import {missing}"
    return (
        "A plugin that is a folder can carry pure-Python packages: see `holon-node plugin pin`. "
        f"The sandbox has these modules: holon, {', '.join(library.MODULES)}."
    )


def _kind(error: BaseException) -> str:
    kinds = {MemoryError: "memory", RecursionError: "stack", Denied: "denied"}
    return next((kind for base, kind in kinds.items() if isinstance(error, base)), "exception")


def _keep_users_frames(summary: traceback.TracebackException) -> None:
    frames = [frame for frame in summary.stack if frame.filename in sources]
    summary.stack[:] = frames if len(frames) <= _FRAMES else frames[: _FRAMES // 2] + frames[-_FRAMES // 2 :]
    for linked in (summary.__cause__, summary.__context__, *(summary.exceptions or ())):
        if linked is not None:
            _keep_users_frames(linked)


def _shortened(text: str) -> str:
    half = _CHARACTERS // 2
    return text if len(text) <= _CHARACTERS else f"{text[:half]}\n...\n{text[-half:]}"
