"""How a feature says that something is wrong now. `upkeep/health/` keeps the table of these concerns.

A feature never opens or closes a concern. It declares a `Watch`: a function that looks at a holon's present
state and yields what is wrong with it. A concern opens when its key first appears, and closes when the key
is gone. So no concern can outlive its cause, whatever crashed or was reconfigured in between.

The function runs whenever somebody asks for the holon's health, soon after an alert, an event of a type in
`after` or a call of `look_again`, and every ten minutes. It must be quick and only read, since it also runs
while the store cannot be written and while the node is stopped.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Scope, Step

# The worst first. `unknown` says that evidence is missing. A `notice` is a fact about the setup that the
# owner may have chosen: it is shown beside the concerns, but is not recorded and does not spoil "fine".
Level = Literal["problem", "unknown", "warning", "notice"]


@dataclass(frozen=True, slots=True)
class Concern:
    key: str  # KIND or KIND:SUBJECT, such as "sensor:soil". It stays the same while the concern lasts
    level: Level
    text: str  # follows the holon's name and a colon. Every login sees it, and so do peers that may observe
    fix: str = ""  # what to do about it
    detail: str = ""  # more on the cause, for the owner alone. It may quote code or a server
    since_ms: int | None = None  # if the feature knows better than the time when it was first seen
    has_own_alert: bool = False  # the feature records an alert when this begins, so the table sends none
    has_own_all_clear: bool = False  # the same for its end


@dataclass(frozen=True, slots=True)
class Watch:
    find: Callable[[Scope], Iterable[Concern]]
    after: Sequence[str] = ()  # the types of event after which the answer may differ


class Stale:
    """The holons whose concerns may have changed. The class is also the signal that there are some."""

    def __init__(self, runtime: Runtime) -> None:
        self.holons: dict[str, None] = {}


def look_again(runtime: Runtime, holon_id: str) -> None:
    """For a change that is only in memory. It is cheap, and many calls lead to one look."""
    runtime.part(Stale).holons[holon_id] = None
    runtime.signals.fire(Stale)


def look_after_commit(step: Step, entry: Entry | None = None) -> None:
    """For a stored change that no event type in `Watch.after` stands for."""
    step.transaction.after_commit((Stale, step.id), partial(look_again, step.runtime, step.id))
