"""Makes a command safe to repeat after its reply was lost: the same key gives the first result again."""

from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from holon_node.core.errors import HolonError, quoted
from holon_node.core.steps import TOKEN_SOURCE, Step
from holon_node.core.tables import bytes_table, number_key, number_table, table_of
from holon_protocol.encoding import digest, encode
from holon_protocol.values import Text, Value

# Keys are forgotten by count and not by age, so that a wrong clock cannot expire one early.
REMEMBERED_KEYS = 100_000

OnceKey = Annotated[
    Text,
    Field(
        min_length=1,
        max_length=100,
        pattern=r"^[^\x00]*$",
        description="Repeating a request with its key does it once",
    ),
]


class _Done(Value):
    request: bytes
    result: str


DONE = table_of("once", _Done)
ORDER = bytes_table("once_order")
COUNTS = number_table("once_counts")


def _own(step: Step, key: str) -> bytes:
    """Each token has keys of its own, so that two programs that both count from 1 do not collide."""
    if step.source.startswith(TOKEN_SOURCE):
        return b"token\0" + digest(f"{step.source}\0{key}".encode())
    return key.encode()


def once(step: Step, key: str | None, request: object, act: Callable[[], str]) -> str:
    if key is None:
        return act()
    fingerprint = digest(encode(request))[:16]
    done = step.get(DONE, _own(step, key))
    if done is None:
        done = _Done(request=fingerprint, result=act())
        _remember(step, _own(step, key), done)
    elif done.request != fingerprint:
        raise HolonError(
            "refused", f"The key {quoted(key)} was already used for something else.", "Use a new key."
        )
    return done.result


def progress(step: Step, key: str) -> tuple[int, bytes]:
    """For a long series under one key: how many items are done, and a running hash of them."""
    done = step.get(DONE, b"\0" + _own(step, key))
    return (0, b"") if done is None else (int(done.result), done.request)


def advance(step: Step, key: str, count: int, running_hash: bytes) -> None:
    name, done = b"\0" + _own(step, key), _Done(request=running_hash, result=str(count))
    if step.get(DONE, name) is None:
        _remember(step, name, done)
    else:
        step.put(DONE, name, done)


def _remember(step: Step, key: bytes, done: _Done) -> None:
    count = step.get(COUNTS) or 0
    slot = number_key(count % REMEMBERED_KEYS)
    if (oldest := step.get(ORDER, slot)) is not None:
        step.put(DONE, oldest, None)
    step.put(DONE, key, done)
    step.put(ORDER, slot, key)
    step.put(COUNTS, b"", count + 1)
