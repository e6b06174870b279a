"""Stand-ins for `time` and `datetime` that read a fake clock.

Only the code under test gets them, so the test runner and third-party packages keep the real time.
"""

import datetime
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any


def stand_ins(now: Callable[[], float], sleep: Callable[[float], None]) -> dict[int, Any]:
    """What replaces each module, class and function that tells the time, by the `id` of the real one."""

    def moment(tz: datetime.tzinfo | None = None) -> datetime.datetime:
        # The sandbox's local time is UTC.
        instant = datetime.datetime.fromtimestamp(now(), tz or datetime.UTC)
        return instant if tz else instant.replace(tzinfo=None)

    of_time = {
        "time": now,
        "monotonic": now,
        "time_ns": lambda: int(now() * 1e9),
        "monotonic_ns": lambda: int(now() * 1e9),
        "gmtime": lambda seconds=None: time.gmtime(now() if seconds is None else seconds),
        "localtime": lambda seconds=None: time.gmtime(now() if seconds is None else seconds),
        "sleep": sleep,
    }
    of_datetime = {
        "datetime": _like(datetime.datetime, now=moment, utcnow=moment, today=moment),
        "date": _like(datetime.date, today=lambda: moment().date()),
    }
    found: dict[int, Any] = {}
    for module, changed in ((time, of_time), (datetime, of_datetime)):
        found[id(module)] = copy = ModuleType(module.__name__)
        vars(copy).update(vars(module) | changed)
        found |= {id(getattr(module, name)): each for name, each in changed.items()}
    return found


def _like(real: type, **methods: Callable[..., Any]) -> type:
    """A class that makes and recognises instances of `real`, and has these methods in place of its own."""

    class Recognising(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real)

    members = {name: staticmethod(each) for name, each in methods.items()}
    return Recognising(real.__name__, (real,), {"__new__": lambda _, *a, **k: real(*a, **k), **members})
