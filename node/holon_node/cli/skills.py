"""The `skill` commands."""

from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.console import say
from holon_node.cli.options import examples, read_json

app = Commands(
    help="Say what this holon takes and gives in a domain, and see the same of its peers.",
    epilog=examples("skill list tank", "skill set review 'Reviews a patch within a day'"),
    no_args_is_help=True,
)

Domain = Annotated[str, typer.Argument(metavar="DOMAIN", help="The kind of work.")]
InputSchema = Annotated[
    str | None, typer.Option(metavar="JSON", help="A JSON Schema for a task's input, or @FILE.")
]
ResultSchema = Annotated[
    str | None, typer.Option(metavar="JSON", help="A JSON Schema for the result, or @FILE.")
]


def read_schemas(input_schema: str | None, result_schema: str | None) -> dict[str, Any]:
    return {
        "input_schema": read_json(input_schema, "--input-schema"),
        "result_schema": read_json(result_schema, "--result-schema"),
    }


@app.command("list", epilog=examples("skill list", "skill list tank", "skill list --peers"))
def list_skills(
    client: Client,
    peer: Annotated[str | None, typer.Argument(metavar="[PEER]", help="By default, this holon.")] = None,
    of_peers: Annotated[bool, typer.Option("--peers", help="Those of every connected peer.")] = False,
) -> None:
    """Show skills, with the schemas of their input and result."""
    client.show(client.call("skill.list", peer=peer, of_peers=of_peers), _say_skills)


def _say_skills(skills: Any) -> None:
    for each in skills:
        closed = " (it does not let us offer such tasks)" if each["peer"] and not each["may_offer"] else ""
        say(f"{each['name']}: {each['domain']}{closed}", console.BOLD)
        console.fields(
            [
                ("says", each["description"]),
                ("input", each["input_schema"]),
                ("result", each["result_schema"]),
            ]
        )
    if not skills:
        say("No skills are known. `serve`, a group's `skill` table and `skill set` publish them.")


@app.command(
    "set",
    epilog=examples("skill set review 'Reviews a patch'", "skill set water --input-schema @water.json"),
)
def set_skill(
    client: Client,
    domain: Domain,
    description: Annotated[str, typer.Argument(metavar="[DESCRIPTION]", show_default=False)] = "",
    input_schema: InputSchema = None,
    result_schema: ResultSchema = None,
) -> None:
    """Publish a skill, or replace it."""
    schemas = read_schemas(input_schema, result_schema)
    skill = client.call("skill.set", domain=domain, description=description, **schemas)
    client.show(skill, f"{skill['name']} now publishes the skill {skill['domain']}.")


@app.command(epilog=examples("skill remove review"))
def remove(client: Client, domain: Domain) -> None:
    """Withdraw a skill, such as one that is no longer served."""
    skill = client.call("skill.remove", domain=domain)
    client.show(skill, f"{skill['name']} no longer publishes the skill {skill['domain']}.")
