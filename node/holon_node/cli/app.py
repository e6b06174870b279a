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


agents.app.registered_commands[:0] = chat.app.registered_commands
for _panel, _module in {
    "The node": node,
    "Holons": holons,
    "Relationships": connections,
    "Work": messages,
    "Shared streams": streams,
    "Programs": serve,
    "Workflows": workflows,
    "Code and plugins": code,
    "Agents": agents,
    "Devices": outputs,
    "Trust": reputation,
    "History": history,
    "Moving and recovery": moving,
    "Other implementations": conformance,
}.items():
    for _command in _module.app.registered_commands:
        _command.rich_help_panel = _panel
    app.add_typer(_module.app)
for _panel, _module in {
    "The node": health,
    "Holons": settings,
    "Devices": replay,
    "Moving and recovery": repair,
}.items():
    for _command in _module.app.registered_commands:
        _command.rich_help_panel = _panel
    app.add_typer(_module.app)
app.add_typer(tasks.app, name="task", rich_help_panel="Work")
app.add_typer(skills.app, name="skill", rich_help_panel="Work")
app.add_typer(children.app, name="child", rich_help_panel="Work")
app.add_typer(teams.app, name="team", rich_help_panel="Work")
app.add_typer(attachments.app, name="attachment", rich_help_panel="Work")
app.add_typer(workflows.groups, name="groups", rich_help_panel="Workflows")
app.add_typer(runs.app, name="runs", rich_help_panel="Workflows")
app.add_typer(workflows.approvals, name="approvals", rich_help_panel="Workflows")
app.add_typer(sensors.app, name="sensors", rich_help_panel="Devices")
app.add_typer(receipts.app, name="receipt", rich_help_panel="Trust")
app.add_typer(harm.app, name="harm", rich_help_panel="Trust")
app.add_typer(plugins.app, name="plugin", rich_help_panel="Code and plugins")
app.add_typer(secrets.app, name="secret", rich_help_panel="Code and plugins")
app.add_typer(templates.app, name="template", rich_help_panel="Holons")
app.add_typer(a2a_peers.app, name="a2a", rich_help_panel="Relationships")
app.add_typer(parts.app, name="parts", rich_help_panel="Relationships")
app.add_typer(web.app, name="web", rich_help_panel="The node")
for _command in (*tokens.listener.registered_commands, *mcp_server.app.registered_commands):
    _command.rich_help_panel = "Programs"
app.add_typer(tokens.listener)
for _command in accountabilities.app.registered_commands:
    _command.rich_help_panel = "Holons"
app.add_typer(accountabilities.app)
app.add_typer(mcp_server.app)
app.add_typer(tokens.app, name="token", rich_help_panel="Programs")
app.add_typer(service.app, name="service", rich_help_panel="The node")
app.add_typer(alerts.app, name="alerts", rich_help_panel="The node")
app.add_typer(network.app, name="network", rich_help_panel="The node")
app.add_typer(mailbox.app, name="mailbox", rich_help_panel="Relationships")
for _command in removal.app.registered_commands:
    _command.rich_help_panel = "Holons"
app.add_typer(removal.app)
app.add_typer(backups.app, name="backups", rich_help_panel="Moving and recovery")
app.add_typer(keys.app, name="key", rich_help_panel="Moving and recovery")
