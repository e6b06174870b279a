"""What `import pytest` gives inside the sandbox, where pytest itself cannot run: its most used parts."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, NoReturn


class Skipped(BaseException):
    pass


def skip(reason: str = "") -> NoReturn:
    raise Skipped(reason)


def fail(reason: str = "") -> NoReturn:
    raise AssertionError(reason)


@contextmanager
def raises(expected: Any, *, match: str | None = None) -> Iterator[SimpleNamespace]:
    caught = SimpleNamespace()
    try:
        yield caught
    except expected as error:
        caught.value, caught.type = error, type(error)
        if match is not None and not re.search(match, str(error)):
            fail(f"{str(error)!r} does not match {match!r}")
    else:
        fail(f"It did not raise {expected}")


class approx:
    def __init__(self, expected: Any, rel: float | None = None, abs: float | None = None) -> None:
        self._expected = expected
        self._relative = rel if rel is not None else 1e-6 if abs is None else 0
        self._absolute = 1e-12 if abs is None else abs

    def __eq__(self, actual: Any) -> bool:
        return self._is_near(actual, self._expected)

    def _is_near(self, actual: Any, expected: Any) -> bool:
        if isinstance(expected, dict):
            return set(actual) == set(expected) and all(self._is_near(actual[k], expected[k]) for k in actual)
        if isinstance(expected, list | tuple):
            return len(actual) == len(expected) and all(map(self._is_near, actual, expected))
        if isinstance(expected, int | float) and isinstance(actual, int | float):
            return math.isclose(actual, expected, rel_tol=self._relative, abs_tol=self._absolute)
        return bool(actual == expected)

    def __repr__(self) -> str:
        return f"approx({self._expected!r})"


def fixture(function: Any = None, *, autouse: bool = False) -> Any:
    def declare(target: Any) -> Any:
        target.fixture = SimpleNamespace(autouse=autouse)
        return target

    return declare(function) if function else declare


def _parametrize(names: str | Sequence[str], rows: Iterable[Any], ids: object = None) -> Callable[[Any], Any]:
    keys = names.replace(",", " ").split() if isinstance(names, str) else names
    is_single = isinstance(names, str) and "," not in names
    cases = [dict(zip(keys, [row] if is_single else row, strict=True)) for row in rows]

    def declare(target: Any) -> Any:
        target.cases = [case | other for case in cases for other in getattr(target, "cases", [{}])]
        return target

    return declare


mark = SimpleNamespace(parametrize=_parametrize)


def __getattr__(name: str) -> NoReturn:
    raise AttributeError("in the sandbox pytest has approx, fail, fixture, mark.parametrize, raises and skip")
