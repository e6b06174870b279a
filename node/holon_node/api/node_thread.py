"""Embeds a node in an asyncio program. A node needs trio, so it gets a thread and a loop of its own."""

import asyncio
import threading
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress

import anyio

from holon_node.core.home import Home


@asynccontextmanager
async def hosted_in_thread(
    home: Home, listen: Sequence[str], mdns: bool, web: str | None
) -> AsyncIterator[None]:
    ready, stop, ended = Future[None](), Future[None](), Future[None]()

    def run() -> None:
        import trio  # here, so that the program's loop does not stand still for the imports

        from holon_node.api.hosting import hosted

        async def main() -> None:
            stopping, token = trio.Event(), trio.lowlevel.current_trio_token()

            def wake(_: object) -> None:
                with suppress(trio.RunFinishedError):
                    token.run_sync_soon(stopping.set)

            stop.add_done_callback(wake)
            async with hosted(home, listen, mdns, web):
                ready.set_result(None)
                await stopping.wait()

        trio.run(main)

    def run_and_report() -> None:
        try:
            run()
        except BaseException as error:
            ended.set_exception(error)
        else:
            ended.set_result(None)

    has_started, has_ended = asyncio.wrap_future(ready), asyncio.wrap_future(ended)
    threading.Thread(target=run_and_report, name="holon-node", daemon=True).start()
    try:
        await asyncio.wait([has_started, has_ended], return_when=asyncio.FIRST_COMPLETED)
        if has_ended.done():
            has_ended.result()
        yield
    finally:
        stop.set_result(None)
        # Even a cancelled program waits, so that outputs are safe and the home is free when the block ends.
        with anyio.CancelScope(shield=True):
            await asyncio.shield(has_ended)
