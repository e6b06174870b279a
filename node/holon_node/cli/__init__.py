"""The command line. It talks to the node's socket, and imports the node only to run it or to work offline."""

import atexit
import gc
import sys

from holon_node.core.errors import HolonError


def _with_home_first(words: list[str]) -> list[str]:
    """`--home` belongs before the command, but people also put it after, beside `--as`."""
    options = words[: words.index("--")] if "--" in words else words
    if "--home" not in options[:-1]:
        return words
    place = options.index("--home")
    return [*words[place : place + 2], *words[:place], *words[place + 2 :]]


def main() -> None:
    # Imports make a great many objects that never die, and looking at them would slow each start and exit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    from holon_node.cli import console
    from holon_node.cli.app import app_for

    console.prepare()
    words = _with_home_first(sys.argv[1:])
    try:
        app_for(words)(words, prog_name="holon-node")
    except HolonError as error:
        console.complain(error)
        sys.exit(1)
