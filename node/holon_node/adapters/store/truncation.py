"""Notices a data file that has lost its end, as after an interrupted copy. Reading there raises SIGBUS."""

import subprocess
import sys
from pathlib import Path
from typing import Any

_READ_EVERY_PAGE = """
import lmdb, os, sys
lmdb.open(sys.argv[1], readonly=True, lock=False).copyfd(os.open(os.devnull, os.O_WRONLY), compact=True)
"""


def is_cut_short(environment: Any) -> bool:
    folder = Path(environment.path())
    pages = environment.info()["last_pgno"] + 1
    if (folder / "data.mdb").stat().st_size >= pages * environment.stat()["psize"]:
        return False
    # A whole file can be short too: LMDB never writes a page that it took and freed in one transaction.
    # Only reading tells the two apart, in a process that may die of it.
    reading = subprocess.run([sys.executable, "-P", "-c", _READ_EVERY_PAGE, folder], capture_output=True)
    return reading.returncode != 0
