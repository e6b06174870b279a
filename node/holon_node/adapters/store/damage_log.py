"""The damage that has been found in a store. What leaves no other trace is also kept in a text file there."""

import os
from contextlib import suppress
from pathlib import Path

from holon_node.adapters.store import failures
from holon_node.core.damage import log_once

FILE = "damage.txt"
LOST_COMMITS = "commits may be lost"  # ends the sentence of any damage that cost whole commits

_KEPT = 1000
_LINE_BYTES = 200


class DamageLog:
    def __init__(self, folder: Path, *, is_read_only: bool = False) -> None:
        self._folder = folder
        self._is_read_only = is_read_only
        self._recorded: list[str] = []
        with suppress(OSError), (folder / FILE).open(errors="replace") as file:
            self._recorded = [line for line in file.read(_KEPT * _LINE_BYTES).splitlines() if line.strip()]
        self._found = dict.fromkeys(self._recorded)

    def found(self) -> list[str]:
        return list(self._found)

    def note(self, how: str) -> None:
        """For damage that the next check would find again. It touches no file."""
        log_once(failures.damaged(self._folder, how).problem)
        if len(self._found) < _KEPT:
            self._found[how] = None

    def record(self, how: str) -> None:
        """For damage that is about to be written over."""
        self.note(how)
        if self._is_read_only or how in self._recorded or len(self._recorded) >= _KEPT:
            return
        self._recorded.append(how)
        with suppress(OSError):
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            with os.fdopen(os.open(self._folder / FILE, flags, 0o600), "w") as file:
                file.write(how + "\n")
                file.flush()
                os.fsync(file.fileno())
