"""`verify` passes after pruning, and still fails at any damage, which pruning never signs away."""

import pytest
import trio

from holon_node.core.gaps import GAPS
from holon_node.core.holons import Hold
from holon_node.core.operations import Call
from holon_node.peering.channels.holds import hold
from holon_node.upkeep.audit import verification
from holon_node.upkeep.retention import pruning
from holon_protocol import chain
from holon_protocol.checkpoints import Gap
from tests.kit.cluster import settle
from tests.node.upkeep.retention.time_skips import WEEK, days_pass, flipped, key_of, numbers, rows, warnings


async def hold_it(holon):
    await Call(holon.machine.runtime).decide(
        lambda step: hold(step, Hold(reason="it is a test", epoch=step.holon.seat.epoch))
    )


async def recover(holon):
    await hold_it(holon)
    await holon.recover()


async def is_whole(holon):
    return (await holon.verify()).ok


@pytest.fixture(params=["first seat", "recovered"])
async def pruned(cluster, request):
    """Kept events before, between and after gaps. Those in `long` go in another month."""
    a = await cluster.holon("alder", config=WEEK + 'streams.long.age = "30d"')
    for streams in ([], [], ["long"], [], ["long"], ["long"], [], [], ["long"], ["long"]):
        await a.emit("note", streams=streams)
    await days_pass(8, a)
    if request.param == "recovered":
        await recover(a)
    (checked,) = (await a.verify()).holons
    assert (checked.problem, checked.pruned, len(rows(a, "gaps"))) == (None, 5, 3)
    return a


@pytest.mark.parametrize("table", ["events", "gaps", "checkpoints"])
async def test_any_flipped_byte_or_removed_row_fails_verify(pruned, table):
    stored = rows(pruned, table)
    for key, whole in list(stored.items()):
        for place in range(len(whole)):
            stored[key] = flipped(whole, place)
            assert not await is_whole(pruned), (key, place)
        del stored[key]
        assert not await is_whole(pruned), key
        stored[key] = whole
    assert await is_whole(pruned)


async def test_verify_names_the_kept_event_that_was_removed(pruned):
    for seq in await numbers(pruned, "note"):
        whole = rows(pruned, "events").pop(key := key_of(pruned, seq))
        assert (await pruned.verify()).holons[0].broken_at == seq
        rows(pruned, "events")[key] = whole


async def flip_a_byte(holon, key):
    rows(holon, "events")[key] = rows(holon, "events")[key].replace(b"note", b"nope")


async def remove_it(holon, key):
    del rows(holon, "events")[key]


async def rewrite_it_with_its_hash(holon, key):
    event = rows(holon, "events")[key][32:].replace(b"note", b"nope")
    left = GAPS.decode(min(rows(holon, "gaps").items())[1])
    rows(holon, "events")[key] = chain.extend(left.after, event) + event


async def rewrite_the_next_gap_too(holon, key):
    await rewrite_it_with_its_hash(holon, key)
    place, stored = sorted(rows(holon, "gaps").items())[1]
    rows(holon, "gaps")[place] = GAPS.encode(
        GAPS.decode(stored)._replace(before=rows(holon, "events")[key][:32])
    )


async def cover_it_with_a_gap(holon, key):
    await remove_it(holon, key)
    (left_key, left), (right_key, right), _ = sorted(rows(holon, "gaps").items())
    left, right = GAPS.decode(left), GAPS.decode(right)
    del rows(holon, "gaps")[left_key]
    rows(holon, "gaps")[right_key] = GAPS.encode(Gap(left.first, right.last, left.before, right.after))


async def drop_the_checkpoint(holon, key):
    rows(holon, "checkpoints").clear()


async def spoil_the_signature(holon, key):
    ((place, signed),) = rows(holon, "checkpoints").items()
    rows(holon, "checkpoints")[place] = flipped(signed, len(signed) - 1)


@pytest.mark.parametrize(
    "damage",
    [
        *(flip_a_byte, remove_it, rewrite_it_with_its_hash, rewrite_the_next_gap_too),
        *(cover_it_with_a_gap, drop_the_checkpoint, spoil_the_signature),
    ],
)
async def test_neither_pruning_nor_recover_signs_damage_away(pruned, damage):
    await damage(pruned, key_of(pruned, (await numbers(pruned, "note"))[0]))
    assert not await is_whole(pruned)
    await days_pass(40, pruned)
    assert not await is_whole(pruned)
    await recover(pruned)
    await days_pass(40, pruned)
    assert not await is_whole(pruned)


async def test_an_unreadable_event_stays_and_the_rest_go(pruned):
    first, *_ = await numbers(pruned, "note")
    rows(pruned, "events")[key := key_of(pruned, first)] = bytes(40)
    await pruned.emit("last")
    await days_pass(40, pruned)
    assert key in rows(pruned, "events") and not (await pruned.events(type="note", after=first)).events


async def test_doctor_says_when_a_damaged_checkpoint_stops_pruning(pruned):
    notes = await numbers(pruned, "note")
    await spoil_the_signature(pruned, None)
    await days_pass(40, pruned)
    assert await numbers(pruned, "note") == notes
    assert "nothing is being pruned" in (await warnings(pruned))[0]


async def test_a_checkpoint_of_the_seat_before_does_not_verify(pruned):
    old = dict(rows(pruned, "checkpoints"))
    await recover(pruned)
    rows(pruned, "checkpoints").update(old)
    assert "another seat" in (await pruned.verify()).holons[0].problem


async def test_a_held_holon_is_not_pruned_until_it_is_recovered(pruned):
    notes = await numbers(pruned, "note")
    await hold_it(pruned)
    await days_pass(40, pruned)
    assert await numbers(pruned, "note") == notes
    await pruned.recover()
    await days_pass(1, pruned)
    assert await numbers(pruned, "note") == [] and await is_whole(pruned)
    assert len(rows(pruned, "gaps")) == 1


@pytest.mark.parametrize("damaged", [False, True])
async def test_verify_is_right_while_pruning_runs(cluster, monkeypatch, damaged):
    a = await cluster.holon("alder", config=WEEK)
    for _ in range(60):
        await a.emit("note")
    await days_pass(1, a)
    if damaged:
        await flip_a_byte(a, key_of(a, 40))
    monkeypatch.setattr(pruning, "JUDGED_EVENTS", 5)
    monkeypatch.setattr(verification, "_BETWEEN_PAUSES", 2)
    # Mock time stands still at a bare checkpoint, and no commit would ever land inside a walk.
    monkeypatch.setattr(trio.lowlevel, "checkpoint", lambda: trio.sleep(0.005))
    a.machine.clock.slept_ms += 8 * 86_400_000
    while not rows(a, "gaps"):
        await settle(0.01)
    results = [(await a.verify()).holons[0] for _ in range(20)]
    assert {each.broken_at for each in results} == {40 if damaged else None}
    assert len({each.pruned for each in results}) > 5, "cuts did come between the walks"
