"""The command line, called in the test's own process, for tests of what a command prints and does."""

import logging
import subprocess
import tempfile
from unittest.mock import patch

from holon_node import cli
from tests.end_to_end.processes import Node


class InProcessCli(Node):
    """`run` and `json` call the CLI's `main`. A node that is started is still a process of its own."""

    def complete(self, *arguments, stdin):
        argv = ["holon-node", "--home", str(self.home), *map(str, arguments)]
        with _file() as given, _file() as out, _file() as err:
            given.write(stdin)
            given.seek(0)
            with patch.multiple("sys", argv=argv, stdin=given, stdout=out, stderr=err):
                status = _exit_status()
            for each in (out, err):
                each.seek(0)
            return subprocess.CompletedProcess(arguments, status, out.read(), err.read())


def _file():
    return tempfile.TemporaryFile("w+", encoding="utf-8")


def _exit_status():
    # With no handlers a logged traceback goes to stderr, and so fails the test, as it does from a process.
    with patch.object(logging.root, "handlers", []):
        try:
            cli.main()
        except SystemExit as stop:
            return stop.code or 0
        finally:
            logging.disable(logging.NOTSET)  # some commands silence the log for the rest of their process
    return 0
