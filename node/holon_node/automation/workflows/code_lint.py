"""Finds, without running it, what a track's code would fail on: its syntax, and grants that it lacks.

It reports only what is certain from the text. The sandbox checks every call again as it happens.
"""

import ast
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from holon_node.automation.sandbox import covers, may_call, parse_grant, scopes, split_by_name
from holon_node.core.operations import EXPOSED

# From a function's dotted name, such as outputs.valve.on, to the grants that any call of it needs.
Needs = Callable[[str], Iterable[str]]

_NEEDS = {
    "http": "http:https://HOST",
    "files.read": "files.read:/FOLDER",
    "files.write": "files.write:/FOLDER",
    "sockets": "socket:HOST:PORT",
    "commands": "command:PROGRAM ...",
}


def problems(source: str, granted: Collection[str], needs: Sequence[Needs] = ()) -> Iterator[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            compile(source, "<track>", "exec", dont_inherit=True)  # finds a stray `return`, too
    except SyntaxError as error:
        hint = ". A track's value is its last expression" if "'return' outside" in error.msg else ""
        if "f-string" in error.msg and sys.version_info < (3, 12):
            hint = ". Inside an f-string, use the other kind of quote"
        yield f"syntax error in line {error.lineno or 1} of the code: {error.msg}{hint}"
        return
    except (ValueError, RecursionError, MemoryError):
        yield "the code holds a null byte, or is nested too deeply"
        return
    own, told = _bound_names(tree), set()
    for call in sorted((n for n in ast.walk(tree) if isinstance(n, ast.Call)), key=lambda n: n.lineno):
        name = _dotted(call.func)
        if name and name.partition(".")[0] not in own:
            added = [grant for each in needs for grant in each(name)]
            lacking = [each for each in added if not covers(granted, *each.split(":", 1))]
            for grant in lacking if added else _lacking(name, call, granted):
                if grant not in told:
                    told.add(grant)
                    yield f"line {call.lineno} of the code calls {name}, which needs a grant. {_fix(grant)}"


def _fix(grant: str) -> str:
    permission, _, scope = grant.partition(":")
    if grant == "emit":
        return 'Give it streams=[...] that are in the group\'s `writes`, or add "emit" to its `may`'
    key = {"emit": "writes", "events": "reads"}.get(permission) if scope else None
    return f'Add "{scope if key else grant}" to the group\'s `{key or "may"}`'


def _bound_names(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and node.module != "holon"):
            names.update((each.asname or each.name).partition(".")[0] for each in node.names)
    return names


def _dotted(node: ast.expr) -> str | None:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None


def _literal(call: ast.Call, keyword: str, position: int | None = None) -> Any:
    """None if it is not given, and ... if only running the code would tell."""
    node = next((each.value for each in call.keywords if each.arg == keyword), None)
    if node is None and position is not None and position < len(call.args):
        node = call.args[position]
    if node is None:
        return ... if any(each.arg is None for each in call.keywords) else None
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return ...


def _lacking(name: str, call: ast.Call, granted: Collection[str]) -> Iterator[str]:
    family = name.partition(".")[0]
    if family == "plugins":
        if name.count(".") == 2 and not covers(granted, name):
            yield name
    elif split_by_name(name):
        if not covers(granted, name):
            yield name.rpartition(".")[0]
    elif name in EXPOSED:
        yield from _lacking_for_operation(name, call, granted)
    elif family == "http" and (grant := _origin_grant(_literal(call, "url", 0))):
        if not covers(granted, "http", grant.removeprefix("http:")):
            yield grant
    elif family == "files" and any(each.startswith("workspace") for each in granted):
        needed = _capability(name).replace("files", "workspace")
        if not (covers(granted, needed) or scopes(granted, needed) or scopes(granted, _capability(name))):
            yield needed
    elif example := _NEEDS.get(_capability(name)):
        permission = example.partition(":")[0]
        held = (each.partition(":")[0] for each in granted)
        if not any(each.partition(".")[0] == permission.partition(".")[0] for each in held) or (
            permission == "files.write" and not scopes(granted, permission)
        ):
            yield example


def _capability(name: str) -> str:
    family, _, function = name.partition(".")
    if family == "files":
        return "files.write" if function.startswith(("write", "append", "remove", "delete")) else "files.read"
    return family


def _origin_grant(url: Any) -> str | None:
    try:
        parts = urlsplit(url) if isinstance(url, str) else None
        return parse_grant(f"http:{parts.scheme}://{parts.netloc}") if parts else None
    except ValueError:
        return None


def _lacking_for_operation(name: str, call: ast.Call, granted: Collection[str]) -> Iterator[str]:
    exposure = EXPOSED[name]
    permission, scope = exposure.permission, exposure.scope
    if covers(granted, permission):
        return
    written = (
        _literal(call, scope.argument, 0 if scope.resolve else None) if scope and scope.argument else ...
    )
    if scope and not scope.resolve and isinstance(written, str):
        with suppress(ValueError):
            written = [scope.parse(written)]
    if scope and scope.is_list and not written:
        yield permission
    elif isinstance(written, list | tuple):
        yield from (f"{permission}:{each}" for each in written if not covers(granted, permission, str(each)))
    elif not (may_call(granted, name) if exposure.fixed_scope else scopes(granted, permission)):
        yield f"{permission}:{written}" if isinstance(written, str) else exposure.grant.replace("*", "groups")
