"""Cases for shared streams."""

from collections.abc import Iterator
from typing import Any

from scripts.specs.vectors.parts import ABSENT, HASH, Case, Map, bad, cbor, good, misshapen, nested

_QUESTION = {"question": HASH[:16]}
_EVENT: Map = {"seq": 41, "type": "bed.watered", "age": 1500, "data": {"litres": 2.5}}
_STATUS = {"name": "air", "state": "ok", "value": 12.5, "unit": "°C", "age_s": 4.5}
_NOTHING = {"cursor": ABSENT, "events": ABSENT, "more": ABSENT, "gap": ABSENT}

KINDS: dict[str, tuple[str, Map, Map]] = {
    "stream.ask": ("STREAM-START", _QUESTION, {"stream": "decisions", "cursor": b"A", "wait": 60_000}),
    "stream.tell": (
        "STREAM-TELL",
        _QUESTION,
        {
            "cursor": b"B",
            "events": [_EVENT | {"chain": HASH[:8], "depth": 2}],
            "more": True,
            "gap": "pruned",
        },
    ),
    "sensors.ask": ("STREAM-SENSORS", _QUESTION, {"sensors": ["air"], "seen": b"V", "wait": 60_000}),
    "sensors.tell": (
        "STREAM-SENSED",
        _QUESTION,
        {"version": b"W", "sensors": [{"status": _STATUS, "reading": 7}]},
    ),
}

VARIATIONS: list[tuple[Any, str, str, str, Map]] = [
    (good, "stream.ask", "content", "from now", {"cursor": ABSENT, "wait": ABSENT}),
    (good, "stream.ask", "content", "from an hour ago", {"cursor": ABSENT, "back": 3_600_000}),
    (good, "stream.ask", "content", "64 characters beyond ASCII", {"stream": "ä" * 64}),
    (misshapen, "stream.ask", "content", "65 characters", {"stream": "a" * 65}),
    (misshapen, "stream.ask", "content", "no stream", {"stream": ABSENT}),
    (misshapen, "stream.ask", "content", "an empty cursor", {"cursor": b""}),
    (misshapen, "stream.ask", "fields", "a short question", {"question": bytes(15)}),
    (good, "stream.tell", "content", "nothing new", _NOTHING | {"cursor": b"B"}),
    (good, "stream.tell", "content", "refused", _NOTHING | {"refused": "not-allowed"}),
    (good, "stream.tell", "content", "refused, in disorder", {"refused": "shy", "events": [_EVENT, _EVENT]}),
    (good, "stream.tell", "content", "an unknown gap", {"gap": "flooded"}),
    (good, "stream.tell", "content", "omitted", {"events": [_EVENT | {"data": {}, "omitted": True}]}),
    (good, "stream.tell", "content", "32 levels", {"events": [_EVENT | {"data": {"a": nested(31)}}]}),
    (bad, "stream.tell", "content", "33 levels", {"events": [_EVENT | {"data": {"a": nested(32)}}]}),
    (bad, "stream.tell", "content", "no cursor", {"cursor": ABSENT}),
    (bad, "stream.tell", "content", "one event twice", {"events": [_EVENT, _EVENT]}),
    (misshapen, "stream.tell", "content", "a long cursor", {"cursor": bytes(129)}),
    (misshapen, "stream.tell", "content", "a list for data", {"events": [_EVENT | {"data": [1]}]}),
    (misshapen, "stream.tell", "content", "a negative age", {"events": [_EVENT | {"age": -1}]}),
    (misshapen, "sensors.ask", "content", "a capital in a name", {"sensors": ["Air"]}),
    (
        good,
        "sensors.tell",
        "content",
        "refused",
        {"refused": "not-allowed", "version": ABSENT, "sensors": ABSENT},
    ),
    (misshapen, "sensors.tell", "content", "no status", {"sensors": [{"reading": 7}]}),
]


def _answer(to: int, cursor: bytes | None, *seqs: int, **more: object) -> Map:
    content: Map = {"events": [_EVENT | {"seq": seq} for seq in seqs], **more}
    return {"to": to, "hex": cbor(content if cursor is None else content | {"cursor": cursor})}


def subscriber_cases() -> Iterator[Case]:
    first = _answer(1, b"A", 3, 7)
    rows: list[tuple[str, str, list[Map], list[int], list[str], bytes | None]] = [
        ("in order", "STREAM-TAKE", [first, _answer(2, b"B", 8)], [3, 7, 8], [], b"B"),
        ("an empty answer", "STREAM-WAIT", [first, _answer(2, b"B")], [3, 7], [], b"B"),
        ("a duplicate", "STREAM-QUESTION", [first, first], [3, 7], [], b"A"),
        ("never asked", "STREAM-QUESTION", [first, _answer(0, b"B", 8)], [3, 7], [], b"A"),
        (
            "a malformed answer leaves the ask open",
            "STREAM-DIRECT",
            [_answer(1, b"B", 7, 3), _answer(1, None, 3), first],
            [3, 7],
            [],
            b"A",
        ),
        (
            "a refusal keeps the cursor",
            "STREAM-PERMIT",
            [first, _answer(2, b"B", 8, refused="shy"), _answer(2, b"C", 9)],
            [3, 7],
            [],
            b"A",
        ),
        (
            "allowed after all",
            "STREAM-PERMIT",
            [_answer(1, None, refused="not-allowed"), _answer(2, b"A", 3)],
            [3],
            [],
            b"A",
        ),
        (
            "lower numbers after a restore",
            "STREAM-TAKE",
            [first, _answer(2, b"B", 5, gap="restored")],
            [3, 7, 5],
            ["restored"],
            b"B",
        ),
        ("an unknown gap", "STREAM-GAP", [_answer(1, b"A", gap="flooded")], [], ["flooded"], b"A"),
    ]
    for name, rule, answers, events, gaps, cursor in rows:
        yield {"name": name, "rule": rule, "answers": answers, "seqs": events, "gaps": gaps, "cursor": cursor}
