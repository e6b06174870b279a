"""Encoding, signatures, the gate and the limits, as a receiver applies them."""

from holon_node.conformance import stranger_requests
from holon_node.conformance.personas import (
    ABSENT,
    EDDSA,
    LATER,
    Raw,
    nested,
    padding,
    signature,
    signed,
    spoiled,
)
from holon_node.conformance.tester import Tester, check
from holon_protocol import limits
from holon_protocol.connections import ALLOWED
from holon_protocol.encoding import encode
from holon_protocol.identity import Key

_GROUP_ORDER = 2**252 + 27742317777372353535851937790883648493
_NEUTRAL_POINT = (1).to_bytes(32, "little")
_OUTSIDE_THE_PROFILE = {
    "an integer that is longer than it need be": "1801",
    "a length that is longer than it need be": "780161",
    "an array of indefinite length": "9f00ff",
    "a map with an integer key": "a10100",
    "a map with one key twice": "a2616100616101",
    "a map whose keys are out of order": "a262616100616200",
    "text that is not UTF-8": "62c328",
    "a tag": "c100",
    "`undefined`": "f7",
    "a float that is not a number": "f97e00",
    "a float that is longer than it need be": "fa3f800000",
}


class _NobodysKey(Key):
    """Of small order: this signature fits the equation for every message."""

    def __init__(self) -> None:
        self.public = _NEUTRAL_POINT

    def sign(self, message: bytes) -> bytes:
        return _NEUTRAL_POINT + bytes(32)


@check("WIRE-GATE", "It drops an envelope whose signature does not verify.")
async def drops_a_bad_signature(tester: Tester) -> None:
    draft = tester.idle()
    await tester.drops(
        "an envelope with one bit of its signature turned", draft.but(signed=spoiled(draft.signed))
    )


@check("WIRE-GATE", "It drops an envelope whose body is not the one that was signed, or is wrongly absent.")
async def drops_a_false_body(tester: Tester) -> None:
    await tester.drops("an envelope with another's body", tester.idle().but(body=tester.idle().frame["body"]))
    await tester.drops("an envelope with neither body nor `expires`", tester.idle().but(body=ABSENT))
    await tester.drops("a body whose salt has 15 bytes", tester.idle(body={"salt": tester.random(15)}))


@check("WIRE-GATE", "It drops an envelope that is not from a valid seat to a holon that lives there.")
async def drops_what_is_misaddressed(tester: Tester) -> None:
    await tester.drops(
        "an envelope beside a seat that does not verify", tester.idle().but(seat=spoiled(tester.me.seat))
    )
    await tester.drops("a header that names an unknown seat", tester.idle(seat=tester.random(32)))
    await tester.drops("an envelope to a holon that lives elsewhere", tester.idle(to=tester.stranger().id))
    asker = tester.stranger()
    request = tester.unnumbered(
        "connection.request",
        {"round": 1},
        {"card": asker.card(), "secret": tester.random(16)},
        by=asker,
        prev=tester.random(32),
    )
    await stranger_requests.ignores(tester, "an unnumbered envelope with `prev`", asker, request)


@check("WIRE-GATE", "It drops a signed header above 4 KiB, and a body above 2 MiB.")
async def drops_what_is_too_large(tester: Tester) -> None:
    pad = padding(lambda pad: len(tester.idle(conform=pad).signed), limits.HEADER_BYTES + 1)
    await tester.drops("a signed header of 4,097 bytes", tester.idle(conform=pad))
    pad = padding(lambda pad: len(tester.idle(body={LATER: pad}).frame["body"]), limits.BODY_BYTES + 1)
    await tester.drops("a body of 2,097,153 bytes", tester.idle(body={LATER: pad}))


@check("WIRE-LIMITS", "It takes a header, body, seat, card and list that are exactly at their limits.")
async def takes_what_is_at_the_limit(tester: Tester) -> None:
    pad = padding(lambda pad: len(tester.idle(conform=pad).signed), limits.HEADER_BYTES)
    await tester.takes("a signed header of 4,096 bytes", tester.idle(conform=pad))
    pad = padding(lambda pad: len(tester.idle(body={LATER: pad}).frame["body"]), limits.BODY_BYTES)
    await tester.takes("a body of 2,097,152 bytes", tester.idle(body={LATER: pad}))
    allowed = [f"conform-{number}" for number in range(limits.PERMISSIONS)]
    await tester.takes("a list of 64 permissions", tester.numbered(ALLOWED, None, {"allowed": allowed}))
    await tester.takes("the usual permissions again", tester.idle())
    pad = padding(lambda pad: len(tester.stranger(conform=pad).seat), limits.SEAT_BYTES)
    asker = tester.stranger(conform=pad)
    card = asker.card(conform=padding(lambda pad: len(asker.card(conform=pad)), limits.CARD_BYTES))
    what = "a request with a seat of 1,024 bytes and a card of 16,384"
    await stranger_requests.answers(tester, what, asker, card=card)


