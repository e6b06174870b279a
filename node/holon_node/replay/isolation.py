"""What runs in a replay, and what code may call there. Both are lists of what is allowed.

So a service, a kind of track or a function that the node gains later stays out until it is named here.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from holon_node.assembly.features import FEATURES
from holon_node.core.config import Section
from holon_node.core.errors import HolonError
from holon_node.core.features import Feature
from holon_node.core.replay_mode import ReplayMode
from holon_node.devices import replayed

SERVICES = frozenset(
    {
        "timers.run_timers",
        "mounts.run_mounts",
        "follower.run_followers",
        "track_workers.run_executions",
        "stations.run_stations",
        "monitors.run_monitors",
        "recording.record_concerns",
    }
)
_NAMED = 20  # of the refused functions, since code can make up names
_TRACKS = ("code", "wait_for")
# Functions, by their first word. A plugin's own calls are judged in turn.
_LOCAL = frozenset(
    {"sensors", "outputs", "usage", "emit", "events", "why", "accountabilities", "concerns", "config"}
    | {"saved", "timers", "zone", "plugins", "functions", "notes", "skill"}
)
# These work as they do in a holon that has no peer.
_ABOUT_PEERS = frozenset({"peers", "choose", "trust", "send", "task", "requests", "balances", "harm"})


class Isolation:
    def __init__(self, fed: Sequence[str]) -> None:
        self.refused: set[str] = set()  # calls and tracks that would have reached outside
        self.asked_about_peers = False
        sensors = partial(replayed.without_devices, fed)
        self.mode = ReplayMode({"sensors": sensors, "outputs": replayed.without_relays}, self._permit)
        self.features = [self._isolated(each) for each in FEATURES]

    def _permit(self, function: str) -> None:
        if (family := function.partition(".")[0]) in _ABOUT_PEERS:
            self.asked_about_peers = True
        elif family not in _LOCAL:
            self._refuse(function[:60])

    def _refuse(self, what: str, *_: object) -> NoReturn:
        if len(self.refused) < _NAMED:
            self.refused.add(what)
        raise HolonError("unreachable", f"A replay reaches nothing outside itself, so it has no {what}.")

    def _isolated(self, feature: Feature) -> Feature:
        services = [each for each in feature.services if name_of(each) in SERVICES]
        sections = [self._groups(each) if each.name == "groups" else each for each in feature.sections]
        concerns = feature.concerns if services else ()  # a feature that is not running cannot be at fault
        running = replace(feature, services=services, sections=sections, concerns=concerns)
        return replace(running, closings=(), jobs={}, machine_concerns=())

    def _groups(self, section: Any) -> Section[Any]:
        def refusing(kind: Any) -> Any:
            refuse = partial(self._refuse, f"{kind.key} track")
            return replace(kind, work=kind.work and refuse, wait=kind.wait and refuse)

        kinds = tuple(each if each.key in _TRACKS else refusing(each) for each in section.kinds)
        isolated: Section[Any] = replace(section, kinds=kinds)
        return isolated


def name_of(service: Any) -> str:
    return f"{service.__module__.rpartition('.')[2]}.{service.__name__}"
