"""The root command, which gathers each module's commands under the headings of `--help`."""

from copy import copy
from pathlib import Path
from typing import Annotated

import typer
from typer.main import get_command_name

from holon_node.cli import (
    a2a_peers,
    accountabilities,
    agents,
    alerts,
    attachments,
    backups,
    chat,
    children,
    code,
    conformance,
    connections,
    harm,
    health,
    history,
    holons,
    keys,
    mailbox,
    mcp_server,
    messages,
    moving,
    network,
    node,
    outputs,
    parts,
    plugins,
    receipts,
    removal,
    repair,
    replay,
    reputation,
    runs,
    secrets,
    sensors,
    serve,
    service,
    settings,
    skills,
    streams,
    tasks,
    teams,
    templates,
    tokens,
    web,
    workflows,
)
from holon_node.cli.options import examples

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


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("holon-node", version("holon-node"))
        raise typer.Exit


@app.callback()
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


def app_for(words: list[str]) -> typer.Typer:
    """With only the command that the words name, since typer takes longer to build all than to run one."""
    first = (words[2:] if words[:1] == ["--home"] else words)[:1]
    narrowed = copy(app)
    narrowed.registered_groups = [group for group in app.registered_groups if [group.name] == first]
    narrowed.registered_commands = [
        command
        for group in app.registered_groups
        if group.typer_instance and not group.name
        for command in group.typer_instance.registered_commands
        if command.callback and [command.name or get_command_name(command.callback.__name__)] == first
    ]
    return narrowed if narrowed.registered_groups or narrowed.registered_commands else app


def _add(panel: str, /, *plain: typer.Typer, **groups: typer.Typer) -> None:
    """Lists, under one heading of `--help`, the commands of each plain app and then each group by name."""
    for each in plain:
        for command in each.registered_commands:
            command.rich_help_panel = panel
        app.add_typer(each)
    for name, group in groups.items():
        app.add_typer(group, name=name, rich_help_panel=panel)


_add(
    "The node", node.app, health.app, web=web.app, service=service.app, alerts=alerts.app, network=network.app
)
_add("Holons", holons.app, settings.app, template=templates.app)
_add("Holons", accountabilities.app, removal.app)
_add("Relationships", connections.app, a2a=a2a_peers.app, parts=parts.app, mailbox=mailbox.app)
_add(
    "Work",
    messages.app,
    task=tasks.app,
    skill=skills.app,
    child=children.app,
    team=teams.app,
    attachment=attachments.app,
)
_add("Shared streams", streams.app)
_add("Programs", serve.app, tokens.listener, mcp_server.app, token=tokens.app)
_add("Workflows", workflows.app, groups=workflows.groups, runs=runs.app, approvals=workflows.approvals)
_add("Code and plugins", code.app, plugin=plugins.app, secret=secrets.app)
_add("Agents", chat.app, agents.app)
_add("Devices", outputs.app, replay.app, sensors=sensors.app)
_add("Trust", reputation.app, receipt=receipts.app, harm=harm.app)
_add("History", history.app)
_add("Moving and recovery", moving.app, repair.app, backups=backups.app, key=keys.app)
_add("Other implementations", conformance.app)
