"""What a guest may use."""

from dataclasses import dataclass

SOURCE_BYTES = 256 * 1024
COMPONENT_BYTES = 10 * 1024 * 1024
FOLDER_BYTES = 10 * 1024 * 1024  # packed, with its wheels
UNPACKED_BYTES = 32 * 1024 * 1024
FOLDER_FILES = 5000  # counting those in its wheels
FILE_BYTES = 4 * 1024 * 1024
FOLDER_SOURCE_BYTES = 1024 * 1024  # its own modules together
PAGE_CHARACTERS = 64 * 1024  # of a surface
MANIFEST_BYTES = 128 * 1024
VALUE_BYTES = 1024 * 1024  # the arguments or the result of one call, as JSON
HOST_CALL_BYTES = 6 * 1024 * 1024
LIST_ITEMS = 200_000  # in all the lists of one result of a compiled plugin
OUTPUT_KEPT = 64 * 1024  # characters
OUTPUT_FLOOD = 1024 * 1024
OUTPUT_WRITES = 10_000
STACK_BYTES = 1024 * 1024
COMPILE_CPU_S = 1800  # not by the clock, so that a busy machine only takes longer
CACHE_BYTES = 512 * 1024 * 1024
BYTECODE_BYTES = 64 * 1024 * 1024
FOLDER_LOAD_S = 300  # the first load on a machine waits while its packages are compiled


@dataclass(frozen=True)
class Limits:
    """CPU and time are for one run or call. Memory is for the instance."""

    cpu_s: float = 5.0
    time_s: float = 30.0
    memory_mib: int = 64
