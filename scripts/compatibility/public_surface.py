"""Lists the names that later versions must keep.

python -m scripts.compatibility.public_surface > tests/public_surface.txt
"""

from collections.abc import Iterator
from typing import Any, get_args

import typer.main
from pydantic import BaseModel

import holon_node
import holon_trust
from holon_node.api.openapi import describe_api
from holon_node.assembly.features import FEATURES
from holon_node.automation.templates.manifests import Manifest
from holon_node.cli.app import app
from holon_node.core.errors import Code
from holon_node.core.features import Features
from holon_node.core.operations import EXPOSED
from holon_node.upkeep.holons.config_parser import file_model


def commands(command: Any, name: str) -> Iterator[str]:
    words = [
        "|".join(each.opts + each.secondary_opts) if each.opts[0].startswith("-") else each.opts[0].upper()
        for each in command.params
    ]
    yield " ".join([name, *words])
    for below, each in sorted(getattr(command, "commands", {}).items()):
        yield from commands(each, f"{name} {below}")


def routes() -> Iterator[str]:
    """A Python method has the parameters of its route, in this order, and the same result."""
    api = describe_api(Features(FEATURES))
    schemas = api["components"]["schemas"]
    seen: set[str] = set()

    def shape(schema: Any) -> str:
        """A record's fields are shown where it first occurs."""
        if name := schema.get("$ref", "").rpartition("/")[2]:
            is_new = name not in seen
            seen.add(name)
            return f":{name}{shape(schemas[name]) if is_new else ''}"
        if "properties" in schema:
            return "{" + " ".join(key + shape(each) for key, each in schema["properties"].items()) + "}"
        inner = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
        inner += [
            schema[key] for key in ("items", "additionalProperties") if isinstance(schema.get(key), dict)
        ]
        return "".join(map(shape, inner))

    for path, methods in sorted(api["paths"].items()):
        for method, route in methods.items():
            query = "".join(f" ?{each['name']}" for each in route["parameters"] if each["name"] != "as")
            given, got = (
                "".join(shape(each["schema"]) for each in part.get("content", {}).values())
                for part in (route.get("requestBody", {}), route["responses"]["200"])
            )
            yield f"{method.upper()} {path}{query} {given} -> {got}".strip()


def tables(file: str, model: type[BaseModel]) -> Iterator[str]:
    """One line for each table, with its keys. `*` stands for a name of the owner's choosing."""
    whole = model.model_json_schema()

    def below(schema: Any, path: str) -> Iterator[str]:
        if name := schema.get("$ref", "").rpartition("/")[2]:
            schema = {} if name == "JsonValue" else whole["$defs"][name]
        if keys := schema.get("properties"):
            yield f"{file} [{path.removeprefix('.')}] {' '.join(keys)}"
        inner = [(each, f"{path}.{key}") for key, each in (keys or {}).items()]
        inner += [(each, path) for each in (*schema.get("anyOf", ()), schema.get("items"))]
        named = (schema.get("additionalProperties"), *schema.get("patternProperties", {}).values())
        inner += [(each, f"{path}.*") for each in named]
        for each, place in inner:
            if isinstance(each, dict):
                yield from below(each, place)

    return below(whole, "")


def surface() -> Iterator[str]:
    for package in (holon_node, holon_trust):
        yield f"from {package.__name__} import {', '.join(package.__all__)}"
    yield from commands(typer.main.get_command(app), "holon-node")
    yield from routes()
    yield f"error codes: {' '.join(get_args(Code))}"
    yield f"operations in the sandbox: {' '.join(sorted(EXPOSED))}"
    yield from tables("holon.toml", file_model(tuple(Features(FEATURES).sections.values())))
    yield from tables("template.toml", Manifest)


if __name__ == "__main__":
    print(*surface(), sep="\n")
