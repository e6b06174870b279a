"""Runs a whole node, with its dashboard and its control socket. `run` and `embed` share it."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from holon_node.api.server import serving
from holon_node.assembly import heap
from holon_node.assembly.lifetime import wind_down
from holon_node.assembly.machine import Listening, lan_addresses, open_node
from holon_node.core.errors import unwrapped
from holon_node.core.home import Home
from holon_node.core.runtime import Runtime
from holon_node.dashboard import server


@asynccontextmanager
async def hosted(home: Home, listen: Sequence[str], mdns: bool, web: str | None) -> AsyncIterator[Runtime]:
    with unwrapped():
        async with (
            open_node(home, Listening(listen, mdns)) as runtime,
            server.serving_dashboard(runtime, web, lan_addresses),
            serving(runtime, home),
        ):
            with heap.relaxed_gc():
                yield runtime
            await wind_down(runtime)  # outputs go safe first: the server can take seconds to end
