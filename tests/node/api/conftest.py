import pytest

import holon_node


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
