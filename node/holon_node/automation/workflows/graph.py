"""Which of a group's tracks follows which, and what can be wrong with that."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from holon_node.automation.workflows import conditions
from holon_node.core.problems import Problem
from holon_node.core.strict_settings import suggest

if TYPE_CHECKING:
    from holon_node.automation.workflows.settings import Group, Track


class Graph:
    def __init__(self, group: Group) -> None:
        self._group = group
        self.tracks = {each.name: each for each in group.tracks}
        # They run for the whole group's sake, and stand outside the graph.
        self.apart = {name for name in (group.on_failure, group.recovery) if name}
        self.catches: dict[str, list[str]] = {}
        for track in group.tracks:
            if track.on_failure:
                self.catches.setdefault(track.on_failure, []).append(track.name)
        self.before: dict[str, tuple[str, ...]] = {}
        self.first: set[str] = set()  # they may begin though all that they follow were skipped
        previous: tuple[str, ...] = ()
        for track in group.tracks:
            if track.name in self.catches:
                self.before[track.name] = tuple(self.catches[track.name])
            elif track.name not in self.apart:
                usual = tuple(self._named(track.when or ())) or previous
                if track.when and track.after is None and not self._named(track.when) and previous:
                    usual = self._beside(track, self.tracks[previous[0]])
                self.before[track.name] = usual if track.after is None else track.after
                previous = (track.name,)

    def _beside(self, track: Track, above: Track) -> tuple[str, ...]:
        """Of two tracks that each test the event, the second does not depend on the first being chosen."""
        if not above.when:
            return (above.name,)
        if above.name in self.first or not self.before[above.name]:
            self.first.add(track.name)
        return (*self.before[above.name], above.name)

    def is_reached(self, name: str, states: Mapping[str, str]) -> bool:
        """Once all that it follows have settled."""
        before = self.before[name]
        failed = [each for each in before if states[each] == "failed"]
        if name in self.catches:
            return bool(failed)
        # Paths may join again, but a failure is passed only by way of its own failure path.
        mended = all(self.tracks[each].on_failure in self.ancestors[name] for each in failed)
        return mended and (name in self.first or not before or any(states[each] == "done" for each in before))

    def _named(self, paths: Iterable[str]) -> list[str]:
        """`look.moisture` names the track `look`. A path may also start at the event, or at the offer."""
        given = ("event", "offer") if self._group.serves and "offer" not in self.tracks else ("event",)
        return [name for name in dict.fromkeys(path.partition(".")[0] for path in paths) if name not in given]

    @cached_property
    def order(self) -> tuple[str, ...]:
        return tuple(TopologicalSorter(self.before).static_order())

    @cached_property
    def ancestors(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {name: set(self.before) for name in self.apart}
        for name in self.order:
            found[name] = {each for parent in self.before[name] for each in (parent, *found[parent])}
        return found

    def loop_of(self, track: Track) -> set[str]:
        """The tracks that its `repeat` runs again."""
        first = (track.repeat and track.repeat.back_to) or track.name
        return {first, track.name} | {
            each for each in self.ancestors[track.name] if first in self.ancestors[each]
        }

    def problems(self) -> list[Problem]:
        """Each stage relies on the one before it."""
        return list(self._misnamed()) or list(self._cycle()) or list(self._misplaced())

    def unreadable(self, track: Track, paths: Iterable[str], *, own: bool = False) -> Iterator[str]:
        for name in self._named(paths):
            if name not in self.tracks:
                yield self._unknown(name)
            elif name not in self.ancestors[track.name] and not (own and name == track.name):
                yield f"{name} may not have run by then. Add it to `after`"

    def _unknown(self, name: str) -> str:
        if name == "offer" and not self._group.serves:
            return "there is no track offer, and only a group that `serves` a domain has an offer"
        return f"there is no track {name[:40]}. {suggest(name, self.tracks, 'tracks')}"

    def _misnamed(self) -> Iterator[Problem]:
        group = self._group
        for key in ("judge", "on_failure", "recovery"):
            if (name := getattr(group, key)) is not None and name not in self.tracks:
                yield Problem((key,), self._unknown(name))
        if group.recovery is not None and group.recovery == group.on_failure:
            yield Problem(("recovery",), "recovery and on_failure need a track each")
        if not self.before:
            yield Problem(("tracks",), "every track is for failure or recovery; add one that does the work")
        for index, track in enumerate(group.tracks):
            if self.tracks[track.name] is not track:
                yield Problem(("tracks", index, "name"), f"two tracks are called {track.name}; rename one")
            named = {
                "after": track.after or (),
                "when": self._named(track.when or ()),
                "on_failure": [track.on_failure],
                "repeat": [track.repeat.back_to if track.repeat else None],
            }
            for key, names in named.items():
                place = ("tracks", index, key)
                for name in filter(None, names):
                    if name not in self.tracks:
                        yield Problem(place, self._unknown(name))
                    elif name in self.apart:
                        yield Problem(place, f"{name} is the group's on_failure or recovery; name another")
                if getattr(track, key) is not None and (
                    track.name in self.apart or (key == "after" and track.name in self.catches)
                ):
                    yield Problem(place, f"{track.name} runs when something goes wrong, so leave {key} out")

    def _cycle(self) -> Iterator[Problem]:
        try:
            TopologicalSorter(self.before).prepare()
        except CycleError as error:
            ring = error.args[1]
            fix = "Change `after`; for a loop, use `repeat`"
            place = ("tracks", list(self.tracks).index(ring[0]), "after")
            yield Problem(place, f"these tracks form a cycle: {' > '.join(ring)}. {fix}")

    def _misplaced(self) -> Iterator[Problem]:
        judge = self._group.judge
        for index, track in enumerate(self._group.tracks):
            until = (track.repeat and track.repeat.until) or {}
            for key, tests in (("when", track.when or {}), ("repeat", until)):
                for text in self.unreadable(track, tests, own=key == "repeat"):
                    yield Problem(("tracks", index, key), text)
                if conditions.references(tests):
                    yield Problem(("tracks", index, key), "same_as is only for the event of a wait")
            for text in self._loop_problems(track) if track.repeat else ():
                yield Problem(("tracks", index, "repeat"), text)
            if judge and judge != track.name and not self._in_line(judge, track.name):
                yield Problem(("tracks", index), f"it would run beside the judge. Put it after {judge}")
        if judge in self.apart:
            yield Problem(("judge",), f"{judge} is the group's on_failure or recovery; name another")

    def _in_line(self, one: str, other: str) -> bool:
        return one in self.ancestors[other] or other in self.ancestors[one]

    def _loop_problems(self, last: Track) -> Iterator[str]:
        assert last.repeat is not None
        if last.repeat.back_to not in (None, last.name, *self.ancestors[last.name]):
            yield f"back_to must name a track that comes before {last.name}"
            return
        loop = self.loop_of(last)
        if self._group.judge in loop:
            yield "an offer is judged once, so the judge cannot be in a loop"
        for name, parents in self.before.items():
            outside = name not in loop and name not in self.catches and last.name not in self.ancestors[name]
            if outside and loop.intersection(parents):
                yield f"{name} branches off in the middle of this loop. Put it after {last.name}"
