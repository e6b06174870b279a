"""Runs the store's blocking calls on a thread. The trio thread must stay free to switch outputs off."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar, TypeVarTuple

from trio import lowlevel

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def run(work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """On one of trio's long-lived threads, and to its end even if the caller is cancelled.

    `trio.to_thread` would cost each commit more turns of the scheduler, and make it queue for a thread behind
    slow functions of the owner's.
    """
    wake = partial(lowlevel.current_trio_token().run_sync_soon, lowlevel.reschedule, lowlevel.current_task())
    lowlevel.start_thread_soon(partial(work, *arguments), wake)
    result: T = await lowlevel.wait_task_rescheduled(lambda _: lowlevel.Abort.FAILED)
    return result
