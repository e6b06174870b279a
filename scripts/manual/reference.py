"""Writes the generated part of each reference page, from the code's own declarations.

python -m scripts.manual.reference

Each page begins with prose. All that follows its marker is generated, and a test fails when that is stale.
"""

import inspect
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import typer.main
from pydantic import BaseModel

import holon_node
from holon_node.api.binding import Handle
from holon_node.api.openapi import describe_api
from holon_node.api.permissions import permission_table
from holon_node.assembly.features import FEATURES
from holon_node.automation.templates.manifests import Manifest
from holon_node.cli.app import app
from holon_node.core.event_types import EventType
from holon_node.core.features import Features
from holon_node.core.operations import Operation
from holon_node.devices.dialects import all_dialects
from holon_node.devices.outputs.settings import OutputSettings
from holon_node.devices.sensors.settings import SensorSettings
from holon_node.upkeep.holons.config_parser import file_model
from scripts.client_sources import spell
from scripts.manual.schemas import Schema, in_code, in_words, table, values_of

FOLDER = Path(__file__).parents[2] / "docs/reference"
MARKER = "<!-- The rest of this page is generated: python -m scripts.manual.reference -->"
_EVERYWHERE = ("--as", "--json")  # the conventions explain these once


def _prose(text: str | None) -> str:
    return " ".join((text or "").split())


def commands() -> Iterator[str]:
    panels = defaultdict(list)
    for name, command in typer.main.get_command(app).commands.items():
        panels[command.rich_help_panel].append((name, command))
    yield table(
        ("topic", "commands"),
        ((panel, ", ".join(f"[`{name}`](#{name})" for name, _ in each)) for panel, each in panels.items()),
    )
    for panel, members in panels.items():
        # Without the suffix, a topic such as "Trust" would take the anchor of the command `trust`.
        yield f"## {panel}: commands"
        for name, command in members:
            yield from _command(name, command)


def _command(name: str, command: Any) -> Iterator[str]:
    yield f"{'####' if ' ' in name else '###'} `{name}`"
    yield _prose(command.help)
    below = getattr(command, "commands", {})
    examples = [line for line in (command.epilog or "").split("\n\n")[1:] if line]
    if examples:
        yield "\n".join(["```sh", *examples, "```"])
    if rows := [
        _parameter(each) for each in command.params if not each.hidden and each.opts[0] not in _EVERYWHERE
    ]:
        yield table(("argument or option", "meaning"), rows)
    for word, each in below.items():
        yield from _command(f"{name} {word}", each)


def _parameter(parameter: Any) -> tuple[str, str]:
    value, is_option = parameter.metavar or parameter.name.upper(), parameter.opts[0].startswith("-")
    notes = [_prose(parameter.help)]
    if not is_option:
        value += "..." if parameter.nargs == -1 and "..." not in value else ""
        usage = value if parameter.required or value.startswith("[") else f"[{value}]"
    elif parameter.is_flag or parameter.count:
        usage = ", ".join(parameter.opts + parameter.secondary_opts)
    else:
        usage = f"{', '.join(parameter.opts)} {value}"
        notes += ["Required."] if parameter.required else []
    if choices := getattr(parameter.type, "choices", ()):
        notes.append(f"One of {in_code(choices)}.")
    if parameter.default and type(parameter.default) in (str, int, float):
        notes.append(f"Default: `{parameter.default}`.")
    return f"`{usage}`", " ".join(filter(None, notes))


def configuration() -> Iterator[str]:
    sections = Features(FEATURES).sections.values()
    yield "## holon.toml"
    yield from _tables(file_model(tuple(sections)), "", without={"sensors", "outputs"})
    for name, shared, of in (("sensors", SensorSettings, "sensor"), ("outputs", OutputSettings, "output")):
        yield f"## {name.capitalize()} in holon.toml"
        yield from _tables(shared, f"{name}.NAME")
        for dialect in all_dialects():
            if model := getattr(dialect, of):
                yield from _tables(model, f"{name}.NAME", f" with `{dialect.key}`", set(shared.model_fields))
    yield "## template.toml"
    yield from _tables(Manifest, "")


def _tables(model: type[BaseModel], top: str, suffix: str = "", without: Any = ()) -> Iterator[str]:
    """One Markdown table for each TOML table. One that occurs in several places stands at the first."""
    whole = model.model_json_schema()
    places: dict[str, str] = {}
    waiting = [(top, whole)]

    def words(schema: Schema, path: str) -> str:
        def named(name: str) -> str:
            definition = whole["$defs"][name]
            if list(definition.get("properties", ())) == ["secret"]:
                return '`{ secret = "NAME" }`'
            if not definition.get("properties"):
                return words(definition, path)
            if name not in places:
                places[name] = path + (".NAME" if _has_named_tables(schema) else "")
                waiting.append((places[name], definition))
            return f"[`[{places[name]}]`](#{places[name].replace('.', '').lower()})"

        return in_words(schema, named)

    while waiting:
        path, schema = waiting.pop(0)
        earlier, waiting = waiting, []
        keys = {
            key: each
            for key, each in schema["properties"].items()
            if schema is not whole or key not in without
        }
        rows = [
            (
                f"`{key}`",
                words(each, f"{path}.{key}".lstrip(".")),
                _default(each, key in schema.get("required", ())),
            )
            for key, each in keys.items()
        ]
        waiting += earlier
        if path:
            yield f"### `[{path}]`{suffix if schema is whole else ''}"
        yield table(("key", "value", "default"), rows)


