"""The `holon-node` command.

Each module holds one family of commands, such as `tasks` for `holon-node task ...`, and `app` gathers them.
A command turns its arguments into the call of an operation (`client`), and prints the result either as JSON
or for a person (`console`). The rules belong to the operation, so the CLI, the Python API and HTTP agree.
Commands are written by hand and not generated, because good flags and sentences differ for each. `options`
has the parameters that they share, and `commands` hands each its client, with `--as` and `--json` applied.

Most commands only send one request to the running node's socket, so their time is nearly all start-up. That
is why only the command that was named is built, and why trio, pydantic and the node itself are imported
inside the few functions that need them: to run the node (`foreground`), or to work on a stopped node's home.
A test holds this.

Much of what is printed was written by peers. All of it passes through `console`, which escapes whatever a
terminal would obey. Results go to stdout, and hints, warnings and errors to stderr. The exit status is 1 for
a failure, and 2 for a mistake in the command line.
"""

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
    from holon_node.cli import console, node, root

    console.prepare()
    words = _with_home_first(sys.argv[1:])
    # `run` and `status` need none of the other commands' modules.
    (about_the_node := root.new_app()).add_typer(node.app)
    if (app := root.narrowed(about_the_node, words)) is None:
        from holon_node.cli.app import app_for

        app = app_for(words)
    try:
        app(words, prog_name="holon-node")
    except HolonError as error:
        console.complain(error)
        sys.exit(1)
