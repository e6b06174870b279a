"""All the ties of one station: whom they lead to, what they forbid now, and the envelopes that serve them."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Protocol

from holon_node.core import history
from holon_node.core.concerns import look_again
from holon_node.core.envelope_kinds import Arrival, unstored_kind
from holon_node.core.errors import HolonError, quoted
from holon_node.core.grants import permits
from holon_node.core.holons import HOLONS, name_key
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope
from holon_node.devices.outputs.guard import Guard, Promise
from holon_node.devices.outputs.refusal import Refusal
from holon_node.devices.outputs.ties import objections
from holon_node.devices.outputs.ties.objections import Entry, Trouble
from holon_node.devices.outputs.ties.states import Key, state_of
from holon_node.devices.outputs.ties.watched import Watched, pause_ends_ms
from holon_node.devices.outputs.ties.watcher import Watcher
from holon_node.devices.outputs.usage import LEDGERS
from holon_node.devices.wording import clipped
from holon_node.peering.channels import direct, links, routes
from holon_node.peering.connections import peers
from holon_protocol import devices
from holon_protocol.connections import State
from holon_protocol.devices import (
    INTERLOCK,
    WHILE_OPEN,
    Asking,
    ValveStatus,
    WatchContent,
    WatchedContent,
)

_ON_TIME_MS = 1000  # two accounts of one valve's lease differ by their time in flight


class _Station(Protocol):
    runtime: Runtime
    holon: str
    name: str
    guards: dict[str, Guard]

    def start_soon(self, work: Callable[..., Any], *arguments: Any) -> None: ...

    def wake(self) -> None: ...


class _OnThisNode:
    """The ties of each station here. The class is also the signal that one came or went."""

    def __init__(self, runtime: Runtime) -> None:
        self.of: dict[str, Ties] = {}


class Ties:
    """`look_up` reads the store. What ends a run works from memory."""

    def __init__(self, station: _Station) -> None:
        self._station = station
        self._runtime = station.runtime
        self._entries: dict[str, list[Entry]] = {}  # by the output whose table has them
        self._watchers: dict[str, Watcher] = {}  # by peer
        self._watched: dict[str, Watched] = {}
        self._troubles: dict[str, Trouble] = {}
        self._valves: dict[str, tuple[str, int]] = {}  # each one's state, and since when
        self._has_news = self._has_left = False
        self._is_following = False  # it has had a tie. A station that never had one pays nothing
        self._runtime.part(_OnThisNode).of[station.holon] = self
        self._runtime.signals.fire(_OnThisNode)

    def leave(self) -> None:
        """Falls silent before the hubs are left, so that the last word on a safe output is not "unknown"."""
        self._has_left = True
        if (here := self._runtime.part(_OnThisNode).of).get(self._station.holon) is self:
            del here[self._station.holon]
            self._runtime.signals.fire(_OnThisNode)

    @property
    def _scope(self) -> Scope:
        return Scope(self._runtime, self._runtime.view, self._station.holon)

    def look_up(self) -> None:
        """Finds whom each name means, what each watcher is allowed, and how to reach them all."""
        station, entries = self._station, {}
        for name, guard in station.guards.items():
            found = (self._entry(name, *each) for each in guard.settings.ties)
            entries[name] = [each for each in found if each is not None]
            for peer, _ in guard.kept_for:
                self._watched_by(peer)
        self._entries = entries
        for peer, watcher in self._watchers.items():
            with suppress(HolonError):  # a damaged row leaves it as it was
                watcher.use(self._line_to(peer)[0])
        for peer, watched in self._watched.items():
            with suppress(HolonError):
                self._look_up_watched(peer, watched)
        is_tied = self._watched or any(each.settings.ties for each in station.guards.values())
        if is_tied and not self._is_following:
            self._is_following = True
            station.start_soon(self._follow)
        self._stir()

    async def _follow(self) -> None:
        topics = links.CHANGED, routes.CHANGED, _OnThisNode, history.topic(self._station.holon)
        while True:
            self.look_up()
            await self._runtime.signals.wait(*topics)

    def _entry(self, name: str, rule: str, written: str) -> Entry | None:
        station, (holon, _, output) = self._station, written.rpartition(".")
        entry = Entry(written, Key(rule, name, output), station.name, holon or station.name, None, None)
        try:
            peer = self._peer_called(entry.holon)
            if isinstance(peer, Trouble):
                entry.obstacle = peer
            elif (peer, output) == (station.holon, name):  # so that every bed can carry the same list
                return None
            else:
                entry.obstacle = self._line_to(peer, entry.holon)[1]
                entry.watcher = self._watcher_of(peer)
        except HolonError:
            text = f"the store's rows about {entry.holon} are damaged"
            entry.obstacle = Trouble(text, "See `holon-node doctor`.")
        return entry

    def _peer_called(self, reference: str) -> str | Trouble:
        station = self._station
        if name_key(reference) == name_key(station.name) or reference == station.holon:
            return station.holon
        found = peers.matching(self._scope, reference)
        if not found:
            fix = "`holon-node peers` lists them. To add one, run `holon-node invite`."
            return Trouble(f"{station.name} has no peer called {quoted(reference)}", fix)
        if len(found) > 1:
            fix = "`holon-node rename` tells them apart."
            return Trouble(f"{len(found)} peers are called {quoted(reference)}", fix)
        if found[0].state is not State.CONNECTED:
            return Trouble(f"{reference} is not connected", "Run `holon-node connect`.")
        return found[0].id

    def _line_to(self, peer: str, called: str = "") -> tuple[object, Trouble | None]:
        if here := self._runtime.part(_OnThisNode).of.get(peer):
            return here, None
        scope = self._scope
        if (holon := scope.view.get(HOLONS, peer.encode())) is not None and not holon.is_sealed:
            return None, Trouble(f"{called} has no outputs at work", "Check the name, and its holon.toml.")
        if self._runtime.network is None or (link := direct.link_to(scope, peer)) is None:
            return None, objections.out_of_reach(called)
        if not (link.hello and devices.EXTENSION in (link.hello.extensions or ())):
            text = f"the node of {called} runs an earlier version, which cannot vouch for its outputs"
            return None, Trouble(text, "Upgrade that node.")
        return link, None

    def _watcher_of(self, peer: str) -> Watcher:
        if peer not in self._watchers:
            self._watchers[peer] = Watcher(self._runtime, partial(self._send, peer))
        return self._watchers[peer]

    def _watched_by(self, peer: str) -> Watched:
        if peer not in self._watched:
            self._watched[peer] = Watched(self._runtime, self._station.holon, peer, partial(self._send, peer))
        return self._watched[peer]

    def _look_up_watched(self, peer: str, watched: Watched) -> None:
        watched.use(self._line_to(peer)[0])
        watched.mutual = {
            Key(INTERLOCK, each.key.output, each.key.by)
            for entries in self._entries.values()
            for each in entries
            if each.key.rule == INTERLOCK and each.watcher and each.watcher is self._watchers.get(peer)
        }
        if peer == self._station.holon:
            watched.name, watched.allowed = self._station.name, ("observe", "stop")
        else:
            record = peers.peer_or_new(self._scope, peer)
            watched.name = record.name
            watched.allowed = record.allowed if record.state is State.CONNECTED else ()

    def _send(self, peer: str, content: WatchContent | WatchedContent, asking: Asking) -> None:
        if here := self._runtime.part(_OnThisNode).of.get(peer):
            here.hear(self._station.holon, content, asking)
            return
        with suppress(HolonError):  # silence is safe
            kind = devices.WATCH if isinstance(content, WatchContent) else devices.WATCHED
            direct.send(self._scope, peer, kind, content, asking)

    def hear(self, sender: str, content: WatchContent | WatchedContent, asking: Asking) -> None:
        if isinstance(content, WatchContent):
            is_new, watched = sender not in self._watched, self._watched_by(sender)
            if is_new:
                self.look_up()
            with suppress(HolonError):  # its link may have come up just now
                watched.use(self._line_to(sender)[0])
            watched.hear(content, asking)
        elif watcher := self._watchers.get(sender):
            watcher.hear(content, asking)
        elif not content.number and not any(g.lease or g.is_owed for g in self._station.guards.values()):
            self._send(sender, WatchContent(number=1), Asking(question=self._runtime.random(16)))
        self._stir()

    def _stir(self) -> None:
        self._has_news = True  # a station that is in its tick hears no signal
        self._station.wake()

    @contextmanager
    def requesting(self, guard: Guard) -> Iterator[None]:
        """Has the other ends know, for so long, that the output wants to start."""
        guard.requests += 1
        try:
            yield
        finally:
            guard.requests -= 1
            if self._is_following:
                self._stir()

    def _of(self, guard: Guard, rule: str) -> list[Entry]:
        return [each for each in self._entries.get(guard.name, ()) if each.key.rule == rule]

    def objection(self, guard: Guard) -> Refusal | None:
        """Why the output may not run now. It is checked before a lease and throughout it."""
        if refusal := next(self._interlocks_object(guard), None):
            return refusal
        if guard.settings.while_open and self._pumps_until_ms(guard) <= guard.now_ms:
            return objections.no_open_valve(guard.name, self._of(guard, WHILE_OPEN), guard.now_ms)
        return None

    def _interlocks_object(self, guard: Guard) -> Iterator[Refusal]:
        for watched in self._watched.values():
            yield from (objections.kept_safe(guard, watched, by) for by in watched.blocking(guard))
        for each in self._of(guard, INTERLOCK):
            if refusal := objections.interlock_objects(each, is_running=guard.lease is not None):
                yield refusal

    def _pumps_until_ms(self, guard: Guard) -> float:
        return max((each.pumps_until_ms for each in self._of(guard, WHILE_OPEN)), default=-math.inf)

    def lease_limit_ms(self, guard: Guard) -> float:
        """The latest end of a lease that the output's valves allow."""
        if not guard.settings.while_open:
            return math.inf
        trusted = (each for each in self._of(guard, WHILE_OPEN) if each.pumps_until_ms > guard.now_ms)
        return max((each.lease_limit_ms for each in trusted), default=-math.inf)

    def enforce(self) -> None:
        """Ends the runs that a tie forbids. It comes before the guards' ticks, and `speak` after them."""
        self._has_news = False
        for guard in self._station.guards.values() if self._is_following else ():
            self._serve_watchers(guard)
            if (lease := guard.lease) and (refusal := self.objection(guard)):
                is_due = refusal.reason == WHILE_OPEN and lease.until_ms - guard.now_ms <= _ON_TIME_MS
                guard.end("time" if is_due else refusal.reason)

    def _serve_watchers(self, guard: Guard) -> None:
        watched = self._watched.values()
        guard.drive.feeds_a_pump = any(each.states_at(guard, WHILE_OPEN) for each in watched)
        guard.pump_runs_until_ms = max(
            (each.pump_runs_until_ms(guard) for each in watched), default=-math.inf
        )
        for each in watched:
            if made := each.settle_promises(guard):
                guard.save()
                self._station.start_soon(self._store, guard, made)

    async def _store(self, guard: Guard, promises: list[Promise]) -> None:
        with suppress(HolonError):
            await self._runtime.writer.decide(lambda _: None)  # which takes the saved ledger along
            ledger = self._scope.get(LEDGERS, guard.name.encode())
            for key, promise in guard.kept_for.items():
                if promise in promises and ledger is not None and key in ledger.kept_for:
                    promise.is_stored = True
        self._stir()

    def speak(self) -> float:
        """Tells the other ends what has changed. Returns when it next needs calling."""
        guards, due_ms = self._station.guards, [math.inf]
        if self._has_left or not self._is_following:
            return math.inf
        for peer, watcher in list(self._watchers.items()):
            due_ms.append(watcher.speak(states := self._states_for(watcher, guards)))
            if not states:
                del self._watchers[peer]
        due_ms += [each.speak(guards) for each in list(self._watched.values())]
        now_ms = self._runtime.clock.steady_ms()
        for guard in guards.values():
            if pause_ends_ms(guard) > now_ms:
                due_ms.append(pause_ends_ms(guard))
            if guard.lease and guard.settings.while_open:
                due_ms.append(self._pumps_until_ms(guard))
        self._take_stock(now_ms)
        return now_ms if self._has_news else min(due_ms)

    def _states_for(self, watcher: Watcher, guards: Mapping[str, Guard]) -> dict[Key, str]:
        keys = [each.key for entries in self._entries.values() for each in entries if each.watcher is watcher]
        # A tie that was renamed or taken out still binds the other end until our output has stopped.
        keys += [k for k in watcher.told if k.by in guards and (guards[k.by].lease or guards[k.by].is_owed)]
        keys = list(dict.fromkeys(keys))[: devices.TIES]
        return {key: state_of(guards[key.by], shows_wish=True) for key in keys}

    def _take_stock(self, now_ms: int) -> None:
        guards, earlier = self._station.guards, self._troubles
        self._troubles = {name: found for name, guard in guards.items() if (found := self.trouble(guard))}
        if self._troubles != earlier:
            look_again(self._runtime, self._station.holon)
        for name in (earlier.keys() - self._troubles.keys()) & guards.keys():
            guards[name].drive.was_away = self._has_news = True  # for `output.ready`
        valves = (each for guard in guards.values() for each in self._of(guard, WHILE_OPEN))
        self._valves = {each.written: self._valve_since(each, now_ms) for each in valves}

    def _valve_since(self, valve: Entry, now_ms: int) -> tuple[str, int]:
        state, known = valve.valve_state(now_ms)[0], self._valves.get(valve.written)
        return known if known and known[0] == state else (state, now_ms)

    def trouble(self, guard: Guard) -> Trouble | None:
        """The first of its ties that cannot work, as a sentence about the output."""
        for each in self._entries.get(guard.name, ()):
            if found := each.trouble:
                tie = "is interlocked with" if each.key.rule == INTERLOCK else "cannot run for"
                joint = "and" if each.key.rule == INTERLOCK else "because"
                return found._replace(text=f"{tie} {each.written}, {joint} {found.text}")
        for watched in self._watched.values():
            if not watched.is_in_touch and (blocking := watched.blocking(guard)):
                return objections.kept_for_lost(watched, blocking[0])
        return None

    def doubts(self, guard: Guard) -> Iterator[str]:
        """What `arm` must say of the output's ties."""
        if found := self.trouble(guard):
            yield f"{guard.name} {found.text}. {found.fix}"
        for each in self._entries.get(guard.name, ()):
            if each.answer and each.answer.presumed:
                yield f"{each.written} cannot confirm a command, so {guard.name} goes by what was sent to it."

    def valves(self, guard: Guard) -> tuple[ValveStatus, ...] | None:
        now_ms, found = guard.now_ms, []
        for each in self._of(guard, WHILE_OPEN):
            state, since_ms = self._valve_since(each, now_ms)
            left_ms = each.lease_limit_ms + objections.MARGIN_MS - now_ms if state == "open" else 0
            found.append(
                ValveStatus(
                    name=each.written,
                    state=state,
                    left_s=left_ms / 1000,
                    age_s=(now_ms - since_ms) / 1000,
                    problem=clipped(each.valve_state(now_ms)[1]),
                )
            )
        return tuple(found) if guard.settings.while_open else None


def _arrived(scope: Scope, arrival: Arrival[Asking, Any]) -> None:
    sender, content = arrival.sender, arrival.content
    if ties := scope.runtime.part(_OnThisNode).of.get(scope.id):
        ties.hear(sender, content, arrival.fields)
    elif isinstance(content, WatchContent):
        peer = peers.peer_or_new(scope, sender)
        is_allowed = peer.state is State.CONNECTED and permits(peer.allowed, "observe")
        refusal = devices.NO_OUTPUT if is_allowed else devices.NOT_ALLOWED
        answer = WatchedContent(number=content.number, refused=refusal)
        direct.send(scope, sender, devices.WATCHED, answer, arrival.fields)
    elif not content.number and not any(scope.scan(LEDGERS)):  # it has no outputs any more
        asking = Asking(question=scope.runtime.random(16))
        direct.send(scope, sender, devices.WATCH, WatchContent(number=1), asking)


KINDS = (
    unstored_kind(devices.WATCH, Asking, WatchContent, _arrived),
    unstored_kind(devices.WATCHED, Asking, WatchedContent, _arrived),
)