def _has_named_tables(schema: Schema) -> bool:
    return any(next(values_of(each), None) for each in (schema, *schema.get("anyOf", ())))


def _default(schema: Schema, required: bool) -> str:
    default = schema.get("default")
    if required:
        return "required"
    return "" if default is None or isinstance(default, dict) else f"`{json.dumps(default)}`"


def methods() -> Iterator[str]:
    yield from _methods("node", holon_node.Node(None, None))
    yield from _methods("holon", holon_node.Holon(None, None))


def _methods(prefix: str, handle: Any) -> Iterator[str]:
    members = {name: getattr(handle, name) for name in dir(handle) if not name.startswith("_")}
    yield f"## `{prefix}`"
    for name, method in members.items():
        if not isinstance(method, Handle):
            yield f"### `{prefix}.{name}`"
            yield f"```python\n{_signature(f'{prefix}.{name}', method)}\n```"
            yield _prose(method.__doc__)
    for name, below in members.items():
        if isinstance(below, Handle):
            yield from _methods(f"{prefix}.{name}", below)


def _signature(name: str, method: Callable[..., Any]) -> str:
    signature, parts = inspect.signature(method, eval_str=True), []
    for each in signature.parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        default = "" if each.default is each.empty else f" = {each.default!r}"
        parts.append(f"{each.name}: {_type(each.annotation)}{default}")
    start = f"{'await ' if inspect.iscoroutinefunction(method) else ''}{name}("
    end = f") -> {_type(signature.return_annotation)}"
    line = start + ", ".join(parts) + end
    return line if len(line) <= 90 else "\n".join([start, *(f"    {each}," for each in parts), end])


def _type(hint: Any) -> str:
    return re.sub(r"<[\w.]+:(\w+)>", r"\1", spell(hint))


def results() -> Iterator[str]:
    schemas = describe_api(Features(FEATURES))["components"]["schemas"]

    def named(name: str) -> str:
        definition = schemas[name]
        return (
            f"[{_title(name)}](#{_title(name).lower()})" if "properties" in definition else words(definition)
        )

    def words(schema: Schema) -> str:
        may_be_none = {"type": "null"} in schema.get("anyOf", ())
        return in_words(schema, named) + (" or `None`" if may_be_none else "")

    for name, schema in sorted(schemas.items(), key=lambda each: _title(each[0])):
        # An operation's arguments are in its method's signature.
        if "properties" in schema and not name.endswith("Arguments"):
            yield f"## {_title(name)}"
            yield _prose(schema.get("description"))
            yield table(
                ("field", "value"), ((f"`{key}`", words(each)) for key, each in schema["properties"].items())
            )


def _title(name: str) -> str:
    return name.rpartition("__")[2]


def events() -> Iterator[str]:
    families = defaultdict(list)
    for name, declared in Features(FEATURES).event_types.items():
        families[name.partition(".")[0]].append(declared)
    for family, types in sorted(families.items()):
        shared = [
            key for key in types[0].fields if len(types) > 1 and all(key in each.fields for each in types)
        ]
        yield f"## `{family}.*`"
        yield f"Each may have {in_code(shared)}, besides its own fields." if shared else ""
        yield table(
            ("type", "meaning", "fields", "stream", "notes"), (_event(each, shared) for each in types)
        )


def _event(declared: EventType, shared: list[str]) -> tuple[str, ...]:
    fields = in_code(key for key in declared.fields if key not in shared)
    notes = ", ".join(["alert"] * declared.alert + ["never pruned"] * declared.lasting)
    return f"`{declared.name}`", declared.meaning, fields, f"`{declared.stream}`", notes


def operations() -> Iterator[str]:
    permissions = {each["operation"]: each for each in permission_table()}

    def row(each: Operation[..., Any]) -> tuple[str, ...]:
        method = f"{'node' if each.on_node else 'holon'}.{each.method}"
        return (
            f"`{each.name}`",
            f"[`{method}`](python-methods.md#{method.replace('.', '')})" if each.method else "",
            f"`{each.role}`",
            f"`{permissions[each.name]['grant']}` ({each.code.effect})" if each.code else "",
            f"`{permissions[each.name]['token']}`" if each.token else "",
            "yes" if each.offline else "",
        )

    every = sorted(Features(FEATURES).operations.items())
    yield table(
        ("operation", "Python", "role", "grant for code", "grant for a token", "offline"),
        (row(each) for _, each in every),
    )


PAGES: dict[str, Callable[[], Iterator[str]]] = {
    "commands.md": commands,
    "configuration-keys.md": configuration,
    "events.md": events,
    "operations.md": operations,
    "python-methods.md": methods,
    "python-results.md": results,
}


def current(page: str) -> str:
    """The page as it should be now."""
    prose = (FOLDER / page).read_text().partition(MARKER)[0]
    return prose + "\n\n".join(filter(None, (MARKER, *PAGES[page]()))) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        (FOLDER / page).write_text(current(page))
