"""Evidence travels, counts once, and cannot be flooded out."""

import pytest

from holon_node import HolonError
from holon_node.core.holons import HOLONS
from holon_node.work.reputation import receipt_intake
from holon_protocol.encoding import decode, encode
from holon_trust.receipts import read_receipt, write_receipt
from tests.kit.cluster import settle
from tests.kit.forgery import Agreement, Signer
from tests.kit.ports import START_MS
from tests.kit.puppet import Puppet

SHARING = "message,task,evidence"
SUBJECT = Signer.numbered(1)


def held(holon):
    return len(holon.machine.store.tables["testimonies"])


async def test_c_avoids_b_on_the_evidence_of_a_never_having_met_b(cluster, deal):
    cluster.lan.mdns = True
    a, c = await cluster.holon("alder"), await cluster.holon("cedar")
    b, _ = [await cluster.holon(name, domains=["water"], publish=True) for name in ("birch", "dogwood")]
    await cluster.connect(a, b)
    await cluster.connect(a, c, SHARING)
    await deal(a, b, "bad")
    assert (await c.trust(b.id)).score == 0.5  # it has no reason to believe alder yet
    await deal(c, a, "good", domain="advice")
    trust = await c.trust(b.id, domain="water")
    assert trust.score < 0.4 and trust.own.verdicts == 0
    assert [(each.name, each.value, each.weight, each.path) for each in trust.hearsay.witnesses] == [
        ("alder", -1, 1, ("cedar", "alder"))
    ]
    assert (await c.trust(b.id, domain="art")).score == 0.5
    assert [(each.name, each.eligible) for each in await c.find(domain="water")] == [
        ("dogwood", True),
        ("birch", False),
    ]
    with pytest.raises(HolonError, match="policy declines"):
        await b.connect(c.id, at=(await c.machine.node.status()).addresses[0])
    await c.machine.restart()
    assert (await c.trust(b.id, domain="water")).score == pytest.approx(trust.score, abs=0.001)


async def test_own_experience_outweighs_hearsay(cluster, deal):
    a, b = await cluster.pair()
    c = await cluster.holon("cedar")
    await cluster.connect(a, c, SHARING)
    await cluster.connect(b, c)
    await c.vouch("alder")
    await deal(a, b, "bad")
    await deal(c, b, "good")
    trust = await c.trust("birch", domain="water")
    assert trust.hearsay.score < 0.5 < trust.score and trust.own.share > trust.hearsay.share > 0


async def test_evidence_goes_four_hops_and_a_revision_follows_it(cluster, deal):
    a, b = await cluster.pair()
    chain = [a]
    for number in range(5):
        chain.append(await cluster.holon(f"hop{number}"))
        await cluster.connect(chain[-2], chain[-1], "evidence")
        await chain[-1].vouch(a.id)
    task = await deal(a, b, "bad")
    await settle(5)
    assert [(await each.trust(b.id)).score < 0.5 for each in chain[1:]] == [True, True, True, True, False]
    await a.task.rate(task.id, "good")
    await settle(5)
    assert (await chain[4].trust(b.id)).score > 0.5 and held(chain[4]) == 1


async def test_evidence_needs_both_permissions_and_then_comes_once(cluster, deal):
    a, b = await cluster.pair()
    c = await cluster.holon("cedar")
    await cluster.connect(a, c, "message")
    await deal(a, b)
    await a.allow("cedar", add="evidence")
    await settle()
    assert held(c) == 0
    assert any("has not allowed evidence" in each.text for each in (await a.machine.node.doctor()).findings)
    await c.allow("alder", add="evidence")
    await settle()
    assert held(c) == 1
    for each in (a, c):
        await each.machine.restart()
    await deal(a, b)
    await settle(60)
    sent = b"".join(data for *ips, _, data in cluster.lan.traffic if c.machine.ip in ips)
    assert held(c) == 2 and sent.count(b"task.verdict") == 2


async def test_a_ring_of_sharers_falls_quiet(cluster, deal):
    ring = [await cluster.holon(f"ring{number}") for number in range(4)]
    for number, holon in enumerate(ring):
        await cluster.connect(holon, ring[number - 1], SHARING)
    await deal(ring[0], ring[1])
    await settle(5)
    commits = [each.machine.runtime.writer.commits for each in ring]
    await settle(120)
    assert [held(each) for each in ring] == [1] * 4
    assert [each.machine.runtime.writer.commits for each in ring] == commits


