"""Runs the tester against our own node on the in-memory LAN, with an owner who follows its cues."""

from contextlib import suppress

from holon_node.conformance.checks import CHECKS
from holon_node.conformance.links import LocalNode
from holon_node.conformance.runner import conform, ticket_in
from holon_node.core.errors import HolonError
from holon_protocol.identity import Key, node_id_of
from tests.node.conformance.tampering import Tamperer


async def follow(target, cue):
    peer, task = cue["peer"], cue.get("task")
    match cue["cue"]:
        case "send":
            await target.send(peer, "Hello", expires=f"{cue['lifetime_ms'] / 1000}s")
        case "offer":
            deadline = f"{cue['deadline_ms'] / 1000}s" if "deadline_ms" in cue else None
            schema = cue.get("result_schema")
            await target.task.offer(peer, "Weed", domain="weeding", deadline=deadline, result_schema=schema)
        case "accept" | "cancel":
            await getattr(target.task, cue["cue"])(task)
        case "counter":
            await target.task.counter(task, price=1)
        case "complete":
            await target.task.complete(task, "Done")
        case "rate":
            await target.task.rate(task, "good")
        case "allow":
            await target.allow(peer, cue["allow"])
        case "connect":
            with suppress(HolonError):  # it waits for an answer, which the tester is slow to give
                await target.connect(peer)
        case "decline" | "disconnect":
            await getattr(target, cue["cue"])(peer)


def place(cluster):
    node = node_id_of(Key(cluster.random.randbytes(32)).public)
    return LocalNode(node, cluster.lan.plug(node, cluster.lan.new_ip()), cluster.random.randbytes(8))


async def trial(cluster, target, checks=CHECKS, *, allow="message,task", cues=True, ticket=None, **more):
    ticket = ticket or (await target.invite(allow=allow)).ticket
    options = {
        "nodes": (place(cluster), place(cluster)),
        "random": cluster.random.randbytes,
        "tell": (lambda cue: cluster.nursery.start_soon(follow, target, cue)) if cues else None,
    }
    return await conform(ticket_in(ticket), checks, **options | more)


async def tampered(cluster, checks=CHECKS, inward=None, outward=None, **more):
    tamperer = Tamperer(cluster, await cluster.holon("tank"), inward, outward)
    places = tamperer.between(place(cluster)), tamperer.between(place(cluster))
    return await trial(cluster, tamperer.target, checks, nodes=places, random=tamperer.random, **more)


def findings(report, outcome):
    return {each.name: each for rule in report.rules for each in rule.checks if each.outcome == outcome}
