"""`saved`: a dict that the host keeps on disk."""

from collections.abc import Iterator, MutableMapping
from typing import Any

from holon._host import call


class Saved(MutableMapping[str, Any]):
    """Text keys and JSON values. A write is on disk when it returns.

    A value is a copy: after changing a list that you read from here, assign it again.
    """

    def __getitem__(self, key: str) -> Any:
        found = call("saved.get", {"key": key})
        if not found:
            raise KeyError(key)
        return found[0]

    def __setitem__(self, key: str, value: Any) -> None:
        self.change({key: value})

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self.change(remove=[key])

    def __iter__(self) -> Iterator[str]:
        return (key for key, _ in self.scan())

    def __len__(self) -> int:
        return int(call("saved.count", {}))

    def __repr__(self) -> str:
        return f"<saved: {len(self)} keys>"

    def update(self, other: Any = (), /, **more: Any) -> None:
        """Writes all of the values, or none."""
        self.change(dict(other, **more))

    def change(self, values: dict[str, Any] | None = None, *, remove: list[str] | None = None) -> None:
        """Writes and removes in one step: all of it happens, or none."""
        # JSON would turn the key 1 into "1", which `saved[1]` would then not find.
        if not all(isinstance(key, str) for key in values or ()):
            raise TypeError("the keys of saved must be text")
        call("saved.change", {"values": values or {}, "remove": remove or []})

    def scan(self, prefix: str = "") -> Iterator[tuple[str, Any]]:
        """The keys that start with `prefix`, in order, with their values."""
        after = None
        while page := call("saved.scan", {"prefix": prefix, "after": after}):
            yield from map(tuple, page)
            after = page[-1][0]


saved = Saved()
