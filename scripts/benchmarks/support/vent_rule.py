"""Runs a ventilation template's own steer.py in this process, against a stand-in for the node.

It has the template's defaults, a look every 15 minutes, another for hot air, and the vent's lease and rest.
"""

import tomllib
from datetime import datetime
from types import SimpleNamespace
from typing import Any

LOOK_S = 900
REST_S = 600
RAMP_MINUTES = 120


class _Settings(dict[str, Any]):
    __getattr__ = dict.__getitem__


class VentRule:
    def __init__(self, files: dict[str, str]) -> None:
        self.positions, self.runs = [0], 0
        self._code = compile(files["steer.py"], "steer.py", "exec")
        questions = tomllib.loads(files["template.toml"])["questions"]
        given = {key: each.get("default") for key, each in questions.items() if "when" not in each}
        self._settings = _Settings(given, least_on_s=given["least_on"], lease_s=given["lease"], fresh="1h")
        self._saved: dict[str, Any] = {}
        self._now = self._switched = self._until = self._hurried = 0.0

    def read(self, time: datetime, air: float) -> None:
        self._now = time.timestamp()
        if self._now % LOOK_S == 0:
            self._look(time, air)
        if air > self._settings.day and self._now - self._hurried > LOOK_S:
            self._hurried = self._now
            self._look(time, air)

    def _setpoint(self, time: datetime) -> float:
        day, night, minutes = self._settings.day, self._settings.night, time.hour * 60 + time.minute
        start, old, new = (420, night, day) if 420 <= minutes < 1200 else (1200, day, night)
        return float(old + (new - old) * min(1, (minutes - start) % 1440 / RAMP_MINUTES))

    def _move(self, position: int = 0, seconds: float = 0) -> None:
        if bool(position) != bool(self.positions[-1]):
            self._switched = self._now
        if position != self.positions[-1]:
            self.positions.append(position)
        self._until = self._now + seconds

    def _status(self) -> SimpleNamespace:
        position, since_s = self.positions[-1], self._now - self._switched
        return SimpleNamespace(
            armed=True,
            safe=0,
            commanded=position,
            manual_s=0,
            available_s=86_400,
            left_s=self._until - self._now if position else 0,
            running_s=since_s if position else 0,
            rest_s=0 if position else max(0, REST_S - since_s),
        )

    def _look(self, time: datetime, value: float) -> None:
        self.runs += 1
        air = SimpleNamespace(name="air", value=value, state="ok")
        air.status = air.read = lambda **_: air
        names = {
            "run": SimpleNamespace(time=time.isoformat()),
            "event": SimpleNamespace(type="schedule.due"),
            "settings": _Settings(self._settings, setpoint=self._setpoint(time)),
            "saved": self._saved,
            "sensors": SimpleNamespace(air=air, list=lambda: [air]),
            "outputs": SimpleNamespace(
                vent=SimpleNamespace(status=self._status, set=self._move, off=self._move)
            ),
            "peers": list,
            "emit": lambda *_, **__: None,
        }
        exec(self._code, names)
