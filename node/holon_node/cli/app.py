"""Gathers each module's commands under the headings of `--help`."""

import typer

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
    root,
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

app = root.new_app()


def app_for(words: list[str]) -> typer.Typer:
    return root.narrowed(app, words) or app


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
