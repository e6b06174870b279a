from contextlib import ExitStack

import pytest

from tests.end_to_end.processes import Node


@pytest.fixture
def running(tmp_path):
    """`running("tank", "pump")` starts a node for each name, with one holon of that name."""
    with ExitStack() as stack:

        def start(*names, namespaces=None, folder=tmp_path):
            nodes = [
                stack.enter_context(Node(folder / name, namespace=namespace)).start(wait=False)
                for name, namespace in zip(names, namespaces or [None] * len(names), strict=True)
            ]
            for name, node in zip(names, nodes, strict=True):
                node.ready().call("new", name=name)
            return nodes

        yield start
