"""A three-way merge of configurations, as TOML's plain values."""

import tomllib
from collections.abc import Callable, Iterator
from typing import Any

from holon_node.core.errors import HolonError

Path = tuple[str | int, ...]
Choose = Callable[[Path, Any, Any], Any]  # given the owner's value and the template's, returns one

ABSENT: Any = type("Absent", (), {"__repr__": lambda _: "ABSENT"})()

# Lists whose order means nothing, so that both sides may add and remove entries.
_SETS = frozenset(
    {"may", "reads", "writes", "allow", "expects", "domains", "accountabilities", "may_sleep"}
    | {"needs", "interlock", "after"}
)


class Named(dict[str, Any]):
    """A list of tables by their `name`, so that a track is found again after another is put before it."""


def tree_of(text: str) -> dict[str, Any]:
    try:
        return dict(_by_name(tomllib.loads(text)))
    except (ValueError, RecursionError) as error:
        fix = "Correct it. `holon-node new` says where."
        raise HolonError("invalid", f"The template's holon.toml is not TOML: {error}.", fix) from None


def _by_name(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _by_name(each) for key, each in value.items()}
    if not isinstance(value, list):
        return value
    names = [each.get("name") if isinstance(each, dict) else None for each in value]
    if names and all(isinstance(each, str) for each in names) and len(set(names)) == len(names):
        return Named((each["name"], _by_name(each)) for each in value)
    return [_by_name(each) for each in value]


def plain(tree: Any) -> Any:
    """Undoes `tree_of`."""
    if isinstance(tree, Named | list):
        return [plain(each) for each in (tree.values() if isinstance(tree, Named) else tree)]
    return {key: plain(each) for key, each in tree.items()} if isinstance(tree, dict) else tree


def at(tree: Any, path: Path) -> Any:
    for key in path:
        if isinstance(tree, dict):
            tree = tree.get(key, ABSENT)
        elif isinstance(tree, list) and isinstance(key, int) and key < len(tree):
            tree = tree[key]
        else:
            return ABSENT
    return tree


def nodes(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    yield path, tree
    if isinstance(tree, dict | list):
        for key, each in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from nodes(each, (*path, key))


def same(one: Any, other: Any) -> bool:
    """Unlike `==`, this sees the order of tracks."""
    return bool(plain(one) == plain(other))


def differences(one: Any, other: Any, path: Path = ()) -> Iterator[Path]:
    if same(one, other):
        return
    if isinstance(one, dict) and isinstance(other, dict) and one != other:
        for key in one | other:
            yield from differences(one.get(key, ABSENT), other.get(key, ABSENT), (*path, key))
    else:
        yield path


def merge(base: Any, owners: Any, templates: Any, choose: Choose, path: Path = ()) -> Any:
    if same(owners, base) or same(owners, templates):
        return templates
    if same(templates, base):
        return owners
    kind = type(owners)
    if kind is type(templates) and (base is ABSENT or kind is type(base)):
        before: Any = kind() if base is ABSENT and kind in (dict, Named, list) else base
        if kind is dict or (kind is Named and _keeps_order(before, owners)):
            merged = {
                key: merge(
                    at(before, (key,)), at(owners, (key,)), at(templates, (key,)), choose, (*path, key)
                )
                for key in _in_order(list(owners), list(templates))
            }
            return kind((key, value) for key, value in merged.items() if value is not ABSENT)
        if kind is list and path[-1] in _SETS:
            entries = _in_order(owners, templates)
            return [each for each in entries if each not in before or (each in owners and each in templates)]
    return choose(path, owners, templates)


def _keeps_order(base: Named, owners: Named) -> bool:
    return [each for each in owners if each in base] == [each for each in base if each in owners]


def _in_order(owners: list[Any], templates: list[Any]) -> list[Any]:
    """The template's order, with each of the owner's own entries after the one that it followed."""
    merged, position = list(templates), 0
    for each in owners:
        if each not in merged:
            merged.insert(position, each)
        position = merged.index(each) + 1
    return merged
