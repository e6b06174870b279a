"""What libp2p would import and no node uses."""

import subprocess
import sys

from tests.end_to_end.processes import environment

SCRIPT = """
import sys
import holon_node.adapters.network.host
assert not {"requests", "httpx"} & sys.modules.keys()

from libp2p.host import basic_host
from libp2p.peer.id import ID
peer = ID.from_base58("12D3KooWNbvVLkLqaong3KaoLX6HJRUdq3EMVAyKFabCxoT2cg2g")
deferred = basic_host.compute_b36_peer_id(peer)
from libp2p.security.tls.autotls import acme
assert deferred == acme.compute_b36_peer_id(peer) and isinstance(acme.ACMEClient, type)
"""


def test_autotls_is_loaded_only_by_a_program_that_uses_it():
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment(), check=True)
