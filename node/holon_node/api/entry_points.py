"""The ways into the Python API."""

import os
import re
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager

from holon_node.api.handles import BlockingNode, Node
from holon_node.api.node_addresses import Url, address_of
from holon_node.api.result_adapters import Converting
from holon_node.api.socket_transport import OverSocket
from holon_node.core.errors import HolonError
from holon_node.core.home import Home

_MAKE_ONE = "`holon-node token new NAME --may GRANT` makes one."


@asynccontextmanager
async def embed(
    home: str | os.PathLike[str] | None = None,
    *,
    listen: Sequence[str] = (),
    mdns: bool = True,
    web: str | None = None,
) -> AsyncIterator[Node]:
    """Runs a node inside this asyncio or trio program, as `holon-node run` would. The CLI can reach it.

    `web` is the dashboard's HOST:PORT, or "off". By default it opens once somebody has asked for a login.
    """
    place, addresses = Home.at(home), [listen] if isinstance(listen, str) else listen
    if "trio" in sys.modules and sys.modules["trio"].lowlevel.in_trio_task():
        from holon_node.api.direct import Direct
        from holon_node.api.hosting import hosted

        async with hosted(place, addresses, mdns, web) as runtime:
            yield Node(Converting(Direct(runtime)), None)
    else:
        from holon_node.api.node_thread import hosted_in_thread

        async with hosted_in_thread(place, addresses, mdns, web), _connected(place.path, None) as transport:
            yield Node(transport, None)


@asynccontextmanager
async def attach(
    home: str | os.PathLike[str] | None = None, *, token: str | None = None
) -> AsyncIterator[Node]:
    """Reaches the node that is running in `home`, from asyncio or trio.

    With a `token`, or HOLON_TOKEN, the program has only that token's grants, and `home` may be a URL.
    """
    async with _connected(home, _token(token)) as transport:
        yield Node(transport, None)


def attach_sync(home: str | os.PathLike[str] | None = None, *, token: str | None = None) -> BlockingNode:
    """As `attach`, but each method blocks. It works in any thread, also where an event loop is running.

    Use it in a `with` block, or keep it, as in a notebook, until you call `close` or the program ends.
    """
    from anyio.from_thread import start_blocking_portal

    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())
        stack.callback(portal.call, portal.stop, True)  # ends what other threads still wait for
        transport = stack.enter_context(portal.wrap_async_context_manager(_connected(home, _token(token))))
        return BlockingNode(transport, portal, stack.pop_all().close)


def _token(given: str | None) -> str | None:
    """An empty one is an error, or a secret that failed to load would leave the owner's rights."""
    token = os.environ.get("HOLON_TOKEN") if given is None else given
    if token is not None and not re.fullmatch(r"[!-~]{1,1000}", token := "".join(token.split())):
        raise HolonError("invalid", "That is not a token.", _MAKE_ONE)
    return token


@asynccontextmanager
async def _connected(home: str | os.PathLike[str] | None, token: str | None) -> AsyncIterator[OverSocket]:
    address = address_of(home)
    if token is None and isinstance(address, Url):
        raise HolonError("invalid", "A node's URL needs a token.", _MAKE_ONE)
    transport = OverSocket(address, token)
    try:
        await transport.call_for_json("status" if token is None else "token.self", None, {})
        yield transport
    finally:
        await transport.aclose()