async def test_a_service_is_one_more_witness_and_only_if_named(cluster):
    a, guild = await cluster.pair("evidence")
    await guild.vouch(SUBJECT.id, domain="water")
    await a.vouch("birch")
    await settle()
    assert (await a.trust(SUBJECT.id)).score == 0.5
    await a.vouch("birch", service=True)
    trust = await a.trust(SUBJECT.id, domain="water")
    assert 0.5 < trust.score < 0.9 and [each.name for each in trust.hearsay.witnesses] == ["birch"]
    await guild.vouch(SUBJECT.id, withdraw=True)
    await settle()
    assert (await a.trust(SUBJECT.id)).score == 0.5


async def relay(puppet, *receipts):
    for start in range(0, len(receipts), 64):
        batch = [
            {"receipt": getattr(each, "encoded", each), "hops": 1} for each in receipts[start : start + 64]
        ]
        await puppet.say(puppet.numbered("evidence.receipts", {"receipts": batch}))
    await puppet.listen()


@pytest.fixture
async def told(cluster):
    """A holon, a peer that tells it things, and a witness that it believes."""
    a, witness = await cluster.holon("alder"), Signer.numbered(2)
    await a.vouch(witness.id)
    return a, await Puppet(cluster).join(a, "evidence"), witness


async def test_false_or_future_evidence_gains_no_weight_and_the_same_twice_counts_once(told):
    a, puppet, witness = told
    agreement = Agreement(witness, SUBJECT)
    unsigned = encode({**decode(agreement.receipt().encoded), "acceptance": agreement.offer.signed})
    await relay(puppet, b"noise", unsigned, Agreement(witness, SUBJECT, 1).receipt(time_ms=START_MS + 10**9))
    assert (await a.trust(SUBJECT.id)).confidence == 0
    assert (await a.machine.node.status()).refused == {"bad-evidence": 2}
    await relay(puppet, agreement.receipt())
    once = await a.trust(SUBJECT.id)
    await relay(puppet, *[agreement.receipt()] * 5)
    assert not (await a.receipt.add(write_receipt(agreement.receipt().encoded))).new
    assert once.score < 0.5 and (await a.trust(SUBJECT.id)).score == pytest.approx(once.score, abs=0.001)


async def test_an_old_revision_shown_again_changes_nothing(told):
    a, puppet, witness = told
    agreement = Agreement(witness, SUBJECT)
    await relay(puppet, agreement.receipt("bad", 2), agreement.receipt("good", 1))
    trust = await a.trust(SUBJECT.id)
    assert trust.score < 0.5 and not (await a.trust(witness.id)).contradictions


@pytest.mark.parametrize("order", [1, -1])
async def test_two_conflicting_verdicts_are_kept_as_proof_count_for_nothing_and_spread(cluster, told, order):
    a, puppet, witness = told
    c = await cluster.holon("cedar")
    await cluster.connect(a, c, "evidence")
    await c.vouch(witness.id)
    agreement = Agreement(witness, SUBJECT)
    for receipt in [agreement.receipt("good"), agreement.receipt("bad")][::order]:
        await relay(puppet, receipt, receipt)
    for holon in (a, c):
        assert (await holon.trust(SUBJECT.id)).confidence == 0
        (proof,) = (await holon.trust(witness.id)).contradictions
        assert witness.id in (await holon.receipt.verify(proof.receipts)).contradictions[0]
    await relay(puppet, agreement.receipt("bad", 2))
    assert (await c.trust(SUBJECT.id)).score < 0.5 and (await c.trust(witness.id)).contradictions


async def test_a_worker_that_signs_two_outcomes_is_shown_up(told):
    a, puppet, witness = told
    agreement = Agreement(witness, Signer(puppet.key, puppet.seat))
    await relay(puppet, agreement.receipt(outcome="task.fail"), agreement.receipt(outcome="task.complete"))
    assert [each.about for each in (await a.trust("mallory")).contradictions] == ["outcome"]
    assert len(await a.history("evidence.contradiction")) == 1


@pytest.mark.parametrize("flood", ["fakes", "endorsed fakes", "one credible witness"])
async def test_a_flood_stays_within_bounds_and_pushes_out_only_itself(
    cluster, told, deal, monkeypatch, flood
):
    monkeypatch.setattr(receipt_intake, "HEARSAY", 40)
    a, puppet, witness = told
    b, honest, dupe = (
        await cluster.holon("birch"),
        await Puppet(cluster, "trent").join(a, "evidence"),
        Signer.numbered(3),
    )
    await cluster.connect(a, b)
    await a.vouch(dupe.id)
    own = await deal(a, b)
    subjects = [Signer.numbered(10 + number) for number in range(8)]
    not_yet_credible = Signer.numbered(4)
    await relay(honest, *(Agreement(witness, each).receipt(time_ms=START_MS - 10**9) for each in subjects))
    if flood == "fakes":
        await relay(honest, Agreement(not_yet_credible, SUBJECT).receipt(time_ms=START_MS - 10**9))
    fakes = [Signer.numbered(100 + number) for number in range(120)]
    if flood != "fakes":
        await relay(puppet, *(Agreement(dupe, fake).receipt("good") for fake in fakes))
    if flood != "one credible witness":
        await relay(puppet, *(Agreement(fake, fakes[n - 1]).receipt("good") for n, fake in enumerate(fakes)))
    tables = a.machine.store.tables
    assert 30 < held(a) == len(tables["receipts"]) == len(tables["evidence_log"]) <= 41
    assert all([(await a.trust(each.id)).score < 0.5 for each in subjects])
    assert (await a.receipt.export(own.id)).verdict == "good"
    await a.vouch(not_yet_credible.id)
    assert ((await a.trust(SUBJECT.id)).score < 0.5) == (flood == "fakes")


