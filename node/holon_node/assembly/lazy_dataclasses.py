"""Compiles each generated method of a dataclass when it is first used, instead of when the class is defined.

`dataclasses` writes up to six methods for a class as source text, and compiles each by itself. For the 300
classes that a node imports, that is an eighth of its start, and few of the methods are ever called. Python
3.13 compiles a class's methods together, and is left alone.
"""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any


class _LazyMethod:
    """Stands in a class's namespace, and replaces itself there with the real function."""

    def __init__(self, create: Callable[..., Any], name: str, *positional: Any, **named: Any) -> None:
        self.__name__ = name
        self._create = partial(create, name, *positional, **named)

    @cached_property
    def _function(self) -> Any:
        return self._create()

    def __get__(self, instance: object, owner: type) -> Any:
        for holder in owner.__mro__:
            if vars(holder).get(self.__name__) is self:
                self._function.__qualname__ = f"{holder.__qualname__}.{self.__name__}"
                setattr(holder, self.__name__, self._function)
        return self._function.__get__(instance, owner)

    def __call__(self, instance: object) -> Any:
        """For `__repr__`, which `dataclasses` wraps in a function of its own."""
        return self._function(instance)


@contextmanager
def lazy_dataclasses() -> Iterator[None]:
    """Applies to the classes that are defined meanwhile."""
    private = vars(dataclasses)
    if "_create_fn" not in private:
        yield
        return
    create, process = private["_create_fn"], private["_process_class"]

    def process_documented(cls: type, *options: Any) -> Any:
        # For a class with no docstring, `dataclasses` makes one from the signature of `__init__`.
        cls.__doc__ = cls.__doc__ or f"{cls.__name__}(...)"
        return process(cls, *options)

    private.update(_create_fn=partial(_LazyMethod, create), _process_class=process_documented)
    try:
        yield
    finally:
        private.update(_create_fn=create, _process_class=process)
