"""`plugin`."""

import re
from base64 import b64encode
from pathlib import Path
from typing import Annotated, Any

import typer

from holon_node.cli import console, plugin_kit
from holon_node.cli.client import Client
from holon_node.cli.code import say_requests, show_outcome
from holon_node.cli.commands import Commands
from holon_node.cli.compile_progress import progress_shown
from holon_node.cli.console import say
from holon_node.cli.options import Plugin, examples, read_json
from holon_node.core.errors import os_error_as
from holon_node.core.http.paths import REQUEST_BYTES

app = Commands(help="Add abilities while the node runs: Python, or WebAssembly.", no_args_is_help=True)

_CHANGES = {"added": "Added", "replaced": "Replaced", "rolled_back": "Rolled back", "unchanged": "Reloaded"}


app.command(epilog=examples("plugin new greeter", "plugin new notes --folder"))(plugin_kit.new)
app.command(epilog=examples("plugin pin notes markdown", "plugin pin notes"))(plugin_kit.pin)
app.command(epilog=examples("plugin test greeter.py", "plugin test notes"))(plugin_kit.test)


@app.command(
    epilog=examples(
        "plugin add tally.py",
        "plugin add memory",
        "plugin add fetcher --grant http:https://example.org",
        "plugin add https://example.org/tally.py --sha256 HASH",
    )
)
def add(
    client: Client,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A .py or .wasm file, a folder, a URL, or a bundled name.")
    ],
    name: Annotated[str | None, typer.Option(help="By default, the file's name.")] = None,
    sha256: Annotated[str | None, typer.Option(metavar="HASH", help="The file's expected SHA-256.")] = None,
    grant: Annotated[
        list[str] | None, typer.Option("--grant", metavar="GRANT", help="Grant it this. Repeat for more.")
    ] = None,
) -> None:
    """Add a plugin, or replace it while it runs. A version that does not load changes nothing."""
    if plugin_kit.is_folder_plugin(file):
        folder = Path(file).expanduser()
        given = {
            "file": f"{folder.resolve().name}.zip",
            "base64": b64encode(plugin_kit.packed(folder)).decode(),
        }
    elif "://" in file or re.fullmatch(r"\w+", file):
        given = {"file": file}
    else:
        given = _read(Path(file).expanduser())
    with progress_shown(client.home):
        added = client.call("plugin.add", **given, name=name, sha256=sha256, grant=grant)
    client.show(added, _say_deployed)


def _read(path: Path) -> dict[str, str]:
    most_bytes = REQUEST_BYTES * 2 // 3
    with os_error_as("invalid", path, "Name a .py or a .wasm file, or a folder."), path.open("rb") as opened:
        content = opened.read(most_bytes)
    # A file that was cut short here is still over the node's limit, so the node reports that.
    return {"file": path.name, "base64": b64encode(content).decode()}


def _say_deployed(plugin: Any) -> None:
    say(f"{_CHANGES[plugin['change']]} {plugin['name']} (SHA-256 {plugin['sha256'][:12]}).")
    for each in plugin["functions"]:
        say(f"  plugins.{plugin['name']}.{console.brief(each['signature'], 100)}")
    say_requests(plugin["name"], plugin["requested"])


@app.command(epilog=examples("plugin rollback tally"))
def rollback(client: Client, name: Plugin) -> None:
    """Go back to the plugin's previous version, without a restart."""
    with progress_shown(client.home):
        restored = client.call("plugin.rollback", name=name)
    client.show(restored, _say_deployed)


@app.command(epilog=examples("plugin remove tally", "plugin remove tally --forget"))
def remove(
    client: Client,
    name: Plugin,
    forget: Annotated[bool, typer.Option("--forget", help="Also delete what it saved.")] = False,
) -> None:
    """Remove a plugin, with its grants and timers."""
    removed = client.call("plugin.remove", name=name, forget=forget)
    client.show(removed, f"Removed {removed['name']}.")
    if removed["saved_keys"]:
        console.hint(
            "What it saved is kept for a plugin of that name. The same command with --forget deletes it."
        )


@app.command(epilog=examples("""plugin call tally add '{"amount": 2}'"""))
def call(
    client: Client,
    name: Plugin,
    function: Annotated[str, typer.Argument(metavar="FUNCTION")],
    arguments: Annotated[str | None, typer.Argument(metavar="[JSON]", help="An object, or @FILE.")] = None,
) -> None:
    """Call one function, and see what it prints and where it fails."""
    given = read_json(arguments, "JSON")
    with progress_shown(client.home):
        outcome = client.call("plugin.call", name=name, function=function, arguments=given)
    show_outcome(client, outcome)


@app.command("list", epilog=examples("plugin list"))
def list_plugins(client: Client) -> None:
    """List the plugins."""
    client.show(client.call("plugin.list"), _say_plugins)


def _say_plugins(plugins: Any) -> None:
    columns: console.Columns = {
        "NAME": "name",
        "STATE": "state",
        "SHA-256": lambda each: each["sha256"][:12],
        "ASKS": lambda each: len(each["requested"]),
        "ABOUT": lambda each: console.brief(each["doc"].split("\n")[0]),
    }
    empty = "There are no plugins. Try `holon-node plugin new NAME`, or `plugin add memory`."
    console.table_of(plugins, columns, empty)


@app.command(epilog=examples("plugin show tally"))
def show(
    client: Client,
    name: Plugin,
    packages: Annotated[bool, typer.Option("--packages", help="Also print its packages' source.")] = False,
) -> None:
    """Show a plugin's functions, grants, versions, health and source."""
    client.show(client.call("plugin.show", name=name, packages=packages or None), _say_plugin)


def _say_plugin(plugin: Any) -> None:
    say(f"{plugin['name']} ({plugin['kind']}, {plugin['state']})", console.BOLD)
    kept = f" (keys: {plugin['saved_keys']:,}; bytes: {plugin['saved_bytes']:,})"
    versions = (f"{v['sha256']}  {console.local_time(v['time'])}  {v['origin']}" for v in plugin["versions"])
    packages = (f"{p['name']} {p['version']}  {p['sha256']}" for p in plugin.get("packages", ()))
    console.fields(
        [
            ("about", plugin["doc"]),
            ("failed", plugin["problem"]),
            ("handlers", "\n".join(plugin["handlers"])),
            ("persists", plugin["persists"] and plugin["persists"] + kept),
            ("granted", "\n".join(plugin["granted"]) or "nothing"),
            ("versions", "\n".join(versions)),
            ("packages", "\n".join(packages)),
            ("data", "\n".join(plugin.get("data_files", ()))),
            ("printed", "\n".join(plugin["output"])),
        ]
    )
    say_requests(plugin["name"], plugin["requested"])
    for each in plugin["functions"]:
        say()
        say(f"  {each['signature']}", console.BOLD)
        console.fields([("effect", each["effect"]), ("about", each["doc"])], indent="    ")
    for file, source in plugin.get("source", {}).items():
        say()
        say(file, console.BOLD)
        # Broken where Python breaks lines, and numbered, so that no text can hide code or pass for ours.
        for number, line in enumerate(re.split(r"\r\n|\r|\n", source.rstrip("\r\n")), 1):
            say(f"{number:>5}  {line.expandtabs()}")
