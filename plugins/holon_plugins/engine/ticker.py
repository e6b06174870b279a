"""Advances the engine's epoch while any guest computes, and costs nothing while none does."""

import threading
import time
from collections.abc import Callable

TICK_S = 0.02


class Ticker:
    def __init__(self, tick: Callable[[], None]) -> None:
        self._tick = tick
        self._lock = threading.Lock()
        self._computing = 0
        self.running = False

    def enter(self) -> None:
        with self._lock:
            self._computing += 1
            if not self.running:
                threading.Thread(target=self._run, name="epochs", daemon=True).start()
                self.running = True

    def leave(self) -> None:
        with self._lock:
            self._computing -= 1

    def _run(self) -> None:
        while True:
            time.sleep(TICK_S)
            self._tick()
            with self._lock:
                if not self._computing:
                    self.running = False
                    return
