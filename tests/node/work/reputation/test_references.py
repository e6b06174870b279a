"""A holon shows good verdicts on itself, and a stranger counts those whose witnesses it believes."""

import pytest

from holon_node import HolonError
from holon_node.work.reputation import receipt_intake, references
from holon_trust.receipts import write_receipt
from tests.kit.cluster import settle
from tests.kit.forgery import Agreement, Signer
from tests.kit.puppet import Puppet

PUBLISHED = '[charter]\npublish = true\ndomains = ["water"]\n'
PICKY = 'connections.strangers = "accept"\ntrust.connections = 0.55'


def held(holon):
    return len(holon.machine.store.tables["testimonies"])


async def address(holon):
    return (await holon.machine.node.status()).addresses[0]


@pytest.mark.parametrize(
    ("setting", "when_found", "when_connecting"),
    [("", False, False), ("connections", False, True), ("Everyone", True, True)],
)
async def test_the_owner_decides_who_is_shown_references(cluster, deal, setting, when_found, when_connecting):
    a = await cluster.holon("alder")
    b = await cluster.holon("birch", config=PUBLISHED + (setting and f'[trust]\nreferences = "{setting}"'))
    await cluster.connect(a, b)
    await deal(a, b)
    await deal(a, b, "bad", domain="art")
    assert [each.domain for each in (await b.receipt.references()).receipts] == ["water"]
    finder, asked, asker = [await cluster.holon(name, config=PICKY) for name in ("finder", "asked", "asker")]
    for viewer in (finder, asked, asker):
        await viewer.vouch(a.id)
    (found,) = await finder.find(domain="water", at=await address(b))
    assert (found.score > 0.5) == when_found == bool((await finder.trust(b.id)).references)
    if when_connecting:  # they count in the ruling on the very request that brings them
        await b.connect(asked.id, at=await address(asked))
    else:
        with pytest.raises(HolonError, match="policy declines"):
            await b.connect(asked.id, at=await address(asked))
    await asker.join((await b.invite()).ticket)
    assert [held(each) for each in (asked, asker)] == [when_connecting] * 2


@pytest.fixture
async def viewer(cluster):
    """With a witness that it believes."""
    holon, witness = await cluster.holon("alder"), Signer.numbered(2)
    await holon.vouch(witness.id)
    return holon, witness


async def stranger(cluster, viewer, name="mallory"):
    puppet = await Puppet(cluster, name).dial(viewer)
    return puppet, Signer(puppet.key, puppet.seat)


async def show(puppet, round, *receipts):
    await puppet.request(round, references=[getattr(each, "encoded", each) for each in receipts])
    await puppet.listen()


async def test_a_forged_borrowed_repeated_or_incredible_reference_gains_nothing(cluster, viewer):
    a, witness = viewer
    puppet, itself = await stranger(cluster, a)
    real = Agreement(witness, itself).receipt("good")
    forged = Agreement(witness, itself, 1).receipt("bad").encoded.replace(b"cbad", b"cfab")
    borrowed = Agreement(witness, Signer.numbered(3)).receipt("good")
    await show(puppet, 1, borrowed, Agreement(Signer.numbered(4), itself).receipt("good"), forged)
    await show(puppet, 2, *[real] * 9)
    assert held(a) == 0
    await show(puppet, 3, real)
    once = (await a.trust(puppet.id)).score
    await show(puppet, 4, *[real] * 8)
    assert held(a) == 1 and 0.5 < once == pytest.approx((await a.trust(puppet.id)).score, abs=0.001)
    await a.receipt.add(write_receipt(Agreement(witness, itself).receipt("bad", 2).encoded))
    await show(puppet, 5, real)  # its witness has taken it back
    trust = await a.trust(puppet.id)
    assert trust.score < 0.5 and trust.references == 0


async def test_references_are_bounded_push_out_only_references_and_are_not_passed_on(
    cluster, viewer, monkeypatch
):
    monkeypatch.setattr(receipt_intake, "HEARSAY", 4)
    monkeypatch.setattr(receipt_intake, "REFERENCES", 20)
    monkeypatch.setattr(references, "OF_ONE_HOLON", 10)
    a, witness = viewer
    c = await cluster.holon("cedar")
    await cluster.connect(a, c, "evidence")
    accused = [Signer.numbered(10 + number) for number in range(4)]
    for each in accused:
        await a.receipt.add(write_receipt(Agreement(witness, each).receipt().encoded))
    for name in ("first", "second", "third"):
        puppet, itself = await stranger(cluster, a, name)
        for round in (1, 2):
            await show(
                puppet, round, *(Agreement(witness, itself, 8 * round + n).receipt("good") for n in range(8))
            )
        assert (await a.trust(puppet.id)).references <= 10
    await settle()
    assert held(a) == 4 + 18 == 4 + len(a.machine.store.tables["references"]) and held(c) == 4
    assert all([(await a.trust(each.id)).score < 0.5 for each in accused])
