"""What a receiver does with all that a later version may add."""

from holon_node.conformance import stranger_requests
from holon_node.conformance.findings import check, require
from holon_node.conformance.personas import LATER
from holon_node.conformance.visits import ALLOWING, MARKER, Visit
from holon_protocol.connections import ALLOWED

_NEW = {LATER: [1, {"a": b"\0"}]}


@check("VER-KEYS", "It ignores a key that it does not know, at every level.")
async def ignores_unknown_keys(visit: Visit) -> None:
    draft = visit.numbered(ALLOWED, _NEW, {"allowed": ALLOWING, **_NEW}, body=_NEW, conform=1).but(**_NEW)
    await visit.takes("unknown keys in a frame, and in its header, fields, body and content", draft)
    visit.trying("a ping with an unknown key")
    await visit.links.ping(visit.link, conform=1)
    asker = stranger_requests.stranger(visit, conform=1)
    request = stranger_requests.request(visit, asker, card=asker.card(charter=_NEW, **_NEW))
    await stranger_requests.answers(
        visit, "a request with unknown keys in its seat, card and charter", asker, request
    )


@check("VER-KEYS", "It passes on signed bytes as they came.")
async def keeps_signed_bytes(visit: Visit) -> None:
    draft = visit.numbered(MARKER, _NEW, conform=1)
    visit.trying("an envelope of an unknown kind, with unknown keys in its header", draft)
    start = len(visit.taken)
    await visit.deliver(draft)
    await visit.settle()
    shown = [each.content.get("refused") for each in visit.taken[start:]]
    require(draft.signed in shown, "no refusal that holds those very bytes")


@check("VER-ABSENT", "It reads `null` as none where the CDDL allows it, and as malformed elsewhere.")
async def reads_null(visit: Visit) -> None:
    draft = visit.idle(expires=None, body={"cause": None, "chain": None, "depth": None}).but(seat=None)
    await visit.takes("an envelope whose `expires`, `cause`, `chain`, `depth` and `seat` are null", draft)
    asker = stranger_requests.stranger(visit)
    await stranger_requests.ignores(
        visit, "a request whose `note` is null", asker, stranger_requests.request(visit, asker, note=None)
    )


@check("VER-UNKNOWN", "It drops an unknown frame, version or unnumbered kind, and keeps the link.")
async def drops_the_unknown(visit: Visit) -> None:
    await visit.drops("a frame of an unknown type", {"t": MARKER})
    await visit.drops("a header whose `v` is 2", visit.idle(v=2))
    await visit.drops("an unnumbered envelope of an unknown kind", visit.unnumbered(MARKER))


@check("VER-UNKNOWN", "It bears a permission, and a kind of card, that it does not know.")
async def bears_unknown_words(visit: Visit) -> None:
    draft = visit.numbered(ALLOWED, None, {"allowed": [*ALLOWING, "Conform: anything"]})
    await visit.takes("a connection.allowed with an unknown permission", draft)
    await visit.takes("the usual permissions again", visit.idle())
    asker = stranger_requests.stranger(visit)
    request = stranger_requests.request(visit, asker, card=asker.card(kind="conform"))
    await stranger_requests.answers(visit, "a request whose card is of an unknown kind", asker, request)
