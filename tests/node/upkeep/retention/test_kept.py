"""What outlives its age, and what each reader makes of an event that is gone."""

import pytest

from holon_node import HolonError
from tests.kit.cluster import settle
from tests.node.upkeep.retention.time_skips import WEEK, days_pass, numbers, rows


@pytest.fixture
async def pair(cluster):
    a, b = await cluster.holon("alder", config=WEEK), await cluster.holon("birch", config=WEEK)
    await cluster.connect(a, b)
    return a, b


async def grow_old(*holons):
    await settle()
    for holon in holons:
        await holon.emit("last")
    await days_pass(8, *holons)


async def agreed(a, b, **terms):
    task = await a.task.offer("birch", "Water bed 7", domain="water", input={"litres": 3}, **terms)
    await settle()
    await b.task.accept(task.id)
    await settle()
    return task


async def thread(holon, task):
    return [event.type for event in await holon.history(task=task.id)]


async def test_changes_of_charter_configuration_and_trust_are_kept(pair):
    a, _ = pair
    await a.apply(WEEK + '[charter]\npurpose = "Water"')
    await a.allow("birch", "message")
    await a.vouch("birch")
    before = await a.history()
    await grow_old(a)
    lasting = {"holon.created", "config.changed", "charter.changed", "trust.vouched"}
    lasting |= {"connection.established", "connection.allowed"}
    assert {event.type for event in before} > lasting
    assert (await a.history())[:-1] == [event for event in before if event.type in lasting]


async def test_a_thread_stays_whole_while_open_and_for_its_age_after_the_end(pair):
    a, b = pair
    task = await agreed(a, b)
    await a.emit("note")
    await grow_old(a, b)
    assert await thread(a, task) == ["task.offered", "task.accepted"] and await numbers(a, "note") == []
    await b.task.complete(task.id, "Done")
    await days_pass(5, a, b)
    assert len(await thread(a, task)) == 3 and (await a.task.show(task.id)).input == {"litres": 3}
    await grow_old(a, b)
    assert await thread(a, task) == await thread(b, task) == ["task.completed"]


async def test_an_old_task_keeps_its_result_receipts_and_balance_and_can_still_be_rated(pair):
    a, b = pair
    task = await agreed(a, b, price=10)
    await b.task.complete(task.id, {"poured": 3})
    await settle()
    await a.task.rate(task.id, "good")
    await settle()
    receipts = dict(rows(b, "receipts"))
    await grow_old(a, b)
    shown = await a.task.show(task.id)
    assert (shown.goal, shown.result, shown.input, shown.pruned) == ("Water bed 7", {"poured": 3}, None, True)
    assert receipts and rows(b, "receipts") == receipts and (await b.balances())[0].balance == 10
    await a.task.rate(task.id, "bad")
    await settle()
    assert (await b.balances())[0].balance == 0 and rows(b, "receipts") != receipts
    assert (await a.verify()).ok and (await b.verify()).ok


async def test_an_offer_that_only_our_clock_has_expired_waits_for_the_workers_word(pair):
    a, b = pair
    task = await a.task.offer("birch", "Water", domain="water", expires="1h")
    await settle()
    await b.machine.crash()
    await grow_old(a)
    await grow_old(a)
    assert (await a.task.show(task.id)).provisional and len(await thread(a, task)) == 2


async def test_a_task_with_no_agreement_goes_whole_and_its_parent_can_still_be_traced(pair):
    a, b = pair
    whole = await agreed(a, b)
    part = await b.task.offer("alder", "Lend a hose", domain="water", part_of=whole.id)
    await settle()
    await a.task.reject(part.id)
    await grow_old(a, b)
    with pytest.raises(HolonError, match="goes when its events are pruned"):
        await b.task.show(part.id)
    done = await b.task.complete(whole.id)
    assert [each.name for each in (await b.harm.trace(done.last_event)).upstream] == ["alder"]


async def test_an_undelivered_message_is_kept_and_its_late_refusal_is_recorded(pair):
    a, b = pair
    await a.send("birch", "delivered")
    await settle()
    await b.machine.crash()
    await a.send("birch", "too late", expires="1h")
    await grow_old(a)
    assert await a.texts("message.sent") == ["too late"] and len(rows(a, "sent_as")) == 1
    await b.machine.start()
    await settle(20)
    assert await a.texts("message.expired") == ["too late"]
    await days_pass(1, a, b)
    assert await a.texts("message.sent") == [] and not rows(a, "sent_as")


async def test_a_waiting_reader_is_not_told_of_pruned_events_that_it_did_not_want(pair, nursery):
    a, _ = pair
    pages, after = [], (await a.emit("other")).seq

    async def wait():
        pages.append(await a.events(type="note", after=after, wait="30d"))

    nursery.start_soon(wait)
    await settle()
    unwanted = (await a.emit("other")).seq
    await grow_old(a)
    assert unwanted not in await numbers(a)
    await a.emit("note")
    await settle()
    assert [(len(page.events), page.pruned) for page in pages] == [(1, False)]


async def test_readers_say_that_an_event_was_pruned_and_it_can_still_be_a_cause(pair):
    a, b = pair
    old = (await a.emit("note")).seq
    await grow_old(a)
    with pytest.raises(HolonError, match=f"Event {old} was pruned"):
        await a.why(old)
    with pytest.raises(HolonError, match="There is no event 999"):
        await a.emit("note", cause=999)
    new = (await a.emit("note", cause=old)).seq
    assert [(event.seq, event.cause.event) for event in await a.why(new)] == [(new, old)]
    assert (await a.harm.trace(new)).pruned
    assert (await a.events(after=old - 1)).pruned and not (await a.events(after=old)).pruned
    assert (await a.events(type="note", wait="1s")).pruned
    await a.send("birch", "about that", cause=old)
    await b.task.wait((await agreed(a, b, cause=old)).id, until="accepted")
    assert await b.texts() == ["about that"]


async def test_a_notice_about_a_pruned_event_is_refused_as_such_and_the_channel_goes_on(pair):
    a, b = pair
    await a.send("birch", "Open the valve")
    await grow_old(a)
    await b.harm.mark((await numbers(b, "message.received"))[0])
    await b.send("alder", "after the notice")
    await settle()
    assert [event.data["reason"] for event in await b.history("channel.refused")] == ["pruned"]
    assert await a.texts() == ["after the notice"]


async def test_a_notice_and_the_event_that_it_names_wait_for_the_owner(pair):
    a, b = pair
    sent = await a.send("birch", "Open the valve")
    await settle()
    await b.harm.mark((await numbers(b, "message.received"))[0])
    await grow_old(a, b)
    (notice,) = await a.harm.list()
    assert [event.seq for event in await a.why(notice.seq)] == [sent.seq, notice.seq]
    await a.harm.forward(notice.seq)
    await grow_old(a)
    assert await a.harm.list() == [] and not rows(a, "harm_seen")
    with pytest.raises(HolonError, match="was pruned"):
        await a.harm.dismiss(notice.seq)
