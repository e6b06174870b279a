"""A JSON Schema that passes every input that pydantic would, so that a requester's check stops no good one.

Pydantic's own schema says what to send, but it takes more: "3" for 3, a field's other names, whatever a
validator converts. Where this cannot tell, it allows anything, and the worker judges.
"""

from collections.abc import Mapping
from enum import Enum
from typing import Any

from pydantic import BaseModel

Schema = dict[str, Any]
_Core = Mapping[str, Any]

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_INTEGER: Schema = {"type": ["integer", "string", "boolean"], "pattern": "^[^A-Za-z]*[0-9][^A-Za-z]*$"}
_SCALAR = {"type": ["number", "string", "boolean"]}
_FLOAT: Schema = _SCALAR | {"pattern": "^[^A-Za-z]*[0-9][^A-DF-Za-df-z]*$|[Ii][Nn][Ff]|[Nn][Aa][Nn]"}
_TRUTHS = "0 1 f n t y no on off yes true false".split()  # noqa: SIM905
_TRUTH = "|".join("".join(f"[{letter}{letter.upper()}]" for letter in word) for word in _TRUTHS)
_BOOLEAN: Schema = {
    "type": ["boolean", "integer", "string"],
    "minimum": 0,
    "maximum": 1,
    "pattern": f"^({_TRUTH})$",
}
# In words, since a requester would otherwise be shown a pattern.
_EXPECTED = {"int": "an integer", "float": "a number", "bool": "a boolean"}


def accepted_by(model: type[BaseModel]) -> Schema:
    return _Reader().whole(model.__pydantic_core_schema__)


class _Reader:
    def __init__(self) -> None:
        self._places: dict[str, str] = {}

    def whole(self, core: _Core) -> Schema:
        if core["type"] != "definitions":
            return self._read(core, {})
        self._places = {each["ref"]: f"d{number}" for number, each in enumerate(core["definitions"])}
        shared = {self._places[each["ref"]]: self._read(each, {}) for each in core["definitions"]}
        return self._read(core["schema"], {}) | {"$defs": shared}

    def _read(self, core: _Core | None, config: _Core) -> Schema:
        if core is None or core.get("custom_init") or core.get("on_error", "raise") != "raise":
            return {}
        config = core.get("config", config)
        match core["type"]:
            case "model" | "dataclass" | "default" | "function-after":
                return self._read(core["schema"], config)
            case "definition-ref" if core["schema_ref"] in self._places:
                return {"$ref": f"#/$defs/{self._places[core['schema_ref']]}"}
            case "model-fields" | "typed-dict" | "dataclass-args":
                return self._object(core, config)
            case "nullable":
                return {"anyOf": [self._read(core["schema"], config), {"type": "null"}]}
            case "union" | "tagged-union":
                choices = core["choices"].values() if isinstance(core["choices"], dict) else core["choices"]
                unlabelled = (each[0] if isinstance(each, tuple) else each for each in choices)
                return {"anyOf": [self._read(each, config) for each in unlabelled]}
            case "list" | "set" | "frozenset":
                return {"type": "array", "items": self._read(core.get("items_schema"), config)}
            case "tuple":
                items = [self._read(each, config) for each in core["items_schema"]]
                return {"type": "array"} | ({"items": {"anyOf": items}} if items else {})
            case "dict":
                values = self._read(core.get("values_schema"), config)
                return {"type": "object", "additionalProperties": values}
        return _scalar(core, config)

    def _object(self, core: _Core, config: _Core) -> Schema:
        fields = core["fields"]
        by_name = any(config.get(key) for key in ("validate_by_name", "populate_by_name"))
        properties: dict[str, Schema] = {}
        required = set()
        for name, field in fields.items() if isinstance(fields, dict) else ((e["name"], e) for e in fields):
            alias = field.get("validation_alias", name)
            if isinstance(alias, str) and (alias == name or not by_name) and field.get("init", True):
                properties[alias] = self._read(field["schema"], config)
                if field.get("required", core.get("total", True)) and not _may_default(field["schema"]):
                    required.add(alias)
            else:  # it has several names, or a path, and only the first that is there is read
                paths = alias if isinstance(alias, list) and isinstance(alias[0], list) else [alias]
                for key in (name, *(path if isinstance(path, str) else path[0] for path in paths)):
                    properties.setdefault(key, {})
        schema: Schema = {"type": "object", "properties": properties}
        if core.get("extra_behavior", config.get("extra_fields_behavior")) == "forbid":
            schema["additionalProperties"] = False
        return schema | ({"required": sorted(required)} if required else {})


def _may_default(core: _Core) -> bool:
    """A default may lie under validators."""
    return core["type"] == "default" or (
        core["type"].startswith("function-") and "schema" in core and _may_default(core["schema"])
    )


def _scalar(core: _Core, config: _Core) -> Schema:
    match kind := core["type"]:
        case "int" | "float" | "bool":
            bounds = {word: core[key] for key, word in _BOUNDS.items() if _is_exact(core.get(key))}
            shape = {"int": _INTEGER, "float": _FLOAT, "bool": _BOOLEAN}[kind]
            return {**shape, **bounds, "title": _EXPECTED[kind]}
        case "str":
            takes_numbers = core.get("coerce_numbers_to_str", config.get("coerce_numbers_to_str"))
            return dict(_SCALAR) if takes_numbers else {"type": "string"}
        case "date" | "time" | "datetime" | "timedelta":
            return _SCALAR | {"pattern": "[0-9]", "title": f"a {kind}"}
        case "decimal":
            return dict(_SCALAR)
        case "none":
            return {"type": "null"}
        case "literal":
            return _one_of(core["expected"])
        case "enum" if core["cls"]._missing_.__func__ is vars(Enum)["_missing_"].__func__:
            if core.get("sub_type") == "int":
                return _INTEGER | {"title": _EXPECTED["int"]}
            return _one_of([each.value for each in core["members"]])
    return {}


def _is_exact(bound: Any) -> bool:
    return type(bound) in (int, float) and abs(bound) < 2**53


def _one_of(values: list[Any]) -> Schema:
    """Only for words. Among numbers, Python takes True for 1."""
    return {"enum": list(values)} if all(type(each) is str for each in values) else {}
