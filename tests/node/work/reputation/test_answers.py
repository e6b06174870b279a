"""A verdict's subject can answer it."""

import pytest

from holon_node import HolonError
from holon_protocol.encoding import decode, encode
from holon_trust.receipts import read_receipt, write_receipt
from tests.kit.cluster import settle
from tests.node.dashboard.visitors import visitor

WORDS = "The pipe was blocked"


@pytest.fixture
async def rated(cluster, deal):
    """Alder has rated birch bad, and cedar believes alder."""
    a, b = await cluster.pair()
    c = await cluster.holon("cedar")
    await cluster.connect(a, c, "evidence")
    await c.vouch("alder")
    return a, b, c, await deal(a, b, "bad")


async def test_an_answer_reaches_the_rater_travels_with_the_receipt_and_changes_no_score(rated):
    a, b, c, task = rated
    before = [(await each.trust(b.id)).score for each in (a, c)]
    await b.task.answer_verdict(task.id, f"  {WORDS}\n")
    await settle()
    await c.machine.restart()
    for holon in (a, b):
        assert [each.answer for each in (await holon.task.show(task.id)).verdicts] == [WORDS]
        assert (await holon.receipt.export(task.id)).answer == WORDS
    for holon, score in zip((a, c), before, strict=True):
        trust = await holon.trust(b.id)
        assert [(e.witness, e.verdict, e.answer) for e in trust.answers] == [("alder", "bad", WORDS)]
        assert trust.score == pytest.approx(score, abs=0.001)
        assert not (await holon.trust(b.id, domain="art")).answers
    page = await (await visitor(a.machine, "vera", "view")).call("view.trust", "alder", peer="birch")
    assert page["overall"]["answers"][0]["answer"] == WORDS
    assert [(e["trust"]["domain"], e["verdicts"][0]["answer"]) for e in page["domains"]] == [("water", WORDS)]
    await c.vouch("alder", withdraw=True)
    assert not (await c.trust(b.id)).answers  # or anyone could put words on that page


async def test_each_revision_can_be_answered_once_and_briefly(rated):
    a, b, c, task = rated
    with pytest.raises(HolonError, match="nothing to answer"):
        await a.task.answer_verdict(task.id, WORDS)
    for unfit in (" ", "x" * 501):
        with pytest.raises(HolonError, match="character"):
            await b.task.answer_verdict(task.id, unfit)
    await b.task.answer_verdict(task.id, "🌱" * 500)
    with pytest.raises(HolonError, match="has been answered"):
        await b.task.answer_verdict(task.id, WORDS)
    await a.task.rate(task.id, "good")  # it crosses the answer
    await settle()
    assert not (await c.trust(b.id)).answers and not (await a.task.show(task.id)).verdicts[0].answer
    await b.task.answer_verdict(task.id, "Thank you")
    await settle()
    assert [(each.verdict, each.answer) for each in (await c.trust(b.id)).answers] == [("good", "Thank you")]


async def test_a_copy_without_the_answer_or_with_a_false_one_does_not_remove_it(rated):
    _, b, c, task = rated
    await b.task.answer_verdict(task.id, WORDS)
    await settle()
    encoded = read_receipt((await b.receipt.export(task.id)).receipt).encoded
    stripped = encode({name: part for name, part in decode(encoded).items() if name != "answer"})
    for copy in (stripped, encoded.replace(b"blocked", b"perfect")):
        added = await c.receipt.add(write_receipt(copy))
        assert not added.new and not added.statement.answer
    assert [each.answer for each in (await c.trust(b.id)).answers] == [WORDS]


async def test_an_answer_outlasts_a_late_outcome(cluster, deal):
    a, b = await cluster.pair()
    task = await deal(a, b, None, end=None, deadline="10s")
    await settle(10)
    await a.task.rate(task.id, "bad")
    await settle()
    await b.task.answer_verdict(task.id, WORDS)
    await b.task.complete(task.id)
    await settle()
    statement = await a.receipt.export(task.id)
    assert (statement.outcome, statement.answer) == ("completed", WORDS)
