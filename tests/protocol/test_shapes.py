"""The code and the CDDL take the same values, for every key at every level of every shape."""

import pytest

from holon_protocol import (
    bundles,
    cards,
    chain,
    checkpoints,
    envelopes,
    frames,
    parcels,
    records,
    seats,
    tickets,
    transcripts,
)
from holon_protocol.encoding import decode, encode
from holon_protocol.errors import Invalid
from holon_protocol.values import Value
from holon_trust import receipts
from scripts.specs.vectors import evidence, parts
from tests.protocol.test_specs import VECTORS, cddl, shape_of, unhex

NUMBERS = (True, -1, 0, 2**53, 1.0)
# What to try in place of a value of each type.
ODD = {
    **dict.fromkeys((int, float), NUMBERS),
    bool: (0,),
    bytes: (b"", "text"),
    str: ("", "A ", "x" * 501),
    list: ([], [b""], {}),
    dict: ({}, []),
    type(None): ("", 0),
}
# Only the prose forbids these: by FILE-NAME and ID-NAME.
NARROWED = [("name", "draft.md\n"), *((key, "A ") for key in ("name", "team", "role"))]
# The code checks these once the shape has passed. The vectors show that it does.
CHECKED_LATER = {("header", "v"), ("receipt", "cancel"), ("receipt", "outcome")}
# The CDDL cannot say that a key is needed unless the answer refuses. STREAM-TELL does.
NEEDED_BY_A_RULE = {("stream-tell-content", "cursor", odd) for odd in (parts.ABSENT, None)}


def named(suite, name):
    return decode(unhex(next(case for case in VECTORS[suite] if case["name"] == name)["hex"]))


def payload(suite, name):
    return decode(named(suite, name)[2])


def examples():
    for case in (*VECTORS["kinds"], *VECTORS["shapes"]):
        if case["name"].endswith("in full"):
            yield case["cddl"], shape_of(case), decode(unhex(case["hex"]))
    bundle = named("bundles", "not the first on its channel")
    bundle["earlier"][0]["expires"] = 1
    proof = named("bundled", "the first of five")["bundled"]
    yield from [("bundle-frame", frames.Bundle, bundle), ("bundled", bundles.Proof, proof)]
    for name, shape in frames._BY_TYPE.items():
        if shape is frames.Bundle:
            continue
        valid = [
            decode(unhex(case["hex"]))
            for case in (*VECTORS["frames"], *VECTORS["envelopes"])
            if case["valid"]
        ]
        whole = max((each for each in valid if each["t"] == name and "load" not in each), key=len)
        yield name.replace(".", "-").replace("envelope", "carried"), shape, whole
    head, checkpoint = named("history", "two events"), named("checkpoints", "two gaps")
    begin = {"seat": parts.SIGNED_SEAT, "head": encode(head), "checkpoint": encode(checkpoint)}
    gap = {"first": 1, "last": 2, "before": parts.HASH, "after": parts.HASH}
    yield from [
        ("seat", seats._Payload, payload("seats", "earlier seats marked as stolen")),
        ("card", cards._Payload, payload("cards", "with a mailbox") | payload("cards", "with skills")),
        ("header", envelopes.Header, parts.HEADER | {"prev": parts.HASH, "expires": 1, "fields": {}}),
        ("body", envelopes.Body, parts.BODY | {"cause": 1, "chain": bytes(8), "depth": 1}),
        ("head", chain.Head, decode(head[2])),
        ("checkpoint", checkpoints.Checkpoint, decode(checkpoint[2])),
        ("record", records._Payload, payload("records", "with a published card")),
        ("parcel", parcels._Payload, payload("parcels", "one envelope")),
        ("ticket", tickets.Ticket, named("tickets", "with a mailbox")),
        ("machine-ticket", tickets.MachineTicket, named("machine-tickets", "two parts")),
        ("receipt", receipts.ReceiptParts, decode(evidence.receipt(cancel=evidence.CANCEL))),
        ("transcript-begin", transcripts.Begin, {"t": "begin", **begin}),
        ("transcript-gap", transcripts.Pruned, {"t": "gap", **gap}),
    ]


def variations(parsed, value, path=()):
    """Each copy of `value` with one thing changed."""
    if isinstance(parsed, Value):
        for name in type(parsed).model_fields:
            for place, other in variations(getattr(parsed, name), value.get(name), (*path, name)):
                yield place, parts.changed(value, **{name: other})
    elif isinstance(parsed, tuple) and parsed:
        for place, other in variations(parsed[0], value[0], (*path, 0)):
            if other is not parts.ABSENT:
                yield place, [other]
    if path:
        spelt = [value.encode(), value + "\n"] if isinstance(value, str) else []
        yield from (((*path, odd), odd) for odd in (parts.ABSENT, None, *ODD[type(value)], *spelt))


# Kinds that share a shape share a rule of the CDDL, so one of them is enough.
EXAMPLES = {shape: (rule, shape, whole) for rule, shape, whole in examples()}


@pytest.mark.parametrize(
    ("rule", "shape", "whole"), EXAMPLES.values(), ids=[each[0] for each in EXAMPLES.values()]
)
def test_the_code_and_the_cddl_agree_on_each_key_whatever_its_value(rule, shape, whole):
    parsed = shape.parse(whole)
    written = parsed.plain() | {key: whole[key] for key in whole.keys() & {"t"}}
    assert cddl(closed=True).validate(encode(written), root_type=rule).valid
    differing = []
    for place, value in variations(parsed, whole):
        if place[-2:] in NARROWED or any((rule, *place) == each for each in NEEDED_BY_A_RULE):
            continue
        encoded = encode(value)
        try:
            accepted = bool(shape.parse(decode(encoded)))
        except Invalid:
            accepted = False
        if (
            accepted != cddl(shallow=True).validate(encoded, root_type=rule).valid
            and (rule, place[0]) not in CHECKED_LATER
        ):
            differing.append((*place, accepted))
    assert not differing
