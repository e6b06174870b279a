"""The damage that has been found in a store. It is kept in a text file there, until `repair`."""

import os
from contextlib import suppress
from pathlib import Path

from holon_node.adapters.store import failures
from holon_node.core.damage import log_once

FILE = "damage.txt"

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
        """It touches no file, so any thread may call it."""
        log_once(failures.damaged(self._folder, how).problem)
        if len(self._found) < _KEPT:
            self._found[how] = None

    def record_all(self) -> None:
        """A damaged page that is freed meanwhile would leave no trace of a failing disk."""
        self._append(self.found())

    def record(self, how: str) -> None:
        """For damage that is about to be written over."""
        self.note(how)
        self._append([how])

    def _append(self, found: list[str]) -> None:
        new = [each for each in found if each not in self._recorded][: max(0, _KEPT - len(self._recorded))]
        if self._is_read_only or not new:
            return
        self._recorded += new
        with suppress(OSError):
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            with os.fdopen(os.open(self._folder / FILE, flags, 0o600), "w") as file:
                file.writelines(f"{each}\n" for each in new)
                file.flush()
                os.fsync(file.fileno())
