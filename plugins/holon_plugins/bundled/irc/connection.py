"""Connects, notices a connection that is lost, and tries again."""

import time
from contextlib import suppress
from typing import Any

from holon import HolonError, saved, secret, sockets, timers

from .session import Broken, Session, State, record
from .speaking import ask_for_what_it_lacks, drain

QUIET_S = 120  # then it asks whether the server is there, and after as long again gives up
STEADY_S, RETRY_S = 60, 300


def tend(work: Any, *arguments: Any) -> None:
    if State.session is not None:
        try:
            work(State.session, *arguments)
        except Broken as broken:
            _lost(broken)


def dial() -> None:
    to = saved["wanted"]
    try:
        socket = sockets.connect(to["host"], to["port"], watch=True, tls=to["tls"], ca=to["ca"])
    except HolonError as error:
        _lost(Broken(str(error)))
    else:
        State.session = Session(socket, to, to["nick"])
        tend(_register)


def _register(session: Session) -> None:
    if session.wanted["account"]:
        session.send("CAP REQ :sasl")
    elif session.wanted["password"]:
        session.send("PASS :" + secret(session.wanted["password"]))
    session.send(f"NICK {session.nick}")
    session.send("USER holon 0 * :A holon-node bot")


def leave() -> None:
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
            record("disconnected", text=State.problem)
            if time.monotonic() - session.began > STEADY_S:
                State.failures, State.alerted = 0, False
    State.failures += 1
    if not State.alerted and (State.is_untried or broken.lasting or State.failures > 6):
        State.alerted = True
        record("failed", alert=True, text=f"IRC is out of reach, and will be tried again. {broken}")
    timers.set("dial", RETRY_S if broken.lasting else min(2 ** min(State.failures - 1, 9), RETRY_S))


def check_alive(session: Session) -> None:
    now = time.monotonic()
    if now - session.heard > 2 * QUIET_S or (not session.welcomed and now - session.began > STEADY_S):
        raise Broken("The server does not answer.")
    if session.welcomed and now - session.heard > QUIET_S:
        session.send("PING :there")
    if session.welcomed and now - session.asked > RETRY_S:
        ask_for_what_it_lacks(session)
        drain(session)
