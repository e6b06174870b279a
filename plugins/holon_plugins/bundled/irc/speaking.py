"""Sends the lines that wait, at a pace that a server accepts."""

import time
from typing import Any

from holon import saved, timers

from .session import BURST, PACE_S, Broken, Session
from .text import CHANNEL

WAITING_LINES, WAITING_S = 100, 600


def waiting_lines() -> list[dict[str, Any]]:
    return [each for each in saved.get("outbox", []) if abs(time.time() - each["at"]) < WAITING_S]


def ask_for_what_it_lacks(session: Session, nick: bool = True) -> None:
    session.asked, settled = time.monotonic(), {*session.channels, *session.kicked}
    session.requests = [
        f"JOIN {each}" for each in session.wanted["channels"] if session.fold(each) not in settled
    ]
    if nick and not session.is_me(session.wanted["nick"]):
        session.requests.append(f"NICK {session.wanted['nick']}")


def drain(session: Session) -> None:
    if not session.welcomed:
        return
    while session.requests and session.has_credit():
        session.send(session.requests.pop(0))
    outbox = waiting_lines()
    ready = [e for e in outbox if not CHANNEL.fullmatch(e["to"]) or session.fold(e["to"]) in session.channels]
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
