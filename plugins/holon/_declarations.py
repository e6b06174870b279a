"""What a plugin's file declares. The manifest is made from this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_EFFECTS = ("read", "idempotent", "once")


@dataclass
class Declared:
    functions: dict[str, tuple[Callable[..., Any], str]] = field(default_factory=dict)
    handlers: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = field(default_factory=dict)
    needs: list[dict[str, str]] = field(default_factory=list)
    persists: str = ""
    surface: dict[str, Any] | None = None
    # Tests may import several plugins, whose names may be the same. Their fakes read `marked`.
    is_one_plugin: bool = False
    marked: list[tuple[Callable[..., Any], dict[str, Any]]] = field(default_factory=list)


declared = Declared()


def _name_of(target: Callable[..., Any]) -> str:
    name = target.__name__
    if declared.is_one_plugin and (name in declared.functions or name in declared.handlers):
        raise TypeError(f"{name} is declared twice; give each function and handler its own name")
    return name


def function(
    *misplaced: object, effect: Literal["read", "idempotent", "once"] | None = None
) -> Callable[[F], F]:
    """Offers a function to callers.

    `effect` is "read" if it changes nothing, "idempotent" if repeating it is harmless, and else "once".
    """
    if misplaced or effect not in _EFFECTS:
        raise TypeError('say what it does: @function(effect="read"), effect="idempotent" or effect="once"')

    def declare(target: F) -> F:
        declared.functions[_name_of(target)] = (target, str(effect))
        declared.marked.append((target, {"effect": effect}))
        return target

    return declare


def _handler(target: F, **trigger: Any) -> F:
    declared.handlers[_name_of(target)] = (target, trigger)
    declared.marked.append((target, trigger))
    return target


def on_start(target: F) -> F:
    """Runs each time an instance starts, before any call."""
    return _handler(target, on="start")


def every(*, seconds: float) -> Callable[[F], F]:
    """Runs when the plugin is mounted, and again `seconds` after each run."""
    return lambda target: _handler(target, on="interval", seconds=seconds)


def on_timer(target: F) -> F:
    """Gets the name of each timer that comes due. `timers.set(name, after)` sets one."""
    return _handler(target, on="timer")


def on_data(target: F) -> F:
    """Gets a watched socket and the bytes that arrived on it; b"" once it has closed."""
    return _handler(target, on="data")


def needs(*grants: str, why: str = "") -> None:
    """Asks the owner for grants, such as "http:https://example.org"."""
    declared.needs.extend({"grant": grant, "why": why} for grant in grants)


def persists(what: str) -> None:
    """Tells the owner what the plugin keeps in `saved`."""
    declared.persists = what


def surface(title: str, page: str, functions: Sequence[Callable[..., Any]] = ()) -> None:
    """Gives the plugin a page on the dashboard: HTML, whose scripts can `await holon.call(NAME, {...})`.

    It may call only `functions`. The node fills a parameter called `author` with the person's name.
    """
    if declared.is_one_plugin and declared.surface is not None:
        raise TypeError("a plugin has one surface")
    names = [getattr(each, "__name__", each) for each in functions]
    declared.surface = {"title": title, "page": page, "functions": names}
