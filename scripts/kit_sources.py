"""Writes the types of the `holon` package, and what its fakes know, from the declarations of operations."""

import inspect
import keyword
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from holon_node.assembly.features import FEATURES
from holon_node.automation.sandbox.capabilities import plugins, timers
from holon_node.core.features import Features
from holon_node.core.operations import EXPOSED, Signature
from holon_node.core.steps import Event
from scripts.client_sources import NOTICE

_WRITTEN_BY_HAND = {
    "_declarations": "every function needs on_data on_start on_timer persists surface",
    "_host": "Denied HolonError PluginError sleep",
    "_outside": "Response Socket commands files http secret sockets",
    "_remote": "functions",
    "_saved": "saved",
}
# What a track is given.
_VARIABLES = {
    "event": "types.Event",
    "results": "types.Values",
    "run": "types.Values",
    "offer": "types.Task | None",
    "settings": "types.Values",
    "failure": "types.Values | None",
}
_VALUES = '''
class Values(dict[str, Any]):
    """A dict whose keys also read as attributes."""
    def __getattr__(self, name: str) -> Any: ...
'''


def _members(hint: Any) -> list[Any]:
    """The alternatives of a type, without annotations."""
    if get_origin(hint) is Annotated:
        return _members(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return [member for each in get_args(hint) for member in _members(each)]
    return [NoneType if hint is None else hint]


def _is(hint: Any, *bases: type) -> bool:
    return inspect.isclass(origin := get_origin(hint) or hint) and issubclass(origin, bases)


def _fields(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field for name, field in model.model_fields.items() if not field.exclude}


class _Types:
    """Spells types as code in the sandbox meets them: as JSON, with a class for each kind of result."""

    def __init__(self) -> None:
        self.names: dict[type[BaseModel], str] = {}
        self._classes: dict[str, str] = {}

    def spell(self, hint: Any, *, is_given: bool = False) -> str:
        spelled = {self._one(each, is_given) for each in _members(hint)}
        return "Any" if "Any" in spelled else " | ".join(sorted(spelled, key=lambda e: (e == "None", e)))

    def _one(self, hint: Any, is_given: bool) -> str:
        inner = [each for each in get_args(hint) if each is not ...]
        if get_origin(hint) is Literal or _is(hint, Enum):
            values = to_jsonable_python(inner or list(hint))
            return f"Literal[{', '.join(sorted(map(repr, values)))}]"
        if _is(hint, BaseModel):
            return "Mapping[str, Any]" if is_given else f"types.{self._class(hint)}"
        if _is(hint, str, date, bytes):
            return "str"
        if _is(hint, Mapping):
            value = self.spell(inner[1], is_given=is_given) if inner else "Any"
            return f"{'Mapping' if is_given else 'builtins.dict'}[str, {value}]"
        if _is(hint, Sequence, set, frozenset):
            item = self.spell(inner[0], is_given=is_given) if len(inner) == 1 else "Any"
            return f"{'Sequence' if is_given else 'builtins.list'}[{item}]"
        return {NoneType: "None", bool: "bool", int: "int", float: "float"}.get(hint, "Any")

    def _class(self, model: type[BaseModel]) -> str:
        if model not in self.names:
            name = model.__name__
            if name in self.names.values():
                name = model.__module__.rpartition(".")[2].title().replace("_", "") + name
            self.names[model] = name
            lines = [
                f"    {key}: {self.spell(field.annotation)}"
                for key, field in _fields(model).items()
                if not (hasattr(dict, key) or keyword.iskeyword(key))  # these read only as keys
            ]
            self._classes[name] = "\n".join(
                [f"class {name}(builtins.dict[str, Any]):", *(lines or ["    ..."])]
            )
        return self.names[model]

    def source(self) -> str:
        classes = "\n".join(text for _, text in sorted(self._classes.items())).replace("types.", "")
        return f"import builtins\nfrom typing import Any, Literal\n{_VALUES}{classes}"

    def blank(self, hint: Any) -> Any:
        """The emptiest value of a type. The name of a class of results stands in a tuple."""
        if NoneType in (members := _members(hint)):
            return None
        hint = min(members, key=lambda each: self._one(each, False))
        if get_origin(hint) is Literal or _is(hint, Enum):
            return min(to_jsonable_python(get_args(hint) or list(hint)), key=str)
        if _is(hint, BaseModel):
            return (self._class(hint),)
        spelled = self._one(hint, False).partition("[")[0].removeprefix("builtins.")
        return {"str": "", "dict": {}, "list": [], "bool": False, "int": 0, "float": 0.0}.get(spelled)

    def blanks(self) -> dict[str, dict[str, Any]]:
        return {
            name: {
                key: self.blank(field.annotation)
                if field.is_required()
                else to_jsonable_python(field.get_default(call_default_factory=True))
                for key, field in _fields(model).items()
            }
            for model, name in sorted(self.names.items(), key=lambda each: each[1])
        }


def _definition(types: _Types, name: str, function: Signature, first: list[str], skip: int = 0) -> str:
    parameters = list(first)
    for each in list(function.public)[skip:]:
        if each.kind is each.KEYWORD_ONLY and "*" not in parameters:
            parameters.append("*")
        hint = types.spell(function.hints[each.name], is_given=True)
        parameters.append(f"{each.name}: {hint}{'' if each.default is each.empty else ' = ...'}")
    summary = function.summary.replace("\\", "\\\\").replace("\n", "\n    ")
    gives = types.spell(function.hints["return"])
    return f'def {name}({", ".join(parameters)}) -> {gives}:\n    """{summary} """'


def _class(name: str, methods: list[str]) -> str:
    return f"class {name}:\n" + re.sub(r"(?m)^", "    ", "\n".join(methods))


def _any_name(gives: str) -> list[str]:
    return [f"def {each}(self, name: str) -> {gives}: ..." for each in ("__getattr__", "__getitem__")]


def _stub(types: _Types, functions: dict[str, Signature]) -> Iterator[str]:
    yield "import builtins\nfrom collections.abc import Mapping, Sequence\nfrom typing import Any, Literal"
    yield "from holon import types"
    for module, names in _WRITTEN_BY_HAND.items():
        yield from (f"from holon.{module} import {each} as {each}" for each in names.split())
    families: dict[str, list[str]] = defaultdict(list, plugins=_any_name("Any"))
    named: dict[str, list[str]] = defaultdict(list)  # what follows a name, as in outputs.valve.on
    for name, function in functions.items():
        family, _, action = name.partition(".")
        if action:
            families[family].append(_definition(types, action, function, ["self"]))
        elif any(each.startswith(f"{family}.") for each in functions):
            families[family].append(_definition(types, "__call__", function, ["self"]))
        elif name not in _VARIABLES:
            yield _definition(types, name, function, [])
        if name in EXPOSED and EXPOSED[name].by_name:
            named[family].append(_definition(types, action, function, ["self"], skip=1))
    for family, methods in named.items():
        yield _class(one := f"_OneOf{family.title()}", methods)
        families[family] += _any_name(one)
    for family, methods in sorted(families.items()):
        if family not in _VARIABLES:
            yield _class(f"_{family.title()}", methods)
            yield f"{family}: _{family.title()}"
    yield "# A track is given these."
    yield from (f"{name}: {hint}" for name, hint in _VARIABLES.items())


def _described(types: _Types, name: str, function: Any) -> dict[str, Any]:
    result = _members(function.hints["return"])[0]
    items = [each for each in get_args(result) if _is(each, BaseModel)]
    return {
        "effect": (EXPOSED.get(name) or function).effect,
        "positional": [each.name for each in function.public if each.kind is not each.KEYWORD_ONLY],
        "defaults": {
            e.name: to_jsonable_python(e.default) for e in function.public if e.default is not e.empty
        },
        "required": [each.name for each in function.public if each.default is each.empty],
        "by_name": name in EXPOSED and EXPOSED[name].by_name,
        "gives": next((types.names[each] for each in (result, *items) if each in types.names), None),
    }


def sources() -> dict[str, str]:
    operations, types = Features(FEATURES).operations, _Types()
    functions = {name: operations[name] for name in sorted(EXPOSED)}
    functions |= {each.name: each for each in (*timers.CAPABILITIES, *plugins.CAPABILITIES)}
    types.spell(Event)
    stub = "\n".join(_stub(types, functions))
    offered = sorted({name.partition(".")[0] for name in functions} - {"plugins"})
    described = {name: _described(types, name, each) for name, each in functions.items()}
    catalogue = (
        f"from typing import Any\n\nOFFERED = {offered}\nFUNCTIONS: dict[str, dict[str, Any]] = {described}\n"
        "# The emptiest value of each field of each class of results. A tuple names another class.\n"
        f"RESULTS: dict[str, dict[str, Any]] = {types.blanks()}\n"
    )
    files = {
        "__init__.pyi": ("What code and plugins can use.", stub),
        "types.pyi": ("The results of the node's functions, for type checkers only.", types.source()),
        "testing/_catalogue.py": ("The node's functions, as the fakes know them.", catalogue),
    }
    return {
        f"plugins/holon/{name}": f'"""{about}\n\n{NOTICE}\n"""\n\n{text}\n'
        for name, (about, text) in files.items()
    }
