"""What `doctor` says of whether this node can be reached, by which route, and what to do if not."""

from collections.abc import Iterator

from holon_node.core.addresses import read_address
from holon_node.core.durations import in_words
from holon_node.core.holons import all_holons
from holon_node.core.hooks import Finding
from holon_node.core.runtime import Runtime
from holon_node.peering.channels import Directory, Links, Presence
from holon_node.peering.reach.named_nodes import NOT_ALLOWED, NamedNodes
from holon_node.peering.reach.network_report import NetworkReport, Served, UsedNode, report
from holon_node.peering.reach.settings import ANYONE
from holon_protocol.records import AHEAD_MS

_NAME_A_RELAY = (
    "run `holon-node network serve` on a machine with a public address, and "
    "`holon-node network use ADDRESS` here."
)


def check_reach(runtime: Runtime) -> Iterator[Finding]:
    if runtime.network is None:
        return
    network = report(runtime)
    own = [read for each in runtime.network.addresses() if (read := read_address(each))]
    port = own[0].port if own else 0
    yield _verdict(
        network, port, [*runtime.part(Presence).outside, *(str(e) for e in own if e.ip and e.ip.is_global)]
    )
    for used in network.uses:
        if used.problem is not None:
            yield _failing(used, runtime.node)
    if network.serves is not None:
        yield from _of_serving(network.serves)
    if network.dht_nodes is not None:
        yield from _of_dht(runtime, network)
    if relayed := sum(line.link.relay is not None for line in runtime.part(Links).up.values()):
        yield Finding(
            level="ok",
            text=f"Links that run through a relay, as no direct path has been found yet: {relayed}.",
            fix=f"Forwarding TCP port {port} to this machine would make them direct.",
        )


def _verdict(network: NetworkReport, port: int, public: list[str]) -> Finding:
    relays = ", ".join(each.address for each in network.uses if each.reserved)
    through = f"through the relay at {relays}"
    if dialler := next((each for each in network.uses if each.can_dial_us), None):
        text = f"Reachable directly: {dialler.address} dialled this node at {_host(dialler)}."
        return Finding(level="ok", text=f"{text} It is also reachable {through}." if relays else text)
    refused = next((each for each in network.uses if each.can_dial_us is False), None)
    why = f" A NAT or firewall at {_host(refused)} stops direct dials." if refused else ""
    if relays:
        return Finding(level="ok", text=f"Reachable from other networks {through}.{why}")
    forward = f"TCP port {port} to this machine"
    if any(each.state == "trying" for each in network.uses):
        return Finding(level="ok", text="Finding out whether other networks can reach this node.")
    if network.uses:
        otherwise = "fix the problems below." if any(each.problem for each in network.uses) else _NAME_A_RELAY
        return Finding(
            level="warning",
            text=f"No route to this node from other networks is known, and it has no relay reservation.{why}",
            fix=f"Forward {forward}, or {otherwise}",
        )
    if public:
        return Finding(
            level="ok",
            text=f"Reachable directly at {public[0]}, if firewalls let it through. No named node has tried.",
        )
    if network.serves is not None:
        return Finding(
            level="ok",
            text="It serves others but has no public address, so only its own network may reach it.",
            fix=f"Forward {forward}, and give the outside address with `holon-node network serve --at`.",
        )
    return Finding(
        level="ok",
        text="Not known to be reachable beyond its own network: it has no public address and uses no relay.",
        fix=f"If it should be, forward {forward} and use `invite --at`, or {_NAME_A_RELAY}",
    )


def _host(used: UsedNode) -> str:
    seen = read_address(used.sees_us_at or "")
    return "its outside address" if seen is None else seen.host


def _failing(used: UsedNode, node: str) -> Finding:
    fix = "Run `holon-node doctor` there, or stop using it with `holon-node network leave`."
    if used.problem == NOT_ALLOWED:
        fix = f"There, run `holon-node network serve --allow {node}`."
    return Finding(level="warning", text=f"{used.address} does not serve this node: {used.problem}.", fix=fix)


def _of_serving(served: Served) -> Iterator[Finding]:
    whom = ANYONE if ANYONE in served.allow else "those on its allow-list"
    load = f"Reservations: {served.reservations}. Circuits: {served.circuits}. Records: {served.records}."
    yield Finding(level="ok", text=f"Serving {whom}. {load}")
    for what, count, most in (
        ("reservations", served.reservations, served.max_reservations),
        ("circuits", served.circuits, served.max_circuits),
    ):
        if served.relay and count >= most:
            fix = f"Raise it with `holon-node network serve --{what} N`."
            yield Finding(level="warning", text=f"The relay is at its limit of {most} {what}.", fix=fix)


def _of_dht(runtime: Runtime, network: NetworkReport) -> Iterator[Finding]:
    names = {holon.id: holon.name for holon in all_holons(runtime.view)}
    missing = [names[holon] for holon, copies in network.copies.items() if not copies and holon in names]
    if not missing:
        text = (
            f"In a DHT. Other nodes known there: {network.dht_nodes}. Holons listed: {len(network.copies)}."
        )
        yield Finding(level="ok", text=text)
        return
    own_ms = runtime.part(Directory).time_ms() - runtime.clock.time_ms()
    skews = (each.skew_ms - own_ms for each in runtime.part(NamedNodes).nodes.values() if each.in_dht)
    skew_ms = max(skews, key=abs, default=0)
    fix = "See whether the nodes in `holon-node network show` are running."
    if abs(skew_ms) > AHEAD_MS:
        fix = f"The clock of the named node is {in_words(skew_ms)} away from ours. Set the one that is wrong."
    text = f"No DHT node took the record of {', '.join(missing[:5])}, so `connect ID` will not find it."
    yield Finding(level="warning", text=text, fix=fix)