async def test_a_receipt_shows_the_terms_and_nothing_of_the_work(cluster, deal):
    a, b = await cluster.pair()
    task = await deal(a, b, price=3, input="A private input")
    statement = await b.receipt.export(task.id)
    assert (statement.witness, statement.subject, statement.outcome, statement.price) == (
        a.id,
        b.id,
        "completed",
        3,
    )
    assert statement == await a.receipt.export(task.id)
    assert b"private" not in read_receipt(statement.receipt).encoded
    with pytest.raises(HolonError, match="no verdict by its worker"):
        await b.receipt.export(task.id, by="worker")
    await b.task.rate(task.id, "bad")
    assert (await b.receipt.export(task.id, by="worker")).subject == a.id
    assert (await b.trust("alder")).score < 0.5


@pytest.mark.parametrize("deadline", ["10s", None])
async def test_a_worker_that_vanishes_is_rated_on_the_agreement_alone(cluster, deal, deadline):
    a, b = await cluster.pair()
    task = await deal(a, b, None, end=None, deadline=deadline)
    await b.machine.crash()
    await (settle(10) if deadline else a.task.cancel(task.id))
    await a.task.rate(task.id, "bad")
    assert (await a.receipt.export(task.id)).outcome is None
    assert (await a.trust("birch")).score < 0.5
    await b.machine.start()
    await settle()
    if deadline:
        await b.task.complete(task.id)
        await settle()
    assert (await a.receipt.export(task.id)).outcome == ("completed" if deadline else "cancelled")


async def test_a_clock_that_wakes_in_1970_forgets_nothing(cluster, deal):
    a, b = await cluster.pair()
    await deal(a, b, "bad")
    a.machine.clock.set(0)
    await a.machine.restart()
    assert (await a.trust("birch")).score < 0.2


async def test_acceptances_that_we_never_took_are_neither_kept_nor_passed_on(told):
    a, puppet, _ = told
    holon = a.machine.runtime.view.get(HOLONS, a.id.encode())
    us = Signer(a.machine.keys.load(holon.seat.key), holon.seat)
    await relay(puppet, Agreement(us, Signer(puppet.key, puppet.seat)).receipt_by_worker())
    assert held(a) == 0


async def test_a_relayed_flood_does_not_push_out_what_the_relay_saw_for_itself(cluster, deal, monkeypatch):
    monkeypatch.setattr(receipt_intake, "HEARSAY", 40)
    a, b = await cluster.pair()
    c = await cluster.holon("cedar")
    await cluster.connect(a, c, "evidence")
    await deal(a, b, "bad")
    puppet = await Puppet(cluster).join(a, "evidence")
    now_ms = a.machine.clock.time_ms()
    for start in range(100, 220, 30):
        fakes = map(Signer.numbered, range(start, start + 30))
        await relay(puppet, *(Agreement(fake, SUBJECT).receipt(time_ms=now_ms + start) for fake in fakes))
    await c.vouch("alder")
    assert held(c) > 30 and (await c.trust(b.id)).score < 0.5


async def test_a_second_contradiction_on_one_task_is_kept_and_spreads_too(cluster, told):
    a, puppet, witness = told
    c = await cluster.holon("cedar")
    await cluster.connect(a, c, "evidence")
    await c.vouch(witness.id)
    agreement = Agreement(witness, SUBJECT)
    await relay(puppet, *(agreement.receipt("good", outcome=kind) for kind in ("task.fail", "task.complete")))
    for revision in (1, 2):
        await relay(puppet, agreement.receipt("good", revision))
        await relay(puppet, agreement.receipt("bad", revision))
        for holon in (a, c):
            about_subject, about_witness = await holon.trust(SUBJECT.id), await holon.trust(witness.id)
            assert about_subject.confidence == 0
            assert [each.about for each in about_subject.contradictions + about_witness.contradictions] == [
                "outcome",
                "verdict",
            ]
