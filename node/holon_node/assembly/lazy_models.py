"""Collects a pydantic model's fields when they are first read, instead of when the class is defined.

`defer_build` puts off a model's schema, but not the reading of its annotations. For a node's 550 models that
is a tenth of the start, and an idle node uses few of them. This replaces two private functions of pydantic,
so with any version but the one that it was tested with, it does nothing.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

PYDANTIC = "2.14"

_RESULTS = ("__pydantic_fields__", "__pydantic_extra_info__", "__hash__")
_collecting = threading.RLock()


class _Pending:
    """Stands in a model's namespace under one of _RESULTS. Reading it runs the steps that were put off."""

    __slots__ = ("_model", "_name", "steps")

    def __init__(self, model: type, name: str, steps: list[Callable[[], None]]) -> None:
        self._model, self._name, self.steps = model, name, steps

    def __get__(self, instance: object, owner: type) -> Any:
        with _collecting:
            while self.steps:
                self._run(self.steps[0])
                del self.steps[0]
            for name in _RESULTS:
                if isinstance(
                    vars(self._model).get(name), _Pending
                ):  # no step has set it, so it is inherited
                    delattr(self._model, name)
        return getattr(owner if instance is None else instance, self._name)

    def _run(self, step: Callable[[], None]) -> None:
        """Collecting takes the defaults off the class. If it fails, as with a full stack, they go back."""
        before = dict(vars(self._model))
        try:
            step()
        except BaseException:
            for name in before.keys() - vars(self._model).keys():
                setattr(self._model, name, before[name])
            raise

    def __contains__(self, field: str) -> bool:
        """While it collects, pydantic looks into the namespace for fields that are already known."""
        return False


def _can_wait(model: Any) -> bool:
    """pydantic needs private attributes at once, and a class's own `__hash__` must stay."""
    own = vars(model)
    return (
        bool(model.model_config.get("defer_build"))
        and model.__module__.startswith("holon_")
        and "__hash__" not in own
        and not any(name.startswith("_") for name in own.get("__annotations__", ()))
        and not model.__private_attributes__
    )


@contextmanager
def lazy_models() -> Iterator[None]:
    """Applies to our own models that are defined meanwhile."""
    from pydantic import version
    from pydantic._internal import _model_construction

    private = vars(_model_construction)
    if version.version_short() != PYDANTIC:
        yield
        return
    set_fields, set_hash = private["set_model_fields"], private["set_default_hash_func"]

    def set_fields_later(model: type, **named: Any) -> None:
        if not _can_wait(model):
            set_fields(model, **named)
            return
        steps: list[Callable[[], None]] = [partial(set_fields, model, **named)]
        for name in _RESULTS:
            setattr(model, name, _Pending(model, name, steps))

    def set_hash_later(model: type, bases: tuple[type, ...]) -> None:
        if isinstance(pending := vars(model)["__pydantic_fields__"], _Pending):
            pending.steps.append(partial(set_hash, model, bases))
        else:
            set_hash(model, bases)

    private.update(set_model_fields=set_fields_later, set_default_hash_func=set_hash_later)
    try:
        yield
    finally:
        private.update(set_model_fields=set_fields, set_default_hash_func=set_hash)
