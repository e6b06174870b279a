"""Cases for receipts. Ada is the requester, and Ben the worker."""

import base64
from collections.abc import Callable

import cbor2

from scripts.specs.vectors.parts import (
    ABSENT,
    ADA,
    BEN,
    BEN_SEAT,
    HASH,
    HEADER,
    SEAT,
    SIGNED_BEN_SEAT,
    SIGNED_CARD,
    SIGNED_SEAT,
    TASK,
    Case,
    against,
    bad,
    cbor,
    changed,
    did,
    good,
    misshapen,
    public,
    sha,
    sign1,
)

CAT = did(public("cat"))
SEATS = {"ada": SEAT, "ben": BEN_SEAT, "cat": changed(SEAT, holon=CAT, key=public("cat signs"))}
ALL_SEATS = [sign1(name, "seat", seat) for name, seat in SEATS.items()]


def move(signer: str, to: str, kind: str, **fields: object) -> bytes:
    header = changed(HEADER, seat=sha(cbor(SEATS[signer])), to=to, kind=f"task.{kind}")
    return sign1(f"{signer} signs", "envelope", header | {"fields": changed({"task": TASK}, **fields)})


def hash_of(signed: bytes) -> bytes:
    return sha(cbor2.loads(signed)[2])


OFFER = move("ada", BEN, "offer", domain="irrigation", price=5, stake=2)
ACCEPTANCE = move("ben", ADA, "accept", offer=hash_of(OFFER))
AGREEMENT = hash_of(ACCEPTANCE)
CANCEL = move("ada", BEN, "cancel")


def verdict(signer: str = "ada", to: str = BEN, **changes: object) -> bytes:
    return move(
        signer, to, "verdict", **{"acceptance": AGREEMENT, "verdict": "good", "revision": 1} | changes
    )


def outcome(kind: str, signer: str = "ben", to: str = ADA, **changes: object) -> bytes:
    return move(signer, to, kind, **{"acceptance": AGREEMENT} | changes)


def receipt(**changes: object) -> bytes:
    parts = {"offer": OFFER, "acceptance": ACCEPTANCE, "outcome": outcome("complete"), "verdict": verdict()}
    return cbor(changed(parts | {"seats": [SIGNED_SEAT, SIGNED_BEN_SEAT]}, **changes))


def write(encoded: bytes) -> str:
    return "holonreceipt1" + base64.urlsafe_b64encode(encoded).decode().rstrip("=")


def receipt_cases() -> list[Case]:
    def valid(name: str, encoded: bytes, rule: str = "RCPT-VERIFY", **changes: object) -> Case:
        sides = {"requester": ADA, "worker": BEN, "witness": ADA, "agreement": AGREEMENT}
        said = {"outcome": "completed", "verdict": "good", "revision": 1}
        return good(name, rule, encoded, **{"text": write(encoded)} | sides | said | changes)

    def invalid(
        name: str, reason: str = "evidence", make: Callable[..., Case] = bad, **changes: object
    ) -> Case:
        return make(name, "RCPT-VERIFY", receipt(**changes), reason, text=write(receipt(**changes)))

    def mistyped(name: str, text: str) -> Case:
        return {"name": name, "rule": "RCPT-TEXT", "valid": False, "reason": "malformed", "text": text}

    text = write(receipt())
    assert len(receipt()) % 3 and "-" in text, "the last character needs spare bits"
    cancelled = outcome("cancelled", cancel=hash_of(CANCEL))
    by_worker = verdict("ben", ADA, verdict="bad", revision=2)
    own = move("ada", ADA, "offer", domain="irrigation")
    own_acceptance = move("ada", ADA, "accept", offer=hash_of(own))
    own_verdict = verdict(to=ADA, acceptance=hash_of(own_acceptance))
    by_cat = move("cat", ADA, "accept", offer=hash_of(OFFER))
    of_another = move("ben", ADA, "accept", offer=HASH)
    cases = [
        valid("completed", receipt()),
        valid("failed", receipt(outcome=outcome("fail")), outcome="failed"),
        valid("cancelled", receipt(outcome=cancelled, cancel=CANCEL), outcome="cancelled"),
        valid("no outcome", receipt(outcome=ABSENT), outcome=None),
        valid("the worker's verdict", receipt(verdict=by_worker), witness=BEN, verdict="bad", revision=2),
        valid("a seat that nothing names", receipt(seats=ALL_SEATS)),
        valid("an unknown key", receipt(colour="green"), "VER-KEYS"),
        valid("wrapped and quoted", receipt(), "RCPT-TEXT", text=f'> "{text[:60]}\r\n> {text[60:]}"\n'),
        invalid("a seat is missing", "stranger", seats=[SIGNED_SEAT]),
        invalid("a forged seat", "forged", seats=[*ALL_SEATS, sign1("ben", "seat", SEAT)]),
        invalid(
            "a forged acceptance",
            "forged",
            acceptance=sign1("ada signs", "envelope", cbor2.loads(ACCEPTANCE)[2]),
        ),
        invalid("a counter for the offer", offer=move("ada", BEN, "counter", domain="irrigation")),
        invalid(
            "a task with oneself", offer=own, acceptance=own_acceptance, verdict=own_verdict, outcome=ABSENT
        ),
        invalid(
            "accepted by a third",
            acceptance=by_cat,
            verdict=verdict(acceptance=hash_of(by_cat)),
            outcome=ABSENT,
            seats=ALL_SEATS,
        ),
        invalid(
            "an acceptance of another offer",
            acceptance=of_another,
            verdict=verdict(acceptance=hash_of(of_another)),
            outcome=ABSENT,
        ),
        invalid("a verdict by a third", verdict=verdict("cat"), seats=ALL_SEATS),
        invalid("a verdict to a third", verdict=verdict(to=CAT)),
        invalid("a verdict on another task", verdict=verdict(task="water-bed-0000008")),
        invalid("a verdict on another agreement", verdict=verdict(acceptance=HASH)),
        invalid("neither good nor bad", "malformed", verdict=verdict(verdict="fair")),
        invalid("an outcome by the requester", outcome=outcome("fail", "ada", BEN)),
        invalid("an outcome of another agreement", outcome=outcome("complete", acceptance=HASH)),
        invalid("a rejection for the outcome", outcome=outcome("reject")),
        invalid("cancelled, with no cancel", outcome=cancelled),
        invalid("completed, with a cancel", cancel=CANCEL),
        invalid("another cancel", outcome=outcome("cancelled", cancel=HASH), cancel=CANCEL),
        invalid("no acceptance", "malformed", misshapen, acceptance=ABSENT),
        invalid("null for the outcome", "malformed", misshapen, outcome=None),
        invalid("six seats", "malformed", misshapen, seats=ALL_SEATS * 2),
    ]
    return [
        *against("receipt", cases),
        mistyped("cut short", text[:-8]),
        mistyped("padded", text + "=" * (-len(receipt()) % 3)),
        mistyped("in the other base64", text.replace("-", "+")),
        mistyped("a spare bit set", text[:-1] + chr(ord(text[-1]) + 1)),
        mistyped("another version", text.replace("receipt1", "receipt2", 1)),
    ]


