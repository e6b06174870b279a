"""A holon in memory, which answers the calls of the code under test."""

import ast
import builtins
import inspect
import json
import sys
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

import holon
from holon import _host, _remote
from holon._declarations import declared
from holon._host import HolonError
from holon.testing._calls import bind, check_effect, completed, result, seconds_of
from holon.testing._catalogue import FUNCTIONS, OFFERED
from holon.testing._clock import stand_ins

if TYPE_CHECKING:
    from holon.types import Event

# In the sandbox, the real host still prints, and serves time zones and the plugin's own files.
_REAL = ("print", "zone", "archive.read", "archive.source", "archive.code")
_PAGE = 1000


def _as_json(value: Any) -> Any:
    """A copy, as it would be after crossing to the node and back."""
    return _host.read_records(_host.encode(value))


class FakeHolon:
    """Stands in for the node inside a `with` block. Its clock starts at `now`, and moves only when told to.

    It checks the names of arguments, and `effect="read"`. It checks no grants, and no limits of an output.
    """

    def __init__(self, now: str = "2030-01-01T12:00:00Z") -> None:
        start = datetime.fromisoformat(now)
        self._now = (start if start.tzinfo else start.replace(tzinfo=UTC)).timestamp()
        self.saved: dict[str, Any] = {}
        self.events: list[Event] = []
        self._calls: list[tuple[str, dict[str, Any]]] = []
        self._peers: list[dict[str, Any]] = []
        self._trust: dict[str, float] = {}
        self._sensors: dict[str, tuple[float | None, str, float]] = {}  # the value, its unit and its time
        self._on_until: dict[str, float] = {}
        self._pages: dict[str, dict[str, Any]] = {}
        self._timers: dict[str, float] = {}  # when each is due
        self._on_timer: Callable[[str], object] | None = None
        self._intervals: dict[tuple[Callable[[], object], float], float] = {}
        self._stand_ins = stand_ins(lambda: self._now, self._sleep)
        self._undo = ExitStack()
        self._answers: dict[str, Any] = {}
        self._built_in: dict[str, Callable[..., Any]] = {
            "sleep": self._sleep,
            "saved.get": lambda key: [self.saved[key]] if key in self.saved else [],
            "saved.count": lambda: len(self.saved),
            "saved.scan": self._scan,
            "saved.change": self._change,
            "timers.set": lambda name, after: self._timers.update(
                {name: self._in(max(seconds_of(after), 1))}
            ),
            "timers.cancel": self._cancel,
            "emit": lambda type, data, streams, **_: {"seq": self.add_event(type, data, streams or ()).seq},
            "events": self._events,
            "peers": lambda **_: self._peers,
            "choose": self._choose,
            "trust": lambda peer, **_: {"score": self._trust[self._peer(peer)["name"]]},
            "send": self._send,
            "sensors.read": self._read,
            "sensors.status": self._sensor,
            "sensors.list": lambda: [self._sensor(each) for each in self._sensors],
            "outputs.on": lambda name, seconds, **_: self._switch(name, seconds),
            "outputs.off": lambda name, **_: self._switch(name, 0),
            "outputs.status": self._output,
            "outputs.list": lambda: [self._output(each) for each in self._on_until],
            "http.request": self._request,
        }

    def __enter__(self) -> Self:
        self._real = _host.transport
        self._replace(vars(_host), "transport", self._transport)
        tested = {each.__module__.partition(".")[0] for each, _ in declared.marked} - {"holon"}
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in tested:
                for key, value in list(vars(module).items()):
                    if id(value) in self._stand_ins:
                        self._replace(vars(module), key, self._stand_ins[id(value)])
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()

    def _replace(self, namespace: dict[str, Any], key: str, value: Any) -> None:
        self._undo.callback(namespace.__setitem__, key, namespace[key])
        namespace[key] = value

    # What a test sets up.

    def add_event(
        self, type: str, data: Mapping[str, Any] | None = None, streams: Sequence[str] = ()
    ) -> "Event":
        """Puts an event in the history, and returns it."""
        fields = {"type": type, "data": data or {}, "streams": streams, "source": "owner", "time": self.now}
        self.events.append(_as_json(result("Event", seq=len(self.events) + 1, **fields)))
        return self.events[-1]

    def add_peer(self, name: str, domains: Sequence[str] = (), trust: float = 0.5, **fields: Any) -> None:
        """Connects a peer, whose id is `id-NAME`. `fields` are any others of what `peers()` gives."""
        known = {"id": f"id-{name}", "state": "connected", "online": True, "kind": "software"}
        self._peers.append(result("Peer", name=name, charter=result("Charter", domains=domains), **known))
        self._peers[-1] = result("Peer", **self._peers[-1] | fields)
        self._trust[name] = trust

    def set_sensor(self, name: str, value: float | None, unit: str = "") -> "Event":
        """Gives a sensor a reading, and returns its event. None stands for a sensor that has failed."""
        self._sensors[name] = value, unit, self._now
        if value is None:
            return self.add_event("sensor.fault", {"sensor": name}, ["sensors"])
        return self.add_event("sensor.reading", {"sensor": name, "value": value, "unit": unit}, ["sensors"])

    def add_output(self, name: str) -> None:
        """Adds an output that is armed and off."""
        self._on_until[name] = 0

    def serve(self, url: str, body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        """Answers requests for a URL, whatever their `params`. A body that is not text or bytes is JSON."""
        content = (
            body
            if isinstance(body, bytes)
            else (body if isinstance(body, str) else json.dumps(body)).encode()
        )
        lower = {name.lower(): value for name, value in (headers or {}).items()}
        self._pages[url] = {
            "url": url,
            "status": status,
            "headers": lower,
            "body": b64encode(content).decode(),
        }

    def answer(self, function: str, value: Any) -> None:
        """Says what any function gives, such as "task.offer" or "plugins.tally.add".

        `value` may leave fields out. It may also be an error to raise, or a function of the arguments.
        """
        self._answers[function if function in FUNCTIONS else _known(function)] = value

    # What a test does.

    def start(self, plugin: ModuleType) -> None:
        """Runs the plugin's @on_start and @every handlers. From then on `advance` runs what comes due."""
        inside = f"{plugin.__name__}."
        for handler, mark in declared.marked:
            if not f"{handler.__module__}.".startswith(inside):
                continue
            if mark.get("on") == "start":
                handler()
            elif mark.get("on") == "timer":
                self._on_timer = handler
            elif mark.get("on") == "interval":
                self._intervals[handler, mark["seconds"]] = self._now
        self.advance(0)

    def advance(self, duration: float | str) -> None:
        """Moves the clock on by a number of seconds, or by text like "5m"."""
        end = self._in(seconds_of(duration))
        while True:
            due: dict[Any, float] = {**(self._timers if self._on_timer else {}), **self._intervals}
            if not due or due[first := min(due, key=due.__getitem__)] > end:
                break
            self._now = max(self._now, due[first])
            if isinstance(first, str) and self._on_timer:
                del self._timers[first]
                self._on_timer(first)
            else:
                first[0]()
                self._intervals[first] = self._in(first[1])
        self._now = max(self._now, end)

    def run_track(
        self,
        file: str | Path,
        event: Mapping[str, Any] | None = None,
        *,
        settings: Mapping[str, Any] | None = None,
        results: Mapping[str, Any] | None = None,
        offer: Mapping[str, Any] | None = None,
        failure: Mapping[str, Any] | None = None,
    ) -> Any:
        """Runs a track's file, and returns its value. A relative path starts at the calling test's folder."""
        path = Path(inspect.currentframe().f_back.f_globals.get("__file__", "")).parent / file  # type: ignore[union-attr]
        run = {"id": "run-1", "group": "test", "attempt": 1, "round": 1, "timezone": "UTC", "age_s": 0.0}
        given = {
            "event": event or self.add_event("test.started"),
            "results": results or {},
            "run": run | {"time": self.now.isoformat()},
            "offer": offer and result("Task", **offer),
            "settings": settings or {},
            "failure": failure,
        }
        namespace = {name: getattr(holon, name) for name in (*_remote.FOR_CODE.split(), *OFFERED)}
        namespace |= {"__name__": "__main__", "__builtins__": vars(builtins) | {"__import__": self._import}}
        _remote.variables = _as_json(given)
        try:
            return _evaluate(path, namespace | _remote.variables)
        finally:
            _remote.variables = {}

    def _import(self, *arguments: Any) -> Any:
        return self._stand_ins.get(id(module := __import__(*arguments)), module)

    # What a test looks at.

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self._now, UTC)

    def emitted(self, type: str) -> list[Any]:
        """The data of each event of that type."""
        return [each.data for each in self.events if each.type == type]

    def calls(self, function: str) -> list[dict[str, Any]]:
        """The arguments, by name, of each call to a function such as "send" or "outputs.on"."""
        wanted = function if function in FUNCTIONS else _known(function)
        return [arguments for name, arguments in self._calls if name == wanted]

    def is_on(self, output: str) -> bool:
        return self._on_until[output] > self._now

    # What the code under test reaches.

    def _transport(self, name: str, text: str) -> str:
        if name in _REAL:
            return self._real(name, text)
        try:
            name, arguments = bind(name, json.loads(text))
            check_effect(name, arguments)
            self._calls.append((name, arguments))
            return _host.encode({"value": completed(name, self._value(name, arguments))})
        except HolonError as error:
            return _host.encode({"error": {"code": error.code, "message": str(error)}})

    def _value(self, name: str, arguments: dict[str, Any]) -> Any:
        if name not in self._answers | self._built_in:
            raise NotImplementedError(
                f'The fake has no answer to {name}. Give it one: answer("{name}", VALUE).'
            )
        if isinstance(value := (self._built_in | self._answers)[name], Exception):
            raise value
        named = {**FUNCTIONS.get(name, {}).get("defaults", {}), **arguments}
        return value(*named.pop("*", ()), **named) if callable(value) else value

    def _in(self, seconds: float) -> float:
        return self._now + seconds

    def _sleep(self, seconds: float) -> None:
        self._now += seconds

    def _cancel(self, name: str) -> None:
        self._timers.pop(name, None)

    def _scan(self, prefix: str, after: str | None) -> list[tuple[str, Any]]:
        keys = sorted(key for key in self.saved if key.startswith(prefix) and (after is None or key > after))
        return [(key, self.saved[key]) for key in keys[:_PAGE]]

    def _change(self, values: dict[str, Any], remove: list[str]) -> None:
        for key in remove:
            self.saved.pop(key, None)
        self.saved.update(values)

    def _events(self, type: Any, stream: Any, task: Any, after: Any, limit: int, **_: Any) -> dict[str, Any]:
        found = [
            each
            for each in self.events[after or 0 :]
            if fnmatchcase(each.type, type or "*")
            and stream in (None, *each.streams)
            and task in (None, each.task)
        ]
        more = len(found) > limit
        return {
            "events": found[:limit],
            "cursor": found[limit - 1].seq if more else len(self.events),
            "more": more,
        }

    def _peer(self, reference: str) -> dict[str, Any]:
        for each in self._peers:
            if reference in (each["name"], each["id"]):
                return each
        raise HolonError(f"There is no peer called {reference}. A test adds one with add_peer.", "unknown")

    def _choose(self, domain: str) -> dict[str, Any]:
        if not (able := [each for each in self._peers if domain in each["charter"]["domains"]]):
            raise HolonError(f"No peer works in the domain {domain}.", "unknown")
        return max(able, key=lambda each: self._trust[each["name"]])

    def _send(self, peer: str, text: str, **_: Any) -> dict[str, Any]:
        to = self._peer(peer)
        sent = self.add_event("message.sent", {"peer": to["id"], "text": text}, ["messages"])
        return {"seq": sent.seq, "count": 1, "peer": to["id"], "permitted": True}

    def _sensor(self, name: str) -> dict[str, Any]:
        if name not in self._sensors:
            raise HolonError(f"There is no sensor called {name}. A test adds one with set_sensor.", "unknown")
        value, unit, at = self._sensors[name]
        state = "fault" if value is None else "ok"
        return {"name": name, "state": state, "value": value, "unit": unit, "age_s": self._now - at}

    def _read(self, name: str, max_age: Any, **_: Any) -> dict[str, Any]:
        status = self._sensor(name)
        if status["value"] is None or (max_age is not None and status["age_s"] > seconds_of(max_age)):
            raise HolonError(f"The sensor {name} has no fresh reading.", "refused")
        taken = datetime.fromtimestamp(self._sensors[name][2], UTC)
        return {"sensor": name, "time": taken, **{key: status[key] for key in ("value", "unit", "age_s")}}

    def _output(self, name: str) -> dict[str, Any]:
        if name not in self._on_until:
            raise HolonError(f"There is no output called {name}. A test adds one with add_output.", "unknown")
        state, left_s = "on" if self.is_on(name) else "off", max(self._on_until[name] - self._now, 0)
        known = {"name": name, "armed": True, "safe": "off", "settled": True}
        return known | {"commanded": state, "confirmed": state, "left_s": left_s}

    def _switch(self, name: str, seconds: float | str) -> dict[str, Any]:
        self._output(name)
        self._on_until[name] = self._in(seconds_of(seconds))
        return self._output(name)

    def _request(self, url: str, **_: Any) -> dict[str, Any]:
        if url not in self._pages:
            raise HolonError(f"{url} cannot be reached. A test answers for it with serve.", "unreachable")
        return self._pages[url]


def _known(function: str) -> str:
    """Refuses a misspelt name, since a test that asks after one would pass for the wrong reason."""
    families = ("saved", "http", "files", "socket", "command", "plugins", "functions", "sleep")
    if function.partition(".")[0] not in families:
        raise ValueError(f"there is no function {function}; outputs.valve.on, say, is called outputs.on here")
    return function


def _evaluate(path: Path, namespace: dict[str, Any]) -> Any:
    tree = ast.parse(path.read_text("utf-8-sig"), str(path))
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    try:
        exec(compile(tree, str(path), "exec", dont_inherit=True), namespace)
        if isinstance(last, ast.Expr):
            return eval(compile(ast.Expression(last.value), str(path), "eval", dont_inherit=True), namespace)
    except SystemExit as leaving:
        if leaving.code not in (None, 0):
            raise
    return None
