"""`permissions`."""

from typing import Any

import typer

from holon_node.cli import output
from holon_node.cli.options import Json, examples

app = typer.Typer()


@app.command(epilog=examples("permissions", "permissions --json"), rich_help_panel="The node")
def permissions(as_json: Json = False) -> None:
    """List who may call each operation: dashboard roles, sandboxed code, and the CLI on a stopped node."""
    from holon_node.api.permissions import permission_table  # loads every feature

    headings = ("OPERATION", "ROLE", "HOLONS", "GRANT FOR CODE", "EFFECT", "GUARDED", "OFFLINE")
    output.show(permission_table(), as_json, lambda rows: output.table(headings, map(_cells, rows), ""))


def _cells(row: dict[str, Any]) -> list[str]:
    return ["yes" if value is True else value or "-" for value in row.values()]
