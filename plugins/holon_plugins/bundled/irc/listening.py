"""Reads what the server sends, and records what happens in the channels."""

import re
import time
from typing import Any

from holon import secret

from .session import Broken, Session, State, record
from .speaking import ask_for_what_it_lacks, drain
from .text import CHANNEL, INCOMING_BYTES, LINE_BYTES, NICK, UNSEEN, decode

_NICK_REFUSED = ("432", "433", "436", "437")
_LOGIN_REFUSED = ("464", "465", "902", "904", "905", "906")
_REFUSED = ("401", "403", "404", "405", "437", "470", "471", "473", "474", "475", "476", "477", "489")


def take_data(session: Session, data: bytes) -> None:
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
            given = [decode(each, len(line) >= LINE_BYTES) for each in words] or [""]
            _take(session, decode(found[1] or b""), found[2].decode().upper(), given)


def _take(session: Session, nick: str, command: str, given: list[str]) -> None:
    last = UNSEEN.sub("", given[-1])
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
        record("connected", nick=session.nick)
        ask_for_what_it_lacks(session, nick=False)
        drain(session)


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
        record("joined", channel=session.named(given[1]), members=[*session.channels[about].values()])
        drain(session)
    elif command in _REFUSED and about not in session.barred:
        State.problem = f"The IRC server refused {given[1]}: {last}"
        if is_channel := bool(CHANNEL.fullmatch(about)):
            session.barred.add(about)
        record("refused", alert=is_channel, to=given[1], text=State.problem)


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
        record("arrived", channel=channel, nick=nick)
    elif command in ("PART", "KICK") and is_me and session.channels.pop(key, None) is not None:
        session.kicked.add(key)
        State.problem = f"It was put out of {channel}, and stays out until it next connects: {last}"
        record("refused", alert=True, to=channel, text=State.problem)
    elif command == "NICK" and is_me:
        session.nick = last
    elif command == "NICK":
        for members in session.channels.values():
            if members.pop(who, ""):
                members[session.fold(last)] = last
        record("renamed", nick=last, was=nick)
    elif command in ("PART", "KICK", "QUIT"):
        reason = last if len(given) > {"QUIT": 0, "PART": 1, "KICK": 2}[command] else ""
        for each, members in session.channels.items():
            if (command == "QUIT" or each == key) and members.pop(who, ""):
                how = command.lower()
                record("left", channel=session.named(each), nick=nick, how=how, reason=reason)
    if command in ("QUIT", "NICK") and not is_me and who == session.fold(session.wanted["nick"]):
        ask_for_what_it_lacks(session)
        drain(session)


def _take_message(session: Session, nick: str, to: str, text: str) -> None:
    if session.is_me(nick) or not NICK.fullmatch(nick):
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
                session.send(f"NOTICE {nick} :\x01{query} {UNSEEN.sub('', answers[query])}\x01")
            return
    text, channel = UNSEEN.sub("", text).strip(), None if session.is_me(to) else session.named(to)
    called = re.fullmatch(r"@?([^\s:,]+)[:,]\s*(.*)", text)
    asked = called[2] if called and session.is_me(called[1]) else text if channel is None else None
    said: dict[str, Any] = {
        "text": text,
        "action": is_action,
        "addressed": asked is not None and not is_action,
    }
    record("message", channel=channel, nick=nick, asked=asked, **said)
