import pytest

import holon_node
from tests.end_to_end.processes import Node


@pytest.fixture
def home(tmp_path):
    """Deeper than a Unix socket's name may be long."""
    return tmp_path / ("deep" * 30)


@pytest.fixture
async def node(home):
    """A real node, in this process, on loopback."""
    async with holon_node.embed(home, listen=["/ip4/127.0.0.1/tcp/0"], mdns=False) as embedded:
        await embedded.new("alder")
        yield embedded


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    with Node(tmp_path_factory.mktemp("attached") / "home") as node:
        yield node.start()
