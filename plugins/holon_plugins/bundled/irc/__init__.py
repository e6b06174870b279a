"""Stays in IRC channels, records what happens there in the stream `irc`, and speaks.

It needs socket:HOST:PORT for its server, and secret:NAME@HOST:PORT for a password.
"""

import time
from typing import Literal, TypedDict

from holon import Socket, every, function, needs, on_data, on_start, on_timer, persists, saved, timers

from .connection import check_alive, dial, leave, tend
from .listening import take_data
from .session import State
from .speaking import WAITING_LINES, drain, waiting_lines
from .text import CHANNEL, LINE_BYTES, NICK, SOURCE_BYTES, UNSEEN, split

needs("emit:irc", "emit:alerts", why="to record what happens, and to say when it is shut out")
persists("Where it should be, and the lines that it has yet to say.")

TEXT_CHARACTERS = 2000


class Status(TypedDict):
    state: Literal["off", "connecting", "connected"]
    nick: str | None
    channels: dict[str, list[str]]
    waiting: int
    unrecorded: int
    problem: str | None


@function(effect="idempotent")
def connect(
    host: str,
    nick: str,
    channels: list[str],
    port: int = 6697,
    tls: bool = True,
    password: str | None = None,
    account: str | None = None,
    ca: str | None = None,
) -> Status:
    """Joins the channels, and returns to them after any restart or outage.

    `password` is the name of a secret. With `account` it logs in by SASL PLAIN, and else it is the server's
    password. `ca` is the PEM certificate of a private server.
    """
    for kind, pattern, names in (("nick", NICK, [nick]), ("channel, like #garden", CHANNEL, channels)):
        for name in names:
            if not pattern.fullmatch(name):
                raise ValueError(f"{name[:80]!r} is not a {kind}")
    if len(channels) > 20:
        raise ValueError("it can follow 20 channels")
    if account is not None and not (password and account.isprintable() and 0 < len(account) <= 50):
        raise ValueError("an account is one line of up to 50 characters, and needs a password")
    wanted = {"host": host, "port": port, "tls": tls, "ca": ca, "nick": nick, "channels": channels}
    wanted |= {"password": password, "account": account}
    if State.session is None or State.session.wanted != wanted or State.session.kicked:
        saved["wanted"] = wanted
        leave()
        State.is_untried = True
        dial()
    return status()


@function(effect="idempotent")
def disconnect() -> None:
    """Leaves, and drops what it had yet to say."""
    saved.change(remove=["wanted", "outbox"])
    leave()


@function(effect="once")
def say(to: str, text: str, notice: bool = False) -> int:
    """Says it to a channel or a nick, as soon as it can within 10 minutes, and returns the number of lines.

    Line breaks become spaces, and control characters go. No bot answers a `notice`.
    """
    if not (NICK.fullmatch(to) or CHANNEL.fullmatch(to)):
        raise ValueError(f"{to[:80]!r} is neither a nick nor a channel")
    if not 0 < len(text := " ".join(UNSEEN.sub("", text).split())) <= TEXT_CHARACTERS:
        raise ValueError(f"the text must have 1 to {TEXT_CHARACTERS:,} characters")
    if (wanted := saved.get("wanted")) is None:
        raise ValueError("it has no server; call connect first")
    if CHANNEL.fullmatch(to) and to.lower() not in map(str.lower, wanted["channels"]):
        raise ValueError(f"it does not follow {to}; name that in connect")
    start = f"{'NOTICE' if notice else 'PRIVMSG'} {to} :"
    pieces = split(text, LINE_BYTES - SOURCE_BYTES - len(start.encode()))
    outbox = waiting_lines() + [{"to": to, "line": start + each, "at": time.time()} for each in pieces]
    if len(outbox) > WAITING_LINES:
        raise ValueError(f"{WAITING_LINES} lines are waiting to be said; try again later")
    saved["outbox"] = outbox
    tend(drain)
    return len(pieces)


@function(effect="read")
def status() -> Status:
    """Whether it is connected, who is in each channel, and the latest problem."""
    now = State.session if State.session and State.session.welcomed else None
    return Status(
        state="connected" if now else "connecting" if "wanted" in saved else "off",
        nick=now.nick if now else None,
        channels={now.named(key): sorted(each.values()) for key, each in now.channels.items()} if now else {},
        waiting=len(waiting_lines()),
        unrecorded=State.unrecorded,
        problem=State.problem,
    )


@on_start
def resume() -> None:
    # Not at once: the version that this one replaces still has the nick.
    if "wanted" in saved:
        timers.set("dial", 1)


@on_timer
def wake(name: str) -> None:
    if name == "drain":
        tend(drain)
    elif State.session is None and "wanted" in saved:
        dial()


@every(seconds=30)
def check() -> None:
    tend(check_alive)


@on_data
def hear(socket: Socket, data: bytes) -> None:
    if State.session is not None and State.session.socket == socket:
        tend(take_data, data)
