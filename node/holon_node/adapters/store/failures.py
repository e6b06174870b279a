"""What the owner is told when the store cannot be read or written."""

import errno
import os
import shutil
from pathlib import Path

from holon_node.core import damage
from holon_node.core.errors import HolonError

LOW_DISK_BYTES = 1024 * 1024


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def damaged(folder: Path, how: str) -> HolonError:
    return damage.damaged(f"The store in {folder} is damaged: {how}.")


def older(folder: Path, data_file: str, checksums_file: str) -> HolonError:
    return damage.Damaged(
        "storage",
        f"The store in {folder} is not whole: {data_file} is older than {checksums_file}, or is another's.",
        f"If you put an older {data_file} there on purpose, delete {checksums_file}. "
        "Otherwise run `holon-node repair`.",
    )


def read_only(folder: Path) -> HolonError:
    return HolonError(
        "storage",
        f"The disk that holds {folder} is read-only. A card turns so when it is failing or locked.",
        "Nothing was changed. Unlock it, or copy the whole home to a sound disk and run `holon-node verify`.",
    )


def full(folder: Path) -> HolonError:
    return HolonError(
        "storage",
        f"The disk that holds {folder} is full, so nothing was stored.",
        "Free some space and try again.",
    )


def failed(folder: Path, verb: str, cause: str) -> HolonError:
    if cause.endswith(os.strerror(errno.EROFS)):
        return read_only(folder)
    # A write that runs out of room part-way reaches us as a plain I/O error.
    if free_bytes(folder) < LOW_DISK_BYTES:
        return full(folder)
    return HolonError(
        "storage",
        f"The store in {folder} could not be {verb}: {cause}.",
        "Nothing was stored. Check the disk and the folder's permissions.",
    )
