"""Serves the control API on the home's Unix socket. Whoever can open that socket is the owner.

Once the owner has asked for it, the same routes are served on a TCP port too, where nobody is the owner.
"""

import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import trio
from hypercorn.config import Config
from hypercorn.trio import serve

from holon_node.api.routes import application
from holon_node.core.addresses import Address
from holon_node.core.errors import HolonError, os_error_as
from holon_node.core.home import Home
from holon_node.core.http.listener import Listener
from holon_node.core.runtime import Runtime
from holon_node.gateways.tokens import listening

KEEP_ALIVE_S = 60


@asynccontextmanager
async def serving(runtime: Runtime, home: Home) -> AsyncIterator[None]:
    config = Config()
    config.bind = [f"fd://{_bind(home)}"]
    config.errorlog = logging.getLogger("hypercorn.error")
    config.keep_alive_timeout = KEEP_ALIVE_S
    app: Any = application(runtime)
    try:
        async with trio.open_nursery() as nursery:
            await nursery.start(partial(serve, app, config))
            serve_programs(runtime, nursery)
            yield
            # No grace period: a feed never ends by itself, and all that was answered is on disk.
            nursery.cancel_scope.cancel()
    finally:
        home.socket.unlink(missing_ok=True)


def serve_programs(runtime: Runtime, nursery: trio.Nursery) -> None:
    fix = "Choose another with `holon-node listen HOST:PORT`."
    listener = Listener(nursery, partial(application, runtime, on_tcp=True), "The node", fix)

    def move_to(address: Address | None) -> Address | None:
        if address is None:
            listener.close()
        elif address != listener.address:
            listener.listen(address.host, [address.port])
        return listener.address

    runtime.part(listening.ListenerSlot).move_to = move_to
    try:
        listening.apply(runtime, listening.settings_of(runtime.view))
    except HolonError as error:  # the node runs on without it, and `doctor` says so
        logging.getLogger(__name__).warning("%s", error)


def _bind(home: Home) -> int:
    with os_error_as("storage", f"Cannot create {home.socket}", "Put the home on a local disk."):
        home.socket.unlink(missing_ok=True)  # we hold the home's lock, so it is a dead node's
        with socket.socket(socket.AF_UNIX) as listener, home.socket_address() as address:
            listener.bind(address)
            home.socket.chmod(0o600)  # nobody can connect before it listens
            return listener.detach()
