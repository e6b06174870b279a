"""A receipt verifies only with its subject's signature on the very agreement that it judges."""

import textwrap

import pytest

from holon_protocol.encoding import decode, encode
from holon_protocol.errors import Invalid
from holon_protocol.terms import About, Acceptance, Verdict
from holon_trust.receipts import contradiction, open_receipt, read_receipt, write_receipt
from tests.kit.forgery import Agreement, Signer
from tests.protocol.test_specs import cddl

ALDER, BIRCH, CEDAR = map(Signer.numbered, (1, 2, 3))
DEAL, OTHER = Agreement(ALDER, BIRCH), Agreement(ALDER, BIRCH, 1)
CANCEL = ALDER.sign("task.cancel", BIRCH, About(task=DEAL.task))


def receipt_of(deal=DEAL, **changes):
    headers = {"offer": deal.offer, "acceptance": deal.acceptance, "verdict": deal.verdict(), **changes}
    signed = {name: each.signed for name, each in headers.items() if each is not None}
    return encode({**signed, "seats": [each.seat.signed for each in (ALDER, BIRCH, CEDAR)]})


def verdict_by(signer, to):
    fields = Verdict(task=DEAL.task, acceptance=DEAL.acceptance.hash, verdict="good", revision=1)
    return signer.sign("task.verdict", to, fields)


@pytest.mark.parametrize(
    ("changes", "outcome", "subject"),
    [
        ({}, None, BIRCH),
        ({"outcome": DEAL.outcome("task.fail")}, "failed", BIRCH),
        (
            {"outcome": DEAL.outcome("task.cancelled", cancel=CANCEL.hash), "cancel": CANCEL},
            "cancelled",
            BIRCH,
        ),
        ({"verdict": verdict_by(BIRCH, ALDER)}, None, ALDER),
    ],
)
def test_a_receipt_verifies_with_or_without_an_outcome_and_by_either_side(changes, outcome, subject):
    receipt = open_receipt(receipt_of(**changes))
    assert (receipt.outcome, receipt.subject) == (outcome, subject.id)
    assert cddl(closed=True).validate(receipt.encoded, root_type="receipt").valid


FALSE = {
    "no acceptance": receipt_of(acceptance=None),
    "accepted by a third": receipt_of(
        acceptance=CEDAR.sign("task.accept", ALDER, Acceptance(task=DEAL.task, offer=DEAL.offer.hash))
    ),
    "another task's acceptance": receipt_of(acceptance=OTHER.acceptance),
    "another offer": receipt_of(offer=Agreement(ALDER, BIRCH, domain="art").offer),
    "another agreement's verdict": receipt_of(verdict=Agreement(ALDER, BIRCH, domain="art").verdict()),
    "a bystander's verdict": receipt_of(verdict=verdict_by(CEDAR, BIRCH)),
    "a verdict on oneself": receipt_of(verdict=verdict_by(BIRCH, BIRCH)),
    "a task with oneself": receipt_of(Agreement(ALDER, ALDER)),
    "another agreement's outcome": receipt_of(outcome=Agreement(ALDER, BIRCH, domain="art").outcome()),
    "an outcome that is none": receipt_of(outcome=DEAL.outcome("task.progress")),
    "a cancel left out": receipt_of(outcome=DEAL.outcome("task.cancelled", cancel=CANCEL.hash)),
    "a cancel that is not named": receipt_of(outcome=DEAL.outcome("task.cancelled"), cancel=CANCEL),
    "no seats": encode({**decode(receipt_of()), "seats": []}),
}


@pytest.mark.parametrize("name", FALSE)
def test_a_false_receipt_does_not_verify(name):
    with pytest.raises(Invalid):
        open_receipt(FALSE[name])


def test_no_flipped_bit_changes_what_a_receipt_says():
    whole = DEAL.receipt()
    for place in range(len(whole.encoded)):
        flipped = bytearray(whole.encoded)
        flipped[place] ^= 1
        with pytest.raises(Invalid):
            open_receipt(bytes(flipped))


def test_a_receipt_survives_being_mailed():
    receipt = DEAL.receipt()
    assert (
        read_receipt("\ufeff" + "\r\n> ".join(textwrap.wrap(write_receipt(receipt.encoded), 70))) == receipt
    )


def test_only_statements_that_cannot_both_stand_contradict():
    bad = DEAL.receipt("bad", outcome="task.complete")
    assert contradiction(bad, DEAL.receipt("good")).holon == ALDER.id
    assert contradiction(bad, DEAL.receipt("bad", outcome="task.fail")).holon == BIRCH.id
    for compatible in (DEAL.receipt("good", 2), DEAL.receipt("bad"), OTHER.receipt("good")):
        assert contradiction(bad, compatible) is None


def test_a_null_is_not_a_missing_part():
    with pytest.raises(Invalid, match="left out"):
        open_receipt(encode({**decode(receipt_of()), "outcome": None}))
