"""Bundles: the target as their receiver, if its hello offers that, and as their sender."""

from collections.abc import Sequence
from typing import Any

from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.personas import ABSENT, Draft, Map, encoded, signed
from holon_node.conformance.results import RuleBroken, Untested, require
from holon_node.conformance.tester import POSTPONES, RETRIES_S, Tester, check, refusals
from holon_protocol import limits
from holon_protocol.channels import ACK
from holon_protocol.connections import ALLOWED
from holon_protocol.encoding import decode, digest
from holon_protocol.errors import Invalid
from holon_protocol.frames import BUNDLES
from holon_protocol.identity import Key
from holon_protocol.messages import MESSAGE
from holon_protocol.signing import Purpose, unwrap

_HOUR_MS = 3_600_000
_CUED = 4  # messages, which is the fewest that `holon-node` puts in a bundle
_RETRY_S = 10.0


def _root(hashes: Sequence[bytes]) -> bytes:
    while len(hashes) > 1:
        pairs = (sorted(hashes[start : start + 2]) for start in range(0, len(hashes), 2))
        hashes = [digest(b"".join([b"\1", *pair])) if len(pair) == 2 else pair[0] for pair in pairs]
    return hashes[0]


def _messages(tester: Tester, count: int, **last: Any) -> list[Draft]:
    """The channel's next ones. Every other can expire, and `last` changes the last."""
    tester.need("message")
    if BUNDLES not in (tester.link.of_type("hello")[0].get("extensions") or ()):
        raise Untested("The target's hello does not list `bundles`, which are optional.")
    chain: list[Draft] = []
    for number in range(1, count + 1):
        said: dict[str, Any] = {"kind": MESSAGE, "content": {"text": f"Bundled {number}"}}
        said |= (tester.lasting(_HOUR_MS) if number % 2 else {}) | (last if number == count else {})
        chain.append(tester.numbered(behind=chain[-1].position if chain else None, **said))
    return chain


def _bundle(tester: Tester, chain: Sequence[Draft], **changes: Any) -> Map:
    *earlier, last = chain
    at, headers = tester.link.clock_ms, [decode(each.payload) for each in earlier]
    items = [
        {"at": at, "body": each.frame["body"], "time": header["time"], "expires": header.get("expires")}
        for each, header in zip(earlier, headers, strict=True)
    ]
    root = signed(tester.me.key, "bundle", encoded({"root": _root([each.hash for each in earlier])}))
    frame = {"t": "bundle", "earlier": items, "prev": headers[0].get("prev", ABSENT), "root": root}
    return frame | {"at": at, "signed": last.signed, "body": last.frame["body"]} | changes


async def _takes(tester: Tester, what: str, chain: Sequence[Draft]) -> Heard:
    """Returns the acknowledgement. It tries again, since a target may postpone."""
    for pause_s in RETRIES_S:
        tester.trying(what, frame := _bundle(tester, chain))
        if (ack := await tester.resumed(frame)).stated == chain[-1].position:
            return ack
        await tester.links.pause(pause_s)
    if await tester.deliver(*chain):
        raise RuleBroken("no acknowledgement of it, though its messages were then taken singly")
    raise Untested(POSTPONES)


@check("BUNDLE-HEADER", "It builds the headers of a bundle's messages, with and without `expires`.")
async def takes_a_bundle(tester: Tester) -> None:
    await _takes(tester, "a bundle of 3 messages", _messages(tester, 3))


@check("BUNDLE-ROOT", "It takes a bundle of 2, 4, 7 or 128 messages.", takes_a_bundle)
async def builds_the_tree(tester: Tester) -> None:
    for count in (2, 4, 7, limits.BUNDLE_MESSAGES):
        await _takes(tester, f"a bundle of {count} messages", _messages(tester, count))


@check("BUNDLE-GATE", "It drops a bundle that is altered, too long, or has a false root.", takes_a_bundle)
async def drops_a_bad_bundle(tester: Tester) -> None:
    def altered(chain: list[Draft]) -> Map:
        """Its root is true to the other first message, so only the chain of hashes gives it away."""
        first = tester.numbered(MESSAGE, None, {"text": "Another"})
        return _bundle(tester, [first, chain[-1]])

    def with_root(root: bytes | None, signer: Key | None = None) -> Map:
        chain = _messages(tester, 3)
        payload = encoded({"root": root or _root([each.hash for each in chain[:-1]])})
        return _bundle(tester, chain, root=signed(signer or tester.me.key, "bundle", payload))

    await tester.drops("a bundle whose last message follows another", altered(_messages(tester, 2)))
    await tester.drops("a bundle with the root of other messages", with_root(tester.random(32)))
    await tester.drops("a bundle whose root another key signed", with_root(None, tester.stranger().key))
    too_long = _messages(tester, limits.BUNDLE_MESSAGES + 1)
    await tester.drops(f"a bundle of {len(too_long)} messages", _bundle(tester, too_long))
    mixed = _messages(tester, 3, kind=ALLOWED, content={"allowed": ["message", "task"]})
    await tester.drops("a bundle that ends in another kind", _bundle(tester, mixed))


