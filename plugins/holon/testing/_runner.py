"""Finds and runs tests inside the sandbox. The host loads it as a plugin, beside the files under test."""

import ast
import inspect
import reprlib
import sys
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.util import module_from_spec
from typing import Any

import archive
from holon._declarations import declared, function
from holon.testing import _pytest

_PACKAGE = "__tested__"
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 400
_brief.maxlist = _brief.maxtuple = _brief.maxdict = 20

_modules: dict[str, dict[str, Any]] = {}
_compared: list[Any] = []


class _Explaining(ast.NodeTransformer):
    """Makes a failed `assert a == b` say what `a` and `b` were."""

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        if isinstance(test := node.test, ast.Compare) and node.msg is None:
            test.left, *test.comparators = (_calling("__noted__", e) for e in (test.left, *test.comparators))
            node.msg = _calling("__explained__", ast.Constant(len(test.comparators) + 1))
        return node


def _calling(name: str, argument: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), [argument], []), argument)


def _noted(value: Any) -> Any:
    _compared[:] = [*_compared[-1:], value]
    return value


def _explained(count: int) -> str:
    return " was compared with ".join(map(_brief.repr, _compared)) if count == 2 else "it is not so"


def _import_the_plugin(name: str) -> None:
    """A test may import a folder relatively, or by its name."""
    sys.modules["pytest"], declared.is_one_plugin = _pytest, False
    if f"{archive.OWN}/__init__.py" not in archive.files:
        sys.path.insert(0, archive.OWN)
        return
    package = module_from_spec(archive.importer.spec(_PACKAGE, f"{archive.OWN}/__init__.py"))
    sys.modules[_PACKAGE] = package
    archive.importer.exec_module(package)
    if name not in sys.modules:
        own = {key: each for key, each in sys.modules.items() if key.partition(".")[0] == _PACKAGE}
        sys.modules.update({key.replace(_PACKAGE, name, 1): each for key, each in own.items()})


def _load(file: str) -> dict[str, Any]:
    path = f"{archive.OWN}/{file}"
    if file not in _modules and path in archive.files:
        namespace = {"__name__": file, "__file__": path, "__noted__": _noted, "__explained__": _explained}
        if _PACKAGE in sys.modules:
            namespace["__package__"] = import_module(".".join([_PACKAGE, *file.split("/")[:-1]])).__name__
        tree = ast.fix_missing_locations(_Explaining().visit(ast.parse(archive.source_of(path), path)))
        exec(compile(tree, path, "exec", dont_inherit=True), namespace)
        _modules[file] = namespace
    return _modules.get(file, {})


def _cases(file: str) -> dict[str, tuple[Any, dict[str, Any]]]:
    tests: dict[str, Any] = {}
    for name, each in _load(file).items():
        if name.startswith("Test") and inspect.isclass(each):
            tests |= {f"{name}::{key}": getattr(each(), key) for key in dir(each) if key.startswith("test")}
        elif name.startswith("test") and inspect.isfunction(each) and not hasattr(each, "fixture"):
            tests[name] = each
    return {
        f"{name}[{number}]" if case else name: (test, case)
        for name, test in tests.items()
        for number, case in enumerate(getattr(test, "cases", [{}]), 1)
    }


@function(effect="once")
def prepare_tests(plugin: str) -> None:
    _import_the_plugin(plugin)


@function(effect="once")
def collect_tests(file: str) -> list[str]:
    return list(_cases(file))


@function(effect="once")
def run_test(file: str, name: str) -> bool:
    """False if the test skipped itself."""
    test, case = _cases(file)[name]
    if inspect.iscoroutinefunction(test) or inspect.isgeneratorfunction(test):
        raise TypeError(f"{name} must be a plain def, with no async or yield")
    beside = f"{file.rpartition('/')[0]}/conftest.py".lstrip("/")
    known = _load("conftest.py") | _load(beside) | _load(file)
    fixtures = {
        key: each for key, each in known.items() if inspect.isfunction(each) and hasattr(each, "fixture")
    }
    values = dict(case)

    def arguments(target: Any) -> dict[str, Any]:
        parameters = inspect.signature(target).parameters.values()
        return {e.name: value(e.name) for e in parameters if e.default is e.empty}

    def value(key: str) -> Any:
        if key not in values:
            if (make := fixtures.get(key)) is None:
                raise TypeError(f"there is no fixture {key}; the sandbox has none of pytest's own")
            if inspect.isgeneratorfunction(make):
                managed = contextmanager(make)(**arguments(make))
                values[key] = managed.__enter__()
                cleanup.callback(managed.__exit__, None, None, None)  # as pytest does, also after a failure
            else:
                values[key] = make(**arguments(make))
        return values[key]

    with ExitStack() as cleanup:
        try:
            for key in [key for key, each in fixtures.items() if each.fixture.autouse]:
                value(key)
            test(**arguments(test))
        except _pytest.Skipped:
            return False
    return True
