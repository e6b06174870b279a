"""One connection to a server, and what the plugin knows beyond it."""

import re
import time
from dataclasses import dataclass, field
from typing import Any

from holon import HolonError, Socket, emit

from .text import LINE_BYTES

BURST, PACE_S = 5, 2  # the flood control of RFC 1459, 8.10
_LOWER = {"ascii": ("", ""), "rfc1459": ("[]\\~", "{}|^"), "rfc1459-strict": ("[]\\", "{}|")}


class Broken(Exception):
    """The connection is of no more use. If it is `lasting`, trying again soon will not help."""

    def __init__(self, problem: str, lasting: bool = False) -> None:
        super().__init__(problem)
        self.lasting = lasting


@dataclass
class Session:
    socket: Socket
    wanted: dict[str, Any]
    nick: str
    welcomed: bool = False
    logged_in: bool = False
    nicks_tried: int = 0
    mapping: str = "rfc1459"
    unread: bytes = b""
    paid_until: float = 0.0  # each line that it sends moves this on by PACE_S
    began: float = field(default_factory=time.monotonic)
    heard: float = field(default_factory=time.monotonic)
    asked: float = field(default_factory=time.monotonic)  # for its channels and its nick
    requests: list[str] = field(default_factory=list)  # lines that go before what it has to say
    channels: dict[str, dict[str, str]] = field(default_factory=dict)  # the nicks in each; keys are folded
    barred: set[str] = field(default_factory=set)  # the channels whose refusal it has reported
    kicked: set[str] = field(default_factory=set)

    def fold(self, name: str) -> str:
        lower = re.sub("[A-Z]+", lambda upper: upper[0].lower(), name)
        return lower.translate(str.maketrans(*_LOWER.get(self.mapping, ("", ""))))

    def is_me(self, nick: str) -> bool:
        return self.fold(nick) == self.fold(self.nick)

    def named(self, channel: str) -> str:
        """As the owner spells it, so that a subscription can rely on that."""
        same = (each for each in self.wanted["channels"] if self.fold(each) == self.fold(channel))
        return next(same, channel)

    def has_credit(self) -> bool:
        return self.paid_until - time.monotonic() <= (BURST - 1) * PACE_S

    def send(self, line: Any) -> None:
        if isinstance(line, str):
            line = re.sub(r"[\r\n\0]", " ", line).encode()[:LINE_BYTES].decode(errors="ignore")
        self.paid_until = max(self.paid_until, time.monotonic()) + PACE_S
        try:
            self.socket.send(line + "\r\n")
        except HolonError as error:
            raise Broken(str(error), error.code not in ("timeout", "unreachable")) from None


class State:
    session: Session | None = None
    problem: str | None = None
    failures = 0
    alerted = False
    is_untried = False  # these settings have never worked, so the first failure is worth an alert
    unrecorded = 0


def record(kind: str, alert: bool = False, **data: Any) -> None:
    try:
        emit(f"irc.{kind}", data, streams=["irc", "alerts"] if alert else ["irc"])
    except HolonError as error:  # a flood must not cost the connection
        State.unrecorded += 1
        State.problem = str(error)
