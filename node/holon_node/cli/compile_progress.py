"""Shows that the node is compiling, while a command waits for it."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.core.errors import HolonError
from holon_node.core.home import Home

_LOOK_EVERY_S = 0.5
_PLAIN_LINE_EVERY_S = 3


@contextmanager
def own_compiles_shown() -> Iterator[None]:
    """For a command that runs the sandbox in its own process. It prints only if something is compiled."""
    log, handler = logging.getLogger("holon_plugins.cache"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("\r%(message)s" if sys.stderr.isatty() else None))
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


@contextmanager
def progress_shown(home: Home) -> Iterator[None]:
    finished = threading.Event()
    client = Client(home, timeout_s=5, patient=True)
    watcher = threading.Thread(target=_watch, args=(client, finished), daemon=True)
    watcher.start()
    try:
        with own_compiles_shown():  # while the node is stopped, the command does the work itself
            yield
    finally:
        finished.set()
        watcher.join()


def _watch(client: Client, finished: threading.Event) -> None:
    """A terminal gets one line that counts up, and a log a line now and then."""
    live, said_at_s = sys.stderr.isatty(), None
    with suppress(HolonError):
        while not finished.wait(_LOOK_EVERY_S):
            for label, seconds in list(client.call("sandbox.compiling").items())[:1]:
                line = f"Compiling {label} for this machine, which happens once: {seconds:.0f} s so far."
                if live:
                    print(f"\r{console.clean(line)}", end="", file=sys.stderr, flush=True)
                elif said_at_s is None or seconds - said_at_s >= _PLAIN_LINE_EVERY_S:
                    console.hint(line)
                else:
                    continue
                said_at_s = seconds
    if live and said_at_s is not None:
        print(file=sys.stderr)
