"""Starts `holon-node` as a real process without paying for its imports, which take longer than most tests.

A server imports the program once and forks for each command. The command has its own environment, folder,
streams and network namespace, and becomes a child of the test, so signals and exit statuses are the real
ones. What it cannot show is a start from nothing: a test of that sets `Node.forks` to False.
"""

import atexit
import ctypes
import importlib
import os
import pickle
import socket
import subprocess
import sys
import threading
import traceback
from functools import cache
from pathlib import Path

from holon_node.assembly.quick_start import quick_start

PRELOADED = (
    "holon_node.cli.app",
    "holon_node.cli.foreground",
    "holon_node.api.offline",
    "holon_node.api.server",
    "holon_node.adapters.network.host",
    "holon_node.dashboard.server",
)

_PR_SET_CHILD_SUBREAPER = 36
_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None)
_one_request = threading.Lock()


class Forked(subprocess.Popen):
    """`Forked(words)` is like `Popen(["holon-node", *words])`. Linux only.

    `network_of` is the id of a process whose network namespace it joins.
    """

    def __init__(self, words, *, network_of=None, **options):
        self._network_of = network_of
        super().__init__(words, **options)

    def _execute_child(self, words, _program, _hook, _close, _keep, folder, environment, *others):
        ends = others[3:9]
        stdin, _, _, stdout, _, stderr = ends
        streams = [own if given == -1 else given for own, given in enumerate((stdin, stdout, stderr))]
        request = words, folder or Path.cwd(), environment or dict(os.environ), self._network_of
        with _one_request:
            server = _server()
            # The command's parent exits at once, and meanwhile orphans are ours.
            _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            try:
                socket.send_fds(server, [pickle.dumps(request)], streams)
                answer = server.recv(32)
            finally:
                _libc.prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
        assert answer, "the fork server has ended"
        self.pid, self._child_created = int(answer), True
        self._close_pipe_fds(*ends)


@cache
def _server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        server = subprocess.Popen(command, pass_fds=[theirs.fileno()], env=environment)
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours


def _serve(tests):
    """Returns only in a new process, with its request and its streams."""
    while True:
        request, streams, _, _ = socket.recv_fds(tests, 1 << 18, 3)
        if not request:
            os._exit(0)
        reading, writing = os.pipe()
        if not (parent := os.fork()):
            if child := os.fork():
                os.write(writing, b"%d" % child)
                os._exit(0)
            for each in (reading, writing, tests.detach()):
                os.close(each)
            return pickle.loads(request), streams
        for each in (writing, *streams):
            os.close(each)
        os.waitpid(parent, 0)
        tests.send(os.read(reading, 32))
        os.close(reading)


def _run(request, streams):
    words, folder, environment, network_of = request
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    # Python has chosen the buffering of the old ones, and whether they can seek.
    sys.stdin = os.fdopen(0, "r", errors=sys.stdin.errors, newline="\n", closefd=False)
    sys.stdout = os.fdopen(1, "w", errors=sys.stdout.errors, closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors=sys.stderr.errors, closefd=False)
    if network_of is not None:
        with Path(f"/proc/{network_of}/ns/net").open() as namespace:
            if _libc.setns(namespace.fileno(), _CLONE_NEWNET):
                raise OSError("could not enter the network namespace")
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["holon-node", *words]
    importlib.import_module("holon_node.cli").main()


def _main():
    # As `run` imports. It also freezes the heap, or a collection would make each command copy all of it.
    with quick_start():
        for module in PRELOADED:
            importlib.import_module(module)
    try:
        _run(*_serve(socket.socket(fileno=int(sys.argv[1]))))
        status = 0
    except SystemExit as stop:
        status = stop.code or 0
    except BaseException:
        traceback.print_exc()
        status = 1
    # All that Python does at its end, except to free each module.
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    _main()
