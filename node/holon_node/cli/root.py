"""`holon-node` itself, with the options that come before a command. `app.py` adds the commands."""

from copy import copy
from pathlib import Path
from typing import Annotated

import typer
from typer.main import get_command_name

from holon_node.cli.options import examples


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("holon-node", version("holon-node"))
        raise typer.Exit


def _choose_home(
    context: typer.Context,
    home: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The node's folder. By default HOLON_HOME, or the user's data directory."
        ),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Commands read `home` from the root context, which completion fills without calling this."""


def new_app() -> typer.Typer:
    app = typer.Typer(
        help="A peer-to-peer runtime for long-lived agents and the people who work with them.",
        epilog=examples(
            "demo",
            "new tank --purpose 'Share out the rainwater' --domain water",
            "run",
            "invite --allow message,task",
        ),
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_choose_home)
    return app


def narrowed(app: typer.Typer, words: list[str]) -> typer.Typer | None:
    """With only the command that the words name, since typer takes longer to build all than to run one."""
    first = (words[2:] if words[:1] == ["--home"] else words)[:1]
    only = copy(app)
    only.registered_groups = [group for group in app.registered_groups if [group.name] == first]
    only.registered_commands = [
        command
        for group in app.registered_groups
        if group.typer_instance and not group.name
        for command in group.typer_instance.registered_commands
        if command.callback and [command.name or get_command_name(command.callback.__name__)] == first
    ]
    return only if only.registered_groups or only.registered_commands else None
