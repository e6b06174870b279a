"""A stranger on a test LAN, until its input closes: announcer.py OWN_IP PORT NODE=IP,IP..."""

import sys

from zeroconf import ServiceInfo, Zeroconf

from holon_node.adapters.network.mdns import SERVICE

if __name__ == "__main__":
    own_ip, port, *claims = sys.argv[1:]
    with Zeroconf(interfaces=[own_ip]) as zeroconf:
        for node, hosts in (claim.split("=") for claim in claims):
            service = ServiceInfo(
                SERVICE,
                f"{node}.{SERVICE}",
                int(port),
                server=f"{node}.local.",
                parsed_addresses=hosts.split(","),
            )
            zeroconf.register_service(service, cooperating_responders=True)
        sys.stdin.read()
