"""What a receiver does with all that a later version may add."""

from holon_node.conformance import stranger_requests
from holon_node.conformance.personas import LATER
from holon_node.conformance.results import require
from holon_node.conformance.tester import ALLOWING, MARKER, Tester, check
from holon_protocol.connections import ALLOWED

_NEW = {LATER: [1, {"a": b"\0"}]}


@check("VER-KEYS", "It ignores a key that it does not know, at every level.")
async def ignores_unknown_keys(tester: Tester) -> None:
    draft = tester.numbered(ALLOWED, _NEW, {"allowed": ALLOWING, **_NEW}, body=_NEW, conform=1).but(**_NEW)
    await tester.takes("unknown keys in a frame, and in its header, fields, body and content", draft)
    tester.trying("a ping with an unknown key")
    await tester.links.ping(tester.link, conform=1)
    asker = tester.stranger(conform=1)
    what = "a request with unknown keys in its seat, card and charter"
    await stranger_requests.answers(tester, what, asker, card=asker.card(charter=_NEW, **_NEW))


@check("VER-KEYS", "It passes on signed bytes as they came.")
async def keeps_signed_bytes(tester: Tester) -> None:
    draft = tester.numbered(MARKER, _NEW, conform=1)
    tester.trying("an envelope of an unknown kind, with unknown keys in its header", draft)
    start = len(tester.taken)
    await tester.deliver(draft)
    await tester.settle()
    shown = [each.content.get("refused") for each in tester.taken[start:]]
    require(draft.signed in shown, "no refusal that holds those very bytes")


@check("VER-ABSENT", "It reads `null` as none where the CDDL allows it, and as malformed elsewhere.")
async def reads_null(tester: Tester) -> None:
    draft = tester.idle(expires=None, body={"cause": None, "chain": None, "depth": None}).but(seat=None)
    await tester.takes("an envelope whose `expires`, `cause`, `chain`, `depth` and `seat` are null", draft)
    await stranger_requests.ignores(tester, "a request whose `note` is null", tester.stranger(), note=None)


@check("VER-UNKNOWN", "It drops an unknown frame, version or unnumbered kind, and keeps the link.")
async def drops_the_unknown(tester: Tester) -> None:
    await tester.drops("a frame of an unknown type", {"t": MARKER})
    await tester.drops("a header whose `v` is 2", tester.idle(v=2))
    await tester.drops("an unnumbered envelope of an unknown kind", tester.unnumbered(MARKER))


@check("VER-UNKNOWN", "It bears a permission, and a kind of card, that it does not know.")
async def bears_unknown_words(tester: Tester) -> None:
    draft = tester.numbered(ALLOWED, None, {"allowed": [*ALLOWING, "Conform: anything"]})
    await tester.takes("a connection.allowed with an unknown permission", draft)
    await tester.takes("the usual permissions again", tester.idle())
    asker = tester.stranger()
    what = "a request whose card is of an unknown kind"
    await stranger_requests.answers(tester, what, asker, card=asker.card(kind="conform"))
