"""Each history is whole by specs/history.md, by other code than the node's, and has all that it showed."""

from hashlib import sha256

import base58
import cbor2
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from holon_node.core import history
from holon_node.core.operations import Call

_NAME = "chains"


async def check(world, views):
    problems = []
    for member, view in views.items():
        found = [*_broken_links(member), *_taken_back(member, view)]
        found += [each.problem for each in (await member.api.verify()).holons if each.problem]
        problems += [(_NAME, f"{member.name}: {each}") for each in found]
        world.trace.counts["events verified"] += len(view.events)
    return problems


def _stored(member):
    """The events' bytes, the signed head and the signed seat."""
    scope = Call(member.host.runtime, member.id).scope()
    return (
        [row[32:] for _, row in scope.scan(history.EVENTS)],
        history.head(scope).signed,
        scope.holon.seat.signed,
    )


def _opened(signed, key, purpose):
    protected, _, payload, signature = cbor2.loads(signed)
    signer = Ed25519PublicKey.from_public_bytes(key)
    signer.verify(signature, cbor2.dumps(["Signature1", protected, b"holon/1 " + purpose, payload]))
    return cbor2.loads(payload)


def _leads_to_its_root(proof):
    reached = sha256(proof["header"]).digest()
    for start in range(0, len(proof["path"]), 32):
        reached = sha256(b"".join([b"\1", *sorted([reached, proof["path"][start : start + 32]])])).digest()
    signed_for = cbor2.loads(proof["header"])["body"], cbor2.loads(cbor2.loads(proof["root"])[2])["root"]
    return signed_for == (sha256(proof["body"]).digest(), reached)


def _broken_links(member):
    events, signed_head, signed_seat = _stored(member)
    link = sha256(b"holon/1 history " + member.id.encode()).digest()
    for seq, raw in enumerate(events, start=1):
        link, event = sha256(link + sha256(raw).digest()).digest(), cbor2.loads(raw)
        if event["seq"] != seq:
            yield f"event {event['seq']} stands at {seq}"
        if event["type"].startswith("message.rec") and not event.keys() & {"signed", "bundled"}:
            yield f"event {seq} lacks its envelope"
        if "bundled" in event and not _leads_to_its_root(event["bundled"]):
            yield f"event {seq} does not prove its message"
    try:
        seat = _opened(signed_seat, base58.b58decode(member.id.removeprefix("did:key:z"))[2:], b"seat")
        head = _opened(signed_head, seat["key"], b"head")
    except (InvalidSignature, cbor2.CBORError):
        yield "its head is not signed under its seat"
        return
    if (head["seq"], head["hash"]) != (len(events), link):
        yield "the chain does not end in the signed head"


def _taken_back(member, view):
    kept = {event.seq: event for event in view.events}
    for seq, event in member.shown.items():
        if kept.get(seq, seq > len(kept) and event) != event:
            yield f"event {seq} was shown as {event.type}, and has changed"
