"""Stays in IRC channels, records what happens there in the stream `irc`, and speaks.

It needs socket:HOST:PORT for its server, and secret:NAME@HOST:PORT for a password.
"""

import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from holon import (
    HolonError,
    Socket,
    emit,
    every,
    function,
    needs,
    on_data,
    on_start,
    on_timer,
    persists,
    saved,
    secret,
    sockets,
    timers,
)

needs("emit:irc", "emit:alerts", why="to record what happens, and to say when it is shut out")
persists("Where it should be, and the lines that it has yet to say.")

LINE_BYTES = 510
SOURCE_BYTES = 130  # kept free for the `:nick!user@host ` that a server puts before a line that it passes on
INCOMING_BYTES = 8191 + 512  # with tags
TEXT_CHARACTERS = 2000
WAITING_LINES, WAITING_S = 100, 600
BURST, PACE_S = 5, 2  # the flood control of RFC 1459, 8.10
QUIET_S = 120  # then it asks whether the server is there, and after as long again gives up
STEADY_S, RETRY_S = 60, 300

_NICK = re.compile(r"[^\W\d][\w\[\]\\`^{|}-]{0,29}|[\[\]\\`^{|}][\w\[\]\\`^{|}-]{0,29}")
_CHANNEL = re.compile(r"[#&+!][^\s,:\x00-\x1f\x7f]{0,63}")
_COLOURS = r"\x03(\d\d?(,\d\d?)?)?|\x04([\da-fA-F]{6}(,[\da-fA-F]{6})?)?"
_UNSEEN = re.compile(_COLOURS + r"|[\x00-\x08\x0e-\x1f\x7f-\x9f]")
_LOWER = {"ascii": ("", ""), "rfc1459": ("[]\\~", "{}|^"), "rfc1459-strict": ("[]\\", "{}|")}
_NICK_REFUSED = ("432", "433", "436", "437")
_LOGIN_REFUSED = ("464", "465", "902", "904", "905", "906")
_REFUSED = ("401", "403", "404", "405", "437", "470", "471", "473", "474", "475", "476", "477", "489")


class Status(TypedDict):
    state: Literal["off", "connecting", "connected"]
    nick: str | None
    channels: dict[str, list[str]]
    waiting: int
    unrecorded: int
    problem: str | None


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
    for kind, pattern, names in (("nick", _NICK, [nick]), ("channel, like #garden", _CHANNEL, channels)):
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
        _leave()
        State.is_untried = True
        _dial()
    return status()


@function(effect="idempotent")
def disconnect() -> None:
    """Leaves, and drops what it had yet to say."""
    saved.change(remove=["wanted", "outbox"])
    _leave()


@function(effect="once")
def say(to: str, text: str, notice: bool = False) -> int:
    """Says it to a channel or a nick, as soon as it can within 10 minutes, and returns the number of lines.

    Line breaks become spaces, and control characters go. No bot answers a `notice`.
    """
    if not (_NICK.fullmatch(to) or _CHANNEL.fullmatch(to)):
        raise ValueError(f"{to[:80]!r} is neither a nick nor a channel")
    if not 0 < len(text := " ".join(_UNSEEN.sub("", text).split())) <= TEXT_CHARACTERS:
        raise ValueError(f"the text must have 1 to {TEXT_CHARACTERS:,} characters")
    if (wanted := saved.get("wanted")) is None:
        raise ValueError("it has no server; call connect first")
    if _CHANNEL.fullmatch(to) and to.lower() not in map(str.lower, wanted["channels"]):
        raise ValueError(f"it does not follow {to}; name that in connect")
    start = f"{'NOTICE' if notice else 'PRIVMSG'} {to} :"
    pieces = _split(text, LINE_BYTES - SOURCE_BYTES - len(start.encode()))
    outbox = _outbox() + [{"to": to, "line": start + each, "at": time.time()} for each in pieces]
    if len(outbox) > WAITING_LINES:
        raise ValueError(f"{WAITING_LINES} lines are waiting to be said; try again later")
    saved["outbox"] = outbox
    _tend(_drain)
    return len(pieces)


