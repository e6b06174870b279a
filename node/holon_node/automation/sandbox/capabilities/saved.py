"""`saved`: durable values, in a separate namespace for each plugin, each group and the owner."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field
from pydantic_core import from_json, to_json

from holon_node.automation.sandbox.capabilities import capability
from holon_node.automation.sandbox.policy import Caller
from holon_node.core.errors import HolonError
from holon_node.core.hooks import Expired
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import bytes_table, number_key, number_table, table_of
from holon_protocol.values import Value

KEY_BYTES = 200
VALUE_BYTES = 1024 * 1024
TOTAL_BYTES = 32 * 1024 * 1024
KEYS = 100_000
KEYS_AT_ONCE = 1000
CITATIONS = 5000  # so that `saved` cannot switch retention off

_CITATION = re.compile(rb"event:([1-9][0-9]{0,17})(/|\Z)")


class Totals(Value):
    keys: int = 0
    size: int = 0
    citations: int = 0


VALUES = bytes_table("saved")
TOTALS = table_of("saved_totals", Totals)
CITED = number_table("saved_citations")  # by event: how many keys name it


def _check_key(key: str) -> str:
    if len(key.encode()) > KEY_BYTES:
        raise ValueError(f"a key may take {KEY_BYTES} bytes")
    return key


Key = Annotated[str, AfterValidator(_check_key)]


def _key(namespace: str, key: str = "") -> bytes:
    return f"{namespace}\0{key}".encode()


def totals_of(scope: Scope, namespace: str) -> Totals:
    return scope.get(TOTALS, namespace.encode()) or Totals()


def forget(step: Step, namespace: str) -> None:
    for key in [key for key, _ in step.scan(VALUES, _key(namespace))]:
        step.put(VALUES, _key(namespace) + key, None)
        _cite(step, key, -1)
    step.put(TOTALS, namespace.encode(), None)


def _cite(step: Step, key: bytes, change: int) -> int:
    """A key like `event:42` or `event:42/why` keeps that event from being pruned."""
    if not change or (found := _CITATION.match(key)) is None:
        return 0
    seq = number_key(int(found[1]))
    step.put(CITED, seq, (step.get(CITED, seq) or 0) + change or None)
    return change


def is_cited(scope: Scope, event: Expired) -> bool:
    return scope.get(CITED, number_key(event.seq)) is not None


@capability("saved.get", "read")
async def get(caller: Caller, key: Key) -> list[Any]:
    """A list that holds the value, or is empty."""
    caller.require("saved")
    stored = caller.call.scope().get(VALUES, _key(caller.saved_namespace, key))
    return [] if stored is None else [from_json(stored)]


@capability("saved.count", "read")
async def count(caller: Caller) -> int:
    caller.require("saved")
    return totals_of(caller.call.scope(), caller.saved_namespace).keys


@capability("saved.scan", "read")
async def scan(caller: Caller, prefix: Key = "", after: Key | None = None) -> list[tuple[str, Any]]:
    """The next keys and values, in order. An empty page is the last."""
    caller.require("saved")
    page, size = [], 0
    start = None if after is None else after.removeprefix(prefix).encode()
    for key, stored in caller.call.scope().scan(VALUES, _key(caller.saved_namespace, prefix), after=start):
        page.append((prefix + key.decode(), from_json(stored)))
        size += len(stored)
        if len(page) >= KEYS_AT_ONCE or size >= VALUE_BYTES:
            break
    return page


@capability("saved.change", "idempotent")
async def change(
    caller: Caller,
    values: Annotated[dict[Key, Any], Field(max_length=KEYS_AT_ONCE)] | None = None,
    remove: Annotated[list[Key], Field(max_length=KEYS_AT_ONCE)] | None = None,
) -> None:
    """Writes and removes in one transaction."""
    caller.require("saved")
    caller.check_may_change("saved.change")
    changes = dict.fromkeys(remove or ()) | {key: to_json(each) for key, each in (values or {}).items()}
    if any(len(each or b"") > VALUE_BYTES for each in changes.values()):
        raise HolonError("invalid", f"A saved value may take {VALUE_BYTES >> 20} MiB.", "Use several keys.")
    await caller.call.decide(lambda step: _write(step, caller.saved_namespace, changes))


def _write(step: Step, namespace: str, changes: dict[str, bytes | None]) -> None:
    before = totals_of(step, namespace)
    keys, size, citations = before.keys, before.size, before.citations
    for name, new in changes.items():
        old = step.get(VALUES, key := _key(namespace, name))
        if old != new:  # a watcher that saves what it saved before must not wear the disk
            step.put(VALUES, key, new)
            keys += (added := (new is not None) - (old is not None))
            citations += _cite(step, name.encode(), added)
            size += len(new or b"") - len(old or b"")
    if keys > KEYS or size > TOTAL_BYTES:
        most = f"{KEYS:,} keys and {TOTAL_BYTES >> 20} MiB"
        raise HolonError("refused", f"saved is full: it holds at most {most}.", "Delete some keys.")
    if citations > CITATIONS:
        problem = f"saved may have {CITATIONS:,} keys that name an event."
        raise HolonError("refused", problem, "Delete some of those that start with event:.")
    if (after := Totals(keys=keys, size=size, citations=citations)) != before:
        step.put(TOTALS, namespace.encode(), after)


CAPABILITIES = (get, count, scan, change)
