"""The JavaScript peer was written from specs/ alone. This builds and starts it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.interop.parties import Node, Peer, join, new_node, visit
from tests.kit.npm import install, npm

PEER = Path(__file__).parent / "peer"


@pytest.fixture(scope="session")
def bundles(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("bundles")
    (folder / "package.json").write_text('{"type": "module"}')
    install(PEER)
    npm(PEER, "run", "build", "--", f"--outdir={folder}")
    return folder


@pytest.fixture(scope="module")
def node(bundles: Path) -> Iterator[Node]:
    with new_node() as node, node.running():
        yield node


@pytest.fixture
def start_peer(bundles: Path) -> Iterator[Callable[..., Peer]]:
    with ExitStack() as stack:

        def start(*options: str) -> Peer:
            peer = Peer(bundles, *options)
            stack.callback(peer.close)
            return peer

        yield start


@pytest.fixture
def peer(start_peer: Callable[..., Peer]) -> Peer:
    return start_peer()


@pytest.fixture
def guest(peer: Peer, node: Node) -> Peer:
    join(peer, node)
    return peer


@pytest.fixture(scope="module")
def pair(bundles: Path, node: Node) -> Iterator[tuple[Peer, Peer]]:
    """A peer that is connected with the node, and another peer that it is connected with."""
    with closing(Peer(bundles)) as sending, closing(Peer(bundles)) as receiving:
        join(sending, node)
        visit(sending, receiving)
        yield sending, receiving
