"""The host's functions and other plugins' functions, as ordinary callables."""

import inspect
import textwrap
from typing import Any

from holon._host import call

# The first words of the host's own functions. The host names them when the instance starts.
offered: list[str] = []
# What a track is given, such as `event`.
variables: dict[str, Any] = {}
# What code can use without importing it, besides those two.
FOR_CODE = "Denied HolonError PluginError commands files functions http plugins saved secret sleep sockets"


def _arguments(positional: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
    return {**named, "*": positional} if positional else named


class Remote:
    """A function of the host, or a family of them such as `task`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> "Remote":
        if name.startswith("_"):
            raise AttributeError(name)
        return Remote(f"{self._name}.{name}")

    def __getitem__(self, name: str) -> "Remote":
        return Remote(f"{self._name}.{name}")

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        # The host's reports read as attributes too. What a plugin returns stays as it was.
        report = not (self._name.startswith("plugins.") and self._name.count(".") == 2)
        return call(self._name, _arguments(positional, named), records=report)

    def __iter__(self) -> Any:
        # Without this Python would iterate through __getitem__, for ever.
        raise TypeError(f"{self._name} is not a list; help({self._name}) says how to call it")

    def __repr__(self) -> str:
        return f"<{self._name}: see help({self._name})>"


plugins = Remote("plugins")


def functions(prefix: str = "") -> list[Any]:
    """The name, signature, effect and documentation of each function that starts with `prefix`."""
    found: list[Any] = call("functions", {"prefix": prefix}, records=True)
    return found


def explain(subject: Any = None) -> None:
    """Stands in for `help`."""
    if subject is None or isinstance(subject, Remote):
        for each in functions("" if subject is None else subject._name):  # noqa: SLF001
            _say(f"{each.signature}  [{each.effect}]", each.doc)
        return
    members = [subject] if callable(subject) else [getattr(subject, n) for n in dir(subject) if n[0] != "_"]
    for each in filter(callable, members):
        try:
            signature = str(inspect.signature(each))
        except ValueError:
            signature = "(...)"
        _say(f"{getattr(each, '__name__', '')}{signature}", inspect.getdoc(each) or "")


def _say(heading: str, doc: str) -> None:
    print(f"{heading}\n{textwrap.indent(doc, '    ')}".rstrip())
