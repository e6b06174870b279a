"""An empty folder for a program to start in."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import trio


@asynccontextmanager
async def scratch_folder(prefix: str) -> AsyncIterator[str]:
    """Made and removed off the trio thread, since either can wait for the disk."""
    make = partial(tempfile.TemporaryDirectory, prefix=prefix, ignore_cleanup_errors=True)
    folder = await trio.to_thread.run_sync(make)
    try:
        yield folder.name
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(folder.cleanup)
