"""How to call each kind of guest: the bundled Python, and a compiled component. It runs on a job's thread."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json

from holon_plugins import limits
from holon_plugins.errors import Failure
from holon_plugins.jobs import Job
from holon_plugins.manifests import Manifest, read_manifest

if TYPE_CHECKING:
    from holon_plugins.engine.instances import Export, Instance

_HANDLERS_TAKE = {"timer": {"name": "string"}, "data": {"socket": "integer", "data": "string"}}


class _Raised(BaseModel):
    model_config = ConfigDict(defer_build=True)

    kind: Literal["exception", "denied", "memory", "stack"]
    message: str = Field(max_length=4000)
    traceback: str = Field("", max_length=16_000)
    line: int | None = None


def check_size(text: str, what: str) -> str:
    if len(text) > limits.VALUE_BYTES:
        raise Failure(
            "invalid", f"{what} larger than {limits.VALUE_BYTES >> 20} MiB as JSON. Use smaller parts."
        )
    return text


def ask_python(instance: Instance, job: Job, export: str, request: str) -> Any:
    """Code can rewrite the guest around it, so the answer is trusted no more than the code."""
    text = check_size(instance.call(job, export, request), "Its result is")
    try:
        answer = from_json(text, allow_inf_nan=False, cache_strings=False)
        if "value" in answer:
            return answer["value"]
        raised = _Raised.model_validate(answer["error"])
    except (ValueError, KeyError, TypeError) as error:
        raise Failure(
            "invalid", f"Its result cannot be read: {str(error)[:200]}. Return plain data."
        ) from None
    message = raised.message
    if raised.kind == "memory":
        instance.close()
        message += f": it reached its limit of {job.allowed.memory_mib} MiB. Use less, or raise the limit."
    raise Failure(raised.kind, message, raised.traceback, raised.line)


class PythonGuest:
    def __init__(self, instance: Instance, request: str) -> None:
        self._instance = instance
        self._request = request

    def load(self, job: Job) -> Manifest:
        return read_manifest(ask_python(self._instance, job, "load", self._request))

    def invoke(self, job: Job, name: str, arguments: dict[str, Any]) -> Any:
        return ask_python(self._instance, job, "invoke", json.dumps({"name": name, "arguments": arguments}))


class CompiledGuest:
    """Its manifest names the functions, and their signatures are read from the component's own types."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._exports: dict[str, Export] = {}

    def load(self, job: Job) -> Manifest:
        describe = self._instance.exports({"describe"}).get("describe")
        if describe is None or describe.parameters or describe.result.shape != {"type": "string"}:
            fix = "Include the world holon:plugin/plugin in its own."
            raise Failure("invalid", f"It does not export `describe: func() -> string`. {fix}")
        text = check_size(describe.result.lift(self._instance.call(job, "describe")), "Its manifest is")
        try:
            described = from_json(text, allow_inf_nan=False)
            functions, handlers = described.get("functions", []), described.get("handlers", [])
            for each in (*functions, *handlers):
                each["name"] = each["name"].replace("-", "_")
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            fix = "It is a JSON object, in which each function and handler has a name."
            raise Failure("invalid", f"Its manifest cannot be read ({error}). {fix}") from None
        names = {each["name"] for each in (*functions, *handlers)}
        self._exports = self._instance.exports(names)
        if missing := sorted(names - set(self._exports)):
            raise Failure(
                "invalid", f"Its manifest names {missing[0][:64]}, but it exports no such function."
            )
        for each in functions:
            export = self._exports[each["name"]]
            each["parameters"] = [{"name": k, "type": codec.shape} for k, codec in export.parameters.items()]
            each["result"] = export.result.shape
        manifest = read_manifest(described)
        for handler in manifest.handlers:
            takes = {
                k: codec.shape.get("type") for k, codec in self._exports[handler.name].parameters.items()
            }
            if takes != (wanted := _HANDLERS_TAKE.get(handler.on, {})):
                raise Failure("invalid", f"The handler {handler.name} must take {wanted or 'nothing'}.")
        return manifest

    def invoke(self, job: Job, name: str, arguments: dict[str, Any]) -> Any:
        export = self._exports[name]
        lowered = [codec.lower(arguments[key]) for key, codec in export.parameters.items()]
        result = export.result.lift(self._instance.call(job, export.name, *lowered))
        check_size(json.dumps(result, ensure_ascii=False), "Its result is")
        return result
