"""The command line. It talks to the node's socket, and imports the node only to run it or to work offline."""

import sys

from holon_node.core.errors import HolonError


def main() -> None:
    from holon_node.cli import output
    from holon_node.cli.app import app

    output.prepare()
    try:
        app(prog_name="holon-node")
    except HolonError as error:
        output.complain(error)
        sys.exit(1)
