"""Whom a node contacts. strace sees each attempt, even one that the missing default route would stop."""

import os
import re
import subprocess
import sys

import pytest

from holon_node.adapters.network.host import Host
from holon_protocol.identity import Key
from tests.end_to_end.processes import Node, environment, wait_until
from tests.needs import REPOSITORY, need_program

MDNS = ("224.0.0.251", 5353)

_DESTINATION = re.compile(r'sin6?_port=htons\((\d+)\),[^"}]*"([^"]+)"')


@pytest.fixture
def watched(lan, tmp_path):
    """A node with default settings, and a function that gives each (ip, port) that it has aimed at."""
    trace = tmp_path / "trace"
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    strace = (need_program("strace"), "-Dfqq", "--seccomp-bpf", "-s0", "-e", calls, "-o", str(trace))
    with Node(tmp_path / "watched", namespace=lan.host()) as node:
        node.namespace.configure("address add 169.254.77.1/16 dev eth0")
        node.start(under=strace).run("new", "watched")
        yield node, lambda: {(ip, int(port)) for port, ip in _DESTINATION.findall(trace.read_text())}


def test_a_node_contacts_nobody_that_was_not_named_or_announced(lan, running, watched):
    node, contacted = watched
    named, announced = running("named", "announced", namespaces=[lan.host(), lan.host()])
    # An answer to an mDNS question may go straight to whoever asked.
    mdns = {MDNS, *((each.namespace.ip, 5353) for each in (node, named, announced))}
    wait_until(lambda: MDNS in contacted(), "it announces itself")
    node.run("doctor", status=None)
    node.run("invite")
    assert contacted() <= mdns

    node.join(named)
    node.run("send", "named", "hello")
    node.delivered()
    assert contacted() - mdns == {(named.namespace.ip, 7654)}

    wait_until(lambda: "announced" in [each["name"] for each in node.json("find")], "it finds the other")
    assert node.stop() == 0
    assert contacted() - mdns == {(named.namespace.ip, 7654), (announced.namespace.ip, 7654)}


def test_with_a_relay_and_a_dht_it_contacts_only_that_node_and_its_peer(lan, running, watched):
    """libp2p has public resolvers and STUN servers built in, and finds its own IP by a public address."""
    node, contacted = watched
    hub, peer = running("hub", "peer", namespaces=[lan.host(), lan.household(keeps_ports=False)])
    address = hub.call("network.serve", allow=["anyone"])["serves"]["addresses"][0]
    for each in (node, peer):
        each.call("network.use", address=address)
    wait_until(lambda: any(peer.call("network.show")["copies"].values()), "the peer is listed")
    node.call("connect", peer=peer.call("status")["holons"][0]["id"])
    node.call("find", domain="water")
    node.call("doctor")
    peer.call("approve", peer="watched")
    outside = peer.namespace.router.ip
    wait_until(lambda: outside in {ip for ip, _ in contacted()}, "it tries to go direct")
    assert node.stop() == 0
    assert {ip for ip, port in contacted() if port != 5353} == {hub.namespace.ip, peer.namespace.ip, outside}


def test_a_stranger_that_announces_loopback_or_link_local_is_not_dialled_there(lan, watched):
    """Dialling a local address on a stranger's word, as reported at
    https://github.com/fetchai/uAgents/issues/854
    """
    node, contacted = watched
    stranger, port = lan.host(), 7777
    stranger.configure("address add 169.254.77.2/16 dev eth0", "address add 10.78.0.2/24 dev eth0")
    forbidden = "127.0.0.1,169.254.77.2,10.78.0.2,::1"
    first, second = (str(Host(Key(os.urandom(32)), [], mdns=False)._swarm.self_id) for _ in range(2))
    # The one honest address shows that the announcements were heard. Its port is closed, so all are tried.
    claims = (f"{first}={forbidden}", f"{second}={forbidden},{stranger.ip}")
    announcer = (sys.executable, "-P", REPOSITORY / "tests/end_to_end/announcer.py", stranger.ip, str(port))

    def dials_the_stranger():
        node.run("find")
        return (stranger.ip, port) in contacted()

    with subprocess.Popen([*stranger.enter, *announcer, *claims], stdin=subprocess.PIPE, env=environment()):
        wait_until(dials_the_stranger, "the honest address is dialled")
        node.run("find")
    assert {ip for ip, each in contacted() if each == port} == {stranger.ip}
