"""Executes a plugin's file, reads its manifest from it, and calls into it."""

import ast
import inspect
import re
import sys
import types
from base64 import b64decode
from collections.abc import Callable
from functools import cache
from importlib.util import module_from_spec
from typing import Any, get_type_hints

import archive
from hints import revive, shape_of
from holon import Socket
from holon._declarations import declared

_HANDLERS_TAKE = {"start": (), "interval": (), "timer": ("name",), "data": ("socket", "data")}

_hints = cache(get_type_hints)


def load(source: str, file: str, paths: list[str]) -> dict[str, Any]:
    """`paths` are those of a folder's files, and then `source` is that of its __init__.py."""
    module = types.ModuleType("__plugin__")
    if paths:
        archive.mount(paths)
        module = module_from_spec(archive.importer.spec("__plugin__", file))
    sys.modules["__plugin__"], declared.is_one_plugin = module, True
    own = [archive.source_of(each) for each in paths if each.startswith(archive.OWN) and each.endswith(".py")]
    tree = ast.parse(source, file)
    exec(compile(tree, file, "exec", dont_inherit=True), module.__dict__)
    uses_saved = _mentions_saved(tree) or any(re.search(r"\bsaved[\[.]|import .*\bsaved\b", e) for e in own)
    return {
        "doc": inspect.cleandoc(module.__doc__ or ""),
        "functions": [_function(name, *each) for name, each in declared.functions.items()],
        "handlers": [_handler(name, *each) for name, each in declared.handlers.items()],
        "needs": declared.needs,
        "persists": declared.persists or ("Values in `saved`." if uses_saved else ""),
        **({"surface": declared.surface} if declared.surface else {}),
    }


def _mentions_saved(tree: ast.AST) -> bool:
    return any(
        getattr(node, key, None) == "saved" for node in ast.walk(tree) for key in ("id", "attr", "name")
    )


def _place(name: str, target: Callable[..., Any]) -> str:
    code = getattr(inspect.unwrap(target), "__code__", None)
    place = name if code is None else f"{name} (line {code.co_firstlineno})"
    if inspect.iscoroutinefunction(target) or inspect.isgeneratorfunction(target):
        raise TypeError(f"{place} must be a plain def, with no async or yield")
    return place


def _function(name: str, target: Callable[..., Any], effect: str) -> dict[str, Any]:
    place, hints = _place(name, target), _hints(target)

    def shape(key: str, what: str) -> dict[str, Any]:
        if key not in hints:
            raise TypeError(f"{place} needs a type annotation on {what}")
        try:
            return shape_of(hints[key])
        except TypeError as error:
            raise TypeError(f"{place}, {what}: {error}") from None

    parameters = []
    for each in inspect.signature(target).parameters.values():
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise TypeError(f"{place}: callers must be able to name each parameter, so {each} cannot be one")
        default = {} if each.default is each.empty else {"required": False, "default": each.default}
        parameters.append({"name": each.name, "type": shape(each.name, each.name), **default})
    return {
        "name": name,
        "doc": inspect.getdoc(target) or "",
        "effect": effect,
        "parameters": parameters,
        "result": shape("return", "its result"),
    }


def _handler(name: str, target: Callable[..., Any], trigger: dict[str, Any]) -> dict[str, Any]:
    place, takes = _place(name, target), _HANDLERS_TAKE[trigger["on"]]
    try:
        inspect.signature(target).bind(*takes)
    except TypeError:
        raise TypeError(f"{place} must take ({', '.join(takes)})") from None
    return {"name": name, **trigger}


def invoke(name: str, arguments: dict[str, Any]) -> Any:
    if name in declared.functions:
        target, _ = declared.functions[name]
        return target(**{key: revive(_hints(target)[key], each) for key, each in arguments.items()})
    target, trigger = declared.handlers[name]
    if trigger["on"] == "data":
        target(Socket(arguments["socket"]), b64decode(arguments["data"]))
    else:
        target(*arguments.values())
    return None
