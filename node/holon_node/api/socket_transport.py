"""How the Python API reaches a node that runs in another process."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from holon_node.core.home import Home
from holon_node.core.http import paths
from holon_node.core.operations import Deliver, Feed, Operation

R = TypeVar("R")


class OverSocket:
    def __init__(self, home: Home, address: str) -> None:
        self._home = home
        # Waits and feeds each hold a connection, so a cap would make later calls hang.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=8)
        transport = httpx.AsyncHTTPTransport(uds=address, limits=limits, verify=False, trust_env=False)
        self._client = httpx.AsyncClient(
            transport=transport, base_url="http://node", timeout=None, trust_env=False
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    async def call(self, operation: Operation[..., R], acting: str | None, arguments: Mapping[str, Any]) -> R:
        # Checked here too, or JSON would quietly turn what the node refuses into something else.
        checked = operation.check(arguments)
        body = paths.request_body(to_jsonable_python({key: checked[key] for key in arguments}))
        with self._translated():
            response = await self._client.post(paths.target(operation.name, acting), content=body)
        if response.is_error:
            raise paths.error_in(response.content)
        return operation.result.validate_json(response.content)

    async def feed(
        self, feed: Feed[..., R], acting: str | None, arguments: Mapping[str, Any], deliver: Deliver[R | None]
    ) -> None:
        item = TypeAdapter(feed.item)
        with self._translated():
            async with self._client.stream("GET", paths.target(feed.name, acting, **arguments)) as response:
                if response.is_error:
                    raise paths.error_in(await response.aread())
                await deliver(None)
                unread = b""
                # Not aiter_lines, which also breaks at the Unicode line separators that JSON leaves bare.
                async for chunk in response.aiter_bytes():
                    *lines, unread = (unread + chunk).split(b"\n")
                    for line in lines:
                        if line.startswith(b"data: "):
                            await deliver(item.validate_json(line.removeprefix(b"data: ")))
        raise paths.interrupted()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except httpx.ConnectError:
            raise self._home.stopped() from None
        except httpx.TransportError:
            raise paths.interrupted() from None