@check(
    "WIRE-CBOR", "It treats CBOR outside the profile as malformed, even under a key that it does not know."
)
async def drops_loose_cbor(tester: Tester) -> None:
    for what, cbor in _OUTSIDE_THE_PROFILE.items():
        await tester.drops(f"a body that holds {what}", tester.idle(body={LATER: Raw(bytes.fromhex(cbor))}))
    long = Raw(bytes.fromhex("1801"))
    await tester.drops("a header with an integer that is longer than it need be", tester.idle(conform=long))
    await tester.drops(
        "a frame with an integer that is longer than it need be", tester.idle().but(conform=long)
    )
    draft = tester.idle()
    await tester.drops("a signed header with a byte after its end", draft.but(signed=draft.signed + b"\0"))


@check("WIRE-NUMBER", "It takes every integer and `1.0`, and tells a float from an integer.")
async def tells_numbers_apart(tester: Tester) -> None:
    numbers = [1.0, 100000.0, 1.1, 2**64 - 1, -(2**64)]
    await tester.takes(f"a body that holds {numbers}", tester.idle(body={LATER: numbers}))
    await tester.drops("a header whose `n` is a float", tester.idle(n=float(tester.me.position.n + 1)))


@check("WIRE-DEPTH", "It takes an item inside 40 arrays and maps, and drops one inside 41.")
async def bounds_depth(tester: Tester) -> None:
    await tester.takes("a body with an item inside 40 arrays and maps", tester.idle(body={LATER: nested(39)}))
    await tester.drops("a body with an item inside 41 arrays and maps", tester.idle(body={LATER: nested(40)}))


@check(
    "WIRE-COSE", "It drops any COSE_Sign1 but the untagged one with the three fixed bytes and an empty map."
)
async def drops_other_cose(tester: Tester) -> None:
    draft = tester.idle()
    await tester.drops("a tagged COSE_Sign1", draft.but(signed=b"\xd2" + draft.signed))
    draft = tester.idle()
    cose = encode([EDDSA, {LATER: 1}, draft.payload, draft.signed[-64:]])
    await tester.drops("a COSE_Sign1 with an unprotected key", draft.but(signed=cose))
    draft, protected = tester.idle(), bytes.fromhex("a20127044100")
    cose = encode(
        [protected, {}, draft.payload, signature(tester.me.key, "envelope", draft.payload, protected)]
    )
    await tester.drops("a COSE_Sign1 whose protected header has a key id", draft.but(signed=cose))


@check("WIRE-PURPOSE", "It drops a header that was signed for another purpose.", drops_a_bad_signature)
async def drops_another_purpose(tester: Tester) -> None:
    draft = tester.idle()
    as_card = draft.but(signed=signed(tester.me.key, "card", draft.payload))
    await tester.drops("a header that was signed as `holon/1 card`", as_card)


@check(
    "WIRE-VERIFY", "It rejects an S beyond the group order, and a key of small order.", drops_a_bad_signature
)
async def verifies_strictly(tester: Tester) -> None:
    draft = tester.idle()
    large = (int.from_bytes(draft.signed[-32:], "little") + _GROUP_ORDER).to_bytes(32, "little")
    await tester.drops(
        "a signature with the group order added to S", draft.but(signed=draft.signed[:-32] + large)
    )
    nobody = tester.stranger(key=_NobodysKey())
    await stranger_requests.ignores(tester, "a request under a signing key of small order", nobody)


@check("ID-KEYS", "It drops an envelope that the identity key signed.", drops_a_bad_signature)
async def drops_the_identity_keys_envelope(tester: Tester) -> None:
    draft = tester.idle()
    forged = draft.but(signed=signed(tester.me.identity, "envelope", draft.payload))
    await tester.drops("a header that the identity key signed", forged)


@check("WIRE-CHAIN", "It refuses no envelope for its `depth`.")
async def takes_any_depth(tester: Tester) -> None:
    chained = tester.idle(body={"chain": tester.random(8), "depth": limits.COUNT})
    await tester.takes("a body whose `depth` is 2^53 - 1", chained)
