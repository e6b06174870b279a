"""What running a guest needs of wasmtime-py's private API. Its version is pinned for these."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import wasmtime
from wasmtime import _bindings, _ffi
from wasmtime.component import _types

from holon_plugins import limits
from holon_plugins.errors import Failure
from holon_plugins.jobs import Job


class _Thread(threading.local):
    """wasmtime-py parks a host function's exception in one global, where another thread may take it."""

    job: Job | None = None  # set while this thread is inside one of our guests
    error: BaseException | None = None
    items = 0


this_thread = _Thread()


def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """A host function that keeps its exception for this thread, and only ever raises WasmtimeError.

    That is the one kind that bypasses the global. Anything that is not an Exception would crash the process.
    """

    def host_function(store: object, *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except BaseException as error:
            this_thread.error = error
            raise wasmtime.WasmtimeError("stopped by the host") from None

    return host_function


_, _EpochCallback, _, _Finalizer = _bindings._wasmtime_store_epoch_deadline_callback.argtypes


def _at_epoch(context: Any, data: Any, ticks: Any, kind: Any) -> int:
    try:
        assert this_thread.job is not None
        this_thread.job.check()
    except BaseException as error:
        this_thread.error = error
        return ctypes.cast(_ffi.wasmtime_error_new(b"stopped by the host"), ctypes.c_void_p).value or 0
    ticks[0] = 1
    return 0


_AT_EPOCH = _EpochCallback(_at_epoch)


def check_at_each_epoch(store: wasmtime.Store) -> None:
    """Epochs are engine-wide, so a plain deadline could neither count one guest's CPU nor cancel it alone."""
    _bindings._wasmtime_store_epoch_deadline_callback(store.ptr(), _AT_EPOCH, None, _Finalizer())


_tagged = _types.VariantLikeType._tagged
_lift_list = _types.ListType.convert_from_c


def _always_tagged(self: Any) -> bool:
    """Untagged, a variant's case is guessed from its Python class, through a set that all threads share.

    `true` then goes in as the case that holds an integer.
    """
    return this_thread.job is not None or _tagged(self)


def _lift_bounded_list(self: Any, raw: Any) -> Any:
    """Each item takes microseconds of Python, during which no epoch can stop anything."""
    if this_thread.job is not None:
        this_thread.items += raw.of.list.size
        if this_thread.items > limits.LIST_ITEMS:
            _ffi.wasmtime_component_vallist_delete(ctypes.byref(raw.of.list))
            fix = "Return less, or return it as a string."
            raise Failure("invalid", f"Its result has more than {limits.LIST_ITEMS:,} list items. {fix}")
    return _lift_list(self, raw)


# Both leave any other user of wasmtime in this process as it was.
_types.VariantLikeType._tagged = _always_tagged  # type: ignore[method-assign]
_types.ListType.convert_from_c = _lift_bounded_list  # type: ignore[method-assign, assignment]
