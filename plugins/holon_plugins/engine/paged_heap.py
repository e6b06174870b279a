"""Lets the compiler work in less memory than it allocates, by keeping its heap in a scratch file.

Wasmtime holds every compiled function until it has linked them all: 300 MB for Python, whichever compiler
or settings it uses, and little of it is touched in between. A Pi with 512 MB and no swap cannot spare that
beside a node. The kernel can write a file's pages out when memory is short, and otherwise need not.
"""

import ctypes
import mmap
import os
import platform
import shutil
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

_PIECE_BYTES = 32 << 20  # Linux refuses a single allocation that is larger than the machine's memory
_PIECES = 20  # what is allocated beyond these is ordinary memory
_SPARE_DISK_BYTES = 128 << 20
_MAPPED_BYTES = 80 << 20  # of all files, the libraries among them
_LOOK_EVERY_S = 0.004

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_MAP_FIXED = 0x10


def is_small_machine() -> bool:
    return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE <= 1 << 30


def page_heap_to(folder: Path) -> None:
    """Call it before any thread starts. It does nothing without glibc, and less on a disk that is full."""
    # A page that finds no room on the disk would end the process.
    count = min(_PIECES, (shutil.disk_usage(folder).free - _SPARE_DISK_BYTES) // _PIECE_BYTES)
    if count < 1 or platform.libc_ver()[0] != "glibc":
        return
    libc, pointer, size = ctypes.CDLL(None), ctypes.c_void_p, ctypes.c_size_t
    libc.malloc.argtypes, libc.malloc.restype = [size], pointer
    libc.free.argtypes = [pointer]
    libc.mmap.argtypes = [pointer, size, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
    libc.mmap.restype = ctypes.c_ssize_t
    libc.madvise.argtypes = [pointer, size, ctypes.c_int]

    # One heap serves all threads and all sizes, and never shrinks. So what is freed below is used again.
    for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1)):
        libc.mallopt(option, value)
    pieces: list[int] = []
    paged: list[int] = []
    with suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
        file.truncate(count * _PIECE_BYTES)
        # Not every file system can share a mapping, and a fixed one that fails may leave a hole.
        mmap.mmap(file.fileno(), mmap.PAGESIZE).close()
        while len(pieces) < count and (piece := libc.malloc(_PIECE_BYTES + mmap.PAGESIZE)):
            start = piece + -piece % mmap.PAGESIZE  # malloc's own records lie outside of this
            access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED
            if libc.mmap(start, _PIECE_BYTES, access, flags, file.fileno(), len(pieces) * _PIECE_BYTES) == -1:
                break
            libc.madvise(start, _PIECE_BYTES, mmap.MADV_RANDOM)  # or one touch maps and dirties up to 2 MiB
            pieces.append(piece)
            paged.append(start)
    for piece in pieces:
        libc.free(piece)
    # On a small machine the kernel is already evicting, and knows better which pages are in use.
    if paged and not is_small_machine():
        threading.Thread(target=_release_pages, args=(libc, paged), daemon=True).start()


def _release_pages(libc: ctypes.CDLL, paged: list[int]) -> None:
    """Unmapped pages keep their content, but no longer count as resident, and are the first to be evicted."""
    sizes = os.open("/proc/self/statm", os.O_RDONLY)
    while True:
        time.sleep(_LOOK_EVERY_S)
        if int(os.pread(sizes, 200, 0).split()[2]) * mmap.PAGESIZE > _MAPPED_BYTES:
            for start in paged:
                libc.madvise(start, _PIECE_BYTES, mmap.MADV_DONTNEED)
