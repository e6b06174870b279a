"""How `make-safe` and `stop-all` reach the outputs, whatever state the node and its store are in.

A running node does it best. Otherwise the outputs are switched first, from the home's `outputs` file, and
only then is the store opened, to record that. If it cannot be, the first outcome stands.
"""

from typing import Any

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError
from holon_node.core.home import Home

_TIMEOUT_S = 10.0
_FROZEN_S = 5.0  # a running node that overruns its timeout by this much is taken to hang
_SECOND_TRY_S = 3.0  # shorter, since the devices already had the full timeout on the first


def from_file(home: Home, timeout_s: float = _TIMEOUT_S, *, stops: bool = False) -> list[Any]:
    if not home.outputs.exists():
        return []
    from holon_node.api import offline

    return offline.make_safe_without_store(home, timeout_s, stops=stops)


def _call(home: Home, operation: str, timeout: str | None) -> tuple[Any, list[Any]]:
    """The operation's result, or None if it failed, and the outcomes that came from the file."""
    timeout_s, stops = duration_ms(timeout) / 1000 if timeout else _TIMEOUT_S, operation == "stop_all"
    client = Client(home, timeout_s=timeout_s + _FROZEN_S)
    is_running = client.is_running()
    found = [] if is_running else from_file(home, timeout_s, stops=stops)
    try:
        return client.call(operation, timeout=min(timeout_s, _SECOND_TRY_S) if found else timeout), found
    except Exception as error:  # a damaged row can raise anything
        if is_running:
            found = from_file(home, timeout_s, stops=stops)
        if not found:
            raise
        cause = error.problem if isinstance(error, HolonError) else f"The store failed: {error!r}."
    missed = "no peer was stopped, and nothing is recorded" if stops else "nothing is recorded"
    console.warn(f"{cause} The outputs were switched without it, so {missed}.")
    return None, found


def make_safe(home: Home, timeout: str | None) -> list[Any]:
    result, found = _call(home, "make_safe", timeout)
    # The store may have lost a holon that the file still knows.
    known = {each["holon"] for each in result or ()}
    others = [each for each in found if each["holon"] not in known]
    return [*(result or ()), *({key: each[key] for key in each if key != "id"} for each in others)]


def stop_all(home: Home, timeout: str | None) -> Any:
    result, found = _call(home, "stop_all", timeout)
    stopped = result or {"ok": True, "holons": []}
    known = {each["id"] for each in stopped["holons"]}
    for each in (each for each in found if each["id"] not in known):
        if warning := each.pop("warning", None):
            stopped.setdefault("warnings", []).append(warning)
        outcome = "unconfirmed" if each["unconfirmed"] else "safe"
        stopped["holons"].append({"name": each.pop("holon"), "node": None, "outcome": outcome, **each})
        stopped["ok"] = stopped["ok"] and outcome == "safe"
    return stopped
