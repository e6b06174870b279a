"""What these measurements share. Each runs in an environment of its own, and prints one JSON object."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager

PAYLOAD = "x" * 200

# Some of them call out by default.
if [name for _, name in socket.if_nameindex()] != ["lo"]:
    sys.exit("Run this through a benchmark in scripts/benchmarks/, which cuts it off from the network.")


def wait_for_port(port):
    for _ in range(2400):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise TimeoutError(f"nothing listens on port {port}")


@contextmanager
def child(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()
