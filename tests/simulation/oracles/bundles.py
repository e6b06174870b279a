"""A message that came in a bundle is proved by its event alone, also to a stranger with a transcript."""

import cbor2
from cryptography.exceptions import InvalidSignature

from holon_node.core.holons import SEATS
from holon_node.upkeep.audit.transcript_files import verify_file
from tests.simulation.oracles.chains import _opened, _stored

_NAME = "chains"


async def check(world, views):
    problems = []
    for member in views:
        events = [cbor2.loads(each) for each in _stored(member)[0] if b"bundled" in each]
        if not (events := [each for each in events if "bundled" in each]):
            continue
        world.trace.counts["bundles taken"] += len({each["bundled"]["root"] for each in events})
        found = [problem for each in events for problem in _unproved(member, each)]
        await member.api.transcript(str(file := world.folder / f"{member.name}.transcript"))
        found += [f"its transcript: {each.problem}" for each in verify_file(file).holons if each.problem]
        world.trace.counts["transcripts verified"] += 1
        problems += [(_NAME, f"{member.name}: {each}") for each in found]
    return problems


def _unproved(member, event):
    """The chains oracle has followed the path from the header to the root."""
    proof = event["bundled"]
    header = cbor2.loads(proof["header"])
    seat = cbor2.loads(cbor2.loads(member.host.runtime.view.get(SEATS, header["seat"]))[2])
    try:
        _opened(proof["root"], seat["key"], b"bundle")
    except InvalidSignature:
        yield f"event {event['seq']} has a root that its sender did not sign"
    if (header["to"], cbor2.loads(proof["body"])["content"]["text"]) != (member.id, event["data"]["text"]):
        yield f"event {event['seq']} proves another message than the one that it records"
