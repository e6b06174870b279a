"""The two ways into the Python API."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import trio

from holon_node.api.handles import Node
from holon_node.api.transports import Direct
from holon_node.assembly import heap
from holon_node.assembly.lifetime import wind_down
from holon_node.assembly.machine import Listening, lan_addresses, open_node
from holon_node.core.errors import HolonError, unwrapped
from holon_node.core.home import Home


@asynccontextmanager
async def embed(
    home: str | os.PathLike[str] | None = None,
    *,
    listen: Sequence[str] = (),
    mdns: bool = True,
    web: str | None = None,
) -> AsyncIterator[Node]:
    """Runs a node inside this trio program, as `holon-node run` would. The CLI can reach it meanwhile.

    `web` is the dashboard's HOST:PORT, or "off". By default it opens once somebody has asked for a login.
    """
    from holon_node.api.server import serving
    from holon_node.dashboard import server

    _check_trio()
    place = Home.at(home)
    listening = Listening([listen] if isinstance(listen, str) else listen, mdns)
    with unwrapped():
        async with (
            open_node(place, listening) as runtime,
            server.serving_dashboard(runtime, web, lan_addresses),
            serving(runtime, place),
        ):
            with heap.relaxed_gc():
                yield Node(Direct(runtime), None)
            await wind_down(runtime)  # outputs go safe first: the server can take seconds to end


@asynccontextmanager
async def attach(home: str | os.PathLike[str] | None = None) -> AsyncIterator[Node]:
    """Reaches the node that is running in `home`."""
    from holon_node.api.socket_transport import OverSocket  # a node itself has no use for httpx

    _check_trio()
    place = Home.at(home)
    if not place.socket.exists():
        raise place.stopped()
    with place.socket_address() as address:
        transport = OverSocket(place, address)
        try:
            node = Node(transport, None)
            await node.status()
            yield node
        finally:
            with trio.CancelScope(shield=True):
                await transport.aclose()


def _check_trio() -> None:
    try:
        trio.lowlevel.current_task()
    except RuntimeError:
        fix = "Start the program with `trio.run`. From asyncio, use the HTTP API on the node's socket."
        raise HolonError("invalid", "The Python API works only under trio.", fix) from None
