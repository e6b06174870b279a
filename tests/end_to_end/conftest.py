from contextlib import ExitStack

import pytest

from tests.end_to_end.namespaces import Lan
from tests.end_to_end.processes import Node
from tests.end_to_end.releases import RELEASES, installed
from tests.needs import need_program, need_root


@pytest.fixture
def running(tmp_path):
    """`running("tank", "pump")` starts a node for each name, with one holon of that name."""
    with ExitStack() as stack:

        def start(*names, namespaces=None):
            nodes = [
                stack.enter_context(Node(tmp_path / name, namespace=namespace)).start(wait=False)
                for name, namespace in zip(names, namespaces or [None] * len(names), strict=True)
            ]
            for name, node in zip(names, nodes, strict=True):
                node.ready().call("new", name=name, publish=True)
            return nodes

        yield start


@pytest.fixture
def lan():
    need_root()
    for program in ("ip", "nft", "nsenter", "unshare"):
        need_program(program)
    with Lan() as made:
        yield made


@pytest.fixture(params=[pytest.param(each, id=each[:7], marks=pytest.mark.slow) for each in RELEASES])
def release(request):
    """The `holon-node` program of each released version in turn, for a `ReleasedNode`."""
    return installed(request.param, request.config.cache.mkdir("releases"))
