"""What systemd and a node say to each other: the unit, and the notifications of sd_notify(3)."""

import os
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from holon_node.core.errors import HolonError, quoted

UNIT = "holon-node.service"

_LOOK_EVERY_S = 30.0
_PROGRESS_CPU_S = 0.05
_LONGEST_START_S = 3600
_EXTENSION = "EXTEND_TIMEOUT_USEC=300000000"

_TEXT = """\
# Written by `holon-node service install`, which overwrites it. Change it with `systemctl edit holon-node`.
[Unit]
Description=holon-node
# Units stop in the opposite order, so the broker and the network are still there to carry the last "off".
After=network.target mosquitto.service
RequiresMountsFor={home}
StartLimitIntervalSec=0

[Service]
Type=notify
User={user}
{extras}ExecStart={run}
# This also runs after a crash or a kill, when the node could switch nothing off itself.
ExecStopPost={make_safe}
Restart=always
RestartSec=2
WatchdogSec=60
# The usual signal would leave a core dump, with the keys in it.
WatchdogSignal=SIGKILL
TimeoutStartSec=300
TimeoutStopSec=60
NoNewPrivileges=yes

[Install]
WantedBy=multi-user.target
"""


def unit_text(
    *, python: str, home: str, user: str, groups: Sequence[str], options: Sequence[str], cache: str | None
) -> str:
    def command(*words: str) -> str:
        arguments = ("-m", "holon_node", "--home", home, *words)
        return " ".join([_word(python), *(_word(each).replace("$", "$$") for each in arguments)])

    extras = [f"SupplementaryGroups={' '.join(groups)}\n"] if groups else []
    extras += [f"Environment={_word(f'HOLON_CACHE={cache}')}\n"] if cache else []
    run, make_safe = command("run", *options), command("make-safe")
    return _TEXT.format(home=_word(home), user=user, extras="".join(extras), run=run, make_safe=make_safe)


def _word(text: str) -> str:
    # Each kind of setting has its own rules for these, and a program's path may hold none of them.
    if not text.isprintable() or set(text) & set("\"'\\"):
        problem = f"A unit cannot hold {quoted(text)}, which has a quote, a backslash or a control character."
        raise HolonError("invalid", problem, "Use another path.")
    text = text.replace("%", "%%")
    return f'"{text}"' if " " in text or text == ";" else text


def notify(state: str) -> None:
    """Does nothing unless systemd started this process."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
            connection.setblocking(False)
            connection.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


def extend_start_while_working(ready: threading.Event) -> None:
    """A slow card may need longer than the unit allows to open a large store, and would at every restart."""
    used_s = time.process_time()
    for _ in range(int(_LONGEST_START_S / _LOOK_EVERY_S)):
        if ready.wait(_LOOK_EVERY_S):
            return
        before_s, used_s = used_s, time.process_time()
        if used_s - before_s > _PROGRESS_CPU_S:
            notify(_EXTENSION)


def watchdog_s() -> float | None:
    """How long systemd waits for a sign of life."""
    microseconds, own = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    if microseconds.isdecimal() and int(microseconds) and os.environ.get("WATCHDOG_PID", own) == own:
        return int(microseconds) / 1e6
    return None