@check(
    "BUNDLE-TAKE",
    "It takes what is new in a bundle that overlaps its cursor, and shows the last header in `last`.",
    takes_a_bundle,
)
async def takes_the_rest_of_a_bundle(tester: Tester) -> None:
    chain = _messages(tester, 5)
    if not await tester.deliver(*chain[:2]):
        raise Untested(POSTPONES)
    ack = await _takes(tester, "a bundle of 5 messages, of which it had taken 2", chain)
    require(ack.content.get("last") == chain[-1].signed, "an acknowledgement with another `last`")


@check(
    "BUNDLE-SINGLY",
    "It takes none of a bundle with a malformed message, asks for them singly, and only then refuses it.",
    takes_a_bundle,
)
async def asks_for_them_singly(tester: Tester) -> None:
    chain = _messages(tester, 3, content={"text": 7})
    before, start, taken = tester.me.position, len(tester.link.heard), len(tester.taken)

    def asked() -> bool:
        return any(each.kind == ACK and each.fields.get("singly") for each in tester.link.heard[start:])

    for pause_s in RETRIES_S:
        tester.trying(
            "a bundle of 3 messages, of which the last is malformed", frame := _bundle(tester, chain)
        )
        require((ack := await tester.resumed(frame)).stated == before, f"{ack}")
        if asked():
            break
        await tester.links.pause(pause_s)
    if not await tester.deliver(*chain):
        raise Untested(POSTPONES)
    require(asked(), "no acknowledgement with `singly`")
    await tester.settle()
    require(len(refusals(tester.taken[taken:], chain[-1])) == 1, "not one refusal, once it came singly")


def _holds(frame: Map, sent: Sequence[Heard], key: bytes) -> bool:
    """Whether it is the bundle of some of these envelopes."""
    count = len(frame["earlier"])
    end = next((at for at, each in enumerate(sent) if each.frame["signed"] == frame["signed"]), -1)
    if end < count:
        return False
    earlier = sent[end - count : end]
    try:
        (root := unwrap(frame["root"], limits.HEADER_BYTES)).verify(key, Purpose.BUNDLE)
        signed_for = decode(root.payload)
    except Invalid:
        return False
    return (
        [(each["body"], each["time"], each.get("expires")) for each in frame["earlier"]]
        == [(each.frame.get("body"), each.header["time"], each.header.get("expires")) for each in earlier]
        and (frame["body"], frame.get("prev")) == (sent[end].frame.get("body"), earlier[0].header.get("prev"))
        and isinstance(signed_for, dict)
        and signed_for.get("root") == _root([each.hash for each in earlier])
    )


@check("BUNDLE-SEND", "Its bundle holds what it had sent singly, and comes singly again if it is not taken.")
async def sends_true_bundles(tester: Tester) -> None:
    tester.cues.need()
    tester.taking, sent = False, list[Heard]()
    for _ in range(_CUED):
        after = sent[-1].n if sent else len(tester.taken)

        def next_message(after: int = after) -> Heard | None:
            return next((each for each in tester.link.heard if each.kind == MESSAGE and each.n > after), None)

        sent.append(await tester.cue(next_message, "send", lifetime_ms=_HOUR_MS))

    def has_all() -> bool:
        return any(each.hash == sent[-1].hash for each in tester.link.heard)

    tester.trying(f"no acknowledgement of {_CUED} messages, and then a new link without `bundles`")
    await tester.relink()
    await tester.links.until(has_all, "last message singly", tester.link)
    tester.trying(f"no acknowledgement of {_CUED} messages, and then a new link with `bundles`")
    await tester.relink(extensions=[BUNDLES])
    link = tester.link
    await tester.links.until(lambda: link.of_type("bundle") or has_all(), "last message", link)
    if not (bundles := link.of_type("bundle")):
        raise Untested("The target sent no bundle, which it need not.")
    assert tester.links.monitor.seat is not None
    require(_holds(bundles[0], sent, tester.links.monitor.seat.key), "a bundle that is not of those messages")
    tester.trying("an acknowledgement with `singly`, in answer to its bundle")
    await tester.links.say(link, tester.acknowledgement(singly=True))

    def has_come_singly() -> bool:
        return any(each.frame["signed"] == bundles[0]["signed"] for each in link.heard)

    await tester.links.until(has_come_singly, "last message singly", link, tester.links.patience_s + _RETRY_S)
