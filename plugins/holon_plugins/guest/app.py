"""The exports of the `python` world. The build runs this module once and keeps the memory that results."""

import ast
import builtins
import gc
import io
import json
import marshal
import math
import sys
import time
import types
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable
from typing import Any

import wit_world

import failures
import holon
import library
import plugin_file
from holon import _host, _remote

_OUT_OF_MEMORY = '{"error":{"kind":"memory","message":"MemoryError"}}'

_printer = _host.Printer()
_main = types.ModuleType("__main__")
vars(_main).update({name: getattr(holon, name) for name in _remote.FOR_CODE.split()})


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    def run(self, request: str) -> str:
        return _answer(_run, request)

    def load(self, request: str) -> str:
        return _answer(_load, request)

    def invoke(self, request: str) -> str:
        return _answer(_invoke, request)


def _answer(act: Callable[[str], str], request: str) -> str:
    try:
        return _host.well_formed(f'{{"value":{act(request)}}}')
    except BaseException as error:
        try:
            if isinstance(error, MemoryError):  # the instance ends anyway, and the report needs room
                vars(sys.modules.get("__plugin__", _main)).clear()
            return _host.well_formed(_host.encode({"error": failures.report(error)}))
        except MemoryError:
            return _OUT_OF_MEMORY
    finally:
        _printer.flush()


def _begin(request: str) -> Any:
    given = _host.read_records(request)
    failures.sources[given["file"]] = given["source"]
    _remote.offered[:] = given["offered"]
    return given


def _load(request: str) -> str:
    given = _begin(request)
    vars(holon)["__all__"].extend(given["offered"])
    return _host.encode(plugin_file.load(given["source"], given["file"], given["paths"]))


def _invoke(request: str) -> str:
    return _host.encode(plugin_file.invoke(**json.loads(request)))


def _run(request: str) -> str:
    given = _begin(request)
    namespace = vars(_main)
    for name in given["offered"]:
        namespace.setdefault(name, _remote.Remote(name))
    namespace.update(given["variables"])
    _remote.variables = given["variables"]
    try:
        value = _evaluate(given, namespace)
    except SystemExit as leaving:
        if leaving.code not in (None, 0):
            raise
        value = None
    try:
        return _host.encode(value)
    except (TypeError, ValueError):
        return _host.encode(_shown(value))


def _evaluate(given: Any, namespace: dict[str, Any]) -> Any:
    code = given.get("bytecode")
    statements, last = marshal.loads(a2b_base64(code)) if code else _compiled(given["source"], given["file"])
    if statements is not None:
        exec(statements, namespace)
    return None if last is None else eval(last, namespace)


def _compiled(source: str, file: str) -> tuple[types.CodeType | None, types.CodeType | None]:
    """Its statements, and apart from them a last expression."""
    tree, value = ast.parse(source, file), None
    if tree.body and isinstance(last := tree.body[-1], ast.Expr):
        tree.body.pop()
        value = compile(ast.Expression(last.value), file, "eval", dont_inherit=True)
    return compile(tree, file, "exec", dont_inherit=True) if tree.body else None, value


def bytecode(source: str, file: str) -> str:
    """For the host to keep: see precompiled.py."""
    return b2a_base64(marshal.dumps(_compiled(source, file))).decode()


def _shown(value: Any) -> Any:
    """The work is done by now, so a part that JSON cannot hold is shown rather than made an error."""
    if isinstance(value, dict):
        return {key if isinstance(key, str) else repr(key): _shown(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_shown(each) for each in value]
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    try:
        return _shown(_host.plain(value))
    except TypeError:
        return repr(value)


library.import_all()
sys.modules["__main__"] = _main
sys.stdin, sys.stdout, sys.stderr = io.StringIO(), _printer, _printer
# The host refuses WASI's own wait, which nothing could interrupt.
time.sleep = _host.sleep  # type: ignore[assignment]
time.process_time = time.perf_counter  # WASI has no CPU clock, and libc's stand-in starts at the build
vars(builtins).update(help=_remote.explain, exit=sys.exit, quit=sys.exit)
# Every page that an instance writes to is copied for it. So let the interpreter specialise these paths
# now, and keep the collector away from all that the build made.
for _ in range(64):
    _answer(_run, '{"source":"0\\n1+1","file":"<code>","offered":[],"variables":{}}')
failures.sources.clear()
gc.collect()
gc.freeze()
