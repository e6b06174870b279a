"""An address that no grant opens to code, because it would lead around a guard."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Reserved:
    host: str
    ports: frozenset[int] | None  # None is every port
    what: str
