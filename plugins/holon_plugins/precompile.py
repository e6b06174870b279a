"""`python -m holon_plugins.precompile` compiles the interpreter for this machine. install.sh runs it."""

import logging
import sys

import trio

from holon_plugins.cache import cache_folder
from holon_plugins.errors import Failure
from holon_plugins.sandbox import Sandbox

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO, stream=sys.stdout)
    try:
        trio.run(Sandbox(cache_folder()).compile_python)
    except Failure as failure:
        sys.exit(f"Error: {failure.message}")
