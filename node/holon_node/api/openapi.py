"""The OpenAPI description, derived from the same signatures as the routes."""

from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import CoreModeRef, CoreRef, DefsRef, GenerateJsonSchema, JsonSchemaMode

from holon_node.core.errors import Code
from holon_node.core.features import Features
from holon_node.core.http.paths import path_of
from holon_node.core.operations import Signature
from holon_node.core.reports import Report

_ACTING = {
    "name": "as",
    "in": "query",
    "description": "The acting holon's name or id. Optional when the node has one.",
    "schema": {"type": "string"},
}


class Error(Report):
    code: Code
    problem: str
    fix: str


class Failure(Report):
    error: Error


class _Naming(GenerateJsonSchema):
    """Two types of one name would be called after their modules, in every generated client."""

    def get_defs_ref(self, core_mode_ref: CoreModeRef) -> DefsRef:
        ref, mode = core_mode_ref
        renamed = ref.replace(".tasks.State:", ".TaskState:").replace(".connections.State:", ".PeerState:")
        return super().get_defs_ref((CoreRef(renamed), mode))


def describe_api(features: Features) -> dict[str, Any]:
    wanted: list[tuple[str, JsonSchemaMode, TypeAdapter[Any]]] = [("", "serialization", TypeAdapter(Failure))]
    for name, operation in features.operations.items():
        wanted += [
            (name, "validation", TypeAdapter(operation.arguments)),
            (name, "serialization", operation.result),
        ]
    wanted += [(name, "serialization", TypeAdapter(feed.item)) for name, feed in features.feeds.items()]
    schemas, shared = TypeAdapter.json_schemas(
        wanted, ref_template="#/components/schemas/{model}", schema_generator=_Naming
    )

    def route(each: Signature, media_type: str, meaning: str) -> dict[str, Any]:
        done = {
            "description": meaning,
            "content": {media_type: {"schema": schemas[each.name, "serialization"]}},
        }
        failed = {
            "description": "It failed.",
            "content": {"application/json": {"schema": schemas["", "serialization"]}},
        }
        return {
            "operationId": each.name,
            "summary": each.summary,
            "responses": {"200": done, "default": failed},
        }

    paths: dict[str, Any] = {}
    for name, operation in features.operations.items():
        body = {"content": {"application/json": {"schema": schemas[name, "validation"]}}}
        post = route(operation, "application/json", "Done.") | {"parameters": [_ACTING], "requestBody": body}
        paths[path_of(name)] = {"post": post}
    for name, feed in features.feeds.items():
        arguments = feed.arguments.model_json_schema()
        parameters = [
            {"name": key, "in": "query", "required": key in arguments.get("required", ()), "schema": schema}
            for key, schema in arguments["properties"].items()
        ]
        get = route(feed, "text/event-stream", "Server-sent events, each with this as its data.")
        paths[path_of(name)] = {"get": get | {"parameters": [_ACTING, *parameters]}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "holon-node control API", "version": version("holon-node")},
        "paths": paths,
        "components": {"schemas": shared["$defs"]},
    }