@function(effect="read")
def status() -> Status:
    """Whether it is connected, who is in each channel, and the latest problem."""
    now = State.session if State.session and State.session.welcomed else None
    return Status(
        state="connected" if now else "connecting" if "wanted" in saved else "off",
        nick=now.nick if now else None,
        channels={now.named(key): sorted(each.values()) for key, each in now.channels.items()} if now else {},
        waiting=len(_outbox()),
        unrecorded=State.unrecorded,
        problem=State.problem,
    )


def _split(text: str, room: int) -> list[str]:
    pieces = []
    while len(text.encode()) > room:
        fits = text.encode()[:room].decode(errors="ignore")
        pieces.append(piece := fits[:space] if (space := fits.rfind(" ")) > len(fits) // 2 else fits)
        text = text[len(piece) :].lstrip()
    return [*pieces, text]


def _outbox() -> list[dict[str, Any]]:
    return [each for each in saved.get("outbox", []) if abs(time.time() - each["at"]) < WAITING_S]


def _record(kind: str, alert: bool = False, **data: Any) -> None:
    try:
        emit(f"irc.{kind}", data, streams=["irc", "alerts"] if alert else ["irc"])
    except HolonError as error:  # a flood must not cost the connection
        State.unrecorded += 1
        State.problem = str(error)


# Staying connected


@on_start
def resume() -> None:
    # Not at once: the version that this one replaces still has the nick.
    if "wanted" in saved:
        timers.set("dial", 1)


@on_timer
def wake(name: str) -> None:
    if name == "drain":
        _tend(_drain)
    elif State.session is None and "wanted" in saved:
        _dial()


@every(seconds=30)
def check() -> None:
    _tend(_check)


def _tend(work: Any, *arguments: Any) -> None:
    if State.session is not None:
        try:
            work(State.session, *arguments)
        except Broken as broken:
            _lost(broken)


def _dial() -> None:
    to = saved["wanted"]
    try:
        socket = sockets.connect(to["host"], to["port"], watch=True, tls=to["tls"], ca=to["ca"])
    except HolonError as error:
        _lost(Broken(str(error)))
    else:
        State.session = Session(socket, to, to["nick"])
        _tend(_register)


def _register(session: Session) -> None:
    if session.wanted["account"]:
        session.send("CAP REQ :sasl")
    elif session.wanted["password"]:
        session.send("PASS :" + secret(session.wanted["password"]))
    session.send(f"NICK {session.nick}")
    session.send("USER holon 0 * :A holon-node bot")


def _leave() -> None:
    if (session := State.session) is not None:
        with suppress(Broken):
            session.send("QUIT :Leaving")
        session.socket.close()
    State.session, State.problem, State.failures, State.alerted = None, None, 0, False


def _lost(broken: Broken) -> None:
    session, State.session, State.problem = State.session, None, str(broken)
    if session is not None:
        session.socket.close()
        if session.welcomed:
            _record("disconnected", text=State.problem)
            if time.monotonic() - session.began > STEADY_S:
                State.failures, State.alerted = 0, False
    State.failures += 1
    if not State.alerted and (State.is_untried or broken.lasting or State.failures > 6):
        State.alerted = True
        _record("failed", alert=True, text=f"IRC is out of reach, and will be tried again. {broken}")
    timers.set("dial", RETRY_S if broken.lasting else min(2 ** min(State.failures - 1, 9), RETRY_S))


def _check(session: Session) -> None:
    now = time.monotonic()
    if now - session.heard > 2 * QUIET_S or (not session.welcomed and now - session.began > STEADY_S):
        raise Broken("The server does not answer.")
    if session.welcomed and now - session.heard > QUIET_S:
        session.send("PING :there")
    if session.welcomed and now - session.asked > RETRY_S:
        _ask_for_what_it_lacks(session)
        _drain(session)


def _ask_for_what_it_lacks(session: Session, nick: bool = True) -> None:
    session.asked, settled = time.monotonic(), {*session.channels, *session.kicked}
    session.requests = [
        f"JOIN {each}" for each in session.wanted["channels"] if session.fold(each) not in settled
    ]
    if nick and not session.is_me(session.wanted["nick"]):
        session.requests.append(f"NICK {session.wanted['nick']}")


def _drain(session: Session) -> None:
    if not session.welcomed:
        return
    while session.requests and session.has_credit():
        session.send(session.requests.pop(0))
    outbox = _outbox()
    ready = [
        e for e in outbox if not _CHANNEL.fullmatch(e["to"]) or session.fold(e["to"]) in session.channels
    ]
    while ready and session.has_credit():
        before, entry = list(outbox), ready.pop(0)
        outbox.remove(entry)
        saved["outbox"] = outbox  # first, so that a crash never makes it say a line twice
        try:
            session.send(entry["line"])
        except Broken:
            saved["outbox"] = before
            raise
    if ready or session.requests:
        timers.set("drain", max(1.0, session.paid_until - time.monotonic() - (BURST - 1) * PACE_S))


# Listening


@on_data
def hear(socket: Socket, data: bytes) -> None:
    if State.session is not None and State.session.socket == socket:
        _tend(_hear, data)


def _hear(session: Session, data: bytes) -> None:
    if not data:
        hint = "" if session.welcomed or session.wanted["tls"] else " Does that port need TLS?"
        raise Broken(f"The connection was closed.{hint}")
    session.heard = time.monotonic()
    *lines, session.unread = re.split(rb"[\r\n]+", session.unread + data)
    if max(map(len, [*lines, session.unread])) > INCOMING_BYTES:
        raise Broken("The server sent a line that is too long for IRC.")
    for line in lines:
        if found := re.fullmatch(rb"(?:@\S* +)?(?::([^!@ ]*)\S* +)?(\w+)(.*?)(?: :(.*))?", line):
            words = [*found[3].split(), *([] if found[4] is None else [found[4]])]
            given = [_decode(each, len(line) >= LINE_BYTES) for each in words] or [""]
            _take(session, _decode(found[1] or b""), found[2].decode().upper(), given)


def _decode(raw: bytes, was_cut: bool = False) -> str:
    """IRC has no encoding. What is not UTF-8 is most often Windows-1252."""
    try:
        return raw.decode()
    except UnicodeDecodeError as error:
        if was_cut and error.end == len(raw):
            return raw[: error.start].decode()
        return raw.decode("cp1252", "replace")


def _take(session: Session, nick: str, command: str, given: list[str]) -> None:
    last = _UNSEEN.sub("", given[-1])
    if command == "PING":
        session.send(f"PONG :{given[-1]}")
    elif command == "ERROR":
        raise Broken(f"The server said: {last}")
    elif command in _LOGIN_REFUSED:
        raise Broken(f"The server refused the login: {last}", lasting=True)
    elif not session.welcomed:
        _take_greeting(session, command, given)
    elif command == "PRIVMSG" and len(given) > 1:
        _take_message(session, nick, given[0], given[-1])
    elif command.isdigit():
        _take_reply(session, command, [*given, "", ""], last)
    else:
        _take_move(session, nick, command, given, last)


def _take_greeting(session: Session, command: str, given: list[str]) -> None:
    wanted = session.wanted
    if command in _NICK_REFUSED:
        if (command == "432" and not session.nicks_tried) or session.nicks_tried > 9:
            raise Broken(f"The server refused the nick {wanted['nick']}: {given[-1]}", lasting=True)
        session.nicks_tried += 1
        # Every server takes nine characters.
        other = f"{wanted['nick'][:8]}{session.nicks_tried - 1}"
        session.send(f"NICK {wanted['nick'] + '_' if session.nicks_tried == 1 else other}")
    elif command == "CAP" and "ACK" in given and wanted["account"]:
        session.send("AUTHENTICATE PLAIN")
    elif command == "AUTHENTICATE" and wanted["account"]:
        session.send("AUTHENTICATE " + (f"\0{wanted['account']}\0" + secret(wanted["password"])).base64())
    elif command == "903":
        session.logged_in = True
        session.send("CAP END")
    elif wanted["account"] and not session.logged_in and (command == "001" or "NAK" in given[1:2]):
        raise Broken("The server offers no SASL. Leave out the account.", lasting=True)
    elif command == "001":
        session.welcomed, session.nick, session.paid_until, State.problem = True, given[0], 0.0, None
        State.is_untried = False
        _record("connected", nick=session.nick)
        _ask_for_what_it_lacks(session, nick=False)
        _drain(session)


def _take_reply(session: Session, command: str, given: list[str], last: str) -> None:
    about = session.fold(given[1])
    if command == "005":
        stated = (each.removeprefix("CASEMAPPING=") for each in given if each.startswith("CASEMAPPING="))
        if (mapping := next(stated, None)) is not None:
            session.mapping = mapping.replace("strict-rfc1459", "rfc1459-strict")
    elif command == "353" and (members := session.channels.get(session.fold(given[-4:][0]))) is not None:
        names = (each.lstrip("~&@%+!") for each in last.split())
        members.update({session.fold(each): each for each in names if not session.is_me(each)})
    elif command == "366" and about in session.channels:
        _record("joined", channel=session.named(given[1]), members=[*session.channels[about].values()])
        _drain(session)
    elif command in _REFUSED and about not in session.barred:
        State.problem = f"The IRC server refused {given[1]}: {last}"
        if is_channel := bool(_CHANNEL.fullmatch(about)):
            session.barred.add(about)
        _record("refused", alert=is_channel, to=given[1], text=State.problem)


def _take_move(session: Session, nick: str, command: str, given: list[str], last: str) -> None:
    key, channel = session.fold(given[0]), session.named(given[0])
    if command == "KICK" and len(given) > 1:
        nick = given[1]
    who, is_me = session.fold(nick), session.is_me(nick)
    if command == "JOIN" and is_me:
        session.channels[key] = {}
        session.barred.discard(key)
    elif command == "JOIN" and key in session.channels:
        session.channels[key][who] = nick
        _record("arrived", channel=channel, nick=nick)
    elif command in ("PART", "KICK") and is_me and session.channels.pop(key, None) is not None:
        session.kicked.add(key)
        State.problem = f"It was put out of {channel}, and stays out until it next connects: {last}"
        _record("refused", alert=True, to=channel, text=State.problem)
    elif command == "NICK" and is_me:
        session.nick = last
    elif command == "NICK":
        for members in session.channels.values():
            if members.pop(who, ""):
                members[session.fold(last)] = last
        _record("renamed", nick=last, was=nick)
    elif command in ("PART", "KICK", "QUIT"):
        reason = last if len(given) > {"QUIT": 0, "PART": 1, "KICK": 2}[command] else ""
        for each, members in session.channels.items():
            if (command == "QUIT" or each == key) and members.pop(who, ""):
                how = command.lower()
                _record("left", channel=session.named(each), nick=nick, how=how, reason=reason)
    if command in ("QUIT", "NICK") and not is_me and who == session.fold(session.wanted["nick"]):
        _ask_for_what_it_lacks(session)
        _drain(session)


def _take_message(session: Session, nick: str, to: str, text: str) -> None:
    if session.is_me(nick) or not _NICK.fullmatch(nick):
        return
    if is_action := text.startswith("\x01"):
        query, _, text = text.strip("\x01").partition(" ")
        if (query := query.upper()) != "ACTION":
            answers = {
                "VERSION": "holon-node",
                "PING": text[:64],
                "CLIENTINFO": "ACTION CLIENTINFO PING VERSION",
            }
            if query in answers and session.has_credit():  # or anyone could have it thrown out for flooding
                session.send(f"NOTICE {nick} :\x01{query} {_UNSEEN.sub('', answers[query])}\x01")
            return
    text, channel = _UNSEEN.sub("", text).strip(), None if session.is_me(to) else session.named(to)
    called = re.fullmatch(r"@?([^\s:,]+)[:,]\s*(.*)", text)
    asked = called[2] if called and session.is_me(called[1]) else text if channel is None else None
    said: dict[str, Any] = {
        "text": text,
        "action": is_action,
        "addressed": asked is not None and not is_action,
    }
    _record("message", channel=channel, nick=nick, asked=asked, **said)
