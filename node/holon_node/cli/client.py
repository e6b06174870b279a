"""Calls an operation on the running node's socket, or, if it works offline, on a stopped node's home."""

import http.client
import json
import os
import select
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import typer

from holon_node.cli import console
from holon_node.cli.offline_operations import CREATE_A_HOME, OFFLINE
from holon_node.core.errors import HolonError
from holon_node.core.home import Home
from holon_node.core.http import paths
from holon_node.core.process_timeout import LOOK_EVERY_S, ProcessTimeout

_WAIT_FOR_HOME_S = 30.0


def home_of(context: typer.Context) -> Home:
    return Home.at(context.find_root().params.get("home"))


def _authorization() -> dict[str, str]:
    """With HOLON_TOKEN set, even to nothing, a command has only that token's grants."""
    if (token := os.environ.get("HOLON_TOKEN")) is None:
        return {}
    return {"Authorization": "Bearer " + "".join(token.split()).encode("ascii", "replace").decode()}


def _await_answer(connected: socket.socket, timeout: ProcessTimeout) -> None:
    pids = []
    if sys.platform == "linux":
        pids.append(
            int.from_bytes(connected.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4), sys.byteorder)
        )
    while not select.select([connected], [], [], LOOK_EVERY_S)[0]:
        if timeout.has_run_out(pids):
            raise TimeoutError


@dataclass
class Client:
    """Calls operations as the holon that `--as` names, and prints results in the way that `--json` asks.

    With `patient`, the timeout is longer while the node is at work.
    """

    home: Home
    acting: str | None = None
    as_json: bool = False
    timeout_s: float | None = None
    patient: bool = False

    def call(self, operation: str, /, **given: Any) -> Any:
        """An argument that is None is left to its default."""
        arguments = {key: value for key, value in given.items() if value is not None}
        deadline = time.monotonic() + _WAIT_FOR_HOME_S
        while (connected := self._connect()) is None:
            if operation not in OFFLINE or "wait" in arguments or _authorization():
                raise self.home.stopped()
            if operation not in CREATE_A_HOME and not (self.home.store.is_dir() or self.home.keys.is_dir()):
                raise HolonError(
                    "unknown",
                    f"There is no home in {self.home.path} yet.",
                    "Create one with `holon-node new NAME`.",
                )
            from holon_node.api import offline

            try:
                return offline.run_offline(self.home, operation, self.acting, arguments)
            except offline.HomeInUse:  # the node is starting, or another command has the home for a moment
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
        with connected:
            return self._post(connected, operation, arguments)

    def show(self, result: Any, in_words: str | Callable[[Any], object]) -> None:
        console.show(result, self.as_json, in_words)

    def is_running(self) -> bool:
        if (connected := self._connect()) is not None:
            connected.close()
        return connected is not None

    def pages(self, operation: str, /, **arguments: Any) -> Iterator[Any]:
        while True:
            page = self.call(operation, **arguments)
            yield page
            if not page.get("more", page["cursor"]):
                return
            arguments["after"] = page["cursor"]

    def _connect(self) -> socket.socket | None:
        connected = socket.socket(socket.AF_UNIX)
        connected.settimeout(self.timeout_s)
        try:
            with self.home.socket_address() as address:
                connected.connect(address)
        except OSError as error:
            connected.close()
            if isinstance(error, PermissionError):
                raise HolonError(
                    "refused", f"{self.home.path} belongs to another user.", "Run this as the node's user."
                ) from None
            return None
        return connected

    def _post(self, connected: socket.socket, operation: str, arguments: dict[str, Any]) -> Any:
        with closing(http.client.HTTPConnection("node")) as connection:
            connection.sock = connected
            try:
                # The node may refuse and hang up before it has the whole body. Its answer can still be read.
                with suppress(BrokenPipeError, ConnectionResetError):
                    connection.request(
                        "POST",
                        paths.target(operation, self.acting),
                        paths.request_body(arguments),
                        _authorization(),
                    )
                if self.patient and self.timeout_s:
                    _await_answer(connected, ProcessTimeout(self.timeout_s))
                response = connection.getresponse()
                body = response.read()
            except TimeoutError:
                raise HolonError(
                    "timeout", f"The node in {self.home.path} does not answer.", "See its log, or restart it."
                ) from None
            except (OSError, http.client.HTTPException):
                raise paths.interrupted() from None
        if response.status != 200:
            raise paths.error_in(body)
        return json.loads(body)
