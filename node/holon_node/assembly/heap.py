"""Tunes the garbage collector, and returns freed memory to the system, while a node runs."""

import ctypes
import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

import trio

_YOUNG_OBJECTS = 20_000  # about what one batch keeps alive, all of which its commit frees anyway
_CHECK_EVERY_S = 15.0
_BURST_CPU_S = 2.0
_QUIET_SHARE = 0.1

_is_frozen_for_good = False


def freeze_for_good() -> None:
    """For a process that runs nothing but a node. It spares `relaxed_gc` counting every frozen object."""
    global _is_frozen_for_good
    gc.freeze()
    _is_frozen_for_good = True


@contextmanager
def relaxed_gc() -> Iterator[None]:
    """With Python's own settings the collector takes a tenth of a busy node's time."""
    thresholds, frozen = gc.get_threshold(), _is_frozen_for_good or gc.get_freeze_count()
    gc.freeze()  # what the imports made never dies, so the collector need not walk it again and again
    if 0 < thresholds[0] < _YOUNG_OBJECTS:
        gc.set_threshold(_YOUNG_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        if not frozen:
            gc.unfreeze()


async def trim_after_bursts() -> None:
    """glibc keeps freed memory until `malloc_trim`. A quiet node also collects garbage before it trims."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    trimmed_s = time.process_time()
    while trim is not None:
        checked_s = time.process_time()
        await trio.sleep(_CHECK_EVERY_S)
        used_s = time.process_time()
        if used_s - trimmed_s > _BURST_CPU_S and used_s - checked_s < _QUIET_SHARE * _CHECK_EVERY_S:
            gc.collect()
            trim(0)
            trimmed_s = used_s
        elif used_s - trimmed_s > _BURST_CPU_S:
            trim(0)
