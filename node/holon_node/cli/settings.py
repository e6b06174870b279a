"""Commands that show and change a holon's controls."""

from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.options import examples

app = Commands()


@app.command(epilog=examples("settings", "settings --as bed1"))
def settings(client: Client) -> None:
    """List the controls, with their present values."""
    client.show(client.call("settings"), _say_settings)


def _say_settings(listed: Any) -> None:
    rows = [
        (each["name"], _amount(each["value"], each["unit"]), _allowed(each), each["label"]) for each in listed
    ]
    empty = "There are no controls. `holon-node config` shows [settings], which `set` can still change."
    console.table(("name", "value", "allowed", "label"), rows, empty)
    for each in (each for each in listed if each["steps"]):
        console.say(f"{each['name']} is:")
        for step in each["steps"]:
            ramp = f", reached over {_amount(step['ramp'])}" if "ramp" in step else ""
            console.say(f"  {_amount(step['value'], each['unit'])} from {_amount(step['from'])}{ramp}")


def _amount(value: Any, unit: str = "") -> str:
    if value is None:
        return "(not set)"
    if isinstance(value, dict):
        return str(value["setting"])
    if isinstance(value, list):
        return console.listed(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.12g} {unit}".strip() if isinstance(value, int | float) else console.brief(value)


def _allowed(setting: Any) -> str:
    if setting["choices"]:
        return console.listed(map(_amount, setting["choices"]))
    return " to ".join(map(_amount, setting["range"])) if setting["range"] else setting["type"]


@app.command(
    "set",
    epilog=examples("set dry_below 35", "set day '79 °F'", "set target 18 --from sunset"),
    context_settings={"ignore_unknown_options": True},  # so that -5 is a value
)
def set_(
    client: Client,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    value: Annotated[list[str], typer.Argument(metavar="VALUE", help="With its unit, if you like.")],
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME|DATE", help="Change only the step that begins then.")
    ] = None,
    always: Annotated[bool, typer.Option("--always", help="Replace all its steps with this value.")] = False,
) -> None:
    """Change a setting. It takes effect at once."""
    for word in (name, *value):
        if word.startswith("--"):
            raise typer.BadParameter(f"there is no option {word}")
    changed = client.call("set", name=name, value=" ".join(value), start=start, always=always)
    client.show(changed, changed["text"])
    for warning in changed["warnings"]:
        console.warn(warning)