def answer(signer: str = "ben", to: str = ADA, kind: str = "evidence.answer", **changes: object) -> Case:
    fields = {"task": TASK, "acceptance": AGREEMENT, "revision": 1, "text": "The pipe was blocked"} | changes
    header = changed(HEADER, seat=sha(cbor(SEATS[signer])), to=to, kind=kind, fields=fields)
    signed = sign1(f"{signer} signs", "envelope", header)
    return {"signed": signed, "seat": sign1(signer, "seat", SEATS[signer])}


def answer_cases() -> list[Case]:
    def carrying(name: str, carried: object, text: str | None = None) -> Case:
        return good(name, "ANSWER-CARRY", receipt(answer=carried), answer=text)

    forged = sign1("ada signs", "envelope", cbor2.loads(answer()["signed"])[2])
    cases = [
        carrying("answered", answer(), "The pipe was blocked"),
        carrying("500 characters of four bytes", answer(text="\U0001f331" * 500), "\U0001f331" * 500),
        carrying("501 characters", answer(text="x" * 501)),
        carrying("forged", answer() | {"signed": forged}),
        carrying("by a third", answer("cat")),
        carrying("by the witness", answer("ada", BEN)),
        carrying("to a third", answer(to=CAT)),
        carrying("to another revision", answer(revision=2)),
        carrying("to another agreement", answer(acceptance=HASH)),
        carrying("of another kind", answer(kind="task.progress")),
        carrying("bare text", "The pipe was blocked"),
        misshapen("an answer with no verdict", "RCPT-VERIFY", receipt(answer=answer(), verdict=ABSENT)),
    ]
    return against("receipt", cases)


def reference_cases() -> list[Case]:
    places: dict[str, Case] = {
        "connection-request-content": {"card": SIGNED_CARD},
        "connection-answer-content": {"card": SIGNED_CARD},
        "found": {"t": "found", "query": 2, "card": SIGNED_CARD},
    }
    kinds: list[tuple[Callable[..., Case], str, str, list[bytes]]] = [
        (good, "one", "REF-SHOW", [receipt()]),
        (good, "one that is no receipt", "REF-TAKE", [b"noise"]),
        (misshapen, "nine", "REF-SHOW", [b""] * 9),
        (misshapen, "one of 4,097 bytes", "REF-SHOW", [bytes(4097)]),
    ]
    return [
        case
        for place, rest in places.items()
        for make, name, rule, shown in kinds
        for case in against(place, [make(f"{place}: {name}", rule, cbor(rest | {"references": shown}))])
    ]
