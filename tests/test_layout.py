"""Other code imports a feature only through its `__init__`, which exports nothing that nobody imports."""

import ast

from tests.needs import REPOSITORY

SOURCE = REPOSITORY / "node"


def dotted(path):
    return ".".join(path.relative_to(SOURCE).with_suffix("").parts)


FEATURES = {dotted(each.parent) for each in SOURCE.rglob("feature.py")} - {"holon_node.core"}


def feature_of(module):
    return next((each for each in FEATURES if f"{module}.".startswith(f"{each}.")), None)


def names_imported_from_other_features():
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for name in (prefix + each.name for each in node.names):
                    if feature_of(name) not in (None, feature_of(dotted(path))):
                        yield name


def names_exported():
    """`import x as x` is how a module tells type checkers that it exports x."""
    for feature in FEATURES:
        path = SOURCE.joinpath(*feature.split("."), "__init__.py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.alias) and node.asname == node.name:
                yield f"{feature}.{node.name}"


def test_features_export_exactly_what_other_code_imports():
    assert set(names_imported_from_other_features()) == set(names_exported())
