"""Real nodes on a link that the kernel holds to 32 kbit/s."""

import os
import secrets

from tests.end_to_end.processes import wait_until

# Two of libp2p's largest frames, each of which takes 16 s. The variable is for a longer run by hand.
SIZE_BYTES = int(os.environ.get("HOLON_TEST_SLOW_LINK_BYTES", "130000"))


def connections(host):
    return [line.split()[-2:] for line in host.run("ss", "-Htn", "state", "established").splitlines()]


def test_a_large_message_gets_through_32_kbit_and_stop_all_passes_it(lan, running):
    hosts = [lan.host(), lan.host()]
    tank, pump = running("tank", "pump", namespaces=hosts)
    pump.join(tank, allow="message,stop")
    wait_until(lambda: not tank.undelivered() and not pump.undelivered(), "they are connected")
    for host in hosts:  # with a minute's buffer, as a modem may have
        host.run(
            *[
                "tc",
                "qdisc",
                "add",
                "dev",
                "eth0",
                "root",
                "tbf",
                "rate",
                "32kbit",
                "burst",
                "2k",
                "latency",
                "60s",
            ]
        )
    assert (before := connections(hosts[0]))
    pump.call("send", peer="tank", text="readings", data={"rows": secrets.token_hex(SIZE_BYTES // 2)})

    for node in (pump, tank):
        assert [each["outcome"] for each in node.call("stop_all", timeout=20)["holons"]] == ["safe"]
    assert pump.undelivered()
    wait_until(lambda: not pump.undelivered(), "it is delivered", limit_s=60 + SIZE_BYTES / 2000, every_s=1)
    assert tank.received() == ["readings"]
    assert connections(hosts[0]) == before
